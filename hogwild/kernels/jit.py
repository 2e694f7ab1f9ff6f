"""How kernels are declared, compiled and cached."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import importlib
import os
import pkgutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numpy.typing import NDArray

from hogwild.errors import InputError
from hogwild.kernels.numba_internals import (
    ChecksArguments,
    LinkOnly,
    Thunk,
    load_lean,
    runtime,
    save_lean,
    target_features,
    thunk_of,
)

if numba.config.DISABLE_JIT:
    raise InputError("NUMBA_DISABLE_JIT is set, but hogwild's kernels exist only as compiled code. Unset it.")

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Only AMD's cores have sse4a. They run the instruction as often as a float32 multiply-add, so it doubles their rate.
# Intel's have it too, but no gain has been measured there.
HAS_BFLOAT16 = {"+avx512bf16", "+sse4a"} <= set(target_features())

# Enough to vectorize sums and fuse multiply-adds. Full fastmath would also assume that nothing is NaN, and
# delete the checks that keep a NaN out of shared memory.
_FASTMATH = {"contract", "reassoc", "nsz"}
_SHORT_TYPES = {
    "vector": "float32[::1]",
    "matrix": "float32[:, ::1]",
    "doubles": "float64[::1]",
    "records": "float64[:, ::1]",
    "random": "uint64[::1]",
    "ints": "int64[::1]",
    "table": "int64[:, ::1]",
    "bools": "boolean[::1]",
    "real": "float32",
    "int": "int64",
    "int_cell": "Array(int64,0,'C')",
    "float_cell": "Array(float64,0,'C')",
}
_ALWAYS = (
    "atomics",
    "rings",
    "optimizers",
    "episodes",
    "scaling",
    "playback",
    "cells",
    "columns",
    "staleness",
    "turns",
)
_declared: dict[str, list[tuple[Kernel[..., Any], str]]] = collections.defaultdict(list)  # Not yet loaded, by module.
_kernels: list[Kernel[..., Any]] = []
_unsaved: set[str] = set()  # The modules with a kernel that could not be cached.


class Kernel(functools.partial[Result], Generic[Arguments, Result]):
    """A compiled function. A call takes no keywords, and skips Numba's search for a signature.

    It is a `partial` because that passes a call on with no Python, and can be pointed elsewhere by `diverted`.
    """

    if TYPE_CHECKING:

        def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result: ...

    def __init__(self, make_dispatcher: Callable[[], Any], name: str, signature: Any) -> None:
        """A kernel that is in the cache needs no Numba function, so `make_dispatcher` is called only to compile."""
        self._make_dispatcher = make_dispatcher
        self._name = name
        self._signature = signature
        self._thunk: Thunk | None = None
        self.entry: Callable[..., Any] = self._refuse
        self._point_at(self.entry)
        _kernels.append(self)

    def __repr__(self) -> str:
        return f"The kernel {self._name}"

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(f"{self} is not loaded.")

    @functools.cached_property
    def dispatcher(self) -> Any:
        return self._make_dispatcher()

    @property
    def thunk(self) -> Thunk:
        return self._thunk or self._refuse()

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when a user's compiled function calls the kernel."""
        if not self.dispatcher.signatures:
            self.compile()
        return numba.typeof(self.dispatcher)

    def compile(self) -> None:
        self._use(self.dispatcher.compile(self._signature), thunk_of(self.dispatcher))
        self.dispatcher.disable_compile()

    def load(self, path: Path | None) -> bool:
        """Read code that does not allocate from its file, or else compile and save it. Returns whether it is saved."""
        if path and (cached := load_lean(path)):
            self._use(*cached)
            return True
        if not self.dispatcher.signatures:
            self.compile()
        return path is not None and save_lean(self.dispatcher, path)

    def _use(self, entry: Callable[..., Any], thunk: Thunk) -> None:
        self.entry, self._thunk = entry, thunk
        self._point_at(entry)

    def _point_at(self, function: Callable[..., Any], *first: Any) -> None:
        cast(Any, self).__setstate__((function, first, None, self.__dict__))


