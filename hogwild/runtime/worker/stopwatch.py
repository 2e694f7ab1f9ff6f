"""Dividing a worker's time among acting, its environments and learning."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hogwild.kernels.turns import ACTING, DEADLINE, ENVIRONMENT, LATEST, LEARNING, WAITED, lap
from hogwild.runtime.shared.arena import Arena, Counter
from hogwild.tape import cell, cell_at, when

_PHASES = {ACTING: int(Counter.ACTING), ENVIRONMENT: int(Counter.ENVIRONMENT), LEARNING: int(Counter.LEARNING)}
_STEPS, _WAITING = int(Counter.STEPS), int(Counter.WAITING)
_FIRST_STEP, _LAST_STEP = int(Counter.FIRST_STEP), int(Counter.LAST_STEP)
_LONGEST_TURN = 0.02  # Seconds, so that schedules and measurements keep up with a slow environment.
# Timing every step of a quick environment would cost it up to a tenth of its rate. So only one turn in so many is
# timed, a prime so as not to fall in with the updates, unless a step takes so many seconds.
_TIMED_EVERY, _SLOW_STEP = 13, 3e-4
_MEMORY = 0.8  # How much of their weight the earlier timed turns keep.


class Stopwatch:
    """Every turn is shared out among the phases as the timed ones went. `watch` is as `kernels.turns` has it."""

    def __init__(self, arena: Arena, learner: int, width: int) -> None:
        settings, row = arena.plan.settings, arena.counters[learner]
        self.watch = np.zeros(DEADLINE + 1)
        self._cells: Any = self.watch.data  # A memoryview reads one number faster than an array does.
        self._counters, self._clock = row.data, arena.clock.read
        self._fixed = arena.arrays["clock"], cell_at(row, _WAITING), cell_at(row, _LAST_STEP)
        self._splits_time = not settings.simulated_clock  # That clock moves only at events, so it has no phases.
        repeatable = settings.serial and settings.seconds is None
        self._longest_turn, self._width = math.inf if repeatable else _LONGEST_TURN, width
        self._timed, self._turns, self._slow = cell(0), 0, False
        self._shares = dict.fromkeys(_PHASES.values(), 0.0)

    def begin(self) -> None:
        counters, cells = self._counters, self._cells
        self._began = began = self._clock()
        self._steps, self._waited = counters[_STEPS], counters[_WAITING]
        if not counters[_FIRST_STEP]:
            counters[_FIRST_STEP] = began
        cells[LATEST], cells[WAITED], cells[DEADLINE] = began, self._waited, began + self._longest_turn
        self._timed[()] = self._splits_time and (self._slow or self._turns % _TIMED_EVERY == 0)

    def lap(self, phase: int) -> None:
        """Take note that a phase has ended."""
        when(self._timed, lap, self.watch, phase, *self._fixed)

    def end(self) -> None:
        counters, cells, shares = self._counters, self._cells, self._shares
        counters[_LAST_STEP] = ended = self._clock()
        self._turns += 1
        self._slow = (ended - self._began) * self._width > _SLOW_STEP * (counters[_STEPS] - self._steps)
        if cells[ENVIRONMENT]:
            for phase, counter in _PHASES.items():
                shares[counter], cells[phase] = _MEMORY * shares[counter] + cells[phase], 0.0
        worked = (ended - self._began - (counters[_WAITING] - self._waited)) / (sum(shares.values()) or 1)
        for counter, share in shares.items():
            counters[counter] += worked * share

    def end_learning(self) -> None:
        """End a turn in which the worker only learned."""
        self._counters[_LAST_STEP] = ended = self._clock()
        self._counters[Counter.LEARNING] += ended - self._began
