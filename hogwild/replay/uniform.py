"""Uniform replay of n-step transitions."""

from __future__ import annotations

import numpy as np

from hogwild.interfaces import Batch, Floats
from hogwild.kernels.randomness import seeded
from hogwild.kernels.transitions import SCALARS, gather, sample, store
from hogwild.replay.shelves import Shelf


def row_bytes(observation_size: int) -> int:
    """The memory that one transition takes."""
    return 4 * (2 * observation_size + SCALARS)


def empty_batch(batch_size: int, observation_size: int) -> Batch:
    return Batch(
        observation=np.zeros((batch_size, observation_size), np.float32),
        action=np.zeros(batch_size, np.int64),
        reward=np.zeros(batch_size, np.float32),
        next_observation=np.zeros((batch_size, observation_size), np.float32),
        discount=np.zeros(batch_size, np.float32),
    )


class UniformReplay:
    """A ring of the latest `capacity` transitions.

    A transition enters as a one-step return and is lengthened by each later step of its episode, up to
    `n_step`. So every row is a valid target at all times, and the end of an episode needs no flushing.
    The steps come from `envs` environments in turn.
    """

    def __init__(
        self,
        capacity: int,
        observation_size: int,
        batch_size: int,
        gamma: float,
        n_step: int,
        seed: int,
        envs: int = 1,
        shelf: Shelf | None = None,
    ) -> None:
        self._shelf = shelf or Shelf.private(capacity, row_bytes(observation_size) // 4)
        self.rows = self._shelf.rows
        self._capacity, self._gamma = capacity, gamma
        self._most_open = min(n_step, capacity // envs) - 1
        self.added = self._shelf.added
        self._envs = envs
        self._open = [0] * envs  # How many of each one's latest rows still have room to grow.
        self._random_state = seeded(seed)
        self.chosen = np.zeros(batch_size, np.int64)  # The rows of the last sample.
        self._in_order = np.arange(min(batch_size, capacity))
        self._batch = empty_batch(batch_size, observation_size)

    def __len__(self) -> int:
        return min(self.added, self._capacity)

    def add(
        self,
        observation: Floats,
        action: int,
        reward: float,
        next_observation: Floats,
        terminated: bool,
        truncated: bool,
    ) -> None:
        index, env = self.added % self._capacity, self.added % self._envs
        discount = 0.0 if terminated else self._gamma
        store(self.rows, index, self._open[env], self._envs, observation, action, reward, next_observation, discount)
        self.added += 1
        if terminated or truncated:
            self._open[env] = 0
        elif self._open[env] < self._most_open:
            self._open[env] += 1

    def shelve(self) -> None:
        """Let a checkpoint, or this worker's successor, know of the rows added so far."""
        self._shelf.note(self.added)

    def sample(self) -> Batch:
        sample(self.rows, len(self), self._random_state, self.chosen, *self._batch)
        return self._batch

    def whole(self) -> Batch:
        """Every row in order, of a full buffer that is one batch long."""
        gather(self.rows, self._in_order, *self._batch)
        return self._batch
