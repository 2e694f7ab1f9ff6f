"""What makes a network of either back end `Recurrent`: it hands the caller's states to its LSTM."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from hogwild.interfaces import Floats


class _LSTM(Protocol):
    """A state is [2, outputs]: the last output, and the cell."""

    acting_states: Floats  # What acting starts from and overwrites, with a state for each row.
    first_states: Floats  # Where each sequence of `forward` starts.
    kept: Floats  # As `Recurrent.unroll` takes it.


class Memory:
    def __init__(self, lstm: _LSTM, width: int, infer: Callable[[Floats], Floats]) -> None:
        """`infer` is the network's own."""
        self._lstm, self._infer = lstm, infer
        self.state = np.zeros((2, width), np.float32)
        self.states = self.state[None]

    def unroll(self, states: Floats, kept: Floats) -> None:
        self._lstm.first_states = np.ascontiguousarray(states, np.float32)
        self._lstm.kept = np.ascontiguousarray(kept, np.float32)

    def predict(self, x: Floats) -> Floats:
        self._lstm.acting_states = self.state[None]
        y: Floats = self._infer(x[None])[0]
        return y

    def infer(self, x: Floats) -> Floats:
        self._lstm.acting_states = self.states
        return self._infer(x)
