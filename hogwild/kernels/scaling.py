"""Bringing observations and rewards to the scale at which networks learn well.

Buffers keep both as they came, and they are scaled where they are used. So an old transition is always scaled by the
latest statistics.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Bools, Doubles, Floats, helper, kernel

LIMIT = 10.0  # The greatest size of a standardized number.
_LIMIT = np.float32(LIMIT)

# The numbers in `rewards`. With u = 1 − discount, the first are sums over transitions of 1, r, u, r², ru and u².
COUNT, R, U, RR, RU, UU, LOWEST, HIGHEST = range(8)
STATISTICS = 8  # Those so far are shared, and the rest are a process's own.
GAMMA, LARGEST, GAIN, BASELINE = range(8, 12)
CELLS = 12


@helper
def standardize_row(scaling: Floats, x: Floats, out: Floats) -> None:
    """`scaling` has a row of means and a row of gains. Any further numbers of x are copied."""
    means, gains = scaling[0], scaling[1]
    for i in range(len(means)):
        value = (x[i] - means[i]) * gains[i]
        value = _LIMIT if value > _LIMIT else value
        out[i] = -_LIMIT if value < -_LIMIT else value
    for i in range(len(means), len(x)):
        out[i] = x[i]


@kernel("matrix matrix matrix")
def standardize(scaling: Floats, x: Floats, out: Floats) -> None:
    for row in range(len(x)):
        standardize_row(scaling, x[row], out[row])


@helper
def scaled_reward(rewards: Doubles, reward: np.float32, discount: np.float32) -> np.float32:
    """The reward under which every value V becomes gain × (V − baseline), so the best policy stays the same.

    It holds for the sum of several steps' rewards too, with the discount that follows them.
    """
    return np.float32(rewards[GAIN] * (reward - rewards[BASELINE] * (1 - discount)))


@helper
def note_observation(moments: Doubles, count: float, x: Floats) -> None:
    """Welford's update of each column's mean and variance, for the observation with this number, from 1."""
    means, variances, share = moments[0], moments[1], 1 / count
    for i in range(len(means)):
        shift = x[i] - means[i]
        means[i] += share * shift
        variances[i] = (1 - share) * (variances[i] + share * shift * shift)


@helper
def note_reward(rewards: Doubles, reward: float, terminated: bool) -> None:
    u = 1.0 if terminated else 1 - rewards[GAMMA]
    first = rewards[COUNT] == 0
    rewards[LOWEST] = reward if first else min(rewards[LOWEST], reward)
    rewards[HIGHEST] = reward if first else max(rewards[HIGHEST], reward)
    rewards[COUNT] += 1
    rewards[R] += reward
    rewards[U] += u
    rewards[RR] += reward * reward
    rewards[RU] += reward * u
    rewards[UU] += u * u
    # A reward far larger than any before must not reach a loss while the statistics wait for their next refresh.
    size = abs(reward - rewards[BASELINE] * u)
    if rewards[GAIN] * size > rewards[LARGEST]:
        rewards[GAIN] = rewards[LARGEST] / size


@kernel("doubles doubles bools")
def note_rewards(rewards: Doubles, reward: Doubles, terminated: Bools) -> None:
    """Add transitions that came from no simulator to the statistics."""
    for row in range(len(reward)):
        note_reward(rewards, reward[row], terminated[row])
