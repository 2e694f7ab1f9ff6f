"""An attempt's scores, in bounded memory. Only the monitor writes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Doubles

EPISODES, SCREENINGS = "samples/episodes", "samples/screenings"
_ROOM = 2048
SHAPE = 1 + _ROOM, 3  # The first row has the count of rows that were offered.


def _stride(count: int) -> int:
    return 1 << (max(0, count - 1) // _ROOM).bit_length()


class ScoreSample:
    """Rows of (steps, score, a count). When it is full it drops every other row, and takes half as many from then on.

    A run that cannot switch has no such array, and keeps nothing.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
        self._cells = arrays.get(name)

    @property
    def count(self) -> int:
        return 0 if self._cells is None else int(self._cells[0, 0])

    def rows(self) -> Doubles:
        """Return a copy in the order of the steps, which a writer in mid-move could otherwise upset."""
        if self._cells is None:
            return np.zeros((0, SHAPE[1]))
        count = self.count
        rows = self._cells[1 : 1 + -(-count // _stride(count))]
        return np.array(rows[np.argsort(rows[:, 0], kind="stable")])

    def add(self, rows: Doubles) -> None:
        if self._cells is None or not len(rows):
            return
        before, after = self.count, self.count + len(rows)
        old, new = _stride(before), _stride(after)
        kept = -(-before // new)
        if new > old:
            self._cells[1 : 1 + kept] = self._cells[1 :: new // old][:kept].copy()
        taken = rows[-before % new :: new]
        self._cells[1 + kept : 1 + kept + len(taken)] = taken
        self._cells[0, 0] = after
