"""The update of QR-DQN (Dabney et al. 2018): a Q-network that gives quantiles of each action's return."""

from __future__ import annotations

import numpy as np

from hogwild.components.q_network import QLearner, QSettings, combined
from hogwild.components.quantiles import MeanValues, quantile_regression
from hogwild.interfaces import Batch, Context, Floats, GradientAt, Network
from hogwild.kernels.jit import Ints
from hogwild.kernels.q_learning import widen_gaps
from hogwild.kernels.quantiles import quantile_targets
from hogwild.nets.masked import masked


class QuantileLearner(QLearner):
    """Actions are chosen by their means. `targets` has a row of quantiles for each transition."""

    def __init__(self, settings: QSettings, context: Context, rows: int, double: bool) -> None:
        super().__init__(settings, context, rows, double)
        assert settings.quantile_count
        count = settings.quantile_count
        networks = self.parameters.network, context.target("target").network
        self._online, self._target = (MeanValues(combined(network, settings), count) for network in networks)
        self.q, self.target_q = (masked(each, context.task, per_action=True) for each in (self._online, self._target))
        self._backward, self._loss = self._online.backward_from_quantiles, quantile_regression(settings, count)
        self.targets = np.zeros((rows, count), np.float32)
        self.dvalues = np.zeros((rows, count * self.values.shape[1]), np.float32)

    def _set_targets(self, batch: Batch, chooser: Floats, next_values: Floats) -> None:
        following = chooser.argmax(1), self._target.quantiles
        quantile_targets(self._rewards, batch.reward, batch.discount, *following, self.targets)

    def compare(self, observation: Floats, action: Ints) -> None:
        if self.ceiling is not None:
            self._cut_off_targets(self.ceiling)
        self.values = self.q.forward(observation)
        if self.action_gap:
            shifts = np.zeros(len(self.targets), np.float32)
            widen_gaps(self.values, action, self.action_gap, shifts)
            self.targets += shifts[:, None]
        self.loss = self._loss(self._online.quantiles, action, self.targets, self.weights, self.errors, self.dvalues)

    def _gradient_at(self, observation: Floats, action: Ints) -> GradientAt:
        targets, weights, errors, dvalues = map(np.copy, (self.targets, self.weights, self.errors, self.dvalues))

        def gradient_at(network: Network) -> Floats:
            quantiles = masked(combined(network, self._settings), self._context.task, per_action=False)
            self._loss(quantiles.forward(observation), action, targets, weights, errors, dvalues)
            quantiles.backward(dvalues[: len(observation)])
            return quantiles.gradient

        return gradient_at
