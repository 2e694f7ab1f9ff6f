"""Measuring what lock-free updates do to each other, for `probe_every`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hogwild.interfaces import Floats, GradientAt
from hogwild.nets.backends import Standardizing, make_network
from hogwild.nets.layout import aligned
from hogwild.nets.precision import rounded_layers
from hogwild.runtime.shared.arena import Arena

# A learner's row of the arena's "probes": counts and sums.
_SAMPLES, _DISTANCE, _COMPARED, _COSINE, _WRITES = range(5)


def races(arena: Arena) -> bool:
    """Whether two processes can write to one weight."""
    settings = arena.plan.settings
    return not settings.serial and settings.shares_weights


class Probe:
    """One learner's measurements of one block."""

    def __init__(self, arena: Arena, block: str, learner: int, shared: Floats, network: Standardizing) -> None:
        """`network` is the learner's own, whose scaling the fresh gradient is taken with."""
        settings, shape = arena.plan.settings, arena.plan.blueprint.blocks[block].shape
        self._row, self._shared, self._learners_network = arena.arrays["probes"][learner].data, shared, network
        self._tally = arena.arrays[f"tally/{block}"] if races(arena) else None
        self._now = aligned(len(shared))
        rounded = rounded_layers(settings, arena.plan.blueprint, block)  # Or rounding would count as staleness.
        self._network = make_network(settings.backend, shape, self._now, rounded=rounded)
        self._every = settings.probe_every or 1
        self._left = self._every - learner % self._every  # So that the learners do not all measure at once.

    @property
    def due(self) -> bool:
        """Whether the next update is one to measure."""
        return self._left == 1

    def count(self) -> bool:
        """Count an update, and return whether it is one to measure."""
        due = self.due
        self._left = self._every if due else self._left - 1
        return due

    def before_step(self, gradient: Floats) -> Floats:
        """Keep the weights as they are now, and return a copy of the gradient. The rest can wait for the step."""
        self._now[:] = self._shared
        return gradient.copy()

    def after_step(self, stale: Floats, read: Floats, gradient_at: GradientAt | None) -> None:
        self._row[_DISTANCE] += float(np.linalg.norm(self._now - read))
        self._row[_SAMPLES] += 1
        if gradient_at is None:
            return
        self._network.scaling = self._learners_network.scaling
        fresh = gradient_at(self._network).astype(np.float64)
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
