"""The monitor's side of `eval.own_env: false`: it has no environment, and waits for the first worker to play."""

from __future__ import annotations

from collections.abc import Generator

from hogwild.evaluation.playing import seeds_from
from hogwild.evaluation.scores import Played, Scores
from hogwild.evaluation.training.sharing import SharedEvaluation
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runtime.shared.arena import Arena, Counter


class Borrower:
    def __init__(self, arena: Arena, seed: int) -> None:
        self.waiting = False  # Whether it can do nothing until the worker has.
        self._shared = SharedEvaluation(arena)
        self._worker = arena.counters[0].data
        self._seeds = seeds_from(seed)
        self._shared.close()  # An earlier monitor may have died with an evaluation open.

    @property
    def steps(self) -> int:
        return int(self._worker[Counter.PLAYED])

    def play(self, snapshot: Snapshot, scores: Scores, most: int) -> Generator[None, None, None]:
        """Add up to `most` episodes to `scores`. It adds fewer if the worker is restarted meanwhile."""
        shared, lives = self._shared, self._worker[Counter.RESTARTS]
        number = shared.open(snapshot, next(self._seeds), most, players=1)
        ended: dict[int, Played] = {}
        self.waiting = True
        try:
            while len(ended) < most and lives == self._worker[Counter.RESTARTS]:
                yield
                ended.update(shared.collect(number))
        finally:
            self.waiting = False
            shared.close()
        scores.episodes += (ended[episode] for episode in sorted(ended))
