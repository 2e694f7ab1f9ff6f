"""Learning the distribution of returns as quantiles: what QR-DQN and TQC share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from hogwild.config.settings import Count, Settings
from hogwild.interfaces import Floats, Network
from hogwild.kernels.quantiles import means, quantile_loss

QuantileCount = Annotated[Count, Field(ge=2, le=1000)]
# The papers' κ of 1 is about one step's reward, and so is this once rewards are normalized. Errors that all lay within
# κ would give expectiles in place of quantiles.
_NORMALIZED_KAPPA = 0.05

# It takes outputs, actions, targets and weights, fills the errors and the outputs' gradient, and returns the loss.
Loss = Callable[..., float]


def quantile_regression(settings: Settings, count: int) -> Loss:
    return functools.partial(quantile_loss, count, _NORMALIZED_KAPPA if settings.scales_rewards else 1.0)


def mean_values(quantiles: Floats, count: int) -> Floats:
    """Turn [rows, actions × count] into [rows, actions]."""
    values = np.empty((len(quantiles), quantiles.shape[1] // count), np.float32)
    means(quantiles, values)
    return values


class MeanValues:
    """Gives each action's value, as the mean of its quantiles. `quantiles` has those of the last `forward`."""

    def __init__(self, network: Network, count: int) -> None:
        self.gradient = network.gradient
        self._network, self._count = network, count

    def predict(self, x: Floats) -> Floats:
        values: Floats = mean_values(self._network.predict(x)[None], self._count)[0]
        return values

    def infer(self, x: Floats) -> Floats:
        return mean_values(self._network.infer(x), self._count)

    def forward(self, x: Floats) -> Floats:
        self.quantiles = self._network.forward(x)
        return mean_values(self.quantiles, self._count)

    def backward(self, dy: Floats) -> None:
        self._network.backward(np.repeat(dy / np.float32(self._count), self._count, 1))

    def backward_from_quantiles(self, dquantiles: Floats) -> None:
        self._network.backward(dquantiles)