@contextlib.contextmanager
def diverted(function: Callable[..., Any]) -> Iterator[None]:
    """Turn every call of a kernel into one of `function`, with that kernel as its first argument."""
    for each in _kernels:
        each._point_at(function, each)
    try:
        yield
    finally:
        for each in _kernels:
            each._point_at(each.entry)


@functools.cache
def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None if no place is writable.

    Numba's own cache misses an edit to a callee in another file, so the name is a digest of all the kernels.
    """
    here = Path(__file__).parent
    # A virtual machine may hide some features.
    processor = llvmlite.binding.get_host_cpu_name(), numba.config.CPU_NAME, target_features()
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {processor}".encode())
    for source in sorted(here.glob("*.py")):
        digest.update(source.read_bytes())
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for root in (os.environ.get("NUMBA_CACHE_DIR"), user_cache, here / "__pycache__"):
        if not root:
            continue
        folder = Path(root, "hogwild", digest.hexdigest()[:16])
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None


def _jit(function: Function, **options: Any) -> Any:
    return numba.njit(function, fastmath=_FASTMATH, error_model="numpy", **runtime(False), **options)


def helper(function: Function) -> Function:
    """Declare a function that only kernels call. It is optimized as a part of each, and not by itself as well."""
    return cast(Function, _jit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, pipeline_class=LinkOnly))


def kernel(
    arguments: str, releases_gil: bool = False
) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]:
    """Declare a function that Python calls, with its argument types as words, such as "vector real"."""

    def declare(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
        types = "".join(f"{_SHORT_TYPES.get(word, word)}, " for word in arguments.split())
        make = functools.partial(_jit, function, nogil=releases_gil, pipeline_class=ChecksArguments)
        declared: Kernel[Arguments, Result] = Kernel(make, function.__name__, f"({types})")
        # One function may make several kernels, which differ in their types or in the values that they enclose.
        variant = repr([types, *(cell.cell_contents for cell in function.__closure__ or ())]).encode()
        file = (
            f"{function.__module__}.{function.__name__}-{function.__code__.co_firstlineno}-{zlib.crc32(variant):x}.nbc"
        )
        _declared[function.__module__].append((declared, file))
        return declared

    return declare


def _modules(wanted: Sequence[str] | None) -> list[str]:
    if wanted is None:
        return [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    return [*_ALWAYS, *wanted]


def missing(modules: Sequence[str] | None = None) -> list[str]:
    """List the modules whose kernels `load` will not find on disk."""
    folder = cache_folder()
    return [name for name in _modules(modules) if folder is None or not (folder / f"{name}.complete").exists()]


def _load_each(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    folder = cache_folder()
    pending = {name: _declared[importlib.import_module(f"{__package__}.{name}").__name__] for name in names}
    done, total = 0, sum(map(len, pending.values()))
    for name, waiting in pending.items():
        while waiting:
            declared, file = waiting[0]
            if not declared.load(folder and folder / file):
                _unsaved.add(name)
            del waiting[0]
            done += 1
            yield done, total
        if folder is not None and name not in _unsaved and not (marker := folder / f"{name}.complete").exists():
            with contextlib.suppress(OSError):
                marker.touch()


def load_stepwise(modules: Sequence[str] | None = None) -> Iterator[tuple[int, int]]:
    """Do what `load` does. After each kernel, yield how many are loaded and how many there are."""
    return _load_each(_modules(modules))


def load_only(modules: Sequence[str]) -> None:
    """Load these modules in this order, without the runtime's."""
    for _ in _load_each(modules):
        pass


def load(modules: Sequence[str] | None = None) -> None:
    """Compile kernels, or read them from the cache: the runtime's and those of `modules`, or else all.

    Call this before calling one. It takes a list so that no run waits for another algorithm's kernels.
    """
    load_only(_modules(modules))
