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


class MeanValues:
    """Gives each action's value, as the mean of its quantiles. `quantiles` has those of the last `forward`."""

    def __init__(self, network: Network, count: int) -> None:
        self.gradient = network.gradient
        self._network, self._count = network, count

    def predict(self, x: Floats) -> Floats:
        values: Floats = self._means(self._network.predict(x)[None])[0]
        return values

    def infer(self, x: Floats) -> Floats:
        return self._means(self._network.infer(x))

    def forward(self, x: Floats) -> Floats:
        self.quantiles = self._network.forward(x)
        return self._means(self.quantiles)

    def backward(self, dy: Floats) -> None:
        """Here `dy` is the gradient with respect to the `quantiles`."""
        self._network.backward(dy)

    def _means(self, quantiles: Floats) -> Floats:
        values = np.empty((len(quantiles), quantiles.shape[1] // self._count), np.float32)
        means(quantiles, values)
        return values
