"""The full evaluation in progress, kept in the arena so that a monitor's successor goes on with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hogwild.interfaces import Floats
from hogwild.runs import episode_info
from hogwild.runs.evaluation import Outcome, Scores
from hogwild.runtime.shared.arena import JOURNAL_FIELDS, Arena, Counter

_OPEN, _STEPS, _SECONDS, _FEWEST, _DEALT, _ENDED, _TAKEN_OVER_AT, _REPLACED = range(8)
_SEED, _SCORE, _CUT_OFF_SO_FAR = range(JOURNAL_FIELDS)


class Snapshot(NamedTuple):
    weights: dict[str, Floats]
    env_steps: int
    seconds: float


class Journal:
    """It notes each episode's seed before it is played, and one that a crash cut short is played again from that seed.

    Leaving out the episodes that crash biases the score. So that happens only after a second crash, and is counted.
    """

    def __init__(self, arena: Arena) -> None:
        self._header, self._rows = arena.arrays["journal"], arena.arrays["journal/episodes"]
        self._weights = {name: arena.arrays[f"journal/{name}"] for name in arena.plan.policy_names}
        self._counters = arena.counters[-1]
        self.room = len(self._rows)  # For so many episodes.

    def take_over(self, spare_seed: int) -> tuple[Snapshot, float, Scores] | None:
        """Return an earlier monitor's snapshot, the fewest episodes after which it may be given up, and its scores."""
        header, ended = self._header, int(self._header[_ENDED])
        if not header[_OPEN]:
            return None
        if header[_TAKEN_OVER_AT] == ended < header[_DEALT]:
            self._rows[ended, _SEED] = spare_seed
            header[_REPLACED] += 1
            header[_TAKEN_OVER_AT] = -1
        else:
            header[_TAKEN_OVER_AT] = ended
        scores = Scores(replaced=int(header[_REPLACED]))
        for row in self._rows[:ended]:
            scores.add(Outcome(float(row[_SCORE]), False, episode_info.unpack(row[JOURNAL_FIELDS:])))
            scores.cut_off = int(row[_CUT_OFF_SO_FAR])
        weights = {name: array.copy() for name, array in self._weights.items()}
        return Snapshot(weights, int(header[_STEPS]), float(header[_SECONDS])), float(header[_FEWEST]), scores

    def begin(self, snapshot: Snapshot, fewest: float) -> None:
        self._header[:] = 0
        for name, array in self._weights.items():
            array[...] = snapshot.weights[name]
        self._header[[_STEPS, _SECONDS, _FEWEST, _TAKEN_OVER_AT]] = snapshot.env_steps, snapshot.seconds, fewest, -1
        self._header[_OPEN] = 1

    def end(self) -> None:
        self._header[_OPEN] = 0

    def deal(self, first: int, seeds: Sequence[int]) -> None:
        """Note the seeds of the episodes from number `first` on, as far as there is room."""
        rows = self._rows[first : first + len(seeds)]
        if self._header[_OPEN] and len(rows):
            rows[:, _SEED] = seeds[: len(rows)]
            self._header[_DEALT] = first + len(rows)

    def owed(self, episode: int) -> int | None:
        """Return the seed that has been dealt to this episode, if one has."""
        return int(self._rows[episode, _SEED]) if self._header[_OPEN] and episode < self._header[_DEALT] else None

    def record(self, scores: Scores) -> None:
        """Note the episodes that have ended since the last call."""
        if not self._header[_OPEN]:
            return
        count = min(len(scores), self.room)
        for number in range(int(self._header[_ENDED]), count):
            row = self._rows[number]
            row[_SCORE:] = 0
            row[[_SCORE, _CUT_OFF_SO_FAR]] = scores.values[number], scores.cut_off
            if scores.infos[number]:
                episode_info.pack(scores.infos[number], row[JOURNAL_FIELDS:])
        self._counters[Counter.JOURNALLED] += count - self._header[_ENDED]
        self._header[_ENDED] = count
