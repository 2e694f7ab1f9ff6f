"""A first look at each snapshot, on a few episodes."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Generator

import numpy as np

from hogwild.evaluation.scores import Scores
from hogwild.evaluation.training.dealer import Dealer
from hogwild.evaluation.training.sampling import SamplingChoice
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runtime.shared import samples
from hogwild.runtime.shared.arena import Arena, Flag

RECENT_EPISODES = 20
_FEWEST_RECENT = 5
_LONG_SCREENING = 100  # Episodes.


class Screening:
    def __init__(self, arena: Arena, dealer: Dealer, sampling: SamplingChoice) -> None:
        self._arena, self._dealer, self._sampling = arena, dealer, sampling
        self._settings = arena.plan.settings.eval
        self.latest_score: float | None = None  # Of the latest snapshot that was played, however briefly.
        self.challenger: tuple[float, Snapshot] | None = None  # The best of those not yet compared with the saved one.
        self.episodes = 0  # Since a challenger was last taken.
        self._log: list[dict[str, float]] = []
        self._recent = collections.deque[float](maxlen=RECENT_EPISODES)

    def screen(
        self, snapshot: Snapshot, is_promising: Callable[[Scores], bool]
    ) -> Generator[None, None, tuple[Snapshot, Scores]]:
        """Return the snapshot as it is to be played, and its scores.

        Most snapshots are far off, and a good one that is missed has successors. So one episode may be enough.
        """
        flags, scores = self._arena.flags, Scores()

        def is_over(scores: Scores) -> bool:
            overlong = len(scores) > max(self._settings.episodes, _LONG_SCREENING)
            return bool(flags[Flag.STOPPED] and (self._settings.time_share or overlong)) or not is_promising(scores)

        yield from self._dealer.play(snapshot, scores, self._settings.screen_episodes, is_over, first=1, on_twin=True)
        if self._sampling.is_worth_a_trial(scores) and not flags[Flag.STOPPED]:
            snapshot, scores = yield from self._sampling.choose(snapshot)
        self.episodes += len(scores)
        self._recent.extend(scores.values)
        if len(self._recent) >= _FEWEST_RECENT:
            self._arena.arrays["recent_scores"][1] = math.fsum(self._recent) / len(self._recent)
        self.log(snapshot, scores)
        return snapshot, scores

    def log(self, snapshot: Snapshot, scores: Scores) -> None:
        self.latest_score = scores.mean
        when = {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds}
        self._log.append(when | {"score": scores.mean, "episodes": len(scores)})
        row = snapshot.env_steps - self._arena.elsewhere.steps, scores.mean, len(scores)
        samples.ScoreSample(self._arena.arrays, samples.SCREENINGS).add(np.array([row]))

    def propose(self, snapshot: Snapshot, scores: Scores) -> None:
        if self.challenger is None or scores.mean >= self.challenger[0]:
            self.challenger = scores.mean, snapshot

    def take_challenger(self) -> tuple[float, Snapshot]:
        assert self.challenger
        taken, self.challenger, self.episodes = self.challenger, None, 0
        return taken

    def take_log(self) -> list[dict[str, float]]:
        """Return the screenings since the last call."""
        log, self._log = self._log, []
        return log
