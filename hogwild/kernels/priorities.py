"""Prioritized replay's sum tree, which is a priority tree whose keys are the rows' priorities."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Doubles, Floats, Ints, kernel
from hogwild.kernels.priority_tree import PRIORITY, descend, place
from hogwild.kernels.randomness import State, uniform


@kernel("doubles ints vector float64 float64")
def prioritize(tree: Doubles, rows: Ints, errors: Floats, alpha: float, epsilon: float) -> float:
    """Give the rows the priorities (|error| + epsilon)^alpha, and return the largest |error|."""
    largest = 0.0
    for b in range(len(rows)):
        size = abs(np.float64(errors[b]))
        place(tree, PRIORITY, rows[b], (size + epsilon) ** alpha)
        largest = max(largest, float(size))
    return largest


@kernel("float_cell float64")
def keep_highest(highest: Doubles, error: float) -> None:
    highest[()] = max(float(highest[()]), error)


@kernel("doubles int_cell int int float64 float64 float64")
def admit(tree: Doubles, admitted: Ints, added: int, capacity: int, error: float, alpha: float, epsilon: float) -> None:
    """Give the rows that a ring has had since `admitted` the priority of this error."""
    for number in range(max(int(admitted[()]), added - capacity), added):
        place(tree, PRIORITY, number % capacity, (error + epsilon) ** alpha)
    admitted[()] = added


@kernel("doubles random float64 ints vector")
def draw_by_priority(tree: Doubles, random_state: State, beta: float, chosen: Ints, weights: Floats) -> None:
    """Choose a row from each of equal shares of the total. Its weight is priority^−β, over the batch's largest."""
    leaves, share, least = tree[len(tree) // 2 :], tree[1] / len(chosen), np.inf
    for b in range(len(chosen)):
        chosen[b] = descend(tree, PRIORITY, (b + uniform(random_state)) * share)
        least = min(least, leaves[chosen[b]])
    for b in range(len(chosen)):
        weights[b] = (least / leaves[chosen[b]]) ** beta
