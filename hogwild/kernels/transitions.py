"""Storing and sampling transitions.

A transition is one row, so that sampling it touches few cache lines: observation, next observation, reward,
discount, action.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, Ints, kernel
from hogwild.kernels.randomness import State, below

SCALARS = 3


@kernel("matrix int int int vector int real vector real")
def store(
    rows: Floats,
    index: int,
    extend: int,
    stride: int,
    observation: Floats,
    action: int,
    reward: float,
    next_observation: Floats,
    discount: float,
) -> None:
    """Write a one-step transition at `index`, and lengthen by that step the `extend` before it, `stride` apart."""
    size = len(observation)
    if rows.shape[1] != 2 * size + SCALARS or len(next_observation) != size:
        raise ValueError("The observation's size is not the replay buffer's.")
    row = rows[index]
    for i in range(size):
        row[i] = observation[i]
    row[2 * size], row[2 * size + 1], row[2 * size + 2] = 0, 1, action
    for back in range(extend + 1):
        row = rows[index - back * stride]  # A negative index wraps, as the ring does.
        for i in range(size):
            row[size + i] = next_observation[i]
        row[2 * size] += row[2 * size + 1] * reward
        row[2 * size + 1] *= discount


@kernel("matrix ints matrix ints vector matrix vector")
def gather(
    rows: Floats,
    chosen: Ints,
    observation: Floats,
    action: Ints,
    reward: Floats,
    next_observation: Floats,
    discount: Floats,
) -> None:
    """Fill the last five arrays from the chosen rows."""
    size = observation.shape[1]
    for b in range(len(chosen)):  # A short loop of its own lets the cache misses overlap.
        observation[b, 0], discount[b] = rows[chosen[b], 0], rows[chosen[b], 2 * size + 1]
    for b in range(len(chosen)):
        row = rows[chosen[b]]
        for i in range(size):
            observation[b, i] = row[i]
            next_observation[b, i] = row[np.uint64(size + i)]
        reward[b], action[b] = row[2 * size], row[2 * size + 2]


@kernel("matrix int random ints matrix ints vector matrix vector")
def sample(
    rows: Floats,
    filled: int,
    random_state: State,
    chosen: Ints,
    observation: Floats,
    action: Ints,
    reward: Floats,
    next_observation: Floats,
    discount: Floats,
) -> None:
    """Choose from the first `filled` rows, uniformly and with replacement, and gather."""
    for b in range(len(chosen)):
        chosen[b] = below(random_state, filled)
    gather(rows, chosen, observation, action, reward, next_observation, discount)
