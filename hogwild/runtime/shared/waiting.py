"""Waiting for another process, with no lock or event that its death could leave held."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from hogwild.kernels.turns import PAUSE
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.clock import now

_SHORTEST, _LONGEST = 2e-5, 1e-3
_SPINNING = 2e-3  # Seconds. The shortest sleep really lasts longer than an update, which would slander a lock.
_give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


class Backoff:
    """Sleeps grow while the wait lasts, so that a short wait is answered soon and a long one costs little."""

    def __init__(self) -> None:
        self._sleep = _SHORTEST
        self._woke = 0.0

    def sleep(self) -> None:
        # CPU time, since a process that was only preempted has not been at work.
        worked = time.process_time() - self._woke > 3 * _SHORTEST
        self._sleep = _SHORTEST if worked else min(2 * self._sleep, _LONGEST)
        time.sleep(self._sleep)
        self._woke = time.process_time()


class Waiter:
    """Every way in which a learner waits. Each counts as its waiting time, and heeds a pause for evaluation."""

    def __init__(self, arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> None:
        """`pause` is what waiting does. In serial mode, where sleeping would change nothing, it runs the helpers."""
        self._flags, self._clock, self._cells = arena.flags, arena.clock.read, arena.clock.cells
        self._counters = arena.counters[learner].data
        self._pause = pause or Backoff().sleep

    def wait(self, gives_up_on: Flag = Flag.STOP) -> bool:
        """Wait a moment, or return False if the flag is up."""
        if self._flags[gives_up_on]:
            return False
        self._counters[Counter.HEARTBEAT] += 1
        began = self._clock()
        self.wait_while_paused()
        self._pause()
        self._counters[Counter.WAITING] += self._clock() - began
        return True

    def spin_until(self, ready: Callable[[], bool], gives_up_on: Flag) -> bool:
        """For a wait that should last microseconds. Returns False if the flag came first."""
        if ready():
            return True
        began = self._clock()
        until = now() + _SPINNING
        while not (over := ready()) and now() < until:
            _give_way()
        self._counters[Counter.WAITING] += self._clock() - began
        while not over and self.wait(gives_up_on):
            over = ready()
        return over

    def wait_while_paused(self) -> None:
        if not self._cells[PAUSE]:
            return
        began = time.process_time()
        while number := self._cells[PAUSE]:
            self._counters[Counter.PAUSED] = number
            self._counters[Counter.HEARTBEAT] += 1
            time.sleep(_LONGEST)
        self._counters[Counter.PAUSED_CPU] += time.process_time() - began
