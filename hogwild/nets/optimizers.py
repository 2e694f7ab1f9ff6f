"""The optimizers' state, schedules and steps."""

from __future__ import annotations

import math

from hogwild.config.settings import OptimizerSettings
from hogwild.interfaces import Floats
from hogwild.kernels.optimizers import adam, rmsprop, sgd, squared_norm


def state_shape(settings: OptimizerSettings, weights: int, learners: int) -> tuple[int, int, int]:
    """[copies, statistics, weights].

    RMSprop's one copy is shared, as in the A3C paper. Each learner has its own momentum and Adam moments:
    a race that left Adam's first moment larger than its second allows would blow up a step.
    """
    return 1 if settings.name == "rmsprop" else learners, 2 if settings.name == "adam" else 1, weights


def learning_rate(settings: OptimizerSettings, steps: int) -> float:
    """The rate for a run that has taken this many environment steps."""
    if settings.schedule == "constant" or settings.schedule_steps is None:
        return settings.lr
    done = min(1.0, steps / settings.schedule_steps)
    left = 1 - done if settings.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return settings.lr * (settings.final_fraction + (1 - settings.final_fraction) * left)


class Optimizer:
    """Steps `weights` with one learner's part of `state`, which has the shape that `state_shape` gives."""

    def __init__(self, settings: OptimizerSettings, weights: Floats, state: Floats, learner: int) -> None:
        self.lr = settings.lr
        self._settings = settings
        self._weights = weights
        self._state = state[learner % len(state)]
        self._statistic = self._state[0]
        self._name, self._clip_norm, self._eps = settings.name, settings.clip_norm, settings.eps
        usual_momentum = 0.9 if settings.name == "adam" else 0.0
        self._momentum = usual_momentum if settings.momentum is None else settings.momentum
        self._decay = settings.decay or (0.999 if settings.name == "adam" else 0.99)

    def advance(self, steps: int) -> None:
        self.lr = learning_rate(self._settings, steps)

    def step(self, gradient: Floats, count: int) -> None:
        """Take this learner's step number `count`, from 1. A gradient that is not finite changes nothing."""
        if len(gradient) != len(self._weights):
            raise ValueError(f"A gradient of {len(gradient)} numbers cannot step {len(self._weights)} weights.")
        norm = math.sqrt(squared_norm(gradient))
        if not math.isfinite(norm):
            raise FloatingPointError(
                "A gradient is not finite, so it was kept from the shared weights. Learning has diverged: "
                "lower optimizer.lr, set optimizer.clip_norm, or scale the rewards with reward.scale."
            )
        scale = self._clip_norm / norm if self._clip_norm and norm > self._clip_norm else 1.0
        weights, lr = self._weights, self.lr
        if self._name == "adam":
            adam(weights, gradient, scale, lr, self._state, self._momentum, self._decay, self._eps, count)
        elif self._name == "rmsprop":
            rmsprop(weights, gradient, scale, lr, self._statistic, self._decay, self._eps)
        else:
            sgd(weights, gradient, scale, lr, self._statistic, self._momentum)
