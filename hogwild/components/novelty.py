"""A fading bonus for reaching observations that have seldom been seen, counted by hashing (Tang et al. 2017).

It is added when a transition is replayed, so an old one earns the bonus that its observation deserves now.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from hogwild.config.declarations import when_on
from hogwild.config.settings import BudgetShare, Count, NonNegative, Schedule, Section, schedule_progress
from hogwild.interfaces import Array, Batch, Context, Progress, Transitions
from hogwild.kernels.novelty import add_bonus, count_visits
from hogwild.tape import cell, when

VISITS = "visits"
ARRAYS = {VISITS: Array((2**18,), "int64")}
_FADES_BY, _SHORTEST_FADE = 0.2, 10_000  # A share of the budget, and steps.
_CELLS_PER_DEVIATION = 2
_FINE = 1024  # Cells to a unit, in a column that has yet to change.


class NoveltySettings(Section):
    bonus: NonNegative = 0.0
    """Reaching an observation that has been seen n times earns this [bonus](algorithms.md#rare-rewards) over √n, in
    units of scaled reward."""
    over: Annotated[Count, when_on("novelty.bonus")] = 200_000
    """The bonus falls to 0 over this many steps, over all workers."""
    budget_share: Annotated[BudgetShare, when_on("novelty.bonus")] = None
    """The bonus also ends its fall by this share of a budget of seconds or episodes. It is 0.2 unless `over` is
    given."""

    def schedules(self) -> Iterator[Schedule]:
        if self.bonus:
            yield Schedule("over", "budget_share", _FADES_BY, _SHORTEST_FADE)


class Novelty:
    """All workers count into one table with no lock, since a lost visit does no harm."""

    def __init__(self, settings: NoveltySettings, context: Context) -> None:
        self._settings, self._context, self._visits = settings, context, context.array(VISITS)
        self._fineness = np.ones(context.task.features, np.float32)
        self._bonus, self._lasts = cell(0.0), cell(False)

    def advance(self, progress: Progress) -> None:
        settings, context = self._settings, self._context
        left = 1 - schedule_progress(progress.steps, settings.over, context.budget_used(), settings.budget_share)
        self._bonus[()], self._lasts[()] = left * settings.bonus, left > 0
        # In powers of 2, so that the grid stands still while the statistics drift.
        if left and len(gains := context.observation_scaling[1]):
            self._fineness[:] = np.exp2(np.log2(np.where(gains > 0, _CELLS_PER_DEVIATION * gains, _FINE)).round())

    def observe(self, step: Transitions) -> None:
        when(self._lasts, count_visits, step.next_observation, step.valid, self._fineness, self._visits)

    def reward(self, batch: Batch) -> None:
        counts = self._context.reward_scaling, self._bonus, self._fineness, self._visits
        when(self._lasts, add_bonus, *counts, batch.next_observation, batch.discount, batch.reward)
