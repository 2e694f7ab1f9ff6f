"""Starting a run's processes, restarting those that fail, and making sure that they end."""

from __future__ import annotations

import contextlib
import math
import multiprocessing.connection
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from hogwild.errors import TrainingError
from hogwild.runtime.launch import child
from hogwild.runtime.launch.faults import Fault, Faults
from hogwild.runtime.launch.handles import Handle
from hogwild.runtime.launch.starting import started
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan.topology import STOP_GRACE
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.clock import now
from hogwild.runtime.sync.modes import mode_of

# Seconds after a run is cut short. A process is first interrupted, so that it closes its environments.
_INTERRUPT_AT, _KILL_AT, _MONITORS_EXTRA = 0.5, 1.4, 0.4
_EXITING = 1.0  # A thread that an environment left running can keep a process alive after its work is done.
_POLL, _POLL_AT_START = 0.05, 0.002
_POLL_AT_END = 0.005  # A worker that stays for the last evaluation has no exit to wake the launcher with.
_MOST_HANDLES = 60  # In one wait. Windows refuses more than 63.
Listing = list[dict[str, Any]]


def _wait(handles: list[Any], timeout: float) -> list[Any]:
    """Return those that are ready. Only the first group is waited for, so the others are noticed after `timeout`."""
    ready: list[Any] = []
    for first in range(0, len(handles) or 1, _MOST_HANDLES):
        ready += multiprocessing.connection.wait(handles[first : first + _MOST_HANDLES], 0 if first else timeout)
    return ready


