"""Storing and sampling transitions.

A transition is one row, so that sampling it touches few cache lines: observation, next observation, reward,
discount, action. An action that is a vector takes further columns.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.randomness import State, below

SCALARS = 3
Real = float | np.float32


@helper
def _store(
    rows: Floats,
    index: int,
    trail: Ints,
    observation: Floats,
    reward: Real,
    next_observation: Floats,
    discount: Real,
    ended: bool,
) -> None:
    """Write a one-step transition at `index`, and lengthen by that step the rows whose returns are still growing.

    trail[0] counts those rows, and the rest of it lists them, newest first.
    """
    size = len(observation)
    if rows.shape[1] < 2 * size + SCALARS or len(next_observation) != size:
        raise ValueError("The observation's size is not the replay buffer's.")
    row = rows[index]
    for i in range(size):
        row[i] = observation[i]
    row[2 * size], row[2 * size + 1] = 0, 1
    growing = trail[0] + 1
    for back in range(growing, 0, -1):
        trail[back] = trail[back - 1] if back > 1 else index
        row = rows[trail[back]]
        for i in range(size):
            row[np.uint64(size + i)] = next_observation[i]
        row[2 * size] += row[2 * size + 1] * reward
        row[2 * size + 1] *= discount
    trail[0] = 0 if ended else min(growing, len(trail) - 2)


def _store_batch(
    rows: Floats,
    added: Ints,
    trails: Ints,
    gamma: float,
    observation: Floats,
    action: NDArray[Any],
    reward: Doubles,
    next_observation: Floats,
    terminated: Bools,
    truncated: Bools,
    valid: Bools,
) -> int:
    """Store the valid rows of a batch in a ring, count them in `added`, and return how many they were."""
    if len(observation) > len(trails) or len(action) != len(observation):
        raise ValueError("The batch does not have a row for each of the replay buffer's environments.")
    count, actions, width = 0, action.flat, action.size // len(action)
    for env in range(len(observation)):
        if valid[env]:
            index, ended = (int(added[()]) + count) % len(rows), terminated[env] or truncated[env]
            discount = np.float32(0 if terminated[env] else gamma)
            outcome = np.float32(reward[env]), next_observation[env], discount, ended
            _store(rows, index, trails[env], observation[env], *outcome)
            for i in range(width):
                rows[index, i - width] = actions[env * width + i]
            count += 1
    added[()] += count
    return count


store = kernel("matrix int_cell table real matrix ints doubles matrix bools bools bools")(_store_batch)
store_vectors = kernel("matrix int_cell table real matrix matrix doubles matrix bools bools bools")(_store_batch)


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


@kernel("int int random ints")
def draw(added: int, capacity: int, random_state: State, chosen: Ints) -> None:
    """Choose from a ring's filled rows, uniformly and with replacement."""
    for b in range(len(chosen)):
        chosen[b] = below(random_state, min(added, capacity))


@kernel("int_cell table ints vector")
def drain(added: Ints, trails: Ints, chosen: Ints, weights: Floats) -> None:
    """Choose every row in order, and empty the ring. The first fills any further places, with no weight."""
    count, added[()] = added[()], 0
    for env in range(len(trails)):
        trails[env, 0] = 0
    for b in range(len(chosen)):
        chosen[b], weights[b] = (b, len(chosen) / count) if b < count else (0, 0.0)


@kernel("ints int int int random ints")
def draw_from_rings(filled: Ints, own: int, added: int, stride: int, random_state: State, chosen: Ints) -> None:
    """Choose uniformly from the filled rows of rings that begin `stride` rows apart. The ring `own` has had `added`."""
    filled[own] = min(added, stride)
    fullest = 0
    for count in filled:
        fullest = max(fullest, count)
    if not fullest:
        raise ValueError("There is no transition to sample.")
    for b in range(len(chosen)):
        ring, row = below(random_state, len(filled)), below(random_state, fullest)
        while row >= filled[ring]:
            ring, row = below(random_state, len(filled)), below(random_state, fullest)
        chosen[b] = ring * stride + row
