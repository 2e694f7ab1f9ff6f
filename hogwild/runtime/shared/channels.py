"""The `Channel`: a ring or a stack in shared memory. It holds no lock, so a process that dies hangs no other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Doubles
from hogwild.kernels import rings, stacks
from hogwild.kernels.atomics import fetch_add
from hogwild.kernels.rings import CONSUMED, DROPPED, OVERFLOWS, POSITION, PRODUCED
from hogwild.roles import Ledger, Overflow

_READS = 20


class Ring:
    """Gives its oldest records first."""

    _kernels: Any = rings

    def __init__(self, slots: Doubles, cursors: NDArray[np.int64]) -> None:
        self._slots, self._cursors = slots, cursors
        self._push: Callable[..., int] = self._kernels.push
        self._pop: Callable[..., int] = self._kernels.pop

    def __len__(self) -> int:
        read = self._cursors[1, POSITION]
        return min(self._waiting(self._cursors[0, POSITION], read), len(self._slots))

    @staticmethod
    def _waiting(written: int, read: int) -> int:
        return int(written - read)

    def offer(self, record: Doubles) -> bool:
        return self.offer_all(record[None], "block") == 1

    def offer_all(self, records: Doubles, overflow: Overflow) -> int:
        return self.offer_first(records, len(records), overflow)

    def offer_first(self, records: Doubles, count: int, overflow: Overflow) -> int:
        return self._push(self._slots, self._cursors, records, count, OVERFLOWS[overflow])

    def take(self, out: Doubles) -> int:
        return self._pop(self._slots, self._cursors, out)

    def expire(self, column: int, least: float) -> None:
        self._kernels.expire(self._slots, self._cursors, column, least)

    def peek(self) -> Doubles:
        """A copy of the waiting records, for the reader of a ring whose writer drops none."""
        read = self._cursors[1, POSITION]
        return self._slots.take(np.arange(read, fetch_add(self._cursors[0], 0)) % len(self._slots), axis=0)

    def discard(self, count: int) -> None:
        self.take(np.empty((count, self._slots.shape[1])))

    def drain(self) -> Doubles:
        records = np.empty((len(self), self._slots.shape[1]))
        return records[: self.take(records)]

    def ledger(self) -> Ledger:
        """No count is derived from the others. A reading that caught records on the move is taken again."""
        for _ in range(_READS):
            writer, reader = self._cursors.tolist()
            waiting = self._waiting(writer[POSITION], reader[POSITION])
            ledger = Ledger(writer[PRODUCED], reader[CONSUMED], writer[DROPPED] + reader[DROPPED], waiting)
            if ledger.produced == sum(ledger[1:]):
                break
        return ledger


class Stack(Ring):
    """Gives its newest records first. It has no `peek`."""

    _kernels = stacks

    @staticmethod
    def _waiting(written: int, read: int) -> int:
        return int(written) & stacks.HEIGHT
