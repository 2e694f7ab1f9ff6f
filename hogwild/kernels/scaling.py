"""Bringing observations and rewards to the scale at which networks learn well.

Buffers keep both as they came, and they are scaled where they are used. So an old transition is always scaled by the
latest statistics.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hogwild.kernels.jit import Bools, Doubles, Floats, helper, kernel
from hogwild.kernels.matmul import address
from hogwild.kernels.tile import LANES, Simd, loop, on_integers, pieces

LIMIT = 10.0  # The greatest size of a standardized number.

# The numbers in `rewards`. With u = 1 − discount, the first are sums over transitions of 1, r, u, r², ru and u².
COUNT, R, U, RR, RU, UU, LOWEST, HIGHEST = range(8)
STATISTICS = 8  # Those so far are shared, and the rest are a process's own.
GAMMA, LARGEST, GAIN, BASELINE = range(8, 12)
CELLS = 12


@on_integers
def _standardize(builder: Any, means: Any, gains: Any, count: Any, x: Any, out: Any, rows: Any, width: Any) -> None:
    """Standardize the first `count` columns. This is emitted because LLVM's own loop is slow on short rows."""
    with loop(builder, rows) as row:
        whole = Simd(builder, None)
        places = [whole.at(vector, row, row.type(0)) for vector in (means, gains)]
        places += [whole.at(matrix, row, width) for matrix in (x, out)]
        for first, rest in pieces(builder, count, LANES):
            simd = Simd(builder, rest)
            *sources, result = (builder.gep(place, [first]) for place in places)
            mean, gain, value = (simd.load(source, 0) for source in sources)
            value = builder.fmul(builder.fsub(value, mean), gain)
            for beyond, bound in ((">", value.type(LIMIT)), ("<", value.type(-LIMIT))):  # In this form a NaN stays.
                value = builder.select(builder.fcmp_ordered(beyond, value, bound), bound, value)
            simd.store(value, result, 0)


@helper
def standardize_rows(scaling: Floats, x: Floats, out: Floats) -> None:
    """`scaling` has a row of means and a row of gains. Any further columns of x are copied."""
    (rows, width), count = x.shape, scaling.shape[1]
    if rows:
        _standardize(address(scaling[0]), address(scaling[1]), count, address(x), address(out), rows, width)
    for row in range(rows if count < width else 0):
        for i in range(count, width):
            out[row, i] = x[row, i]


@kernel("matrix matrix matrix")
def standardize(scaling: Floats, x: Floats, out: Floats) -> None:
    standardize_rows(scaling, x, out)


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
