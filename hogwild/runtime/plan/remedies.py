"""When a run has stalled, what it tries next, and when it goes back. These are pure functions of the run so far."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hogwild.interfaces import Doubles
from hogwild.runtime.plan.attempts import Score

CHECKS = 40  # `decide` is asked each time that another such part of the budget is used.
_LEAST_SHARE, _LEAST_STEPS = 0.2, 5000  # That an attempt gets before it counts as stalled.
_LAST_SHARE = 0.2  # Of the budget, which goes to the best attempt.
_FEWEST_EPISODES = 12
_REMEDIES: dict[str, dict[str, Any]] = {
    "memory": {"algo": "ppo", "network.lstm": 64},
    "longer horizon": {"gamma": 0.999},
}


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
    index: int
    why: str


def decide(run: Situation) -> Begin | GoBack | None:
    """Return None to go on.

    After any other answer, training stops, the active attempt's latest policy is compared with its best, and this is
    asked again. That second answer is the one that counts. It is also asked again whenever a remedy is `skipped`.
    """
    if run.used >= 1 - _LAST_SHARE:
        best = max(range(len(run.attempts)), key=lambda index: (_best_mean(run.attempts[index]), index == run.active))
        return None if best == run.active else GoBack(best, "It has scored best, so it gets the rest of the budget.")
    if not (why := _stall(run.attempts[run.active])):
        return None
    used = run.skipped | {attempt.remedy for attempt in run.attempts}
    return next((Begin(name, settings, why) for name, settings in _REMEDIES.items() if name not in used), None)


def _best_mean(attempt: Evidence) -> float:
    return attempt.best.mean if attempt.best else -math.inf


def _stall(attempt: Evidence) -> str | None:
    """Return a sentence on why the attempt counts as stalled, if it does."""
    if attempt.share < _LEAST_SHARE or attempt.steps < _LEAST_STEPS or len(attempt.episodes) < _FEWEST_EPISODES:
        return None
    if attempt.score_range and attempt.score_range[0] == attempt.score_range[1]:
        return f"Every episode has scored {attempt.score_range[0]:g}."
    _, before, latest = np.array_split(attempt.episodes[:, 1], 3)
    error = math.sqrt(before.var(ddof=1) / len(before) + latest.var(ddof=1) / len(latest))
    if latest.mean() > before.mean() + error:
        return None
    return f"The scores have stopped rising, at about {latest.mean():.3g}."
