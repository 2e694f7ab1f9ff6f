"""The run's clock, which all processes share, and which the monitor can stop."""

from __future__ import annotations

import time
from typing import Any

from hogwild.interfaces import Doubles
from hogwild.kernels.turns import BEHIND, PAUSE, STOPPED_AT

# One source for all processes: since Python 3.10 it is system-wide on every platform.
now = time.perf_counter

CELLS = 4  # As `kernels.turns` has them. Only the monitor writes them while it lives.


class Clock:
    slowness = 1  # About how many real seconds one of its own takes.

    def __init__(self, cells: Doubles) -> None:
        self.cells: Any = cells.data  # A memoryview reads one number faster than an array does.

    @property
    def stopped(self) -> bool:
        return bool(self.cells[STOPPED_AT])

    def read(self) -> float:
        """Seconds from an arbitrary origin."""
        moment = now()
        return float((self.cells[STOPPED_AT] or moment) - self.cells[BEHIND])

    def stop(self) -> None:
        self.cells[STOPPED_AT] = now()

    def resume(self) -> None:
        """Run on from the same reading, and release the learners."""
        if self.stopped:
            self.cells[BEHIND] += now() - self.cells[STOPPED_AT]
        self.cells[STOPPED_AT] = self.cells[PAUSE] = 0
