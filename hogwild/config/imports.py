"""Importing what a setting names."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from hogwild.errors import InputError

imported: set[str] = set()  # The user's modules that this process has run.


def _needs_current_folder(top: str) -> bool:
    elsewhere = top in {"__main__", *sys.stdlib_module_names} or getattr(PathFinder.find_spec(top), "origin", None)
    return not elsewhere and PathFinder.find_spec(top, [os.getcwd()]) is not None


def import_for(module: str, name: str) -> ModuleType:
    """The module that the user's `name` needs, which may lie in the current folder."""
    imported.add(module)
    # `python -m` puts that on the path, but the `hogwild` script does not. It is added only for a module that needs
    # it, since any library's optional import could then run a file from it.
    if os.getcwd() not in sys.path and _needs_current_folder(module.partition(".")[0]):
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(module)
    except Exception as error:
        advice = ""
        if isinstance(error, ModuleNotFoundError) and error.name in (module, module.partition(".")[0]):
            advice = ". Leave out the .py." if module.endswith(".py") else ". Run from its folder, or set PYTHONPATH."
        raise InputError(f"Cannot import {module} for {name}: {type(error).__name__}: {error}{advice}") from error


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def find_named(name: str) -> Any:
    """What module:Name or module.Name stands for, or None.

    Names also come from checkpoints, which must not get to call just anything. So check what it is before calling it.
    """
    module, _, path = name.partition(":") if ":" in name else name.rpartition(".")
    found: Any = import_for(module, name) if module else None
    for part in path.split("."):
        found = getattr(found, part, None)
    return found
