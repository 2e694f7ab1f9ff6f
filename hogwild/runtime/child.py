"""The life of one child process, whatever its role."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from hogwild.envs.randomness import seeded_globals
from hogwild.kernels import jit
from hogwild.nets.backends import one_thread
from hogwild.runs.folder import RunFolder
from hogwild.runtime import machine
from hogwild.runtime.arena import Arena, Counter, Flag
from hogwild.runtime.learners import make_learner
from hogwild.runtime.monitor import Monitor
from hogwild.runtime.signals import SIGNALS
from hogwild.runtime.waiting import Napper

_NAP = 0.001
_LINGERING = 0.5  # The most seconds that a learner stays for its memory to be read.
_NICENESS = 10


class Orders(NamedTuple):
    """What the launcher gives every child."""

    plan: bytes  # Pickled, since loading it may run the user's code, whose errors have to be reported.
    memory: Any
    folder: RunFolder
    quiet: bool
    environ: dict[str, str]  # The fork server's own dates from the program's first run, as does its affinity mask.
    cores: list[int] | None


def main(orders: Orders, index: int, report: Connection) -> None:
    """Run learner number `index`, or for -1 the monitor. Then report a traceback, or "" if all went well."""
    _leave_signals_to_launcher(is_monitor=index < 0)
    threading.Thread(target=_die_with_launcher, daemon=True).start()
    try:
        os.environ.clear()
        os.environ.update(orders.environ)
        plan = pickle.loads(orders.plan)
        jit.load(plan.blueprint.kernels)
        _take_turns(Arena(plan, orders.memory), orders, index)
    except BaseException:
        report.send(traceback.format_exc())
        sys.exit(1)
    report.send("")


def _take_turns(arena: Arena, orders: Orders, index: int) -> None:
    plan, is_monitor = arena.plan, index < 0
    if not is_monitor and len(plan.learners) > machine.usable_cores() and hasattr(os, "nice"):
        # As one of many, the monitor would get a sliver of a core just when it has a solution to confirm.
        os.nice(_NICENESS)
    if orders.cores:
        pinned = plan.settings.pin and not is_monitor
        os.sched_setaffinity(0, [orders.cores[index % len(orders.cores)]] if pinned else orders.cores)
    name, rank = ("monitor", 0) if is_monitor else plan.learners[index]
    with one_thread(plan.settings.backend), seeded_globals(plan.seed(name, rank, "globals")):
        role = Monitor(arena, orders.folder, orders.quiet) if is_monitor else make_learner(arena, index)
        with contextlib.closing(role):
            counters = arena.counters[index].data
            counters[Counter.PID] = os.getpid()
            while not arena.flags[Flag.GO] and not arena.flags[Flag.STOP]:
                time.sleep(_NAP)
            nap = role.nap if isinstance(role, Monitor) else Napper().nap
            began = time.process_time()
            while not role.done:
                busy = role.turn()
                counters[Counter.CPU] = time.process_time() - began - counters[Counter.HALTED_CPU]
                if not busy and not role.done:
                    nap()
            counters[Counter.DONE], until = 1, time.monotonic() + _LINGERING
            while not (arena.flags[Flag.WEIGHED] or arena.flags[Flag.ABORT]) and time.monotonic() < until:
                time.sleep(_NAP)


def _leave_signals_to_launcher(is_monitor: bool) -> None:
    """Ctrl-C reaches the whole process group, and the others may. The launcher decides what happens then."""

    def close_and_exit(number: int, frame: object) -> None:
        raise SystemExit("ended by SIGTERM")

    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if not is_monitor:  # That has the last scores to write, so it waits to be told.
        signal.signal(signal.SIGTERM, close_and_exit)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def _die_with_launcher() -> None:
    # The fork server is this process's real parent, so no death signal would tell of the launcher's end.
    launcher = multiprocessing.parent_process()
    assert launcher is not None
    launcher.join()
    os._exit(1)
