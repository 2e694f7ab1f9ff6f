"""Turning an environment's functions into machine code, once, and keeping it on disk."""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from hogwild.envs.compiled import loops, sources
from hogwild.errors import InputError
from hogwild.kernels import jit
from hogwild.kernels.numba_internals import DiskCache, HasThunk, own_subroutines, runtime

_DOUBLES, _RANDOM = types.float64[::1], types.uint64[::1]
_MARKS = b"lean", b"allocates"  # What the marker of complete code says, by whether the code needs Numba's runtime.


class Program(NamedTuple):
    """This is all that an environment's machine code depends on."""

    name: str
    reset_state: Callable[..., Any]
    step_state: Callable[..., Any]
    observe: Callable[..., Any]
    decode: Callable[..., Any]
    encode: Callable[..., Any]
    observation_dtype: str
    observation_axes: int
    check_bounds: bool


class Kernels(NamedTuple):
    """These are the compiled `loops`. They check no types, so only `Rows` calls them."""

    reset_rows: jit.Kernel[..., None]
    step_rows: jit.Kernel[..., None]


@functools.cache
def _digest(program: Program) -> str:
    here = Path(__file__)
    tools = here.read_bytes(), here.with_name("sources.py").read_bytes()
    return sources.digest(tuple(program), loops.reset_rows, loops.step_rows, tools)


def _folder(program: Program) -> Path | None:
    root = jit.cache_folder()
    return root and root / "environments" / _digest(program)


def is_cached(program: Program) -> bool:
    """Say whether `load` will find the code on disk."""
    folder = _folder(program)
    return folder is not None and (folder / "complete").exists()


@functools.cache
def load(program: Program) -> Kernels:
    """Read the code from the cache, or else compile it. Processes that need it at once wait for the first."""
    folder = _folder(program)
    if folder is None:
        return _compile(program, None)[0]
    marker = folder / "complete"
    with contextlib.ExitStack() as held:
        if not marker.exists():
            import filelock  # Most runs do not get here, and it is slow to import.

            with contextlib.suppress(OSError):  # On a full disk, each process compiles for itself.
                folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(filelock.FileLock(folder / "lock"))
        if (kind := marker.exists() and marker.read_bytes()) in _MARKS:
            return _Build(program, folder, allocates=kind == _MARKS[True]).kernels()
        kernels, build = _compile(program, folder)
        with contextlib.suppress(OSError):
            if build.stored:
                marker.write_bytes(_MARKS[build.allocates])
        return kernels


def _compile(program: Program, folder: Path | None) -> tuple[Kernels, _Build]:
    """Numba's runtime counts references at every call and is slow to load, so only code that allocates gets it."""
    lean = _Build(program, folder, allocates=False)
    with own_subroutines(), contextlib.suppress(InputError):
        lean.check_functions()
        return lean.kernels(), lean
    full = _Build(program, folder, allocates=True)
    with own_subroutines():
        full.check_functions()
        return full.kernels(), full


