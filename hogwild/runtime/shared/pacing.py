"""What a worker does at each event of a profile: note the time in a real run, or wait its turn in a simulated one."""

from __future__ import annotations

import heapq
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from greenlet import greenlet

from hogwild.interfaces import Doubles
from hogwild.kernels.turns import SIMULATED
from hogwild.runtime.plan.profile import STEP, Profile
from hogwild.runtime.shared.clock import Clock, now

_BATCHES_PER_CHORE = 128


class Recorder:
    """Fills a worker's rows of (event, seconds since the one before). Row 0 counts them."""

    def __init__(self, rows: Doubles, events: Sequence[str]) -> None:
        self._cells: Any = rows.reshape(-1).data
        self._numbers = {event: number for number, event in enumerate(events)}
        self._count, self._room, self._since = 0, len(rows) - 1, 0.0

    def announce(self, event: str) -> None:
        moment = now()
        # Before its first step a worker is only being made.
        if self._count < self._room and (self._count or event == STEP):
            self._cells[0] = self._count = count = self._count + 1
            self._cells[2 * count], self._cells[2 * count + 1] = self._numbers[event], moment - self._since
        self._since = now()  # Read again, so that recording is left out.


def recorded(rows: Doubles, events: Sequence[str]) -> Iterator[tuple[str, str, float]]:
    """Give what a `Recorder` noted, as `Profile.of` takes it."""
    noted = rows[1 : 1 + int(rows[0, 0])].tolist()
    for (before, _), (event, seconds) in zip(noted, noted[1:], strict=False):  # noqa: RUF007
        yield events[int(before)], events[int(event)], seconds


class SimulatedClock(Clock):
    """The clock of a machine with a core for each worker. The workers run here one at a time, in its order of events.

    Each worker is a greenlet, so it can be left between a pull and its apply, in any algorithm's code.
    """

    def __init__(self, cells: Doubles, profile: Profile, seed: int, workers: int) -> None:
        super().__init__(cells)
        self.slowness = workers
        self.cells[SIMULATED] = self.cells[SIMULATED] or now()
        self._profile, self._draw = profile, random.Random(seed).choice
        self._times: dict[tuple[str, str], list[float]] = {}
        self._queue: list[tuple[float, int]] = []  # When each waiting worker's next event is.
        self._lives: list[greenlet] = []
        self._latest = [STEP] * workers
        self._running, self._batches = 0, 0

    def read(self) -> float:
        return float(self.cells[SIMULATED])

    def run(self, lives: Sequence[Callable[[], None]], chores: Callable[[], None]) -> None:
        """Run each worker's life to its end, and now and then the `chores`, which take no time on this clock."""
        self._lives, self._chores = [greenlet(life) for life in lives], chores
        self._queue = [(self.read(), rank) for rank in range(len(lives))]
        try:
            while self._queue:  # Control comes back here whenever a life ends.
                self.cells[SIMULATED], self._running = heapq.heappop(self._queue)
                self._lives[self._running].switch()
        finally:
            unfinished, self._lives = self._lives, []
            for life in unfinished:
                life.throw()

    def announce(self, event: str) -> None:
        """Let time pass for the running worker, and return once all that happens before its event has happened."""
        if not self._lives:
            return
        rank = self._running
        pair, self._latest[rank] = (self._latest[rank], event), event
        times = self._times.get(pair) or self._times.setdefault(pair, self._profile.times(*pair))
        due = self.cells[SIMULATED] + self._draw(times)
        self.cells[SIMULATED], self._running = heapq.heappushpop(self._queue, (due, rank))
        if self._running != rank:
            self._lives[self._running].switch()
        if event == STEP:
            self._batches += 1
            if self._batches % _BATCHES_PER_CHORE == 0:
                self._chores()
