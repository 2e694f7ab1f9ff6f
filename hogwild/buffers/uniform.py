"""Uniform replay of n-step transitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.buffers.packing import Packer
from hogwild.buffers.storage import Storage
from hogwild.interfaces import Batch, Floats, Transitions
from hogwild.kernels.jit import Ints, Kernel
from hogwild.kernels.randomness import seeded
from hogwild.kernels.transitions import SCALARS, drain, draw, gather, gather_vectors, store, store_vectors


def row_bytes(observation_size: int, action_size: int | None = None) -> int:
    """The memory that one transition takes."""
    return 4 * (2 * observation_size + SCALARS + (action_size or 1) - 1)


def empty_batch(batch_size: int, observation_size: int, action_size: int | None = None) -> Batch:
    return Batch(
        observation=np.zeros((batch_size, observation_size), np.float32),
        action=np.zeros((batch_size, action_size), np.float32) if action_size else np.zeros(batch_size, np.int64),
        reward=np.zeros(batch_size, np.float32),
        next_observation=np.zeros((batch_size, observation_size), np.float32),
        discount=np.zeros(batch_size, np.float32),
    )


class UniformReplay:
    """A ring of the latest `capacity` transitions.

    A transition enters as a one-step return and is lengthened by each later step of its episode, up to
    `n_step`. So every row is a valid target at all times, and the end of an episode needs no flushing.
    The steps come from `envs` environments. An action is an integer, or a vector of `action_size`.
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
        storage: Storage | None = None,
        action_size: int | None = None,
        packer: Packer | None = None,
    ) -> None:
        self._packer, observation_size = packer, packer.size if packer else observation_size
        storage = storage or Storage.private(capacity, row_bytes(observation_size, action_size) // 4)
        self.rows, self.added = storage.rows, storage.added
        self._capacity, self._gamma = capacity, float(gamma)
        self._envs = envs
        # For each environment, how many of its rows may still grow, and then which they are.
        self._trails = np.zeros((envs, 1 + max(1, min(n_step, capacity // envs))), np.int64)
        self._random_state = seeded(seed)
        self.chosen = np.zeros(batch_size, np.int64)  # The rows of the last sample.
        self.weights = np.ones(batch_size, np.float32)
        self._batch = empty_batch(batch_size, observation_size, action_size)
        self.batch = packer.whole(self._batch) if packer else self._batch  # The arrays that every sample is in.
        self._store = store_vectors if action_size else store
        self._gather: Kernel[..., None] = gather_vectors if action_size else gather
        self.after_extend: Callable[[Transitions], None] | None = None  # It gets the batch with the stored actions.

    def __len__(self) -> int:
        return min(int(self.added), self._capacity)

    def extend(self, step: Transitions, action: NDArray[Any] | None = None) -> int:
        """Add the valid rows of a batch, and return how many they were. `action` takes the place of the batch's."""
        observation, taken, reward, next_observation, terminated, truncated, valid = step
        if self._packer:
            observation, next_observation = self._packer.pack(self.added, step)
        taken = taken if action is None else action
        rows, added, trails, gamma = self.rows, self.added, self._trails, self._gamma
        count = self._store(
            rows, added, trails, gamma, observation, taken, reward, next_observation, terminated, truncated, valid
        )
        if self.after_extend:
            self.after_extend(step._replace(action=taken))
        return count

    def add_one_step_returns(self, steps: Transitions) -> None:
        """Add any number of transitions as one-step returns. The buffer must not keep images as planes."""
        # A return stops growing if these rows, or the steps that it still waits for, could overwrite it.
        ages = (self.added - 1 - self._trails[:, 1:]) % self._capacity
        growing = np.arange(ages.shape[1]) < self._trails[:, :1]
        self._trails[(growing & (ages + len(steps.valid) + ages.size >= self._capacity)).any(1), 0] = 0
        trails = np.zeros((len(steps.valid), 2), np.int64)
        if self._packer:
            observation, next_observation = self._packer.pack(self.added, steps)
            steps = steps._replace(observation=observation, next_observation=next_observation)
        self._store(self.rows, self.added, trails, self._gamma, *steps)

    def commit(self) -> None:
        """Let other workers draw the rows added so far, if they share this replay."""

    def advance(self, steps: int, budget_used: float = 0.0) -> None:
        """Follow the run's schedules."""

    def sample(self) -> Batch:
        draw(self.added, self._capacity, self._random_state, self.chosen)
        return self._fetch(self.rows, self.chosen)

    def update_priorities(self, errors: Floats) -> None:
        """Errors change nothing here."""

    def drain(self) -> Batch:
        """Remove and return every row, in order, of a buffer that holds at most a batch. No return grows further.

        If it has fewer, the `weights` leave out the rest of the batch.
        """
        drain(self.added, self._trails, self.chosen, self.weights)
        return self._fetch(self.rows, self.chosen)

    def _fetch(self, rows: Floats, chosen: Ints) -> Batch:
        self._gather(rows, chosen, *self._batch)
        if self._packer:
            self._packer.unpack(self._batch, self.chosen)
        return self.batch
