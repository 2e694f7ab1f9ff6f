"""The config files that ship with the package."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from hogwild.config import files, sources
from hogwild.config.layers import BUDGET_KEYS
from hogwild.errors import InputError, suggest

_TASK_AND_BUDGET = "algo", "env", "target_score", *BUDGET_KEYS


@functools.cache
def _shipped(pattern: str) -> dict[str, Path]:
    # The checkout's configs/ becomes hogwild/presets/ in the wheel.
    package = Path(__file__).parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return dict(sorted((path.stem, path) for path in folder.glob(pattern)))


def paths() -> dict[str, Path]:
    return _shipped("*.yaml")


def studies() -> dict[str, Path]:
    return _shipped("studies/*.yaml")


def description(path: Path) -> str:
    """The comment on a preset's first line."""
    return path.read_text("utf-8").splitlines()[0].lstrip("# ")


def find(name: str, shipped: Mapping[str, Path], kind: str) -> Path:
    """The file, or else the shipped one of that name."""
    if name.lower() in shipped and not os.path.isfile(name):
        return shipped[name.lower()]
    if not os.path.exists(name):
        advice = "" if os.path.dirname(name) else f" {suggest(name, shipped)}"
        raise InputError(f"There is no file or {kind} named {name}.{advice}")
    return Path(name)


@functools.cache
def load(name: str) -> sources.Values:
    """Callers share the result, and must not change it."""
    return sources.labelled(files.read(paths()[name]), sources.PRESET + name)


def tunes(values: sources.Values) -> bool:
    """Return whether a preset has set any of these that goes beyond a task and a budget."""
    return any(each.source.startswith(sources.PRESET) for key, each in values.items() if key not in _TASK_AND_BUDGET)


def tuned(algo: str, env: str, suite: str | None = None, full_size: bool = False) -> sources.Values:
    """Return the preset that applies by itself to this pair, if any: dqn-cartpole for dqn on CartPole-v1.

    The games of a `suite` share one, such as dqn-atari, and may have another for frames of `full_size`.
    """
    for name in [f"{algo}-{suite}-full-size"] * full_size + [f"{algo}-{suite}"]:
        if name in paths():
            return load(name)
    name = f"{algo}-{env.rpartition('/')[2].rsplit('-v', 1)[0]}".lower()
    values = load(name) if name in paths() else {}
    return values if values and values["env"].value.rpartition(":")[2] == env else {}
