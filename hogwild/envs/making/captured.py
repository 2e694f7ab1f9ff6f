"""The tables that an environment function has captured. Each environment gets copies, as it does of `env_kwargs`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym

from hogwild.config.data import has_table
from hogwild.config.prototypes import LEAST_SHARED, Prototype

_NEVER_COPIED = type, ModuleType, Prototype, gym.Env, gym.vector.VectorEnv


def with_prototypes(function: Any) -> Any:
    """Return a like function with a `Prototype` in place of each table, and of each object that holds large ones."""
    return _mapped(function, _freeze)


def thawed(function: Any) -> Any:
    """Return what `with_prototypes` was given, with new copies of its tables."""
    return _mapped(function, lambda value: value.copy() if isinstance(value, Prototype) else value)


def _freeze(value: Any) -> Any:
    # The rest stays the caller's own object, which a serial run may be meant to change.
    if not isinstance(value, _NEVER_COPIED):
        with contextlib.suppress(Exception):  # Only other processes need it to be pickled, and they will say so.
            if (kept := Prototype(value)).array_bytes >= LEAST_SHARED or has_table(value):
                kept.copy()
                return kept
    return value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()


def _mapped(function: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to all that the function has captured, down through the functions among that."""
    done: dict[int, Any] = {}

    def changes(named: Any) -> dict[Any, Any]:
        return {name: new for name, old in named if (new := visit(old)) is not old}

    def visit(part: Any) -> Any:
        if id(part) not in done:
            done[id(part)] = part  # For a function that refers to itself.
            done[id(part)] = rebuilt(part)
        return done[id(part)]

    def rebuilt(part: Any) -> Any:
        if isinstance(part, MethodType):
            return MethodType(part.__func__, owner) if (owner := visit(part.__self__)) is not part.__self__ else part
        if type(part) is functools.partial:
            if not changes(enumerate((part.func, *part.args, *part.keywords.values()))):
                return part
            keywords = part.keywords | changes(part.keywords.items())
            return functools.partial(visit(part.func), *map(visit, part.args), **keywords)
        if isinstance(part, FunctionType):
            return _function_with(part, changes)
        if part is function and not isinstance(part, _NEVER_COPIED):  # An object that can be called has to stay one.
            return part if (owner := change(part)) is part else MethodType(type(part).__call__, owner)
        return change(part)

    return visit(function)


def _function_with(function: FunctionType, changes: Callable[[Any], dict[Any, Any]]) -> FunctionType:
    if function.__module__ != "__main__" and "<" not in function.__qualname__:  # Each process imports its own.
        return function
    cells, usual, filled = function.__closure__ or (), function.__defaults__ or (), {}
    for number, cell in enumerate(cells):
        with contextlib.suppress(ValueError):  # It may be empty.
            filled[number] = cell.cell_contents
    scope, named = function.__globals__, function.__kwdefaults__ or {}
    used = ((name, scope[name]) for name in _names(function.__code__) if name in scope)
    in_scope, in_cells, in_usual, in_named = map(changes, (used, filled.items(), enumerate(usual), named.items()))
    if not (in_scope or in_cells or in_usual or in_named):
        return function
    clone = FunctionType(
        function.__code__,
        scope | in_scope if in_scope else scope,
        function.__name__,
        tuple(in_usual.get(number, value) for number, value in enumerate(usual)),
        tuple(CellType(in_cells[number]) if number in in_cells else cell for number, cell in enumerate(cells)),
    )
    clone.__kwdefaults__, clone.__qualname__ = named | in_named, function.__qualname__
    return clone
