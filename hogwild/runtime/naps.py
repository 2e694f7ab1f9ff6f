"""Waiting for another process, with no lock or event that its death could leave held."""

from __future__ import annotations

import time

_SHORTEST, _LONGEST = 2e-5, 1e-3


class Napper:
    """Naps grow while the wait lasts, so that a short wait is answered soon and a long one costs little."""

    def __init__(self) -> None:
        self._nap = _SHORTEST
        self._woke = 0.0

    def nap(self) -> None:
        # CPU time, since a process that was only preempted has not been at work.
        worked = time.process_time() - self._woke > 3 * _SHORTEST
        self._nap = _SHORTEST if worked else min(2 * self._nap, _LONGEST)
        time.sleep(self._nap)
        self._woke = time.process_time()
