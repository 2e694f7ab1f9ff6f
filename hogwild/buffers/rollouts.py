"""Short sequences of steps: a worker's latest, and a replay of earlier ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hogwild.buffers.storage import Storage
from hogwild.interfaces import Floats, Transitions
from hogwild.kernels.jit import Ints
from hogwild.kernels.randomness import seeded
from hogwild.kernels.returns import ACTION, record, shuffle


class Rollouts(NamedTuple):
    """Rollouts of equal length, one after another, as `kernels.returns` lays them out."""

    observations: Floats
    finals: Floats
    steps: Floats


def rollout_bytes(length: int, observation_size: int, action_size: int) -> int:
    return 4 * (length + 1) * (2 * observation_size + ACTION + action_size)


class RolloutBuffer:
    """Fills one rollout for each of a worker's environments."""

    def __init__(self, envs: int, length: int, observation_size: int, action_size: int, gamma: float) -> None:
        widths = observation_size, observation_size, ACTION + action_size
        self.rollouts = Rollouts(*(np.zeros((envs * (length + 1), width), np.float32) for width in widths))
        self.time = 0  # The number, within the rollouts, of the step to come.
        self._length, self._gamma = length, gamma

    def extend(self, step: Transitions) -> bool:
        """Complete the rows whose actions have been noted. Returns whether the rollouts are now full."""
        observations, finals, steps = self.rollouts
        observation, _, reward, following, terminated, truncated, valid = step
        time = self.time
        record(
            observations, finals, steps, time, self._gamma, observation, reward, following, terminated, truncated, valid
        )
        self.time = (time + 1) % self._length
        return not self.time


class RolloutReplay:
    """A ring of the latest `capacity` rollouts."""

    def __init__(self, capacity: int, length: int, like: Rollouts, seed: int, storages: Sequence[Storage] = ()) -> None:
        self._storages = storages or [Storage.private(capacity, (length + 1) * part.shape[1]) for part in like]
        self._kept = [storage.rows.reshape(capacity, length + 1, -1) for storage in self._storages]
        self._capacity, self._added = capacity, self._storages[0].added
        self._newest = np.zeros(0, np.int64)
        self._rng = np.random.default_rng(seed)

    def add(self, rollouts: Rollouts) -> None:
        count = len(rollouts.steps) // self._kept[0].shape[1]
        self._newest = np.arange(self._added, self._added + count) % self._capacity
        self._added += count
        for kept, part in zip(self._kept, rollouts, strict=True):
            kept[self._newest] = part.reshape(count, *kept.shape[1:])
        self._storages[0].note(self._added)

    def sample(self, count: int) -> Rollouts:
        """Those last added, and then `count` drawn uniformly."""
        drawn = (self._rng.random(count) * min(self._added, self._capacity)).astype(np.int64)
        chosen = np.concatenate([self._newest, drawn])
        return Rollouts(*(kept.take(chosen, axis=0).reshape(-1, kept.shape[2]) for kept in self._kept))


class Minibatches:
    """Deals the steps of rollouts out in a new order for each epoch."""

    def __init__(self, like: Rollouts, size: int, seed: int) -> None:
        self._size, self._random_state = size, seeded(seed)
        self._parts = (
            np.zeros_like(like.observations),
            np.zeros_like(like.steps),
            *np.zeros((2, len(like.steps)), np.float32),
        )
        self._count = 0
        self._views: list[tuple[Floats, ...]] = []

    def epoch(self, rollouts: Rollouts, rows: Ints, advantages: Floats, targets: Floats) -> list[tuple[Floats, ...]]:
        """Return each minibatch's observations, steps, advantages and targets, which last until the next call."""
        shuffle(rows, self._random_state, rollouts.observations, rollouts.steps, advantages, targets, *self._parts)
        if len(rows) != self._count:
            self._count = len(rows)
            firsts = range(0, len(rows), self._size)
            self._views = [
                tuple(part[: len(rows)][first : first + self._size] for part in self._parts) for first in firsts
            ]
        return self._views


class Sequences:
    """Deals whole rollouts out in a new order for each epoch, for a network that has a memory."""

    def __init__(self, envs: int, length: int, batch_size: int, seed: int) -> None:
        """A minibatch has as many rollouts as fit into `batch_size` steps, and at least one."""
        self._rows = np.arange(envs * (length + 1)).reshape(envs, length + 1)
        self._size, self._rng = max(1, batch_size // length), np.random.default_rng(seed)
        self.per_epoch = math.ceil(envs / self._size)

    def epoch(
        self, rollouts: Rollouts, advantages: Floats, targets: Floats
    ) -> Iterator[tuple[Ints, tuple[Floats, ...]]]:
        """Yield each minibatch's environments, and their rows as `Minibatches` gives them. Not every row is live."""
        order = self._rng.permutation(len(self._rows))
        for first in range(0, len(order), self._size):
            envs = order[first : first + self._size]
            parts, rows = (rollouts.observations, rollouts.steps, advantages, targets), self._rows[envs].ravel()
            yield envs, tuple(part.take(rows, axis=0) for part in parts)
