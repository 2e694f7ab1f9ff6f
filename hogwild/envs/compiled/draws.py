"""Random numbers for a compiled environment's functions. Each takes the `random` that the function was given."""

from __future__ import annotations

from typing import cast

import numba

from hogwild.kernels import randomness
from hogwild.kernels.jit import Function
from hogwild.kernels.numba_internals import runtime

Random = randomness.State
seeded = randomness.seeded


def _compiled(function: Function) -> Function:
    """Python can call these too, unlike the kernels' helpers, so that a user can debug a function uncompiled."""
    return cast(Function, numba.njit(function, **runtime(False)))


@_compiled
def uniform(random: Random, low: float, high: float) -> float:
    """Draw a number in [low, high)."""
    return low + (high - low) * randomness.uniform(random)


@_compiled
def integer(random: Random, bound: int) -> int:
    """Draw one of 0 to bound − 1, all equally likely."""
    return randomness.below(random, bound)


@_compiled
def normal(random: Random) -> float:
    """Draw a standard normal number."""
    return randomness.normal_pair(random)[0]
