"""Refusing what is stored if it names a Python file that came with it.

The current folder is searched for modules, so a name such as runs.theirs.notes:DQN would reach into a run's folder.
Modules are looked for here without being imported.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from hogwild.errors import InputError

_INSTALLED = Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib"), Path(__file__).parents[1]


def is_stored(folder: Path) -> bool:
    """Whether this is the folder of a run, a sweep or a search."""
    has = [os.path.exists(folder / name) for name in ("config.yaml", "episodes.csv", "study.json", "search.json")]
    saved = any(folder.glob(f"checkpoints/state-{'[0-9]' * 12}.safetensors"))
    return saved or all(has[:2]) or (any(has[2:]) and os.path.isdir(folder / "runs"))


def _modules(value: Any, listed: bool = False) -> Iterator[str]:
    """Yield every module that a text in here could name, since an outside algorithm may import any of its settings."""
    if isinstance(value, str):
        name = value.strip()
        yield from {name.partition(":")[0], name.rpartition(":")[0]} if ":" in name else [name.rpartition(".")[0]]
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from _modules(key) if listed else ()  # A wrapper's name.
            yield from _modules(part)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _modules(part, listed=True)


def _files(module: str) -> Iterator[tuple[str, Path, list[Path]]]:
    """Yield the name and the file of a module and of each package above it, with the packages' folders so far."""
    places, packages, parts = [*sys.path, os.getcwd()], list[Path](), module.split(".")
    for depth, part in enumerate(parts, 1):
        name = ".".join(parts[:depth])
        if not (part and (spec := PathFinder.find_spec(part, places))):
            return
        places = list(spec.submodule_search_locations or ())
        packages = [*packages, *map(Path, places)]
        if spec.origin and not any(_is_within(Path(spec.origin), each) for each in _INSTALLED):
            yield name, Path(spec.origin), packages


def _is_within(path: Path, folder: Path) -> bool:
    """With or without following links."""
    return any(Path(form(path)).is_relative_to(form(folder)) for form in (os.path.abspath, os.path.realpath))


def _may_have_come_with(opened: Path | None, file: Path, packages: list[Path]) -> bool:
    """Whether the file is in any run's folder, beside a lone policy, or in a package that also holds what is opened."""
    if any(map(is_stored, {*file.absolute().parents, *file.resolve().parents})):
        return True
    if opened is None:
        return False
    home = next((path.parent for path in (opened, opened.absolute().parent) if path.name == "checkpoints"), None)
    is_lone_policy = not home and opened.is_file() and opened.suffix not in (".yaml", ".json")
    if is_lone_policy and any(each.resolve().parent == opened.resolve().parent for each in (file, *packages)):
        return True
    return bool(home and _is_within(file, home)) or any(_is_within(opened, package) for package in packages)


def _mark(file: Path) -> Path:
    """It is kept where nothing that is handed on can put one."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "hogwild", "own-code", hashlib.sha256(os.fsencode(file.resolve())).hexdigest())


def check(stored: Any, opened: Path | None) -> None:
    """Call this before anything that `stored` names is imported. It was read from `opened`, if that is known."""
    for module in filter(None, set(_modules(stored))):
        if module.endswith(".__main__"):
            raise InputError(f"{opened or 'This export'} names {module}, which is a program. Do not open it.")
        for name, file, packages in _files(module):
            if name not in sys.modules and _may_have_come_with(opened, file, packages) and not _mark(file).exists():
                raise InputError(
                    f"{opened or 'This export'} names the module {module}, and {file} may have come with it, so it "
                    "was not run. If you have read that file and trust it, import it in Python first, or move the "
                    "code and the run apart, so that neither's folder holds the other."
                )


def note_own(settings: Mapping[str, Any]) -> None:
    """Remember the files that the user trains with, so that `check` lets them be wherever the run is put."""
    for module in filter(sys.modules.__contains__, set(_modules(settings))):
        for _, file, _ in _files(module):
            with contextlib.suppress(OSError):  # The refusal names other ways.
                _mark(file).parent.mkdir(parents=True, exist_ok=True)
                _mark(file).touch()
