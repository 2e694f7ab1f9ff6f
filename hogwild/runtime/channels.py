"""The `Channel`: a ring in shared memory. It holds no lock, so a process that dies hangs no other."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.atomics import pop, push


class Ring:
    def __init__(self, slots: NDArray[np.float64], cursors: NDArray[np.int64]) -> None:
        self._slots, self._cursors = slots, cursors

    def __len__(self) -> int:
        read = self._cursors[1, 0]
        return min(int(self._cursors[0, 0] - read), len(self._slots))

    def offer(self, record: NDArray[np.float64]) -> bool:
        return push(self._slots, self._cursors, record)

    def drain(self) -> NDArray[np.float64]:
        records = np.empty((len(self), self._slots.shape[1]))
        return records[: pop(self._slots, self._cursors, records)]
