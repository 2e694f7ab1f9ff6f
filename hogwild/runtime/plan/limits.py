"""Refusing a run that this machine cannot hold, with the estimate, before it starts."""

from __future__ import annotations

import contextlib
import multiprocessing
import sys
from collections.abc import Iterator
from dataclasses import replace

import psutil

from hogwild.errors import InputError
from hogwild.runtime.plan import footprint, machine
from hogwild.runtime.plan.machine import MemorySize
from hogwild.runtime.plan.plan import Plan

_DESCRIPTORS_PER_CHILD, _SPARE_DESCRIPTORS = 3, 20
_LIMITS = {
    "resident": "of memory, but the machine has {}",
    "data": "of data in one process, but `ulimit -d` allows {}",
    "addresses": "of address space in one process, but `ulimit -v` allows {}",
}
_WORTH_NAMING = 0.8  # Halving a setting has to leave at most this share of the part.


def check_memory(plan: Plan) -> None:
    if any(plan.env_memory) and _excess(plan):
        plan = measured_again(plan)
    if not (excess := _excess(plan)):
        return
    kind, reason = excess
    plan = footprint.as_filled(plan) if kind == "resident" else plan
    parts = {name: getattr(memory, kind) for name, memory in footprint.estimate(plan).items()}
    largest = max(parts, key=parts.__getitem__)
    left = {key: getattr(each[largest], kind) / parts[largest] for key, each in footprint.halved(plan).items()}
    helping = sorted((key for key in left if left[key] <= _WORTH_NAMING), key=left.__getitem__)
    raise InputError(
        f"This run needs about {_gigabytes(sum(parts.values()))} {reason}. The largest part is "
        f"{_gigabytes(parts[largest])} for {largest}. "
        + (f"Lower {' or '.join(helping)}." if helping else "No setting shrinks that, so raise the limit.")
    )


def measured_again(plan: Plan) -> Plan:
    """Return the plan with what a second environment takes. The first also paid for imports, which happen once."""
    before = machine.own_memory()
    with plan.make_env.checked():
        after = machine.own_memory()
    return replace(plan, env_memory=after.since(before))


def _excess(plan: Plan) -> tuple[str, str] | None:
    """Return the field of `MemorySize` that is over its limit, if one is, and the words that say so."""
    needed = MemorySize(*map(sum, zip(*footprint.estimate(plan).values(), strict=True)))
    for kind, size, limit in zip(MemorySize._fields, needed, machine.memory_limits(), strict=True):
        if size > limit:
            return kind, _LIMITS[kind].format(_gigabytes(limit))
    return None


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 2}f} GB"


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
