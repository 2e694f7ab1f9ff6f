"""Storing and sampling transitions.

A transition is one row, so that sampling it touches few cache lines: observation, next observation, reward,
discount, action.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.jit import Floats, Ints, helper, kernel

SCALARS = 3
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX1, _MIX2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@helper
def _random_below(state: NDArray[np.uint64], bound: int) -> int:
    """A uniform integer from SplitMix64 (Steele, Lea and Flood 2014), whose whole state is one word."""
    state[0] += _GOLDEN
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * _MIX1
    z = (z ^ (z >> np.uint64(27))) * _MIX2
    z ^= z >> np.uint64(31)
    return int(np.int64(z >> np.uint64(11)) * 2.0**-53 * bound)


@kernel("matrix int int vector int real vector real")
def store(
    rows: Floats,
    index: int,
    extend: int,
    observation: Floats,
    action: int,
    reward: float,
    next_observation: Floats,
    discount: float,
) -> None:
    """Write a one-step transition at `index`, and lengthen the `extend` before it by that step."""
    size = len(observation)
    if rows.shape[1] != 2 * size + SCALARS or len(next_observation) != size:
        raise ValueError("The observation's size is not the replay buffer's.")
    row = rows[index]
    for i in range(size):
        row[i] = observation[i]
    row[2 * size], row[2 * size + 1], row[2 * size + 2] = 0, 1, action
    for back in range(extend + 1):
        row = rows[index - back]  # A negative index wraps, as the ring does.
        for i in range(size):
            row[size + i] = next_observation[i]
        row[2 * size] += row[2 * size + 1] * reward
        row[2 * size + 1] *= discount


@kernel("matrix int uint64[::1] matrix ints vector matrix vector")
def sample(
    rows: Floats,
    filled: int,
    random_state: NDArray[np.uint64],
    observation: Floats,
    action: Ints,
    reward: Floats,
    next_observation: Floats,
    discount: Floats,
) -> None:
    """Fill the last five arrays from the first `filled` rows, uniformly and with replacement."""
    size = observation.shape[1]
    # Short loops over the whole batch let its cache misses overlap. `action` holds the indices meanwhile.
    for b in range(len(action)):
        action[b] = _random_below(random_state, filled)
    for b in range(len(action)):
        observation[b, 0], discount[b] = rows[action[b], 0], rows[action[b], 2 * size + 1]
    for b in range(len(action)):
        row = rows[action[b]]
        for i in range(size):
            observation[b, i] = row[i]
            next_observation[b, i] = row[np.uint64(size + i)]
        reward[b], action[b] = row[2 * size], row[2 * size + 2]