class _Build:
    """One copy of the loops, with one environment's functions in them."""

    def __init__(self, program: Program, folder: Path | None, allocates: bool) -> None:
        self._program = program
        self._folder = folder
        self.allocates = allocates
        self.stored = True  # Whether all that it has compiled is on disk.
        self._suffix = _digest(program) + ("a" if allocates else "")
        self._copier = sources.Copier(self._suffix, boundscheck=program.check_bounds, **runtime(allocates))
        item = numba.from_dtype(np.dtype(program.observation_dtype))
        self._out = types.Array(item, program.observation_axes, "C")
        self._flat = types.Array(item, 1, "C")
        discrete = program.decode in (loops.decode_discrete, loops.decode_parts)
        self._number = types.int64 if discrete else types.float64

    def check_functions(self) -> None:
        """Compile each of the environment's functions alone, so that an error can name it."""
        action = self._number if self._program.decode is loops.decode_discrete else self._number[::1]
        self._check("reset_state", "state, parameters, random", _DOUBLES, _DOUBLES, _RANDOM)
        returned = self._check("step_state", "state, action, parameters, random", _DOUBLES, action, _DOUBLES, _RANDOM)
        parts = [types.unliteral(part) for part in returned] if isinstance(returned, types.BaseTuple) else []
        is_pair = len(parts) == 2 and isinstance(parts[0], types.Integer | types.Float | types.Boolean)
        if not (is_pair and isinstance(parts[1], types.Boolean)):
            raise InputError(
                f"{self._program.name}.step_state must return a number and a bool, the reward and whether the "
                f"episode has terminated, but it returns {returned}."
            )
        if self._check("observe", "state, parameters, out", _DOUBLES, _DOUBLES, self._out) != types.none:
            raise InputError(
                f"{self._program.name}.observe must write the observation into `out` and return nothing. "
                "For a Discrete space, write out[0]."
            )

    def _check(self, name: str, arguments: str, *signature: Any) -> Any:
        """Return the type of the function's result."""
        original = getattr(self._program, name)
        title = f"{self._program.name}.{name}"
        if getattr(original, "py_func", original).__code__.co_argcount != len(signature):
            raise InputError(f"{title} must be a static method that takes ({arguments}).")
        if array := _rebound_array(getattr(original, "py_func", original), arguments):
            raise InputError(
                f"{title} binds the name {array} anew, which changes no array. Write {array}[:] = instead."
            )
        try:
            function = self._copier.function(original)
            function.compile(signature)
        except Exception as error:  # Numba raises many kinds, and not only its own.
            reason = re.sub(r"\x1b\[[\d;]*m|Failed in nopython mode pipeline.*\n", "", str(error))
            reason = re.sub(r"\nDuring: Pass .*", "", reason.replace(f"_{self._suffix}", ""))
            reason = re.sub(r"\n\s*\n", "\n", reason).strip()
            raise InputError(f"Numba cannot compile {title}: {reason}") from None
        code = function.inspect_llvm(signature)
        if re.search(r"@numba_get_(np|py)_random_state\b", code):
            raise InputError(
                f"{title} draws from np.random or the module random, which no seed reaches in compiled code. "
                "Pass its argument `random` to a function of hogwild.envs.compiled.draws instead."
            )
        if not self.allocates and re.search(r"@NRT_|@_numba_|\.numba\.unresolved", code):
            raise InputError(f"{title} needs symbols that only Numba's compiler defines.")
        return function.overloads[signature].signature.return_type

    def kernels(self) -> Kernels:
        records, table, matrix = types.float64[:, ::1], types.int64[:, ::1], types.float32[:, ::1]
        bools, number = types.boolean[::1], self._number
        shared = records, records, types.uint64[:, ::1], table, self._out, self._flat, types.int64[::1], matrix, matrix
        stepping = *shared, number[:, ::1], table, number[::1], bools, _DOUBLES, bools, bools
        return Kernels(self._loop(loops.reset_rows, *shared, bools), self._loop(loops.step_rows, *stepping))

    def _loop(self, loop: Callable[..., None], *signature: Any) -> jit.Kernel[..., None]:
        options: dict[str, Any] = {"no_cpython_wrapper": False, "pipeline_class": HasThunk}
        make = functools.partial(self._copier.function, loop, self._program._asdict(), **options)
        made: jit.Kernel[..., None] = jit.Kernel(make, loop.__name__, signature)
        if self.allocates:
            cache = DiskCache(made.dispatcher, self._folder)
            made.compile()
            self.stored &= cache.works
        else:
            self.stored &= made.load(self._folder and self._folder / f"{loop.__name__}.nbc")
        return made


def _rebound_array(function: Any, arguments: str) -> str | None:
    """Return the name of an array to be written that the function assigns to, other than as in `state += 1`."""
    roles = dict(zip(function.__code__.co_varnames, arguments.split(", "), strict=False))
    for before, instruction in itertools.pairwise(dis.get_instructions(function)):
        in_place = before.opname == "BINARY_OP" and before.argrepr.endswith("=")
        if instruction.opname == "STORE_FAST" and roles.get(instruction.argval) in ("state", "out") and not in_place:
            return str(instruction.argval)
    return None
