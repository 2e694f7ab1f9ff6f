"""Dividing a worker's time among acting, its environments and learning."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hogwild.kernels.turns import DEADLINE, LATEST, WAITED, lap
from hogwild.runtime.shared.arena import Arena, Counter
from hogwild.tape import cell, cell_at

_WAITING, _FIRST_STEP, _LAST_STEP = int(Counter.WAITING), int(Counter.FIRST_STEP), int(Counter.LAST_STEP)
_LONGEST_TURN = 0.02  # Seconds, so that schedules and measurements keep up with a slow environment.


class Stopwatch:
    """It times every step, since a sample of them would miss rare, long runs of updates.

    `watch` is as `kernels.turns` has it.
    """

    def __init__(self, arena: Arena, learner: int) -> None:
        settings, row = arena.plan.settings, arena.counters[learner]
        self.watch = np.zeros(DEADLINE + 1)
        self._cells: Any = self.watch.data  # A memoryview reads one number faster than an array does.
        self._counters, self._clock = row.data, arena.clock.read
        self._fixed = arena.arrays["clock"], cell_at(row, _WAITING), cell_at(row, _LAST_STEP)
        phases = Counter.ACTING, Counter.ENVIRONMENT, Counter.LEARNING
        # A simulated clock moves only at events, so it has no phases.
        self._totals = {} if settings.simulated_clock else {phase: cell_at(row, phase) for phase in phases}
        self._uncounted = cell(0.0)
        self._longest_turn = math.inf if settings.serial and settings.seconds is None else _LONGEST_TURN

    def begin_turn(self) -> None:
        counters, cells, began = self._counters, self._cells, self._clock()
        if not counters[_FIRST_STEP]:
            counters[_FIRST_STEP] = began
        cells[LATEST], cells[WAITED], cells[DEADLINE] = began, counters[_WAITING], began + self._longest_turn

    def lap(self, phase: Counter | None) -> None:
        """Count the time since the last lap as this phase's, or as none's."""
        if self._totals:
            lap(self.watch, self._uncounted if phase is None else self._totals[phase], *self._fixed)

    def end_turn(self) -> None:
        self._counters[_LAST_STEP] = self._clock()
