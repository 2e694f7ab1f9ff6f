"""Every use of a private part of Numba. setup.cfg admits only the releases that these have been tested with."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import pickle
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import _dynfunc
from numba.core import pythonapi
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher as Dispatcher
from numba.core.registry import cpu_target
from numba.core.typing.templates import builtin_registry

from hogwild.kernels import arguments, thunks


def runtime(wanted: bool) -> dict[str, bool]:
    """Return the option for Numba's runtime. Without it no references are counted, and allocating is an error."""
    return {"_nrt": wanted}


def target_features() -> list[str]:
    """Return the processor's features that Numba compiles for, such as "+avx2". Its variables can hide some."""
    chosen = numba.config.CPU_FEATURES
    return str(get_host_cpu_features() if chosen is None else chosen).split(",")


def fixed_signatures(function: Any) -> list[Any]:
    """List the only types that a Numba function takes, if its decorator named them."""
    return [] if getattr(function, "_can_compile", True) else list(function.nopython_signatures)


def pipeline(dispatcher: Any) -> Any:
    return dispatcher._compiler.pipeline_class


def definition(intrinsic: Any) -> Any:
    """Return the function that defines an intrinsic, or None for anything else."""
    return getattr(intrinsic, "_defn", None)


def is_overloaded(function: Any) -> bool:
    return any(function is known for known, _ in builtin_registry.globals)


class DiskCache:
    """Keeps a function's machine code in a folder. A damaged file or a full disk only means compiling again.

    The folder's name must change whenever the code does. This is for code that needs Numba's runtime, and so loads its
    compiler. `save_lean` is for the rest.
    """

    def __init__(self, dispatcher: Any, folder: Path | None) -> None:
        self.works = False  # Whether all that has been compiled is on disk.
        if folder is None:
            return
        callers_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        except (OSError, RuntimeError):  # Numba found no room for its own folder.
            return
        finally:
            numba.config.CACHE_DIR = callers_folder
        self.works = True
        cache = self._cache = dispatcher._cache
        # Numba would add a folder for the source's path, so that each installed copy would compile for itself.
        cache._cache_file = IndexDataCacheFile(str(folder), cache._impl.filename_base, source_stamp=0)
        self._read = cache.load_overload
        self._write = cache.save_overload
        cache.load_overload, cache.save_overload = self._load, self._save

    def _load(self, signature: Any, context: Any) -> Any:
        try:
            return self._read(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with contextlib.suppress(OSError):
                self._cache.flush()  # Saving would stumble over the same index.
            return None

    def _save(self, signature: Any, result: Any) -> None:
        try:
            self._write(signature, result)
        except Exception:
            self.works = False


@contextlib.contextmanager
def own_subroutines() -> Iterator[None]:
    """Numba reuses the small routines that it has compiled, whether or not they counted references."""
    shared = cpu_target.target_context.cached_internal_func
    with global_compiler_lock:
        others = dict(shared)
        shared.clear()
        try:
            yield
        finally:
            shared.clear()
            shared.update(others)


class LinkOnly(Compiler):  # type: ignore[misc]
    """This pipeline stops at LLVM's intermediate code, which the outermost caller optimizes and turns into its own."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        library = context.codegen().create_library(function.__qualname__)
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        self.state.library = library
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers look a function up by its entry point, which must be a distinct built-in. This one only ever raises.
        result = result._replace(entry_point={}.popitem)
        context.insert_user_function(result.entry_point, result.fndesc, [library])
        return result


class Thunk(NamedTuple):
    """How a tape calls a kernel, as `thunks` has it."""

    address: int
    arrays: list[tuple[np.dtype[Any], int] | None]  # Each argument's type and dimensions, or None for a number.
    results: list[type]


def thunk_of(dispatcher: Any) -> Thunk:
    (code,) = dispatcher.overloads.values()
    kinds, returned = code.signature.args, thunks.result_types(code.signature.return_type)
    return Thunk(
        code.library.get_pointer_to_function(code.fndesc.llvm_cfunc_wrapper_name),
        [(np.dtype(str(kind.dtype)), kind.ndim) if isinstance(kind, numba.types.Array) else None for kind in kinds],
        [np.float64 if isinstance(kind, numba.types.Float) else np.int64 for kind in returned],
    )


def save_lean(dispatcher: Any, path: Path) -> bool:
    """Store the machine code of a function that needs nothing of Numba's runtime. Returns False if the disk refused."""
    (code,) = dispatcher.overloads.values()
    about = code.fndesc
    if code.library.has_dynamic_globals or code.reload_init:
        reason = "it holds addresses of this process, as it would for a large global array"
        warnings.warn(f"Cannot cache {dispatcher.py_func.__name__}, since {reason}.", stacklevel=1)
        return True
    # Loading imports the module of each environment, and Numba's own are slow to import and unused.
    inner = code._find_referenced_environments()
    used = [each for each in inner if each.consts or not each.globals["__name__"].startswith("numba.")]
    names = dispatcher.py_func.__name__, about.llvm_cpython_wrapper_name, about.llvm_cfunc_wrapper_name
    saved = code.library._get_compiled_object(), names, [code.environment, *used], thunk_of(dispatcher)[1:]
    unfinished = path.with_name(f"{path.name}.{os.urandom(8).hex()}")  # Other processes may be saving it too.
    try:
        unfinished.write_bytes(pickle.dumps(saved))
        unfinished.replace(path)
    except Exception:  # Pickling a constant can raise anything.
        with contextlib.suppress(OSError):
            unfinished.unlink()
        return False
    return True


def load_lean(path: Path) -> tuple[Callable[..., Any], Thunk] | None:
    """Return the function that `save_lean` stored and its thunk, or None if the file is missing or damaged.

    Numba's own loading takes several times as long, most of it to prepare for compiling callers of the function.
    """
    try:
        machine_code, (name, wrapper, thunk), environments, kinds = pickle.loads(path.read_bytes())
    except Exception:  # Unpickling a damaged file can raise anything.
        return None
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        engine = codegen._engine._ee
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        address = engine.get_function_address(wrapper)
        for each in environments:
            codegen.set_env(each.env_name, each)
        module = importlib.import_module(environments[0].globals["__name__"])
        function = _dynfunc.make_function(module, name, "", address, environments[0], tuple(environments))
        return function, Thunk(engine.get_function_address(thunk), *kinds)


class HasThunk(Compiler):  # type: ignore[misc]
    """This pipeline emits a thunk in place of Numba's C wrapper."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx = self.state.targetctx.subtarget()
        context.create_cfunc_wrapper = functools.partial(thunks.emit, context)
        self.state.flags.no_cfunc_wrapper = False
        return super().compile_extra(function)


class ChecksArguments(HasThunk):
    """This pipeline's code also checks the arrays that Python gives it, since Numba's own check is skipped."""

    def compile_extra(self, function: Any) -> Any:
        def unbox(kind: Any, instance: Any, c: Any) -> Any:
            array, failed = arguments.unpack(kind, instance, c.context, c.builder, c.pyapi)
            return pythonapi.NativeValue(array._getvalue(), is_error=failed)

        importlib.import_module("numba.core.boxing")  # It registers Numba's own way.
        unboxers = pythonapi._unboxers.functions
        usual, unboxers[numba.types.Array] = unboxers[numba.types.Array], unbox
        try:
            return super().compile_extra(function)
        finally:
            unboxers[numba.types.Array] = usual
