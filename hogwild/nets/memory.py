"""What makes a network of either back end `Recurrent`: it hands the caller's states to its LSTM."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np

from hogwild.interfaces import Floats
from hogwild.nets.arrays import contiguous

if TYPE_CHECKING:
    from hogwild.nets.backends import Standardizing


class _LSTM(Protocol):
    """A state is [2, outputs]: the last output, and the cell."""

    acting_states: Floats  # What acting starts from and overwrites, with a state for each row.
    first_states: Floats  # Where each sequence of `forward` starts.
    kept: Floats  # As `Recurrent.unroll` takes it.


class Memory:
    """It holds the caller's arrays themselves, so a pass on a tape reads what they contain when it is played."""

    def __init__(self, network: Standardizing, lstm: _LSTM, width: int) -> None:
        self.gradient = network.gradient
        self._network, self._lstm = network, lstm
        self.state = np.zeros((2, width), np.float32)
        self.states = self.state[None]

    @property
    def scaling(self) -> Floats:
        return self._network.scaling

    @scaling.setter
    def scaling(self, scaling: Floats) -> None:
        self._network.scaling = scaling

    def unroll(self, states: Floats, kept: Floats) -> None:
        self._unrolled = states, kept

    def predict(self, x: Floats) -> Floats:
        self._lstm.acting_states = self.state[None]
        return self._network.predict(x)

    def infer(self, x: Floats) -> Floats:
        self._lstm.acting_states = self.states
        return self._network.infer(x)

    def forward(self, x: Floats) -> Floats:
        self._lstm.first_states, self._lstm.kept = map(contiguous, self._unrolled)
        return self._network.forward(x)

    def backward(self, dy: Floats) -> None:
        self._network.backward(dy)

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        self._network.backward_to_inputs(dy, dx)
