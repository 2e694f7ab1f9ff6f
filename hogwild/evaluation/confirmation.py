"""When scores show that a policy's true mean meets a target. docs/evaluation.md explains the rule."""

from __future__ import annotations

import math
from collections.abc import Collection

from hogwild.evaluation.scores import Scores, Spread, student

_FIRST_ERRORS = 2.0  # A policy that is just short of the target clears so many standard errors 2.3% of the time.
_ERRORS_TO_END_EARLY = 1.0  # Further ones, which pay for looking after every episode.
_FAR_BELOW = 3.0  # Standard errors.
_LONGEST = 20  # Times `eval.episodes`, however rare the losses are.
_LOSSES = 10  # A loss in one episode of n makes the skew about −√n. A test is long enough to expect so many of them.


class Confirmation:
    """One test of a policy. Each that has failed makes the next stricter and longer, so that luck does not add up."""

    def __init__(
        self,
        target: float | None,
        episodes: int,
        failures: int = 0,
        training: Collection[float] = (),
        failed: Collection[float] = (),
        rehearsed: int = 0,
        to_see: int = 0,
    ) -> None:
        """It has at least so many `episodes`. The scores are the latest of training, and of `failed` confirmations.

        The policy also has to pass so many episodes that are `rehearsed` on a twin. By the end, the run must have
        seen twice `episodes` in all, or `to_see` if that is more.
        """
        self._target, self.fewest = math.inf if target is None else target, episodes
        # The chance of a false pass then falls faster than 1 / (1 + failures)², whose sum is finite.
        self._errors = _FIRST_ERRORS * math.sqrt(1 + math.log(1 + failures))
        longer = (self._errors / _FIRST_ERRORS) ** 2  # It keeps the margin the same in points.
        spreads = Spread.of(training), Spread.of(failed)
        needed = [min(_LOSSES * min(0, each.skew) ** 2, _LONGEST * episodes) for each in spreads]
        self.for_a_mean = math.ceil(max(episodes, *needed))
        # The episodes that it takes to rule out such losses as have been seen, and the deviation that they caused.
        self._risks = [(longer * count, each.std) for count, each in zip(needed, spreads, strict=True)]
        # A young run has had little chance to meet a rare loss, and makes up for that here.
        self._fewest_to_pass = max(episodes, max(2 * episodes, to_see) - len(training) - len(failed) - rehearsed)
        self.most = max(self._fewest_to_pass, math.ceil(longer * self.for_a_mean))
        # Policies that were above the target, but too narrowly to show it, call for enough episodes to show it.
        if failed and (lead := math.fsum(failed) / len(failed) - self._target) > spreads[1].std / len(failed) ** 0.5:
            enough = ((self._errors + 1) * spreads[1].std / lead) ** 2
            self.most = max(self.most, math.ceil(min(enough, 2 * len(failed), _LONGEST * episodes)))

    def applies_to(self, scores: Scores) -> bool:
        """Whether these scores can support any claim. A score that was cut off is not its episode's."""
        return len(scores) >= self._fewest_to_pass and not scores.cut_off

    def lower_bound(self, scores: Scores) -> float:
        """Return the highest target that these scores show to be met."""
        count, (std, skew), errors = max(2, len(scores)), Spread.of(scores.values), self._errors
        if count < self.most:
            errors += _ERRORS_TO_END_EARLY
            std = max([std, *(other for needed, other in self._risks if needed > count)])
        # A sample with few of the rare losses has both a high mean and a low deviation (Johnson 1978).
        for_skew = max(0.0, -skew) * (2 * errors**2 + 1) / (6 * math.sqrt(count))
        return scores.mean - (student(errors, count) + for_skew) * std / math.sqrt(count)

    def passes(self, scores: Scores) -> bool:
        return self.applies_to(scores) and self.lower_bound(scores) >= self._target

    def may_pass(self, scores: Scores) -> bool:
        """Whether playing on could plausibly end in a pass, with one standard error of luck."""
        luck = math.sqrt(max(0.0, 1 / len(scores) - 1 / self.most))
        return (
            not scores.cut_off
            and scores.mean + scores.std * (luck - self._errors / math.sqrt(self.most)) >= self._target
        )

    def is_decided(self, scores: Scores) -> bool:
        return len(scores) >= self.most or not self.may_pass(scores) or self.passes(scores)

    def may_have_missed_losses(self, scores: Scores) -> bool:
        """Whether the run has seen rare losses that these scores lack, and are too few to rule out."""
        return any(needed > max(len(scores), self.fewest) and other > 2 * scores.std for needed, other in self._risks)

    def was_a_chance(self, scores: Scores) -> bool:
        """Whether a policy that failed may have been near the target. One that was far below it had no chance."""
        return not scores.cut_off and scores.mean + _FAR_BELOW * scores.standard_error >= self._target
