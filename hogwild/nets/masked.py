"""Action masks for a network of either back end."""

from __future__ import annotations

import numpy as np

from hogwild.interfaces import Floats, Network, Task
from hogwild.kernels.columns import copy_columns
from hogwild.kernels.masks import hide
from hogwild.nets.arrays import FORWARD, INFER, Buffers

# Lower than any value or logit. With −∞ an action's share of the entropy would be 0 × ∞.
FORBIDDEN = np.float32(-1e30)


class Masked:
    """Keeps an observation's mask from the network, and hides the forbidden among its first outputs.

    Those are one for each combination of parts of these `sizes`.
    """

    def __init__(self, network: Network, task: Task, sizes: tuple[int, ...]) -> None:
        self.gradient = network.gradient
        self._network, self._features = network, task.features
        self._sizes = np.array(sizes, np.int64)
        self._buffer = Buffers()

    def predict(self, x: Floats) -> Floats:
        y = self._network.predict(x[: self._features])
        hide(x[None], self._features, self._sizes, float(FORBIDDEN), y[None])
        return y

    def infer(self, x: Floats) -> Floats:
        y = self._network.infer(self._without_mask(x, INFER))
        hide(x, self._features, self._sizes, float(FORBIDDEN), y)
        return y

    def forward(self, x: Floats) -> Floats:
        self._x = x
        y = self._network.forward(self._without_mask(x, FORWARD))
        hide(x, self._features, self._sizes, float(FORBIDDEN), y)
        return y

    def backward(self, dy: Floats) -> None:
        hide(self._x, self._features, self._sizes, 0, dy)
        self._network.backward(dy)

    def _without_mask(self, x: Floats, method: int) -> Floats:
        features = self._buffer(method, len(x), self._features)
        copy_columns(x, 0, features, 0, self._features)
        return features


def masked(network: Network, task: Task, per_action: bool) -> Network:
    return Masked(network, task, task.action_parts if per_action else ()) if task.mask_size else network
