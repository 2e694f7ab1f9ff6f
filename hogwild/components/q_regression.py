"""Fitting a Q-network's values of a batch's actions to targets, which each algorithm finds in its own way."""

from __future__ import annotations

import functools

import numpy as np

from hogwild.components.anchor import OFF_POLICY_UPDATES, Anchor
from hogwild.components.normalization import record_value
from hogwild.components.q_network import ValueSettings, action_count, action_values
from hogwild.interfaces import Context, Floats
from hogwild.kernels.jit import Ints
from hogwild.kernels.q_learning import cut_off, td_loss


class QRegression:
    """Each batch is in the arrays `observation`, `action` and `weights`. `counted` is as in `Parameters.apply`."""

    def __init__(
        self,
        settings: ValueSettings,
        context: Context,
        observation: Floats,
        action: Ints,
        weights: Floats,
        counted: bool = True,
    ) -> None:
        self.context, self.rewards = context, context.reward_scaling
        self.parameters, self.exclusive = context.parameters("q"), context.exclusive()
        self.observation, self.action, self.weights = observation, action, weights
        self._huber, self._counted, self._ceiling = settings.loss == "huber", counted, _ceiling(settings)
        read = functools.partial(action_values, settings=settings, task=context.task)
        self.q = read(self.parameters.network)
        self._anchor = Anchor(context, self.parameters, OFF_POLICY_UPDATES, read) if settings.is_anchored else None
        rows, width = len(action), settings.quantile_count or 1
        self.targets = np.zeros((rows, width) if settings.quantile_count else rows, np.float32)
        self.errors = np.zeros(rows, np.float32)
        self.doutputs = np.zeros((rows, width * action_count(settings, context.task)), np.float32)

    def cut_off_targets(self) -> None:
        """At `max_return`, if there is one."""
        if self._ceiling is not None:
            cut_off(self.rewards, self._ceiling, self.targets.reshape(-1))

    def td_loss(self, values: Floats) -> float:
        """Fill `errors` and `doutputs`, for as many rows as there are values."""
        return td_loss(values, self.action, self.targets, self.weights, self._huber, self.errors, self.doutputs)

    def backward(self, values: Floats) -> None:
        rows = len(values)
        if self._anchor:
            self._anchor.keep_best_action(self.observation[:rows], values, self.errors[:rows], self.doutputs[:rows])
        self._backward(self.doutputs[:rows])

    def _backward(self, doutputs: Floats) -> None:
        self.q.backward(doutputs)

    def apply(self) -> int:
        """Return what `Parameters.apply` does."""
        batch = self.observation, self.action, self.weights, self.targets, self.errors
        self.parameters.probe_with(self._backpropagate, *batch)  # Each time, since an inline planner shares the block.
        number = self.parameters.apply(self.q.gradient, self._counted)
        record_value(self.context, number, self.targets, self.weights)
        return number

    def fit(self, rows: int | None = None) -> int:
        """Take one step toward the `targets`, or their first `rows`, and return its number."""
        self.cut_off_targets()
        self.context.record("loss", self._backpropagate(rows))
        return self.apply()

    def _backpropagate(self, rows: int | None = None) -> float:
        values = self.q.forward(self.observation[:rows])
        loss = self.td_loss(values)
        self.backward(values)
        return loss


def _ceiling(settings: ValueSettings) -> float | None:
    """`max_return`, in the rewards that the agent learns from."""
    if settings.max_return is None:
        return None
    return settings.max_return * settings.reward.scale + max(0, -settings.reward.terminal_penalty)
