"""A first look at each snapshot, on a few episodes."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Collection, Generator

from hogwild.evaluation.scores import Scores, Spread
from hogwild.evaluation.training.dealer import Dealer
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runtime.shared.arena import Arena, Flag

RECENT_EPISODES = 20
_FEWEST_RECENT = 5
_ERRORS_TO_SAMPLE = 2
_LONG_SCREENING = 100  # Episodes.


class Screening:
    def __init__(self, arena: Arena, dealer: Dealer, training: Collection[float]) -> None:
        self._arena, self._dealer, self._training = arena, dealer, training
        self._settings = arena.plan.settings.eval
        self.latest_score: float | None = None  # Of the latest snapshot that was played, however briefly.
        self.runner_up: tuple[float, Snapshot] | None = None  # The best of those not yet compared with the saved one.
        self.episodes = 0  # Since a runner-up was last taken.
        self._log: list[dict[str, float]] = []
        # The latest scores, of snapshots that were deterministic and of those that were not.
        self._recent = {way: collections.deque[float](maxlen=RECENT_EPISODES) for way in (True, False)}

    def may_sample(self, snapshot: Snapshot) -> bool:
        return bool(getattr(self._arena.plan.actor(snapshot.weights), "learns_its_randomness", False))

    def screen(
        self, snapshot: Snapshot, is_promising: Callable[[Scores], bool]
    ) -> Generator[None, None, tuple[Snapshot, Scores]]:
        """Return the snapshot as it played best, and those scores."""
        scores = yield from self._play(snapshot, is_promising)
        tries_both = self._training_is_ahead() and self.may_sample(snapshot)
        if tries_both:
            drawn = yield from self._play(snapshot.sampled, is_promising)
            if drawn.mean > scores.mean:
                snapshot, scores = snapshot.sampled, drawn
        means = {way: math.fsum(each) / len(each) for way, each in self._recent.items() if each}
        samples = tries_both and means[False] > means[True]
        self._arena.arrays["prefers_sampling"][0] = samples
        if len(self._recent[not samples]) >= _FEWEST_RECENT:
            self._arena.arrays["recent_scores"][1] = means[not samples]
        self.log(snapshot, scores)
        return snapshot, scores

    def log(self, snapshot: Snapshot, scores: Scores) -> None:
        self.latest_score = scores.mean
        when = {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds}
        self._log.append(when | {"score": scores.mean, "episodes": len(scores)})

    def _play(self, snapshot: Snapshot, is_promising: Callable[[Scores], bool]) -> Generator[None, None, Scores]:
        """Most snapshots are far off, and a good one that is missed has successors. So one episode may be enough."""

        def is_over(scores: Scores) -> bool:
            overlong = len(scores) > max(self._settings.episodes, _LONG_SCREENING)
            overtaken = self._arena.flags[Flag.STOPPED] and (self._settings.time_share or overlong)
            return bool(overtaken) or not is_promising(scores)

        scores = Scores()
        yield from self._dealer.play(snapshot, scores, self._settings.screen_episodes, is_over, first=1, on_twin=True)
        self.episodes += len(scores)
        self._recent[snapshot.deterministic].extend(scores.values)
        return scores

    def _training_is_ahead(self) -> bool:
        """Training draws its actions. If it clearly scores more than the best actions do, drawing may be better."""
        drawn, best = list(self._training)[-RECENT_EPISODES:], self._recent[True]
        if len(drawn) < _FEWEST_RECENT:
            return False
        # Until there are several screenings, their spread is taken to be that of training.
        stds = Spread.of(drawn).std, Spread.of(best if len(best) >= _FEWEST_RECENT else drawn).std
        error = math.hypot(stds[0] / math.sqrt(len(drawn)), stds[1] / math.sqrt(len(best)))
        return math.fsum(drawn) / len(drawn) - math.fsum(best) / len(best) > _ERRORS_TO_SAMPLE * error

    def propose(self, snapshot: Snapshot, scores: Scores) -> None:
        if self.runner_up is None or scores.mean >= self.runner_up[0]:
            self.runner_up = scores.mean, snapshot

    def take_runner_up(self) -> tuple[float, Snapshot]:
        assert self.runner_up
        taken, self.runner_up, self.episodes = self.runner_up, None, 0
        return taken

    def take_log(self) -> list[dict[str, float]]:
        """Return the screenings since the last call."""
        log, self._log = self._log, []
        return log
