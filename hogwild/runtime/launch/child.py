"""The life of one child process, whatever its role."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil

from hogwild.config.prototypes import Prototype
from hogwild.config.variables import ONE_THREAD
from hogwild.envs.making.randomness import seeded_globals
from hogwild.errors import InputError, StorageError, TrainingError
from hogwild.evaluation.training.player import Player
from hogwild.kernels import jit
from hogwild.nets.backends import one_thread
from hogwild.runs.folder import RunFolder
from hogwild.runtime.launch import signals
from hogwild.runtime.launch.faults import Fault, out_of_memory
from hogwild.runtime.monitor.monitor import Monitor
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.topology import MONITOR
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.waiting import Backoff
from hogwild.runtime.worker.learners import make_learner

_SLEEP = 0.001
_LINGERING = 0.5  # The most seconds that a learner stays for its memory to be read.
_ORPHANS_GRACE = 1.0
_NICENESS = 10


class Orders(NamedTuple):
    """What the launcher gives every child."""

    plan: Prototype  # Still pickled, since loading it may run the user's code, whose errors have to be reported.
    memory: Any
    folder: RunFolder
    quiet: bool
    environ: dict[str, str]  # The fork server's own dates from the program's first run, as does its affinity mask.
    cores: list[int] | None
    start_method: str | None  # The caller's, for the processes that an environment starts.


def step_back() -> None:
    """Lower this process's priority, to about a tenth of the CPU time that it would get."""
    if hasattr(os, "nice"):
        os.nice(_NICENESS)


def make_orders(plan: Prototype, arena: Arena, folder: RunFolder, quiet: bool) -> Orders:
    start_method = multiprocessing.get_start_method(allow_none=True)
    return Orders(plan, arena.memory, folder, quiet, os.environ | ONE_THREAD, machine.allowed_cores(), start_method)


def settle(orders: Orders) -> Arena:
    """Make this new process one of the run's."""
    os.environ.clear()
    os.environ.update(orders.environ)
    multiprocessing.set_start_method(orders.start_method, force=True)
    plan = orders.plan.copy()
    jit.load(plan.blueprint.kernels)
    if orders.cores:
        os.sched_setaffinity(0, orders.cores)
    return Arena(plan, orders.memory)


def _make_role(arena: Arena, orders: Orders, index: int) -> Any:
    if index == MONITOR:
        return Monitor(arena, orders.folder, orders.quiet)
    if index < 0:
        name, _ = arena.plan.identity(index)
        return arena.plan.topology.make_role(name, arena, orders.folder, orders.quiet)
    return make_learner(arena, index)


class _Terminated(BaseException):
    pass


def main(orders: Orders, index: int, report: Connection) -> None:
    """Be the process that has this row of counters. Then report its `Fault`, or None if all went well."""
    life, fault = _Life(orders, index), None
    try:
        life.live()
    except _Terminated:
        fault = Fault("was killed", "was ended by SIGTERM.")
    except (InputError, StorageError, TrainingError) as error:
        fault = Fault("fatal", str(error))
    except BaseException as error:
        lack = out_of_memory(error)
        fault = Fault("fatal", lack) if lack else Fault("crashed", f"failed:\n{traceback.format_exc().rstrip()}")
    life.closing = True
    with contextlib.suppress(OSError):
        report.send(fault)
    life.leave()
    sys.exit(fault is not None)


class _Life:
    def __init__(self, orders: Orders, index: int) -> None:
        self.closing = False
        self._orders, self._index = orders, index
        self._arena: Arena | None = None
        self._launcher: Any = multiprocessing.parent_process()
        self._watcher = threading.Thread(target=self._die_with_launcher, daemon=True)

    def live(self) -> None:
        orders, index = self._orders, self._index
        self._leave_signals_to_launcher()
        self._watcher.start()
        arena = self._arena = settle(orders)
        plan, arena.counters[index, Counter.ALIVE] = arena.plan, os.getpid()
        cores = machine.usable_cores()  # Before any pinning.
        if index >= 0 and len(plan.learners) > cores:
            step_back()  # As one of many, the monitor would get a sliver of a core when it has a solution to confirm.
        if orders.cores and plan.settings.pin and index >= 0:
            os.sched_setaffinity(0, [orders.cores[index % len(orders.cores)]])
        with one_thread(plan.settings.backend), seeded_globals(arena.seed(index, "globals")):
            role = _make_role(arena, orders, index)
            with contextlib.closing(role), contextlib.closing(Player(arena, index, cores)) as player:
                try:
                    self._take_turns(arena, role, player)
                finally:
                    self.closing = True

    def _take_turns(self, arena: Arena, role: Any, player: Player) -> None:
        counters, flags = arena.counters[self._index].data, arena.flags
        counters[Counter.PID] = os.getpid()
        while not flags[Flag.GO] and not flags[Flag.STOP]:
            counters[Counter.HEARTBEAT] += 1
            time.sleep(_SLEEP)
        sleep = role.sleep if self._index == MONITOR else Backoff().sleep
        # Its earlier lives count too.
        began = time.process_time() - counters[Counter.CPU] - counters[Counter.PAUSED_CPU]
        while not role.done:
            counters[Counter.HEARTBEAT] += 1
            busy = (not flags[Flag.STOP] and player.turn()) or role.turn()
            counters[Counter.CPU] = time.process_time() - began - counters[Counter.PAUSED_CPU]
            if not busy and not role.done:
                sleep()
        if self._index != MONITOR:
            counters[Counter.DONE] = 1
        until = time.monotonic() + _LINGERING
        player = getattr(role, "env_player", None) or player
        while player.plays and not (flags[Flag.EVALUATED] or flags[Flag.ABORT]):
            counters[Counter.STANDING_BY] = 1
            counters[Counter.HEARTBEAT] += 1
            if player.turn():
                counters[Counter.CPU] = time.process_time() - began - counters[Counter.PAUSED_CPU]
            else:
                time.sleep(_SLEEP)
        while not (flags[Flag.WEIGHED] or flags[Flag.ABORT]) and time.monotonic() < until:
            time.sleep(_SLEEP)

    def _leave_signals_to_launcher(self) -> None:
        """Ctrl-C reaches the whole process group, and the others may. The launcher decides what happens then."""

        def close_and_exit(number: int, frame: object) -> None:
            # The monitor has the last scores to write, so it stays until the learners have stopped.
            stays = self._index == MONITOR and not (self._arena and self._arena.flags[Flag.STOPPED])
            if not self.closing and not (stays and self._launcher.is_alive()):
                self.closing = True
                raise _Terminated

        signals.ignore_here()
        signal.signal(signal.SIGTERM, close_and_exit)
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, signals.SIGNALS)

    def leave(self) -> None:
        if self._arena and not self._launcher.is_alive():
            self._arena.counters[self._index, Counter.ALIVE] = 0
            self._watcher.join()

    def _die_with_launcher(self) -> None:
        # The fork server is this process's real parent, so no death signal would tell of the launcher's end.
        self._launcher.join()
        deadline, parent = time.monotonic() + _ORPHANS_GRACE, os.getppid()
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        pids = self._arena.counters[:, Counter.ALIVE] if self._arena else None
        while pids is not None and pids.any() and time.monotonic() < deadline:
            time.sleep(10 * _SLEEP)
        # One that is stuck in native code cannot run this thread, so the others end it.
        for pid in set(() if pids is None else map(int, pids)) - {0, os.getpid()}:
            with contextlib.suppress(psutil.Error):
                if (sibling := psutil.Process(pid)).ppid() == parent:
                    sibling.kill()
        os._exit(1)
