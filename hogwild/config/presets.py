"""The config files that ship with the package."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hogwild.config import files
from hogwild.errors import InputError, suggest


def _shipped(pattern: str) -> dict[str, Path]:
    # The checkout's configs/ becomes hogwild/presets/ in the wheel.
    package = Path(__file__).parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return dict(sorted((path.stem, path) for path in folder.glob(pattern)))


def paths() -> dict[str, Path]:
    return _shipped("*.yaml")


def studies(edition: object = None) -> dict[str, Path]:
    """One that has been rewritten since the first release has its earlier form, so that a sweep of it can go on."""
    return _shipped("studies/*.yaml") | (_shipped("edition1/studies/*.yaml") if edition == 1 else {})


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


def is_shipped(name_or_path: str | os.PathLike[str]) -> bool:
    return find(os.fspath(name_or_path), paths(), "preset") in paths().values()


def _of_edition(edition: object) -> dict[str, Path]:
    """A preset that has been tuned anew since the first release has its earlier form in edition1/."""
    return paths() | (_shipped("edition1/*.yaml") if edition == 1 else {})


def load(name_or_path: str | os.PathLike[str], edition: object = None) -> dict[str, Any]:
    return files.read_settings(find(os.fspath(name_or_path), _of_edition(edition), "preset"))


def tuned(algo: str, env: str, suite: str | None = None, edition: object = None) -> dict[str, Any]:
    """The preset that applies by itself to this pair, if any: dqn-cartpole for dqn on CartPole-v1.

    The games of a `suite` share one, such as dqn-atari. One that names an `edition` is not for earlier ones.
    """
    shipped = _of_edition(edition)
    if path := shipped.get(f"{algo}-{suite}"):
        return files.read(path)
    family = env.rpartition("/")[2].rsplit("-v", 1)[0]
    path = shipped.get(f"{algo}-{family}".lower())
    values = files.read(path) if path else {}
    too_new = edition == 1 and values.get("edition", 1) > 1
    return values if values.get("env", "").rpartition(":")[2] == env and not too_new else {}
