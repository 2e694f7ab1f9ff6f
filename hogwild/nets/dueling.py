"""A dueling head for a Q-network of either back end."""

from __future__ import annotations

from hogwild.interfaces import Floats, Network
from hogwild.kernels.q_learning import dueling, dueling_backward
from hogwild.nets.arrays import FORWARD, INFER, PREDICT, Buffers


class Dueling:
    """Turns a network whose outputs are the advantages and then the state's value into action values.

    Each of those is `width` numbers: its quantiles, if there are several.
    """

    def __init__(self, heads: Network, width: int = 1) -> None:
        self.gradient = heads.gradient
        self._heads, self._width = heads, width
        self._buffer = Buffers()

    def predict(self, x: Floats) -> Floats:
        values: Floats = self._combine(self._heads.predict(x)[None], PREDICT)[0]
        return values

    def infer(self, x: Floats) -> Floats:
        return self._combine(self._heads.infer(x), INFER)

    def forward(self, x: Floats) -> Floats:
        return self._combine(self._heads.forward(x), FORWARD)

    def backward(self, dy: Floats) -> None:
        dheads = self._buffer("dheads", len(dy), dy.shape[1] + self._width)
        dueling_backward(dy, dheads)
        self._heads.backward(dheads)

    def _combine(self, heads: Floats, method: int) -> Floats:
        values = self._buffer(method, len(heads), heads.shape[1] - self._width)
        dueling(heads, values)
        return values
