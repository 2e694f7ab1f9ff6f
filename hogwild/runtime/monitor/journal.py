"""The full evaluation in progress, kept in the arena so that a monitor's successor goes on with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hogwild.interfaces import Floats
from hogwild.runs import episode_info
from hogwild.runs.evaluation import Outcome, Scores
from hogwild.runtime.shared.arena import JOURNAL_FIELDS, Arena, Counter

_OPEN, _STEPS, _SECONDS, _FEWEST, _DEALT, _ENDED = range(6)
_SEED, _SCORE, _CUT_OFF = range(JOURNAL_FIELDS)


class Snapshot(NamedTuple):
    weights: dict[str, Floats]
    env_steps: int
    seconds: float


class Journal:
    """It notes each episode's seed before it is played. One that a crash cut short is played again from that seed,
    since leaving out the episodes that crash would bias the score.
    """

    def __init__(self, arena: Arena) -> None:
        self._header, self._rows = arena.arrays["journal"], arena.arrays["journal/episodes"]
        self._weights = {name: arena.arrays[f"journal/{name}"] for name in arena.plan.policy_names}
        self._counters = arena.counters[-1]
        self.room = len(self._rows)  # For so many episodes.

    def unfinished(self) -> tuple[Snapshot, float, Scores] | None:
        """Return an earlier monitor's snapshot, the fewest episodes after which it may be given up, and its scores."""
        header, scores = self._header, Scores()
        if not header[_OPEN]:
            return None
        for row in self._rows[: int(header[_ENDED])]:
            scores.add(Outcome(float(row[_SCORE]), bool(row[_CUT_OFF]), episode_info.unpack(row[JOURNAL_FIELDS:])))
        weights = {name: array.copy() for name, array in self._weights.items()}
        return Snapshot(weights, int(header[_STEPS]), float(header[_SECONDS])), float(header[_FEWEST]), scores

    def begin(self, snapshot: Snapshot, fewest: float) -> None:
        self.end()
        for name, array in self._weights.items():
            array[...] = snapshot.weights[name]
        self._header[[_STEPS, _SECONDS, _FEWEST, _DEALT, _ENDED]] = snapshot.env_steps, snapshot.seconds, fewest, 0, 0
        self._header[_OPEN] = 1

    def end(self) -> None:
        self._header[_OPEN] = 0

    def deal(self, first: int, seeds: Sequence[int]) -> None:
        """Note the seeds of the episodes from number `first` on, as far as there is room."""
        rows = self._rows[first : first + len(seeds)]
        if self._header[_OPEN] and len(rows):
            rows[:, _SEED] = seeds[: len(rows)]
            self._header[_DEALT] = first + len(rows)

    def owed(self, first: int) -> list[int]:
        """Return the seeds that have been dealt to the episodes from number `first` on."""
        dealt = int(self._header[_DEALT]) if self._header[_OPEN] else 0
        return [int(seed) for seed in self._rows[first:dealt, _SEED]]

    def record(self, scores: Scores) -> None:
        """Note the episodes that have ended since the last call."""
        for number in (
            range(int(self._header[_ENDED]), min(len(scores), len(self._rows))) if self._header[_OPEN] else ()
        ):
            row = self._rows[number]
            row[_SCORE:] = 0
            row[_SCORE] = scores.values[number]
            row[_CUT_OFF] = self._rows[:number, _CUT_OFF].sum() < scores.cut_off  # Only their count is used.
            if scores.infos[number]:
                episode_info.pack(scores.infos[number], row[JOURNAL_FIELDS:])
            self._header[_ENDED] = number + 1
            self._counters[Counter.EVALUATED] += 1
