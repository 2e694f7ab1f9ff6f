"""Collecting the workers' episodes into episodes.csv."""

from __future__ import annotations

import bisect
import collections
import math

from hogwild.runs import logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.arena import SCORES, Arena

# Episodes wait this many seconds before they are written, so that those of different workers can be sorted.
_SETTLING = 0.25
_FEWEST_FOR_A_MEAN = 10  # That learners act on: one lucky episode should decide nothing.


class ScoreCollector:
    def __init__(self, arena: Arena, folder: RunFolder) -> None:
        self._arena, self._folder = arena, folder
        self._channels = [arena.channel(SCORES, rank) for rank in range(len(arena.workers))]
        self._waiting: list[logs.Episode] = []
        self._latest: collections.deque[float] = collections.deque(maxlen=100)

    @property
    def unread(self) -> int:
        return sum(map(len, self._channels))

    @property
    def mean(self) -> float | None:
        """Of the last 100 episodes."""
        scores = [*self._latest, *(episode.score for episode in sorted(self._waiting)[-100:])][-100:]
        return math.fsum(scores) / len(scores) if scores else None

    def collect(self, settling: float = _SETTLING) -> None:
        """Empty the channels, and write the episodes that ended at least `settling` seconds ago."""
        records = [record for channel in self._channels if len(channel) for record in channel.drain().tolist()]
        origin = self._arena.first_step() or 0.0
        for moment, steps, worker, score, length in records:
            self._waiting.append(logs.Episode(moment - origin, int(steps), int(worker), score, int(length)))
        if records and len(self._latest) + len(self._waiting) >= _FEWEST_FOR_A_MEAN:
            self._arena.arrays["mean_score"][0] = self.mean
        seconds = self._arena.seconds()
        if self._waiting and self._waiting[0].seconds <= seconds - 2 * settling:
            self._waiting.sort()
            count = bisect.bisect(self._waiting, seconds - settling, key=lambda episode: episode.seconds)
            settled, self._waiting = self._waiting[:count], self._waiting[count:]
            self._latest.extend(episode.score for episode in settled)
            logs.append_episodes(self._folder, settled)

    def flush(self) -> None:
        self.collect(settling=-math.inf)
