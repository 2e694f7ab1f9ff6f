"""The optimizers' state, schedules and steps."""

from __future__ import annotations

import math

import numpy as np

from hogwild.config.settings import OptimizerSettings, schedule_progress
from hogwild.interfaces import Floats
from hogwild.kernels.jit import Ints
from hogwild.kernels.optimizers import KINDS, LR, step


def state_shape(settings: OptimizerSettings, weights: int, learners: int) -> tuple[int, int, int]:
    """[copies, statistics, weights].

    RMSprop's one copy is shared, as in the A3C paper. Each learner has its own momentum and Adam moments:
    a race that left Adam's first moment larger than its second allows would blow up a step.
    """
    return 1 if settings.name == "rmsprop" else learners, 2 if settings.name == "adam" else 1, weights


def learning_rate(settings: OptimizerSettings, steps: int, budget_used: float = 0.0) -> float:
    """The rate for a run that has taken this many environment steps, and used this share of any other budget."""
    if settings.schedule == "constant":
        return settings.lr
    done = schedule_progress(steps, settings.schedule_steps, budget_used, settings.budget_share)
    left = 1 - done if settings.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return settings.lr * (settings.final_fraction + (1 - settings.final_fraction) * left)


class Optimizer:
    """Steps `weights` with one learner's part of `state`, which has the shape that `state_shape` gives."""

    def __init__(
        self,
        settings: OptimizerSettings,
        weights: Floats,
        state: Floats,
        learner: int,
        version: Ints | None = None,
        input_weights: int = 0,
    ) -> None:
        """`version` is the cell that counts all the learners' steps. `input_l1` is for the first `input_weights`."""
        self._settings = settings
        self._weights = weights
        self._state = state[learner % len(state)]
        self._version = np.zeros(1, np.int64) if version is None else version
        usual_momentum = 0.9 if settings.name == "adam" else 0.0
        momentum = usual_momentum if settings.momentum is None else settings.momentum
        decay = settings.decay or (0.999 if settings.name == "adam" else 0.99)
        clip_norm = settings.clip_norm or math.inf
        ahead = settings.look_ahead if momentum else 0.0
        rules = KINDS[settings.name], settings.lr, clip_norm, momentum, decay, settings.eps, ahead, settings.warm_up
        self._rules = np.array((*rules, settings.input_l1, input_weights), np.float64)

    @property
    def lr(self) -> float:
        return float(self._rules[LR])

    def advance(self, steps: int, budget_used: float = 0.0) -> None:
        self._rules[LR] = learning_rate(self._settings, steps, budget_used)

    def step(self, gradient: Floats, count: int, factor: float = 1.0) -> int:
        """Take this learner's step number `count`, from 1, and return its number among all the learners' steps."""
        return step(self._weights, gradient, self._state, self._rules, count, factor, self._version)
