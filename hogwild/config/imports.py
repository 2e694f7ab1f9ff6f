"""Importing what a setting names."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType

from hogwild.errors import InputError


def import_for(module: str, name: str) -> ModuleType:
    """The module that the user's `name` needs, which may lie in the current folder."""
    # `python -m` puts that on the path, but the `hogwild` script does not.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise InputError(f"Cannot import {module} for {name}: {type(error).__name__}: {error}") from error