class Supervisor:
    def __init__(
        self,
        arena: Arena,
        faults: Faults,
        orders: child.Orders,
        poll: Callable[[], None],
        on_start: Callable[[Listing], None],
    ) -> None:
        """`poll` is called often, and `on_start` with all the live processes whenever some have been started."""
        self._arena, self._flags, self._faults = arena, arena.flags, faults
        self._orders, self._poll, self._on_start = orders, poll, on_start
        self._mode = mode_of(arena.plan.settings)
        self._live: list[Handle] = []
        self._failure = ""
        self._watched, self._aborted = now(), math.inf

    def run(self) -> None:
        """Return when every process has ended. Raises TrainingError if a fault could not be mended."""
        arena, flags = self._arena, self._flags
        indices, lead = arena.plan.processes, arena.plan.topology.lead
        try:
            self._start(indices)
            while not flags[Flag.STOP] and not arena.counters[indices, Counter.PID].all():
                self._watch(_POLL_AT_START)
            flags[Flag.GO] = 1
            while not flags[Flag.STOP] and any(c.role == lead and not c.standing_by for c in self._live):
                if (left := arena.seconds_left()) <= 0:
                    break
                self._watch(min(_POLL_AT_END if arena.total(Counter.DONE) else _POLL, left))
            flags[Flag.STOP] = 1
            grace = arena.plan.topology.stop_grace
            self._end(lambda c: c.role == lead and not c.standing_by and not self._lends(c), grace)
            self._end(lambda c: c.role == lead and not c.standing_by)
            arena.workers[:, Counter.DONE] = 1  # Also those that had to be killed.
            # Helpers may have work to finish, and the last evaluation takes as long as it takes.
            self._end(lambda c: c.role != "monitor" and not c.standing_by)
            flags[Flag.STOPPED] = 1
            self._end(lambda c: c.role == "monitor", extra=_MONITORS_EXTRA)
            self._end(lambda c: True, _EXITING)
        finally:
            self._remove(list(self._live))
        if self._failure:
            raise TrainingError(self._failure)

    def _start(self, indices: Iterable[int]) -> None:
        for index in indices:
            if not self._flags[Flag.ABORT]:
                self._live.append(started(self._arena.plan, partial(Handle, self._arena, self._orders, index)))
        self._on_start([{"role": c.role, "rank": c.rank, "pid": c.process.pid} for c in self._live])

    def _watch(self, timeout: float) -> None:
        """Wait for a process to end or fail, and deal with it."""
        self._poll()
        handles = [handle for c in self._live for handle in (c.process.sentinel, c.pipe)]
        ready = _wait(handles, timeout)
        # A long gap means that this process was suspended too, as by Ctrl-Z, and says nothing about the others.
        elapsed, self._watched = min(now() - self._watched, 10 * _POLL), now()
        for c in list(self._live):
            if c not in self._live:
                continue
            c.listen(elapsed)
            code, fault = None, self._stall(c)
            if c.process.sentinel in ready or c.pipe in ready:
                c.process.join(_POLL_AT_START)
                code = c.process.exitcode
                fault = c.fault(code)  # After the status, so that a child that has ended has also said all it will.
            if fault or code is not None or now() > c.reported_at + _EXITING:
                self._remove([c])
            # Once the run is being cut short, further deaths are its effects and not its cause.
            if fault and not self._flags[Flag.ABORT]:
                self._mend(c, fault)

    def _stall(self, c: Handle) -> Fault | None:
        patience = self._faults.patience(c.name, c.ready)
        if self._flags[Flag.STOP] and c.role != "monitor" and not (self._lends(c) or c.standing_by):
            patience = min(patience, STOP_GRACE)
        if c.silent <= patience:
            return None
        return Fault(
            "stalled", f"made no progress for {patience:g} s. If it is only slow, raise restart.stall_seconds."
        )

    def _mend(self, c: Handle, fault: Fault) -> None:
        arena = self._arena
        told = fault._replace(text=f"ended the run: {fault.text}") if fault.kind == "fatal" else fault
        self._faults.note(c.name, told, arena.seconds())
        if fault.kind != "fatal" and not self._needed(c):
            c.counters[Counter.DONE] = 1
            self._mode.release(arena, c.index)
            return
        # Once training is over, only finished episodes show that a further life would get further.
        worked = math.inf if c.evaluated else 0 if self._flags[Flag.STOP] else c.worked
        if not self._faults.forgives(c.name, fault, worked):
            lives = int(c.counters[Counter.RESTARTS])
            again = f", restarted {lives} time{'s' * (lives > 1)}," * (lives > 0)
            self._failure = fault.text if fault.kind == "fatal" else f"{c.name}{again} {fault.text}"
            if self._flags[Flag.STOPPED] and fault.kind != "fatal":
                self._failure += "\nTraining is over and saved. Once that fault is mended, resume to evaluate it."
            elif fault.kind == "crashed":
                self._failure += "\nIf the fault is a passing one, raise restart.limit."
            self._flags[Flag.ABORT] = self._flags[Flag.STOP] = 1
            return
        if not self._orders.quiet:
            say(f"{c.name} {fault.kind}, and is being restarted. See {self._orders.folder.faults.name}.")
        group = [c]
        if self._mode.has_barrier and c.role == "worker":
            # The barrier may count the dead one, or wait for a step that it was taking. So all begin it anew.
            group += [other for other in self._live if other.role == "worker" and not other.counters[Counter.DONE]]
            self._remove(group[1:])
        for each in group:
            self._mode.release(arena, each.index)
            each.counters[Counter.RESTARTS] += 1
            each.counters[Counter.PID] = 0
        self._start(each.index for each in group)

    def _lends(self, c: Handle) -> bool:
        """Whether the last evaluation needs its environment."""
        return c.index == 0 and not self._arena.plan.settings.eval.own_env

    def _needed(self, c: Handle) -> bool:
        """Whether it had work left."""
        role = self._arena.plan.blueprint.roles.get(c.role)
        if self._lends(c):
            return not self._flags[Flag.EVALUATED]
        goes_on = c.role == "monitor" or (role is not None and role.finishes)
        return not c.counters[Counter.DONE] and (goes_on or not self._flags[Flag.STOP])

    def _end(self, chosen: Callable[[Handle], bool], grace: float = math.inf, extra: float = 0.0) -> None:
        deadline, interrupted = now() + grace, False
        while (left := list(filter(chosen, self._live))) and now() < deadline:
            if self._flags[Flag.ABORT]:
                self._aborted = min(self._aborted, now())
                deadline = min(deadline, self._aborted + _KILL_AT + extra)
                if not interrupted and now() > self._aborted + _INTERRUPT_AT:
                    interrupted = True
                    for c in (c for c in self._live if c.role != "monitor" or chosen(c)):
                        with contextlib.suppress(OSError):
                            c.process.terminate()
            self._watch(_POLL if self._flags[Flag.STOPPED] else _POLL_AT_END)
        self._remove(left)
        for c in left:
            self._mode.release(self._arena, c.index)

    def _remove(self, children: list[Handle]) -> None:
        for c in children:
            c.kill()
        for c in children:
            c.close()
            self._live.remove(c)
            if c.role == "monitor":
                self._arena.clock.resume()
