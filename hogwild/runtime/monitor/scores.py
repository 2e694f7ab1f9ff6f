"""Collecting the workers' episodes into episodes.csv.

An episode stays in its channel until its row is written, so a monitor that is killed loses none.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable

import numpy as np

from hogwild.evaluation.training.screening import RECENT_EPISODES
from hogwild.evaluation.training.selection import REMEMBERED_EPISODES
from hogwild.interfaces import Doubles
from hogwild.runs import episode_info, logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared import samples
from hogwild.runtime.shared.arena import SCORES, Arena, Counter

_SETTLING = 0.25  # The most seconds for which a worker that lags can hold up the others' rows.
_FEWEST_FOR_A_MEAN = 10  # That learners act on: one lucky episode should decide nothing.
WINDOW = 100
_RECENT = 10


class ScoreCollector:
    def __init__(self, arena: Arena, folder: RunFolder, on_written: Callable[[Doubles], None] | None = None) -> None:
        self._arena, self._folder, self._on_written = arena, folder, on_written
        self._channels = [arena.channel(SCORES, rank) for rank in range(len(arena.workers))]
        written = logs.last_episodes(folder, REMEMBERED_EPISODES + arena.depth(SCORES))
        self._sample = samples.ScoreSample(arena.arrays, samples.EPISODES)
        self.latest = collections.deque(self._of_this_attempt(written), REMEMBERED_EPISODES)
        self._note_longest(max((int(row.split(",")[4]) for row in written), default=0))
        # An earlier monitor may have died between writing rows and taking them from their channels.
        known = set(written)
        for channel in filter(len, self._channels):
            rows = logs.episode_rows(self._in_run_time(channel.peek()))
            channel.discard(max((count for count, row in enumerate(rows, 1) if row in known), default=0))
        entries = logs.last_infos(folder, WINDOW + arena.depth(SCORES))
        self._infos = collections.deque(logs.recent_infos(folder, WINDOW) or [{}] * len(self.latest), WINDOW)
        self._logged_infos = {(entry["seconds"], entry["worker"]) for entry in entries}
        self._share_mean()

    def _of_this_attempt(self, written: list[str]) -> list[float]:
        """Return the scores in these rows. From before the latest switch, the attempt has only its sample."""
        switched_at, sample = self._arena.plan.attempts.switched_at, self._sample.rows()
        rows = (row.split(",") for row in written)
        if not switched_at:
            return [float(row[3]) for row in rows]
        before = sample[sample[:, 0] <= switched_at - self._arena.elsewhere.steps, 1].tolist()
        return [*before, *(float(row[3]) for row in rows if int(row[1]) > switched_at)]

    @property
    def recent(self) -> float | None:
        """The mean of the last 10 episodes."""
        return self._mean_of_last(_RECENT)

    def _mean_of_last(self, count: int) -> float | None:
        last = list(itertools.islice(reversed(self.latest), count))
        return math.fsum(last) / len(last) if last else None

    @property
    def info(self) -> episode_info.Numbers:
        """The means of the numbers in the last 100 episodes' info."""
        return episode_info.means(self._infos)

    @property
    def mean(self) -> float | None:
        """Of the last 100 episodes."""
        return self._mean_of_last(WINDOW)

    def _share_mean(self) -> None:
        if len(self.latest) >= _FEWEST_FOR_A_MEAN:
            self._arena.arrays["mean_score"][0] = self.mean
        plan = self._arena.plan
        fewest = RECENT_EPISODES if plan.attempts.made else 1  # It will be set against other attempts' policies.
        if len(self.latest) >= fewest and not plan.settings.eval.env_kwargs:  # Those would make it another task.
            self._arena.arrays["recent_scores"][0] = self._mean_of_last(RECENT_EPISODES)

    def _note_longest(self, length: int) -> None:
        self._arena.arrays["longest_episode"][0] = max(length, self._arena.longest_episode())

    def _in_run_time(self, records: Doubles) -> Doubles:
        records[:, 0] += self._arena.plan.earlier.seconds - (self._arena.first_step() or 0.0)
        return records

    def collect(self) -> None:
        """Write the episodes that no later one can precede. A worker's next ends no sooner than its latest step."""
        arena = self._arena
        if arena.plan.settings.serial:
            return self.flush()
        going = arena.workers[arena.workers[:, Counter.DONE] == 0, Counter.LAST_STEP]
        return self.flush(max(going.min(initial=math.inf), arena.clock.read() - _SETTLING))

    def flush(self, before: float = math.inf) -> None:
        waiting = [(channel, channel.peek()) for channel in self._channels if len(channel)]
        due = [(channel, records[records[:, 0] < before]) for channel, records in waiting]
        if not any(len(records) for _, records in due):
            return
        table = np.concatenate([records for _, records in due])
        table = self._in_run_time(table[np.argsort(table[:, 0], kind="stable")])
        # The info comes first, so that whoever reads an episode's row can find it.
        entries = [e for e in logs.info_entries(table) if (e["seconds"], e["worker"]) not in self._logged_infos]
        logs.append_infos(self._folder, entries)
        last = table[-WINDOW:, len(logs.Episode._fields) :]
        self._infos.extend(map(episode_info.unpack, last) if last[:, :1].any() else [{}] * len(last))
        logs.append_episodes(self._folder, table)
        for channel, records in due:
            channel.discard(len(records))
        self.latest.extend(table[-REMEMBERED_EPISODES:, 3].tolist())
        self._sample.add(table[:, [1, 3, 4]] - (self._arena.elsewhere.steps, 0, 0))
        self._note_longest(int(table[:, 4].max()))
        self._share_mean()
        if self._on_written:
            self._on_written(table[:, : len(logs.Episode._fields)])
