"""Truncated quantile critics (Kuznetsov et al. 2020), which curb overestimation by dropping the highest quantiles."""

from __future__ import annotations

import math

import numpy as np

from hogwild.components.off_policy import Critics, OffPolicySettings
from hogwild.components.quantiles import quantile_regression
from hogwild.interfaces import Batch, Context, Floats
from hogwild.kernels.quantiles import keep_lowest, quantile_targets


class TruncatedCritics(Critics):
    """Each gives `count` quantiles. A target has all the target critics' quantiles, less the `dropped` share."""

    def __init__(
        self, settings: OffPolicySettings, context: Context, action_size: int, count: int, dropped: float
    ) -> None:
        super().__init__(settings, context, action_size)
        rows, pooled = settings.batch_size, count * len(self.blocks)
        kept = max(1, pooled - math.ceil(round(dropped * pooled, 6)))
        self._loss = quantile_regression(settings, count)
        self._next_values, self._targets = np.zeros((2, rows, kept), np.float32)
        self._dvalues = [np.zeros((rows, count), np.float32) for _ in self.blocks]
        self._shares = np.full((rows, count), 1 / pooled, np.float32)

    def target_values(self, inputs: Floats) -> Floats:
        """[rows, kept quantiles]."""
        keep_lowest(np.concatenate([network.forward(inputs) for network in self.target_networks], 1), self._next_values)
        kept: Floats = self._next_values[: len(inputs)]
        return kept

    def _set_targets(self, batch: Batch, next_values: Floats) -> None:
        quantile_targets(self._rewards, batch.reward, batch.discount, self._only_output, next_values, self._targets)

    def slope(self, observation: Floats, action: Floats, of_lower: bool) -> Floats:
        """dQ / d action, where Q is the mean of all the quantiles. The targets have been truncated already."""
        inputs = self.pair(observation, action)
        for block, slope in zip(self.blocks, self._slopes, strict=True):
            block.pull()
            block.network.forward(inputs)
            block.network.backward_to_inputs(self._shares, slope)
        for slope in self._slopes[1:]:
            self._slopes[0] += slope
        return self._slopes[0]
