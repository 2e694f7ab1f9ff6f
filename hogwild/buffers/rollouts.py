"""Short sequences of steps: a worker's latest, and a replay of earlier ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hogwild.buffers.storage import Storage
from hogwild.interfaces import Floats, Transitions
from hogwild.kernels import minibatches
from hogwild.kernels.cells import assign, count_round, exceeds, increase, take
from hogwild.kernels.minibatches import EPOCH, LEFT, SIZE, SPAN, choose_rollouts, put_rows, take_rows
from hogwild.kernels.randomness import seeded
from hogwild.kernels.returns import ACTION, record
from hogwild.tape import Cell, cell, cell_at, unless, when


class Rollouts(NamedTuple):
    """Rollouts of equal length, one after another, as `kernels.returns` lays them out."""

    observations: Floats
    finals: Floats
    steps: Floats


class Steps(NamedTuple):
    """What an update learns from: rows as in `Rollouts`, with their estimates. The loss is `share` of their sum."""

    observations: Floats
    steps: Floats
    advantages: Floats
    targets: Floats
    share: Cell

    @classmethod
    def of(cls, observations: Floats, steps: Floats, share: float = 1.0) -> Steps:
        advantages, targets = np.zeros((2, len(steps)), np.float32)
        return cls(observations, steps, advantages, targets, cell(share))

    def first(self, rows: int) -> Steps:
        observations, steps, advantages, targets = (part[:rows] for part in self[:4])
        return Steps(observations, steps, advantages, targets, self.share)


def rollout_bytes(length: int, observation_size: int, action_size: int) -> int:
    return 4 * (length + 1) * (2 * observation_size + ACTION + action_size)


class RolloutBuffer:
    """Fills one rollout for each of a worker's environments."""

    def __init__(self, envs: int, length: int, observation_size: int, action_size: int, gamma: float) -> None:
        widths = observation_size, observation_size, ACTION + action_size
        self.rollouts = Rollouts(*(np.zeros((envs * (length + 1), width), np.float32) for width in widths))
        self.time = cell(0)  # The number, within the rollouts, of the step to come.
        self._length, self._gamma = length, gamma

    def extend(self, step: Transitions) -> bool:
        """Complete the rows whose actions have been noted. Returns whether the rollouts are now full."""
        observations, finals, steps = self.rollouts
        observation, _, reward, following, terminated, truncated, valid = step
        time = self.time
        record(
            observations, finals, steps, time, self._gamma, observation, reward, following, terminated, truncated, valid
        )
        return count_round(time, self._length)


class RolloutReplay:
    """A ring of the latest `capacity` rollouts. Each `batch` has the newest, and then so many `drawn` uniformly."""

    def __init__(
        self, capacity: int, length: int, newest: Rollouts, drawn: int, seed: int, storages: Sequence[Storage] = ()
    ) -> None:
        storages = storages or [Storage.private(capacity, (length + 1) * part.shape[1]) for part in newest]
        self._new, self._capacity, self._added = len(newest.steps) // (length + 1), capacity, storages[0].added
        self._chosen, self._random_state = np.zeros(self._new + drawn, np.int64), seeded(seed)
        rows = len(self._chosen) * (length + 1)
        self.batch = Rollouts(*(np.zeros((rows, part.shape[1]), np.float32) for part in newest))
        # Here each has a row for each rollout.
        self._parts = [
            (new.reshape(self._new, -1), storage.rows, out.reshape(len(self._chosen), -1))
            for new, storage, out in zip(newest, storages, self.batch, strict=True)
        ]

    def add_and_sample(self) -> Rollouts:
        choose_rollouts(self._added, self._new, self._capacity, self._random_state, self._chosen)
        for new, kept, out in self._parts:
            put_rows(new, self._chosen, kept)
            take_rows(kept, self._chosen, out)
        increase(self._added, self._new)
        return self.batch


class Minibatches:
    """Deals out the live steps of `whole`, in a new order for each epoch, into the arrays of `batch`.

    `in_sequences` it deals whole rollouts, for a network that has a memory. A minibatch then has as many
    as fit into `size` steps, and at least one.
    """

    def __init__(self, whole: Steps, envs: int, size: int, epochs: int, seed: int, in_sequences: bool = False) -> None:
        self._span = span = len(whole.steps) // envs if in_sequences else 1
        units = envs if in_sequences else len(whole.steps) - envs  # The last row of each rollout is no step.
        self._whole, self._epochs, self._random_state = whole, epochs, seeded(seed)
        self._order = np.zeros(units, np.int64)
        self.chosen = np.zeros(min(max(1, size // max(1, span - 1)), units), np.int64)  # Steps or rollouts.
        self._left_over = units % len(self.chosen)
        observations, steps = (np.zeros((len(self.chosen) * span, part.shape[1]), np.float32) for part in whole[:2])
        self.batch = Steps.of(observations, steps)
        self.progress = np.zeros(minibatches.CELLS, np.int64)
        self.progress[[SPAN, SIZE]] = span, len(self.chosen)
        self.epoch, self.left, self._due = cell_at(self.progress, EPOCH), cell_at(self.progress, LEFT), cell(0)

    def begin(self) -> None:
        """Start on new rollouts."""
        assign(self._due, minibatches.begin(self._whole.steps, self._epochs, self._order, self.progress))

    def take_due(self) -> int:
        """Return how many minibatches have fallen due since the last call."""
        return take(self._due)

    def deal(self, learn: Callable[[Steps], object]) -> None:
        """Fill `batch`, and have `learn` take it, or only its first rows if it is an epoch's short last one."""
        count = minibatches.choose(self._order, self._random_state, self.progress, self.chosen)
        whole, batch = self._whole, self.batch
        minibatches.gather(self.chosen, count, *whole[:4], *batch[:4], batch.share)
        if self._left_over:
            is_long = exceeds(count, self._left_over)
            when(is_long, learn, batch)
            unless(is_long, learn, batch.first(self._left_over * self._span))
        else:
            learn(batch)
