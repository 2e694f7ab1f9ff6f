"""Refusing a run that this machine cannot hold, with the estimate, before it starts."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import sys
from collections.abc import Iterator

import numpy as np
import psutil

from hogwild.errors import InputError
from hogwild.interfaces import Array
from hogwild.nets import layout
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.plan import Plan

_COPIES_PER_WORKER = 4  # Of a block: private weights, gradient, and up to two optimizer statistics.
_BYTES_PER_PROCESS = {"compiled": 12e6, "torch": 58e6}  # As docs/performance.md has them.
_COPIES_TO_SAVE = 4  # The array, a still copy, and two of the file.
_DESCRIPTORS_PER_CHILD, _SPARE_DESCRIPTORS = 3, 20


def _bytes(array: Array) -> int:
    return math.prod(array.shape) * np.dtype(array.dtype).itemsize * (_COPIES_TO_SAVE if array.saved else 1)


def check_memory(plan: Plan) -> None:
    blueprint, settings = plan.blueprint, plan.settings
    weights = sum(layout.size(block.shape) for block in blueprint.blocks.values() if block.optimizer)
    networks = 4 * weights * (_COPIES_PER_WORKER * len(plan.learners) + (settings.gradient_delay or 0))
    buffers = blueprint.private_bytes + sum(_bytes(array) for array in blueprint.arrays.values())
    buffers += sum(8 * q.width * q.capacity * plan.channels(q) for q in blueprint.queues.values())
    processes = 0 if settings.serial else _BYTES_PER_PROCESS[settings.backend] * len(plan.learners)
    memory = machine.usable_memory()
    if networks + buffers + processes > memory:
        causes = {
            "network.hidden or workers": networks,
            "replay.capacity, another capacity or workers": buffers,
            "workers": processes,
        }
        raise InputError(
            f"This run needs about {networks / 1e9:,.1f} GB for networks, {buffers / 1e9:,.1f} GB for buffers and "
            f"{processes / 1e9:,.1f} GB for processes, but the machine has {memory / 1e9:,.1f} GB. "
            f"Lower {max(causes, key=causes.__getitem__)}."
        )


def check_processes(plan: Plan) -> None:
    """Raises this process's own limit on descriptors if it has to, and may."""
    if multiprocessing.current_process().daemon:
        raise InputError(
            "A daemon process, such as a worker of multiprocessing.Pool, may start no others. "
            "Use concurrent.futures.ProcessPoolExecutor, or train with serial=True."
        )
    if sys.platform == "win32":
        return
    import resource

    needed = psutil.Process().num_fds() + _DESCRIPTORS_PER_CHILD * (len(plan.learners) + 1) + _SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and needed > hard:
        raise InputError(
            f"This run needs about {needed} open files, but the limit is {hard}. Raise `ulimit -n`, or lower workers."
        )
    if soft != resource.RLIM_INFINITY and needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


@contextlib.contextmanager
def open_files_restored() -> Iterator[None]:
    """Put back the limit that `check_processes` may raise."""
    with contextlib.ExitStack() as restoring:
        if sys.platform != "win32":
            import resource

            restoring.callback(resource.setrlimit, resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE))
        yield
