"""Random numbers for kernels, from SplitMix64 (Steele, Lea and Flood 2014), whose whole state is one word."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.jit import helper

State = NDArray[np.uint64]
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX1, _MIX2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def seeded(seed: int) -> State:
    return np.array([seed], np.uint64)


@helper
def uniform(state: State) -> float:
    """A number in [0, 1)."""
    state[0] += _GOLDEN
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * _MIX1
    z = (z ^ (z >> np.uint64(27))) * _MIX2
    z ^= z >> np.uint64(31)
    return float(np.int64(z >> np.uint64(11)) * 2.0**-53)


@helper
def below(state: State, bound: int) -> int:
    """A uniform integer in [0, bound)."""
    return int(uniform(state) * bound)


@helper
def normal_pair(state: State) -> tuple[float, float]:
    """Two independent standard normal numbers (Marsaglia and Bray 1964)."""
    while True:
        x, y = 2 * uniform(state) - 1, 2 * uniform(state) - 1
        square = x * x + y * y
        if 0 < square < 1:
            gain = np.sqrt(-2 * np.log(square) / square)
            return x * gain, y * gain
