"""Whitening a learner's gradients, so that a learning rate which suits one worker also suits late gradients.

A gradient that lands τ updates late is stable only while the rate times the loss's curvature is under about 1/τ.
A dense layer's curvature is far higher along a few directions of its inputs than along the rest, so those few would
set the rate for all. Whitening brings them down to the rest. It is a low-rank, one-sided relative of Shampoo
(Gupta, Koren and Singer 2018).
"""

from __future__ import annotations

import numpy as np

from hogwild.interfaces import Floats
from hogwild.kernels.whitening import BASIS, schedule, whiten
from hogwild.layers import Dense, NetworkSpec
from hogwild.nets import layout

_FLOOR = 0.03  # Added to each eigenvalue, as a share of their mean.


class Whitening:
    """Each learner has its own, so nothing is shared. It is quick to rebuild, so checkpoints leave it out."""

    def __init__(self, shape: NetworkSpec, directions: int) -> None:
        table, bases, used, longest = [], [np.zeros(0)], 0, 0
        rng = np.random.default_rng(0)
        for layer, starts in zip(shape.layers, layout.offsets(shape), strict=True):
            if isinstance(layer, Dense) and layer.inputs:
                rows = layer.inputs + 1
                kept = min(directions, rows)
                table.append((rows, layer.outputs, kept, starts[0], used))
                bases.append(np.linalg.qr(rng.normal(size=(rows, kept)))[0].T.ravel())
                used, longest = used + kept * rows, max(longest, rows * max(kept, layer.outputs))
        self._layers = np.array(table, np.int64).reshape(-1, 5)
        self._state, self._out = layout.aligned(3, used), layout.aligned(layout.size(shape))
        self._scratch = layout.aligned(2, longest + -longest % (layout.CACHE_LINE // 4))
        self._state[BASIS] = np.concatenate(bases)
        self._counts = np.zeros(2, np.int64)

    def __call__(self, gradient: Floats) -> Floats:
        """Return the whitened gradient, which is valid until the next call."""
        weight, renews = schedule(self._counts)
        whiten(gradient, self._layers, self._state, weight, _FLOOR, renews, self._scratch, self._out)
        return self._out
