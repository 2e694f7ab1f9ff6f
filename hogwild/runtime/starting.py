"""Starting child processes cheaply, and without disturbing the caller's own."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from hogwild.runtime import signals
from hogwild.runtime.plan import Plan

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# A plain fork after a torch operation can hang.
START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"


@contextlib.contextmanager
def process_context(plan: Plan) -> Iterator[Any]:
    """A multiprocessing context. Start the children inside the `with` block."""
    preload = [*plan.make_env.builtin_modules, "hogwild.runtime.preload"]
    if plan.settings.backend == "torch":
        import torch.multiprocessing

        context: Any = torch.multiprocessing.get_context(START_METHOD)
        preload.insert(0, "hogwild.nets.autograd")
    else:
        # The same module less its tensor sharing, which is not worth the seconds that importing torch takes.
        context = multiprocessing.get_context(START_METHOD)
    if START_METHOD == "forkserver":
        context.set_forkserver_preload(preload)
    if os.name == "posix":
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # Starting it unblocks the signals, so that comes first.
    with _one_thread_each(), _main_hidden(), signals.blocked():
        yield context


@contextlib.contextmanager
def _one_thread_each() -> Iterator[None]:
    """Libraries size their thread pools as they load, so the limit has to be in the children's environment."""
    previous = {name: os.environ.get(name) for name in _THREAD_LIMITS}
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep children from running the caller's script again. What they need of it travels by cloudpickle."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
