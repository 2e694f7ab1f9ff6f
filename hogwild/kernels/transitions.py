"""Storing and sampling transitions.

A transition is one row, so that sampling it touches few cache lines: observation, next observation, reward,
discount, action. An action that is a vector takes further columns.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, Ints, helper, kernel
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
    if rows.shape[1] < 2 * size + SCALARS or len(next_observation) != size:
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


@helper
def _gather(
    rows: Floats, chosen: Ints, observation: Floats, reward: Floats, next_observation: Floats, discount: Floats
) -> None:
    size = observation.shape[1]
    for b in range(len(chosen)):  # A short loop of its own lets the cache misses overlap.
        observation[b, 0], discount[b] = rows[chosen[b], 0], rows[chosen[b], 2 * size + 1]
    for b in range(len(chosen)):
        row = rows[chosen[b]]
        for i in range(size):
            observation[b, i] = row[i]
            next_observation[b, i] = row[np.uint64(size + i)]
        reward[b] = row[2 * size]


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
    _gather(rows, chosen, observation, reward, next_observation, discount)
    for b in range(len(chosen)):
        action[b] = rows[chosen[b], -1]


@kernel("matrix ints matrix matrix vector matrix vector")
def gather_vectors(
    rows: Floats,
    chosen: Ints,
    observation: Floats,
    action: Floats,
    reward: Floats,
    next_observation: Floats,
    discount: Floats,
) -> None:
    """As `gather`, for actions that are vectors."""
    _gather(rows, chosen, observation, reward, next_observation, discount)
    for b in range(len(chosen)):
        for i in range(action.shape[1]):
            action[b, i] = rows[chosen[b], i - action.shape[1]]


@kernel("int random ints")
def draw(filled: int, random_state: State, chosen: Ints) -> None:
    """Choose from the first `filled` rows, uniformly and with replacement."""
    for b in range(len(chosen)):
        chosen[b] = below(random_state, filled)
