"""How long a cache line takes to cross between two cores, which is what sharing the weights costs."""

from __future__ import annotations

import contextlib
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hogwild.kernels import jit
from hogwild.kernels.crossing import rally
from hogwild.nets.layout import CACHE_LINE, aligned
from hogwild.runtime.plan import machine

_CROSSINGS, _ROUNDS, _MOST_PAIRS = 2000, 7, 8
_PATIENCE = 100_000_000  # Reads, which take some tens of milliseconds.


def _between(first: int | None, second: int | None) -> float | None:
    """Seconds, in the median round. With None for a core, the system chooses it."""
    cell = aligned(CACHE_LINE // 4).view(np.int64)

    def play(side: int, core: int | None) -> list[float]:
        if core is not None:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, [core])  # Of this thread alone.
        if side:
            rally(cell, 1, _ROUNDS * _CROSSINGS, _PATIENCE)
            return []
        rounds = []
        for start in range(0, _ROUNDS * _CROSSINGS, _CROSSINGS):
            began = time.perf_counter()
            if not rally(cell, start, start + _CROSSINGS, _PATIENCE):
                return []
            rounds.append((time.perf_counter() - began) / _CROSSINGS)
        return rounds

    with ThreadPoolExecutor(2) as threads:
        rounds, _ = threads.map(play, (0, 1), (first, second))
    return statistics.median(rounds) if rounds else None


def nanoseconds(learners: int) -> float | None:
    """Return the median from the first core to some of the others, or None if there are no two to measure."""
    if min(learners, machine.usable_cores()) < 2:
        return None
    first, *others = machine.allowed_cores() or (None, None)
    if not others:
        return None
    jit.load(("crossing",))
    times = [_between(first, other) for other in others[:: -(-len(others) // _MOST_PAIRS)]]
    return 1e9 * statistics.median(measured) if (measured := [time for time in times if time]) else None
