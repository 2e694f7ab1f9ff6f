"""Measuring what lock-free updates do to each other, for `probe_every`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Floats
from hogwild.runtime.shared.arena import Arena
from hogwild.tape import in_python

# A learner's row of the arena's "probes": counts and sums.
_SAMPLES, _DISTANCE, _COMPARED, _COSINE, _WRITES = range(5)
# It has the learner's network compute with other weights for a while, and gives the array of its gradient.
WeightsAt = Callable[[Floats], AbstractContextManager[Floats]]


def races(arena: Arena) -> bool:
    """Whether two processes can write to one weight."""
    settings = arena.plan.settings
    return not settings.serial and settings.shares_weights


class Sample(NamedTuple):
    """What it takes to find an update's gradient again: the arrays of its `batch`, and `copies` of what they held."""

    backpropagate: Callable[[], object] | None
    batch: Sequence[NDArray[Any]]
    copies: list[NDArray[Any]]

    def kept(self) -> Sample:
        return self._replace(copies=[part.copy() for part in self.batch])

    def restore(self) -> None:
        for part, copy in zip(self.batch, self.copies, strict=True):
            part[...] = copy


class Probe:
    """One learner's measurements of one block."""

    def __init__(self, arena: Arena, block: str, learner: int, shared: Floats, weights_at: WeightsAt) -> None:
        self._row, self._shared, self._weights_at = arena.arrays["probes"][learner].data, shared, weights_at
        self._tally = arena.arrays[f"tally/{block}"] if races(arena) else None
        self._now = np.zeros_like(shared)
        self._every = arena.plan.settings.probe_every or 1
        self._left = self._every - learner % self._every  # So that the learners do not all measure at once.
        self._latest = Sample(None, (), [])

    @in_python
    def compare_with(self, backpropagate: Callable[[], object], batch: Sequence[NDArray[Any]]) -> None:
        """The arguments are those of `Parameters.probe_with`."""
        self._latest = Sample(backpropagate, batch, [])

    def count(self) -> Sample | None:
        """Count an update. If it is one to measure, keep its batch."""
        due = self._left == 1
        self._left = self._every if due else self._left - 1
        return self._latest.kept() if due else None

    def before_step(self, gradient: Floats) -> Floats:
        """Keep the weights as they are now, and return a copy of the gradient. The rest can wait for the step."""
        self._now[:] = self._shared
        return gradient.copy()

    def after_step(self, stale: Floats, read: Floats, sample: Sample) -> None:
        self._row[_DISTANCE] += float(np.linalg.norm(self._now - read))
        self._row[_SAMPLES] += 1
        if sample.backpropagate is None:
            return
        latest = sample.kept()  # Under a delay, the learner has gone on to another batch.
        sample.restore()
        with self._weights_at(self._now) as gradient:
            sample.backpropagate()
            fresh = gradient.astype(np.float64)
        latest.restore()
        if 0 < (sizes := float(np.linalg.norm(fresh) * np.linalg.norm(stale.astype(np.float64)))) < math.inf:
            self._row[_COSINE] += float(fresh @ stale) / sizes
            self._row[_COMPARED] += 1

    def tally(self) -> None:
        """Add 1 to a shared count for each weight, as a step adds to the weight: by a read and a write, with no lock.

        A write that a weight loses leaves no trace, but one that a count loses does.
        """
        if self._tally is not None:
            np.add(self._tally, 1, out=self._tally)
            self._row[_WRITES] += len(self._tally)


def figures(arena: Arena) -> dict[str, Any] | None:
    """The section of summary.json. No learner may be in mid-step."""
    if "probes" not in arena.arrays:
        return None
    totals = arena.arrays["probes"].sum(axis=0).tolist()
    kept = sum(int(array.sum(dtype=np.int64)) for name, array in arena.arrays.items() if name.startswith("tally/"))
    return {
        "samples": int(totals[_SAMPLES]),
        "lost_writes": max(0.0, 1 - kept / totals[_WRITES]) if totals[_WRITES] else None,
        "distance": totals[_DISTANCE] / totals[_SAMPLES] if totals[_SAMPLES] else None,
        "cosine": totals[_COSINE] / totals[_COMPARED] if totals[_COMPARED] else None,
    }
