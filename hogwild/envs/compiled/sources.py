"""Following a function to all that it uses: to name its machine code by a digest, and to compile it as a whole."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
import numpy as np

from hogwild.kernels.numba_internals import Dispatcher, definition, fixed_signatures, is_overloaded, pipeline

_LIBRARIES = {"numpy", "numba", *sys.stdlib_module_names}  # Numba has its own versions of their functions.


def _is_library(module: ModuleType | str | None) -> bool:
    name = module.__name__ if isinstance(module, ModuleType) else module or ""
    # A user's own module may have the name of a standard one, such as `code`.
    path = getattr(sys.modules.get(name), "__file__", None) or sys.base_prefix
    package = name.partition(".")[0]
    return package in ("numpy", "numba") or (package in _LIBRARIES and path.startswith(sys.base_prefix))


def _is_plain(value: Any) -> bool:
    """Say whether this is a Python function that Numba has no version of, not even by `numba.extending.overload`."""
    is_own = isinstance(value, FunctionType) and not _is_library(value.__module__)
    return is_own and not is_overloaded(value)


def _names(code: CodeType) -> list[str]:
    """List the globals and attributes that the code names, with those of the functions inside it."""
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return sorted({*code.co_names, *inner})


def _named(namespace: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _describe(value: Any, names: list[str], seen: dict[object, int]) -> Iterator[object]:
    """Yield all that the machine code can depend on. `names` are those that the code which uses `value` names."""
    if isinstance(value, Dispatcher):
        yield sorted((name, sorted(v) if isinstance(v, set) else v) for name, v in value.targetoptions.items())
        yield value.locals, fixed_signatures(value), _source(pipeline(value))
        value = value.py_func
    elif isinstance(value, FunctionType) and not _is_plain(value):
        yield _source(value)
    if isinstance(value, ModuleType) and _is_library(value):
        yield value.__name__
    elif isinstance(value, FunctionType) and _is_library(value.__module__):
        yield value.__module__, value.__qualname__
    elif isinstance(value, FunctionType | ModuleType):
        key = (value, *names) if isinstance(value, ModuleType) else value
        if key in seen:
            yield seen[key]
            return
        seen[key] = len(seen)
        if isinstance(value, ModuleType):
            used: Any = _named(vars(value), names)
        else:
            names = _names(value.__code__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            used = value.__code__, value.__defaults__, cells, _named(value.__globals__, names)
        yield from _describe(used, names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_argcount, value.co_exceptiontable
        yield from _describe(value.co_consts, names, seen)
    elif isinstance(value, tuple | list | dict):
        yield len(value), getattr(value, "_fields", None)
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe(item, names, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    elif value is None or type(value) in (bool, int, float, complex, str, bytes) or isinstance(value, np.dtype):
        yield value
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    else:
        yield from _describe_opaque(value)


def _describe_opaque(value: Any) -> Iterator[object]:
    """Describe an enum, a named tuple's class, an intrinsic or the like by its pickle and its module's source."""
    yield type(value).__name__
    if isinstance(value, type) and hasattr(value, "__members__"):
        yield [(name, member.value) for name, member in value.__members__.items()]
        return
    if isinstance(value, type) and hasattr(value, "_fields"):
        yield value.__name__, value._fields, getattr(value, "_field_defaults", None)
        return
    if function := definition(value):  # An intrinsic's pickle is different in every process.
        value = function
    else:
        with contextlib.suppress(Exception):  # Numba will say what it cannot use.
            yield cloudpickle.dumps(value)
    yield _source(value)


def _source(value: Any) -> bytes:
    if not _is_library(getattr(value, "__module__", "builtins")):
        with contextlib.suppress(TypeError, OSError):
            return hashlib.sha256(Path(inspect.getfile(value)).read_bytes()).digest()  # Quicker than its repr.
    return b""


def digest(*values: Any) -> str:
    """Name these functions by their code and by every function and constant that they use, in whatever file.

    Numba's own cache misses an edit to a callee or a constant, and has no place for a notebook's functions.
    """
    return hashlib.sha256(repr([np.__version__, *_describe(values, [], {})]).encode()).hexdigest()[:20]


class Copier:
    """Makes Numba functions of functions and of all that they call, with options that Numba would not pass down."""

    def __init__(self, suffix: str, **options: Any) -> None:
        """The `suffix` keeps the copies' symbols apart from those of other machine code that is read from disk."""
        self._suffix = suffix
        self._options = options
        self._copies: dict[object, Any] = {}

    def function(self, original: Any, replaced: Mapping[str, Any] | None = None, **options: Any) -> Any:
        """Copy a plain function or a Numba one. `replaced` stands in for some of its globals."""
        if original in self._copies:
            return self._copies[original]
        plain = getattr(original, "py_func", original)
        names = _names(plain.__code__)
        namespace = {"__name__": __name__}  # Loading imports the module, and a notebook's may not be there.
        cells = tuple(CellType() for _ in plain.__closure__ or ())
        copy = FunctionType(plain.__code__, namespace, plain.__name__, plain.__defaults__, cells)
        copy.__qualname__ = f"{plain.__name__}_{self._suffix}"
        inner = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        chosen = {"error_model": "numpy"} | getattr(original, "targetoptions", {}) | inner | self._options | options
        chosen.pop("nopython", None)
        if isinstance(original, Dispatcher):
            chosen["pipeline_class"] = pipeline(original)
        # This is noted first, since a function may call itself.
        self._copies[original] = numba.njit(copy, locals=getattr(original, "locals", {}), **chosen)
        for name, value in _named({**plain.__globals__, **(replaced or {})}, names).items():
            namespace[name] = self._value(value, names)
        for cell, source in zip(cells, plain.__closure__ or (), strict=True):
            cell.cell_contents = self._value(source.cell_contents, names)
        for signature in (signatures := fixed_signatures(original)):
            self._copies[original].compile(signature)
        if signatures:
            self._copies[original].disable_compile()
        return self._copies[original]

    def _value(self, value: Any, names: list[str]) -> Any:
        if isinstance(value, Dispatcher) or _is_plain(value):
            return self.function(value)
        if not isinstance(value, ModuleType) or _is_library(value):
            return value
        key = value, *names
        if key not in self._copies:
            module = self._copies[key] = ModuleType(value.__name__)
            for name, member in _named(vars(value), names).items():
                setattr(module, name, self._value(member, names))
        return self._copies[key]
