"""The full evaluation in progress, kept in the arena so that a monitor's successor goes on with it."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from hogwild.evaluation.scores import Played, Scores
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runtime.shared.arena import Arena, Counter

_PURPOSE, _STEPS, _SECONDS, _DETERMINISTIC, _DEALT, _ENDED, _TAKEN_OVER_AT, _REPLACED, _STAGE = range(9)
_SEED = Played._fields.index("seed")


class Purpose(enum.IntEnum):
    COMPARING = 1  # With the saved policy.
    RESCORING = 2  # The saved policy, whose scores may be of another task.
    CONFIRMING = 3
    REPORTING = 4


class Journal:
    """It notes each episode's seed before it is played, and one that a crash cut short is played again from that seed.

    Leaving out the episodes that crash biases the score. So that happens only after a second crash, and is counted.
    """

    def __init__(self, arena: Arena) -> None:
        self._header, self._rows = arena.arrays["journal"], arena.arrays["journal/episodes"]
        self._weights = {name: arena.arrays[f"journal/{name}"] for name in arena.plan.policy_names}
        self._counters = arena.counters[-1]
        self.room = len(self._rows)  # For so many episodes.

    def take_over(self, spare_seed: int) -> tuple[Purpose, Snapshot, Scores] | None:
        """Return the evaluation that an earlier monitor left unfinished."""
        header, ended = self._header, int(self._header[_ENDED])
        if not header[_PURPOSE]:
            return None
        if header[_TAKEN_OVER_AT] == ended < header[_DEALT]:
            self._rows[ended, _SEED] = spare_seed
            header[_REPLACED] += 1
            header[_TAKEN_OVER_AT] = -1
        else:
            header[_TAKEN_OVER_AT] = ended
        scores = Scores(list(map(Played.read, self._rows[:ended])), int(header[_REPLACED]))
        weights = {name: array.copy() for name, array in self._weights.items()}
        snapshot = Snapshot(weights, int(header[_STEPS]), float(header[_SECONDS]), bool(header[_DETERMINISTIC]))
        return Purpose(int(header[_PURPOSE])), snapshot, scores

    def begin(self, purpose: Purpose, snapshot: Snapshot) -> None:
        self._header[:_STAGE] = 0
        for name, array in self._weights.items():
            array[...] = snapshot.weights[name]
        self._header[[_STEPS, _SECONDS, _DETERMINISTIC]] = snapshot[1:]
        self._header[_TAKEN_OVER_AT] = -1
        self._header[_PURPOSE] = purpose

    def end(self) -> None:
        self._header[_PURPOSE] = 0

    def enters(self, stage: int) -> bool:
        """Note that this stage of a run's end begins, and return False if an earlier monitor got as far."""
        is_new = bool(self._header[_STAGE] < stage)
        self._header[_STAGE] = max(stage, self._header[_STAGE])
        return is_new

    def deal(self, first: int, seeds: Sequence[int]) -> None:
        """Note the seeds of the episodes from number `first` on, as far as there is room."""
        rows = self._rows[first : first + len(seeds)]
        if self._header[_PURPOSE] and len(rows):
            rows[:, _SEED] = seeds[: len(rows)]
            self._header[_DEALT] = first + len(rows)

    def owed(self, episode: int) -> int | None:
        """Return the seed that has been dealt to this episode, if one has."""
        return int(self._rows[episode, _SEED]) if self._header[_PURPOSE] and episode < self._header[_DEALT] else None

    def record(self, scores: Scores) -> None:
        """Note the episodes that have ended since the last call."""
        if not self._header[_PURPOSE]:
            return
        count = min(len(scores), self.room)
        for number in range(int(self._header[_ENDED]), count):
            scores.episodes[number].write(self._rows[number])
        self._counters[Counter.JOURNALLED] += count - self._header[_ENDED]
        self._header[_ENDED] = count
