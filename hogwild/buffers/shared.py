"""Replay that draws from every worker's ring."""

from __future__ import annotations

from typing import Any

import numpy as np

from hogwild.buffers.storage import OFFERED
from hogwild.buffers.uniform import UniformReplay
from hogwild.interfaces import Batch, Floats
from hogwild.kernels.jit import Ints
from hogwild.kernels.transitions import draw_from_rings


class SharedReplay(UniformReplay):
    """A worker writes only to its own ring, and reads all of them with no lock.

    Among many workers, one's own ring holds an episode or two, and a batch from that is nearly all alike. A row that
    is read while its owner writes it can mix two transitions. That is as rare as the few nanoseconds of a write are.
    """

    def __init__(self, rings: Floats, counts: Ints, rank: int, *uniform: Any) -> None:
        """`rings` and `counts` are every worker's. The other arguments are those of a uniform buffer."""
        super().__init__(*uniform)
        self._rank, self._all_rows = rank, rings.reshape(-1, rings.shape[2])
        self._counts = counts[:, OFFERED]
        self._filled = np.zeros(len(rings), np.int64)
        self._all_full = False
        self._counts[rank] = self.added

    def commit(self) -> None:
        """Also take note of the rows that the others have committed."""
        self._counts[self._rank] = self.added
        if not self._all_full:  # From then on, their counts would only cost cache misses.
            np.minimum(self._counts, self._capacity, out=self._filled)
            self._all_full = bool(self._filled.min() == self._capacity)

    def sample(self) -> Batch:
        draw_from_rings(self._filled, self._rank, self.added, self._capacity, self._random_state, self.chosen)
        return self._fetch(self._all_rows, self.chosen)
