"""The critics of the off-policy algorithms, which value an observation and an action together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hogwild.components.normalization import record_value
from hogwild.components.quantiles import Loss
from hogwild.interfaces import Batch, Context, Floats
from hogwild.kernels.critics import add_slope, critic_targets, keep_lower, mean_sizes, pair, take_lower
from hogwild.kernels.q_learning import td_loss
from hogwild.kernels.quantiles import keep_lowest, quantile_targets


class Critics:
    """One or two, and their targets. A method takes a batch or less, and its result is valid until its next call."""

    def __init__(
        self, context: Context, names: Sequence[str], action_size: int, weights: Floats, shape: tuple[int, int] = (1, 1)
    ) -> None:
        """`weights` are those of each row's loss. `shape` is how many numbers a critic gives, and a target has."""
        rows, (outputs, targets) = len(weights), shape
        self.blocks = [context.parameters(name) for name in names]
        self.target_networks = [context.target(f"{name}_target").network for name in names]
        self.weights, self.targets = weights, np.zeros((rows, targets), np.float32)
        self.errors, self._mean_errors = np.zeros((len(names), rows), np.float32), np.zeros(rows, np.float32)
        self._inputs = np.zeros((rows, context.task.features + action_size), np.float32)
        self._only_output, self._ones = np.zeros(rows, np.int64), np.ones((rows, 1), np.float32)
        self._dvalues = [np.zeros((rows, outputs), np.float32) for _ in names]
        self._slopes = [np.zeros((rows, action_size), np.float32) for _ in names]
        self._context, self._rewards = context, context.reward_scaling
        self.blocks[0].probe_with(self._backpropagate, self._inputs, self.targets, weights, self.errors, *self._dvalues)

    def pair(self, observation: Floats, action: Floats) -> Floats:
        inputs = self._inputs[: len(observation)]
        pair(observation, action, inputs)
        return inputs

    def target_values(self, inputs: Floats) -> Floats:
        """[rows, 1]: the lower of the targets' values, against overestimation (Fujimoto, van Hoof and Meger 2018)."""
        values = self.target_networks[0].forward(inputs)
        for twin in self.target_networks[1:]:
            keep_lower(values, twin.forward(inputs))
        return values

    def fit(self, batch: Batch, next_values: Floats) -> int:
        """Step each critic toward reward + discount × next value. Returns what the first's `Parameters.apply` does."""
        numbers = []
        for block, loss, dvalues in zip(self.blocks, self.compare(batch, next_values), self._dvalues, strict=True):
            block.network.backward(dvalues)
            numbers.append(block.apply(block.network.gradient))
            self._context.record("loss", loss)
        record_value(self._context, numbers[0], self.targets, self.weights)
        return numbers[0]

    def compare(self, batch: Batch, next_values: Floats) -> list[float]:
        """Find each critic's `errors`, and return their losses."""
        self._set_targets(batch, next_values)
        inputs, losses = self.pair(batch.observation, batch.action), []
        for number, block in enumerate(self.blocks):
            block.pull()
            losses.append(self._loss(block.network.forward(inputs), self.errors[number], self._dvalues[number]))
        return losses

    def _set_targets(self, batch: Batch, next_values: Floats) -> None:
        critic_targets(self._rewards, batch.reward, batch.discount, next_values, self.targets.reshape(-1))

    def _loss(self, values: Floats, errors: Floats, dvalues: Floats) -> float:
        return td_loss(values, self._only_output, self.targets.reshape(-1), self.weights, False, errors, dvalues)

    def _backpropagate(self) -> None:
        first = self.blocks[0].network
        self._loss(first.forward(self._inputs), self.errors[0], self._dvalues[0])
        first.backward(self._dvalues[0])

    def mean_errors(self) -> Floats:
        mean_sizes(self.errors, self._mean_errors)
        return self._mean_errors

    def slope(self, observation: Floats, action: Floats, of_lower: bool) -> Floats:
        """dQ / d action for a whole batch, where Q is the first critic or the lower one."""
        values = self._find_slopes(observation, action, self._ones, len(self.blocks) if of_lower else 1)
        if len(values) > 1:
            take_lower(values[0], values[1], self._slopes[0], self._slopes[1])
        return self._slopes[0]

    def _find_slopes(self, observation: Floats, action: Floats, dvalues: Floats, critics: int) -> list[Floats]:
        """Fill the slopes of so many critics, and return their outputs."""
        inputs, values = self.pair(observation, action), []
        for block, slope in zip(self.blocks[:critics], self._slopes, strict=False):
            block.pull()
            values.append(block.network.forward(inputs))
            block.network.backward_to_inputs(dvalues, slope)
        return values


class TruncatedCritics(Critics):
    """Each gives `count` quantiles. A target has those of all the target critics, less the highest `dropped` share.

    That curbs overestimation (Kuznetsov et al. 2020).
    """

    def __init__(
        self,
        context: Context,
        names: Sequence[str],
        action_size: int,
        weights: Floats,
        count: int,
        dropped: float,
        loss: Loss,
    ) -> None:
        pooled = count * len(names)
        kept = max(1, pooled - math.ceil(round(dropped * pooled, 6)))
        super().__init__(context, names, action_size, weights, (count, kept))
        self._quantile_loss, self._next_values = loss, np.zeros_like(self.targets)
        self._pooled = np.zeros(pooled, np.float32)
        self._shares = np.full((len(weights), count), 1 / pooled, np.float32)

    def target_values(self, inputs: Floats) -> Floats:
        """[rows, kept quantiles]."""
        quantiles, kept = [each.forward(inputs) for each in self.target_networks], self._next_values[: len(inputs)]
        keep_lowest(quantiles[0], quantiles[-1], self._pooled, kept)
        return kept

    def _set_targets(self, batch: Batch, next_values: Floats) -> None:
        quantile_targets(self._rewards, batch.reward, batch.discount, self._only_output, next_values, self.targets)

    def _loss(self, values: Floats, errors: Floats, dvalues: Floats) -> float:
        return self._quantile_loss(values, self._only_output, self.targets, self.weights, errors, dvalues)

    def slope(self, observation: Floats, action: Floats, of_lower: bool) -> Floats:
        """dQ / d action, where Q is the mean of all the quantiles. The targets have been truncated already."""
        self._find_slopes(observation, action, self._shares, len(self.blocks))
        for slope in self._slopes[1:]:
            add_slope(self._slopes[0], slope)
        return self._slopes[0]
