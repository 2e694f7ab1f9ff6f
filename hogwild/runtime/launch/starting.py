"""Starting child processes cheaply, and without disturbing the caller's own."""

from __future__ import annotations

import contextlib
import importlib
import multiprocessing
import os
import sys
import time
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hogwild.config.variables import ONE_THREAD, exported
from hogwild.envs.simulators import building
from hogwild.runs import trust
from hogwild.runtime.launch import cloning, signals
from hogwild.runtime.launch import multiprocessing_internals as internals
from hogwild.runtime.plan import limits
from hogwild.runtime.plan.plan import Plan

# These tell the fork server, which takes no arguments, what to load.
KERNELS_VARIABLE, MODULES_VARIABLE = "HOGWILD_PRELOAD_KERNELS", "HOGWILD_PRELOAD_MODULES"
# A plain fork after a torch operation can hang.
START_METHOD = "forkserver" if internals.HAS_SERVER and os.environ.get("HOGWILD_START_METHOD") != "spawn" else "spawn"
_PAUSES = 0.1, 1.0  # Seconds.
_Child = TypeVar("_Child")


def fill_standard_streams() -> None:
    """With one of them closed, the next file to be opened would take its place and get whatever is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


@contextlib.contextmanager
def as_found() -> Iterator[None]:
    """Undo what a run changes in the caller's process: the import path, and the limit on open files."""
    before = list(sys.path)
    # A new interpreter looks in the current folder before the standard library, and that may be someone's run.
    with limits.open_files_restored(), exported({"PYTHONSAFEPATH": "1"} if trust.is_stored(Path.cwd()) else {}):
        try:
            yield
        finally:
            if sys.path != before and (folder := os.getcwd()) in sys.path and folder not in before:
                sys.path.remove(folder)


def start_server(plans: Sequence[Plan]) -> None:
    """Start the fork server with what these runs need, unless it is running."""
    with _ready_to_start(plans):
        pass


@contextlib.contextmanager
def _ready_to_start(plans: Sequence[Plan]) -> Iterator[None]:
    internals.start_resource_tracker()
    with contextlib.ExitStack() as stack:
        for context in (internals.start_method_kept(), exported(ONE_THREAD), _main_hidden(), signals.blocked()):
            stack.enter_context(context)
        if START_METHOD == "forkserver":
            # Checking the input may have opened a screen or a GL context, which a copy could not use.
            drawn = any(plan.settings.watched or "render_mode" in plan.settings.env_kwargs for plan in plans)
            spawner = cloning.run_in_a_copy if cloning.is_safe() and not drawn else None
            with exported(_to_preload(plans)):
                stack.enter_context(internals.serving("hogwild.runtime.launch.preload", spawner))
        yield


def _to_preload(plans: Sequence[Plan]) -> dict[str, str]:
    backend = ["hogwild.nets.autograd"] if any(plan.settings.backend == "torch" for plan in plans) else []
    environments = sorted({name for plan in plans for name in building.modules(plan.make_env)})
    algorithms = {type(plan.algorithm).__module__ for plan in plans}
    modules = [*backend, *environments, *sorted(name for name in algorithms if name.startswith("hogwild."))]
    kernels = {name for plan in plans for name in plan.blueprint.kernels or ()}
    return {KERNELS_VARIABLE: " ".join(kernels), MODULES_VARIABLE: " ".join(modules)}


@contextlib.contextmanager
def process_context(plan: Plan) -> Iterator[Any]:
    """A multiprocessing context. Start the children inside the `with` block."""
    module: Any = multiprocessing
    # torch's is the same module plus tensor sharing, which alone is not worth the seconds of its import.
    if plan.settings.backend == "torch":
        start_server([plan])  # First, so that it imports torch while this process does.
        module = importlib.import_module("torch.multiprocessing")
    with _ready_to_start([plan]):
        yield module.get_context(START_METHOD)


def started(plan: Plan, start: Callable[[Any], _Child]) -> _Child:
    """What `start` makes of a context. A fork server that is dying still takes requests, so one may need repeating."""
    for pause in _PAUSES:
        with contextlib.suppress(EOFError, ConnectionError), process_context(plan) as context:
            return start(context)
        time.sleep(pause)
    with process_context(plan) as context:
        return start(context)


@contextlib.contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep children from running the caller's script again. What they need of it travels by cloudpickle."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
