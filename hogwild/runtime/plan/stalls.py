"""When a run has stalled, what it tries next, and when it goes back. These are pure functions of the run so far."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hogwild.evaluation import remedies
from hogwild.evaluation.scores import spelled
from hogwild.evaluation.trends import FEWEST_EPISODES, ROUNDING, Trend, difference_error
from hogwild.interfaces import Doubles
from hogwild.runtime.plan.attempts import Score, leader

CHECKS = 40  # `decide` is asked each time that another such part of the budget is used.
# The steps that an attempt gets before it is judged, and before it counts as stalled. It explores for the first.
_LEAST_STEPS, _STALL_STEPS = 10_000, 20_000
# Of the budget: what an attempt gets before it is dropped for being behind, and before it counts as stalled.
_TRIAL_SHARE, _STALL_SHARE = 0.1, 0.2
_LAST_SHARE = 0.15  # Of the budget, which goes to the best attempt.
_SLOW = 0.05  # Of what an attempt has gained in all. A smaller gain in its last third is a plateau.
# After so many steps a run can spare some, so a rise that is only slowing counts too.
_MANY_STEPS, _SLOW_AFTER_MANY = 150_000, 0.3
_STEADY = 0.4  # What the last third of a steady rise adds.


class Evidence(NamedTuple):
    """What is known of one attempt. All its steps count from its own start, and leave out other attempts'."""

    remedy: str | None  # None for the first attempt.
    steps: int
    share: float  # Of the budget.
    episodes: Doubles  # Rows of (steps, score, length) from training: all, or else 1,024 to 2,048 evenly spaced ones.
    screenings: Doubles  # Rows of (steps, mean score, episodes) of frozen snapshots, thinned in the same way.
    best: Score | None  # Of its best compared policy. An attempt that has been left has one.


class Situation(NamedTuple):
    attempts: Sequence[Evidence]
    active: int  # An index into `attempts`.
    used: float  # The share of the budget.
    continuous: bool  # Whether the actions are.
    skipped: frozenset[str]  # The remedies that this run cannot use.


class Begin(NamedTuple):
    """A new attempt, with these dotted settings beside the user's. It inherits none from earlier remedies."""

    remedy: str
    settings: Mapping[str, Any]
    why: str


class GoBack(NamedTuple):
    to: int  # An index into `attempts`.
    why: str


def decide(run: Situation) -> Begin | GoBack | None:
    """Return None to go on.

    After any other answer, training stops, the active attempt's latest policy is compared with its best, and this is
    asked again. That second answer is the one that counts. It is also asked again whenever a remedy is `skipped`.
    """
    active, best = run.attempts[run.active], leader([attempt.best for attempt in run.attempts])
    reason, is_idle = "No other attempt has done clearly better.", bool(_standstill(run.attempts[best]))
    if (finder := _finder(run.attempts, best)) is not None:
        best, is_idle, reason = finder, False, "Its training has seen a higher score than any policy gets."
    back = None if best == run.active else GoBack(best, reason)
    if run.used >= 1 - _LAST_SHARE:
        return None if is_idle else back  # More steps would not move a policy that stands still.
    if active.steps < _LEAST_STEPS:
        return None
    if not (why := _stall(active) or (back and _trailing(active, run.attempts[best]))):
        return None
    used = run.skipped | {attempt.remedy for attempt in run.attempts}
    remedy = next((name for name in remedies.likeliest(run.attempts[best].episodes) if name not in used), None)
    room = 1 - _LAST_SHARE - run.used
    has_room = room >= _TRIAL_SHARE and room * active.steps / active.share >= _LEAST_STEPS
    return Begin(remedy, remedies.settings_of(remedy, run.continuous), why) if remedy and has_room else back


def _finder(attempts: Sequence[Evidence], best: int) -> int | None:
    """If the best attempt always scores the most that it has ever seen, return another that has seen more, if any."""
    highest, score = [each.episodes[:, 1].max(initial=-np.inf) for each in attempts], attempts[best].best
    if not score or score.std > (slack := ROUNDING * abs(score.mean)):
        return None
    finder = int(np.argmax(highest))
    return finder if highest[best] <= score.mean + slack < highest[finder] else None


def _trend(attempt: Evidence) -> Trend | None:
    return Trend.of(attempt.episodes, attempt.steps, 1 / 3)


def _has_had_its_turn(attempt: Evidence) -> bool:
    return attempt.share >= _STALL_SHARE and attempt.steps >= _STALL_STEPS


def _standstill(attempt: Evidence) -> str | None:
    """Training that does no better than a policy which stands still can gain only by exploring less."""
    steps, frozen, _ = attempt.screenings.T
    frozen, trend = frozen[steps > attempt.steps / 3], _trend(attempt)
    if trend and len(frozen) >= FEWEST_EPISODES and not np.ptp(frozen) and trend.latest.mean() <= frozen[0]:
        return f"The policy's score has stayed at {spelled(frozen[0])}."
    return None


def _stall(attempt: Evidence) -> str | None:
    """Return why the attempt counts as stalled, if it does.

    Two thirds of its steps must have brought little gain, so a run that needs a third of its budget seldom stalls.
    """
    if not (_has_had_its_turn(attempt) and (trend := _trend(attempt))):
        return None
    if why := _standstill(attempt):
        return why
    slow = _SLOW if attempt.steps < _MANY_STEPS else _SLOW_AFTER_MANY
    if trend.is_rising(errors=1, of_all=slow) or trend.may_be_rising(of_all=_STEADY):
        return None
    return f"The training scores are gaining little, at about {spelled(trend.latest.mean())}."


def _trailing(attempt: Evidence, best: Evidence) -> str | None:
    """Return why a remedy is to be dropped, if at its latest pace it would not soon pass the best attempt."""
    own, other = _trend(attempt), _trend(best)
    is_fading = attempt.remedy == remedies.NOVELTY and not _has_had_its_turn(attempt)  # The bonus lowers the scores.
    if is_fading or attempt.share < _TRIAL_SHARE or not (own and other):
        return None
    score, ahead = own.latest.mean(), other.latest.mean()
    rise, error = max(0, own.rise), difference_error(own.latest, other.latest)
    # At first it has the benefit of the doubt. Later it must be about to take the lead.
    if (score + 2 * rise + 2 * error if attempt.share < _STALL_SHARE else score + rise - error) >= ahead:
        return None
    return f"The scores are about {spelled(score)}, where an earlier attempt's were {spelled(ahead)}."
