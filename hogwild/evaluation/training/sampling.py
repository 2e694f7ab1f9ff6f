"""Whether a stochastic policy does better by drawing its actions than by taking its best ones."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Generator, Sequence

from hogwild.evaluation.scores import Scores, Spread, student
from hogwild.evaluation.training.budget import Budget
from hogwild.evaluation.training.dealer import Dealer
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runtime.shared.arena import Arena

_ROUNDS = 2, 5, 10, 20  # The episodes that each way has played by the end of each.
_FEWEST = 5  # Episodes, with which a lead counts if there could be more.
_ERRORS = 2  # A policy that always does the same is the easier to use, so it is given up only for a clear gain.


def _lead(ahead: Sequence[float], behind: Sequence[float]) -> tuple[float, float]:
    """Return the difference of the means, and the margin past which it is clear."""
    error = math.hypot(*(Spread.of(each).std / math.sqrt(len(each)) for each in (ahead, behind)))
    lead = math.fsum(ahead) / len(ahead) - math.fsum(behind) / len(behind)
    return lead, student(_ERRORS, len(ahead) + len(behind) - 1) * error


class SamplingChoice:
    def __init__(self, arena: Arena, dealer: Dealer, training: Collection[float]) -> None:
        self._arena, self._dealer, self._training = arena, dealer, training
        self.is_open = bool(getattr(arena.plan.actor(arena.policy_weights()), "learns_its_randomness", False))
        self._deterministic = collections.deque[float](maxlen=_FEWEST)  # The latest screenings' scores.
        self._lost = self._to_skip = 0  # Trials in a row that drawing did not win, and chances to pass over since.
        if (
            not arena.attempt_steps()
        ):  # Until a snapshot has played, only the drawn actions of training have any scores.
            self._note(samples=self.is_open)

    def _note(self, samples: bool) -> None:
        self._arena.arrays["prefers_sampling"][0] = samples

    def latest(self, snapshot: Snapshot) -> Snapshot:
        """Return it to be played as the latest choice was."""
        return snapshot._replace(deterministic=not self._arena.arrays["prefers_sampling"][0])

    def is_worth_a_trial(self, screened: Scores) -> bool:
        """Training draws its actions. Return whether that scores clearly more than snapshots lately have."""
        self._deterministic.extend(screened.values)
        drawn = list(self._training)[-_ROUNDS[-1] :]
        lead, margin = _lead(drawn, self._deterministic) if self.is_open and len(drawn) >= _FEWEST else (0, 0)
        target = self._arena.plan.settings.target_score
        # A trial would hold up the search for a target that drawing does not meet either.
        if lead <= margin or (target is not None and math.fsum(drawn) / len(drawn) < target):
            self._note(samples=lead > margin)
            return False
        self._to_skip -= 1
        return self._to_skip < 0

    def choose(self, snapshot: Snapshot) -> Generator[None, None, tuple[Snapshot, Scores]]:
        """Play the same weights both ways. Return them as they are to be played, with those scores."""
        ways = snapshot._replace(deterministic=False), snapshot._replace(deterministic=True)
        drawn, best, budget = Scores(), Scores(), Budget(self._arena, self._dealer.steps, part=0.5)
        most, samples = min(_ROUNDS[-1], max(2, self._arena.plan.settings.eval.episodes // 2)), False
        for episodes in sorted({min(each, most) for each in _ROUNDS}):
            for way, scores in zip(ways, (drawn, best), strict=True):
                yield from self._dealer.play(way, scores, episodes, on_twin=True)
            lead, margin = _lead(drawn.values, best.values)
            samples = lead > margin
            if (episodes >= _FEWEST and (samples or lead <= 0)) or budget.is_spent(2 * episodes):
                break
        self._note(samples)
        self._lost = 0 if samples else self._lost + 1
        self._to_skip = 2**self._lost - 1  # A trial costs as much as several screenings.
        return (ways[0], drawn) if samples else (ways[1], best)
