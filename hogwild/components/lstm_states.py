"""The memories of a recurrent policy along a worker's rollouts."""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.buffers.rollouts import RolloutBuffer
from hogwild.components.anchor import Anchor
from hogwild.interfaces import Recurrent, Transitions
from hogwild.kernels import lstm_states
from hogwild.kernels.cells import assign
from hogwild.kernels.jit import Ints
from hogwild.kernels.minibatches import take_rows
from hogwild.tape import cell_at, in_python


class LSTMStates:
    """Each environment's memory runs on from one rollout to the next. The gradient goes back to the rollout's start."""

    def __init__(self, lstm: Recurrent, buffer: RolloutBuffer, envs: int, anchor: Anchor | None = None) -> None:
        self._lstm, self._buffer, self._anchor = lstm, buffer, anchor
        rows, size = len(buffer.rollouts.steps), lstm.state.size
        self._states, self._first, self._next_first, self._chosen_first = np.zeros((4, envs, size), np.float32)
        lstm.states = self._states.reshape(envs, *lstm.state.shape)
        self._after = np.zeros((rows, size), np.float32)  # Each step's action.
        self._kept, self._chosen_kept = np.ones((2, envs, rows // envs), np.float32)
        self._recalled, self._every = np.zeros(1, np.int64), np.arange(envs)

    def observe(self, step: Transitions) -> None:
        """Call this before the buffer takes the step."""
        lstm_states.note(self._states, self._buffer.time, step.terminated, step.truncated, step.valid, self._after)

    def end_rollouts(self) -> None:
        lstm_states.end_rollouts(self._buffer.rollouts.steps, self._states, self._next_first, self._first, self._kept)

    def unroll(self, envs: Ints | None = None) -> None:
        """Have the next forward pass go through the rollouts that last ended: these environments', or else all."""
        envs = self._every if envs is None else envs
        first, kept = self._chosen_first[: len(envs)], self._chosen_kept[: len(envs)]
        take_rows(self._first, envs, first)
        take_rows(self._kept, envs, kept)
        start = first.reshape(len(envs), *self._lstm.state.shape), kept
        self._lstm.unroll(*start)
        if self._anchor:  # Its passes are made in Python.
            in_python(cast(Recurrent, self._anchor.network).unroll)(*start)

    def recall(self, row: int) -> None:
        """Have the next prediction follow this row of the rollouts."""
        assign(cell_at(self._recalled, 0), row)
        take_rows(self._after, self._recalled, self._lstm.state.reshape(1, -1))
