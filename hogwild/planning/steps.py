"""Between the items that queues and memories keep, and the `Transitions` that models and orders take."""

from __future__ import annotations

import numpy as np

from hogwild.buffers.packing import Packing
from hogwild.envs.spaces import discrete_parts
from hogwild.interfaces import Doubles, Floats, Task, Transitions
from hogwild.kernels import items
from hogwild.kernels.items import OBSERVATION
from hogwild.kernels.jit import Ints


def empty_steps(rows: int, size: int, terminated: type = np.bool_) -> Transitions:
    """For a prediction, `terminated` is float32, since it is a chance."""
    return Transitions(
        np.zeros((rows, size), np.float32),
        np.zeros(rows, np.int64),
        np.zeros(rows),
        np.zeros((rows, size), np.float32),
        np.zeros(rows, terminated),
        np.zeros(rows, np.bool_),
        ~np.zeros(rows, np.bool_),
    )


def first_rows(step: Transitions, count: int) -> Transitions:
    return step if count == len(step.action) else Transitions._make([part[:count] for part in step])


class Layout:
    """That of a network's items, which hold whole observations."""

    def __init__(self, task: Task) -> None:
        self.size, self.features = task.observation_size, task.features
        self.width, self.queued_width = items.width(self.size), items.compact_width(self.size)

    def widened(self, kept: Doubles) -> Doubles:
        """Return the items with whole observations."""
        return kept

    def steps(self, kept: Doubles) -> Transitions:
        """Return the items as transitions, in new arrays."""
        out = empty_steps(len(kept), self.size)
        items.unpack_steps(self.widened(kept), *out[:5])
        return out


class PackedLayout(Layout):
    """That of a network's items, where the replay has one number for each one-hot part."""

    def __init__(self, task: Task, packing: Packing) -> None:
        super().__init__(task)
        self.width, self.queued_width = items.width(packing.size), items.compact_width(packing.size)
        self._packing = packing

    def widened(self, kept: Doubles) -> Doubles:
        both = np.empty((2 * len(kept), self.size), np.float32)
        self._packing.widen(kept[:, OBSERVATION:].astype(np.float32).reshape(len(both), self._packing.size), both)
        return np.hstack([kept[:, :OBSERVATION], both.reshape(len(kept), 2 * self.size)])

    def steps(self, kept: Doubles) -> Transitions:
        packed = empty_steps(len(kept), self._packing.size)
        items.unpack_steps(kept, *packed[:5])
        observation, following = np.empty((2, len(kept), self.size), np.float32)
        self._packing.widen(packed.observation, observation)
        self._packing.widen(packed.next_observation, following)
        return packed._replace(observation=observation, next_observation=following)


class TableLayout(Layout):
    """That of a table's items, in which an observation is its state's number."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        parts = np.array(discrete_parts(task.observation_space))
        self.width = self.queued_width = items.width(1)
        self._bits = parts == 0
        self._shape, self._ends = tuple(np.where(self._bits, 2, parts)), np.cumsum(np.maximum(parts, 1))
        self._starts = self._ends - np.maximum(parts, 1)

    def observations(self, states: Ints) -> Floats:
        out, rows = np.zeros((len(states), self.size), np.float32), np.arange(len(states))
        for start, is_bit, value in zip(self._starts, self._bits, np.unravel_index(states, self._shape), strict=True):
            out[rows, start if is_bit else start + value] = value if is_bit else 1
        return out

    def states(self, observation: Floats | Doubles) -> Ints:
        """A model may give chances in place of ones and zeros, and each part then takes its likeliest value."""
        values = [
            observation[:, start] > 0.5 if is_bit else observation[:, start:end].argmax(axis=1)
            for start, end, is_bit in zip(self._starts, self._ends, self._bits, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(np.array(values, np.int64), self._shape))

    def widened(self, kept: Doubles) -> Doubles:
        both = self.observations(kept[:, OBSERVATION:].astype(np.int64).ravel())
        return np.hstack([kept[:, :OBSERVATION], both.reshape(len(kept), 2 * self.size)])

    def narrowed(self, wide: Doubles) -> Doubles:
        both = self.states(wide[:, OBSERVATION:].reshape(-1, self.size))
        return np.hstack([wide[:, :OBSERVATION], both.reshape(-1, 2)])
