"""Counting visits to the cells of a grid over observations, and a bonus for reaching a cell that has had few.

`fineness` has each column's cells to a unit. A cell is hashed to a place in `visits`, whose length is a power of 2.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.scaling import GAIN

_ODD = np.uint64(0x9E3779B97F4A7C15)


@helper
def _place(observation: Floats, fineness: Floats, places: int) -> np.uint64:
    """It hashes the cell's centre and not its number, so a whole number keeps its cell when the grid changes."""
    mixed = np.uint64(0)
    for i in range(len(fineness)):
        centre = np.float32(np.floor(observation[i] * fineness[i] + 0.5) / fineness[i])
        mixed = (mixed + np.uint64(centre.view(np.uint32))) * _ODD
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(32)) & np.uint64(places - 1)


@kernel("matrix bools vector ints")
def count_visits(observation: Floats, valid: Bools, fineness: Floats, visits: Ints) -> None:
    for b in range(len(observation)):
        if valid[b]:
            visits[_place(observation[b], fineness, len(visits))] += 1


@kernel("doubles float64 vector ints matrix vector vector")
def add_bonus(
    rewards: Doubles,
    bonus: float,
    fineness: Floats,
    visits: Ints,
    next_observation: Floats,
    discount: Floats,
    reward: Floats,
) -> None:
    """Add bonus / √visits to each reward that does not end its episode. The bonus is in units of scaled reward."""
    for b in range(len(reward)):
        if discount[b]:
            count = max(1, visits[_place(next_observation[b], fineness, len(visits))])
            reward[b] += bonus / rewards[GAIN] / np.sqrt(count)
