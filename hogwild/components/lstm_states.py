"""The memories of a recurrent policy along a worker's rollouts."""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.components.anchor import Anchor
from hogwild.interfaces import Floats, Recurrent, Transitions
from hogwild.kernels.jit import Ints
from hogwild.kernels.returns import ENDED


class LSTMStates:
    """Each environment's memory runs on from one rollout to the next. The gradient goes back to the rollout's start."""

    def __init__(self, lstm: Recurrent, envs: int, length: int, anchor: Anchor | None = None) -> None:
        self._lstm = lstm
        self._unrolled = [lstm, cast(Recurrent, anchor.network)] if anchor else [lstm]
        lstm.states, self._first, self._next_first = np.zeros((3, envs, *lstm.state.shape), np.float32)
        self._after = np.zeros((envs, length + 1, *lstm.state.shape), np.float32)  # Each step's action.
        self._kept = np.ones((envs, length + 1), np.float32)

    def observe(self, step: Transitions, time: int) -> None:
        self._after[:, time] = self._lstm.states
        self._lstm.states[step.terminated | step.truncated | ~step.valid] = 0

    def end_rollouts(self, steps: Floats) -> None:
        self._kept[:, 1:] = 1 - steps[:, ENDED].reshape(self._kept.shape)[:, :-1]
        self._first, self._next_first = self._next_first, self._lstm.states.copy()

    def unroll(self, envs: Ints | slice = slice(None)) -> None:
        """Have the next forward pass go through these environments' rollouts, of those that last ended."""
        for network in self._unrolled:
            network.unroll(self._first[envs], self._kept[envs])

    def recall(self, row: int) -> None:
        """Have the next prediction follow this row of the rollouts."""
        self._lstm.state[:] = self._after[divmod(row, self._after.shape[1])]
