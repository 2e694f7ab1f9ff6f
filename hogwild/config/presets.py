"""The config files that ship with the package."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from hogwild.config import files
from hogwild.errors import InputError, suggest


def paths() -> dict[str, Path]:
    # The checkout's configs/ becomes hogwild/presets/ in the wheel.
    package = Path(__file__).parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return dict(sorted((path.stem, path) for path in folder.glob("*.yaml")))


def description(name: str) -> str:
    """The comment on a preset's first line."""
    return paths()[name].read_text("utf-8").splitlines()[0].lstrip("# ")


def load(name_or_path: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a file, or else in the preset of that name."""
    name, presets = os.fspath(name_or_path), paths()
    if name.lower() in presets and not os.path.isfile(name):
        return files.read(presets[name.lower()])
    if not os.path.exists(name):
        raise InputError(f"There is no file or preset named {name}. {suggest(name, presets)}")
    return files.read(Path(name))


def tuned(algo: str, env: str) -> dict[str, Any]:
    """The preset that applies by itself to this pair, if any: dqn-cartpole for dqn on CartPole-v1."""
    family = env.rpartition("/")[2].rsplit("-v", 1)[0]
    path = paths().get(f"{algo}-{family}".lower())
    values = files.read(path) if path else {}
    return values if values.get("env") == env else {}
