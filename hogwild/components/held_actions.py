"""Exploring by holding a random action for a heavy-tailed time (Dabney, Ostrovski and Barreto 2021).

Noise that is drawn anew at each step mostly cancels, so it never gets a car up a hill.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from hogwild.config.declarations import when_on
from hogwild.config.settings import BudgetShare, Count, Fraction, Schedule, Section, schedule_progress
from hogwild.interfaces import Context, Floats, Progress, Transitions
from hogwild.tape import cell, in_python, when

_STEPS = np.arange(1, 101)
_CHANCES = _STEPS**-1.2 / (_STEPS**-1.2).sum()  # Of holding an action for each number of steps.
_MEAN_STEPS, _CUMULATIVE = float(_STEPS @ _CHANCES), _CHANCES.cumsum()[:-1]


class HeldActionSettings(Section):
    share: Fraction = 0.0
    """At first this share of the steps [hold a random action](algorithms.md#rare-rewards). If it is above 0, so do all
    steps before `learning_starts`."""
    over: Annotated[Count, when_on("held_actions.share")] = 10_000
    """The share falls to 0 over this many steps, over all workers."""
    budget_share: Annotated[BudgetShare, when_on("held_actions.share")] = None
    """The share also ends its fall by this share of a budget of seconds or episodes. It is 0.3 unless `over` is
    given."""

    def schedules(self) -> Iterator[Schedule]:
        if self.share:
            yield Schedule("over", "budget_share", 0.3)


class HeldActions:
    def __init__(self, settings: HeldActionSettings, context: Context, action: Floats) -> None:
        """`action` has the actions that are about to be taken, within ±1."""
        self._settings, self._context, self._action = settings, context, action
        self._rng = np.random.default_rng(context.seed("held actions"))
        self._held, self._steps_left = np.zeros_like(action), np.zeros(len(action), np.int64)
        self._share, self._lasts = 0.0, cell(False)

    def advance(self, progress: Progress, warms_up: bool) -> None:
        settings, used = self._settings, self._context.budget_used()
        self._share = settings.share * (
            1 - schedule_progress(progress.steps, settings.over, used, settings.budget_share)
        )
        self._share = 1.0 if warms_up and self._share else self._share
        self._lasts[()] = self._share > 0

    def take_over(self) -> None:
        """Overwrite the actions of the environments that are holding one."""
        when(self._lasts, self._take_over)

    @in_python
    def _take_over(self) -> None:
        chance = self._share / (self._share + _MEAN_STEPS * (1 - self._share))  # Of beginning to hold one.
        for row, left in enumerate(self._steps_left.tolist()):
            if not left and self._rng.random() < chance:
                self._held[row] = self._rng.uniform(-1, 1, self._held.shape[1])
                left = _STEPS[_CUMULATIVE.searchsorted(self._rng.random())]
            if left:
                self._action[row], self._steps_left[row] = self._held[row], left - 1

    def observe(self, step: Transitions) -> None:
        when(self._lasts, self._let_go, step)

    @in_python
    def _let_go(self, step: Transitions) -> None:
        self._steps_left[step.terminated | step.truncated] = 0
