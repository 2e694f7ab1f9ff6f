"""When a run has stalled, what it tries next, and when it goes back. These are pure functions of the run so far."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hogwild.interfaces import Doubles
from hogwild.runtime.plan.attempts import Score, leader

CHECKS = 40  # `decide` is asked each time that another such part of the budget is used.
MEMORY, HORIZON, NOVELTY = "memory", "a longer horizon", "deeper exploration"
_LEAST_STEPS = 10_000  # That an attempt gets before it is judged.
# Of the budget: what an attempt gets before it is dropped for being behind, and before it counts as stalled.
_TRIAL_SHARE, _STALL_SHARE = 0.1, 0.2
_LAST_SHARE = 0.15  # Of the budget, which goes to the best attempt.
_FEWEST_EPISODES = 4  # In each third of an attempt.
_SLOW = 0.05  # Of what an attempt has gained in all. A smaller gain in its last third is a plateau.
_LONG_EPISODE = 30  # Steps, over which the usual discount takes a quarter off a reward.
_ALIKE = 0.02  # Of the range of the scores.
_MOST, _HARDLY_ANY = 0.5, 0.1  # Of the episodes.


class Evidence(NamedTuple):
    """What is known of one attempt. All its steps count from its own start, and leave out other attempts'."""

    remedy: str | None  # None for the first attempt.
    settings: Mapping[str, Any]  # All of them, by dotted key.
    steps: int
    share: float  # Of the budget.
    episodes: Doubles  # Rows of (steps, score, length) from training: all, or else 1,024 to 2,048 evenly spaced ones.
    episode_count: int
    score_range: tuple[float, float] | None  # The lowest and highest of all its training episodes.
    screenings: Doubles  # Rows of (steps, mean score, episodes) of frozen snapshots, thinned in the same way.
    best: Score | None  # Of its best compared policy. An attempt that has been left has one.


class Situation(NamedTuple):
    attempts: Sequence[Evidence]
    active: int  # An index into `attempts`.
    used: float  # The share of the budget.
    continuous: bool  # Whether the actions are.
    target: float | None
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
    back = None if best == run.active else GoBack(best, "No other attempt has done clearly better.")
    if run.used >= 1 - _LAST_SHARE:
        return back
    if active.steps < _LEAST_STEPS:
        return None
    if not (why := _stall(active) or (back and _trailing(active, run.attempts[best]))):
        return None
    used = run.skipped | {attempt.remedy for attempt in run.attempts}
    remedy = next((name for name in likely_remedies(run.attempts[best].episodes) if name not in used), None)
    room = 1 - _LAST_SHARE - run.used
    has_room = room >= _TRIAL_SHARE and room * active.steps / active.share >= _LEAST_STEPS
    return Begin(remedy, settings_of(remedy, run.continuous), why) if remedy and has_room else back


def settings_of(remedy: str, continuous: bool) -> dict[str, Any]:
    return {
        MEMORY: {"algo": "ppo", "network.lstm": 64},
        HORIZON: {"gamma": 0.9999, "n_step": 5 if continuous else 10},
        NOVELTY: {"novelty.bonus": 4.0},
    }[remedy]


def likely_remedies(episodes: Doubles) -> list[str]:
    """Return the remedies that could help a run with these training episodes, the likeliest first."""
    if not len(episodes):
        return []
    _, scores, lengths = episodes.T
    others = [HORIZON, MEMORY] if lengths.mean() >= _LONG_EPISODE else [MEMORY]
    latest, slack = scores[len(scores) * 2 // 3 :], _ALIKE * np.ptp(scores)
    usual = np.median(latest)
    if np.mean(abs(latest - usual) <= slack) <= _MOST:  # Rewards vary, so they are not rare.
        return others
    # If it has often seen better and settled for less, finding more would not help.
    return [NOVELTY, *others] if np.mean(scores > usual + slack) < _HARDLY_ANY else [*others, NOVELTY]


def _thirds(attempt: Evidence) -> list[Doubles] | None:
    """Return the training scores of each third of its steps, if all have enough."""
    steps, scores, _ = attempt.episodes.T
    thirds = np.split(scores, steps.searchsorted([attempt.steps / 3, attempt.steps * 2 / 3]))
    return thirds if min(map(len, thirds)) >= _FEWEST_EPISODES else None


def _stall(attempt: Evidence) -> str | None:
    """Return why the attempt counts as stalled, if it does.

    Two thirds of its steps must have brought no gain, so a run that needed a third of its budget never stalls.
    """
    if attempt.share < _STALL_SHARE or not (thirds := _thirds(attempt)):
        return None
    steps, frozen, _ = attempt.screenings.T
    frozen = frozen[steps > attempt.steps / 3]
    if len(frozen) >= _FEWEST_EPISODES and not np.ptp(frozen):  # Training may still gain, by exploring less.
        return f"The policy's score has stayed at {frozen[0]:.3g}."
    first, middle, last = thirds
    start = first[: max(_FEWEST_EPISODES, len(first) // 4)].mean()
    if last.mean() - middle.mean() > max(_error(middle, last), _SLOW * (last.mean() - start)):
        return None
    return f"The scores have stopped rising, at about {last.mean():.3g}."


def _trailing(attempt: Evidence, best: Evidence) -> str | None:
    """Return why a remedy is to be dropped, if even at its latest pace it would not soon catch up with the best."""
    own, others = _thirds(attempt), _thirds(best)
    if attempt.share < (_STALL_SHARE if attempt.remedy == NOVELTY else _TRIAL_SHARE) or not (own and others):
        return None  # A novelty bonus lowers the scores until it has faded.
    _, middle, last = own
    soon = last.mean() + max(0, last.mean() - middle.mean()) * 3 * _TRIAL_SHARE / attempt.share
    if soon + 2 * _error(last, others[-1]) >= others[-1].mean():
        return None
    return f"The scores are about {last.mean():.3g}, where an earlier attempt's were {others[-1].mean():.3g}."


def _error(scores: Doubles, others: Doubles) -> float:
    """Return the standard error of the difference between their means."""
    return math.sqrt(scores.var(ddof=1) / len(scores) + others.var(ddof=1) / len(others))
