"""Copying a shared block, and keeping count of how stale a learner's copy is."""

from __future__ import annotations

from hogwild.kernels.jit import Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.tile import widest_vectors

# The numbers in a learner's `ledger` for a block.
PULLED = 0  # The version of its private copy, with its own steps since added.
PULLS = 1
STEPPED_TO = 2  # The version that `as_stepped` holds, or 0 if that has been used.
NUMBER = 3  # Of its latest step among all the learners', or 0.
DROPPED = 4  # Whether its latest gradient was.
CELLS = 5


@helper
def _copy(source: Floats, out: Floats) -> None:
    widest_vectors()
    for i in range(len(out)):
        out[i] = source[i]


@kernel("vector vector vector int int ints")
def pull(private: Floats, shared: Floats, as_stepped: Floats, version: int, slack: int, ledger: Ints) -> None:
    """Copy the shared weights, or the weights as the learner's own step left them if those are within the `slack`."""
    recent = ledger[STEPPED_TO] > 0 and version - ledger[STEPPED_TO] <= slack
    ledger[PULLED], ledger[STEPPED_TO] = ledger[STEPPED_TO] if recent else version, 0
    ledger[PULLS] += 1
    _copy(as_stepped if recent else shared, private)


@kernel("int int float64 boolean ints doubles ints")
def admit(
    version: int, pulled: int, most: float, counted: bool, histogram: Ints, totals: Doubles, ledger: Ints
) -> bool:
    """Return whether a gradient is at `most` so stale. If it is `counted`, totals[0] or totals[1] says which."""
    staleness = version - pulled
    dropped = staleness > most
    histogram[min(staleness, len(histogram) - 1)] += counted
    totals[int(dropped)] += counted
    ledger[NUMBER], ledger[DROPPED] = 0, dropped
    return not dropped


@kernel("vector vector ints")
def settle(shared: Floats, as_stepped: Floats, ledger: Ints) -> int:
    """Take note of a gradient's fate, and return its step's number. `as_stepped` is empty if there is no slack."""
    if ledger[NUMBER] and len(as_stepped):  # The step has just brought every line into this core's cache.
        ledger[STEPPED_TO] = ledger[NUMBER]
        _copy(shared, as_stepped)
    ledger[PULLED] += not ledger[DROPPED]  # Staleness counts only the updates of others.
    return int(ledger[NUMBER])
