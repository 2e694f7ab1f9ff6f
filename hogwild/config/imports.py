"""Importing what a setting names."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from hogwild.errors import InputError

imported: set[str] = set()  # The user's modules that this process has run.


def import_for(module: str, name: str) -> ModuleType:
    """The module that the user's `name` needs, which may lie in the current folder."""
    imported.add(module)
    # `python -m` puts that on the path, but the `hogwild` script does not.
    if os.getcwd() not in sys.path:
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
