"""Taking the discount from the length of the best episodes.

Where a goal is 10 steps away, a wasted step costs only 1% of its value under a `gamma` of 0.99. That is less than a
network's errors, so the greedy policy often walks in circles until the time limit.
"""

from __future__ import annotations

import math

import numpy as np

from hogwild.interfaces import Array, Batch, Context, Doubles, Transitions
from hogwild.kernels.horizon import ENDED, LONGEST, note_episodes, raise_discounts
from hogwild.tape import cell, when

_LONGEST_EPISODE = "longest_episode"  # Of the whole run, since a trained policy may never wander again.
ARRAYS = {_LONGEST_EPISODE: Array((1,), "int64")}
_EPISODES = 100  # That a worker goes by.
_SHORTEST = 25  # Steps.
_FACTOR, _QUANTILE = 2, 0.9  # The horizon is so many times this quantile of the best episodes' lengths.
_REFRESH_STEPS = 500


def fitted_gamma(gamma: float, episodes: Doubles, longest: int) -> float:
    """`episodes` are rows of (score, length). It is `gamma` unless some episode has outlasted the shorter horizon."""
    scores, lengths = episodes.T
    if not len(scores) or scores.min() == scores.max():
        return gamma
    best = np.sort(lengths[scores >= min(scores.max(), (scores.mean() + scores.max()) / 2)])
    horizon = max(_SHORTEST, _FACTOR * best[int(_QUANTILE * len(best))])
    return min(gamma, 1 - 1 / horizon) if longest > horizon else gamma


class Horizon:
    """Replay keeps the discounts of `gamma`, and a sampled batch's are lowered."""

    def __init__(self, gamma: float, envs: int, context: Context) -> None:
        self._gamma, self._fitted, self._context, self._due = gamma, gamma, context, 0
        self._running, self._latest = np.zeros((envs, 2)), np.zeros((_EPISODES, 2))
        self._counts, self._longest = np.zeros(2, np.int64), context.array(_LONGEST_EPISODE)
        self._power, self._is_shorter = cell(1.0), cell(False)

    def advance(self) -> None:
        if (steps := self._context.steps()) >= self._due:
            self._due = steps + _REFRESH_STEPS
            # If a race loses a worker's length, it writes that again the next time.
            self._longest[0] = longest = max(self._longest[0], self._counts[LONGEST])
            self._fitted = fitted_gamma(self._gamma, self._latest[: self._counts[ENDED]], longest)
            self._is_shorter[()] = is_shorter = self._fitted < self._gamma
            self._power[()] = math.log(self._fitted) / math.log(self._gamma) if is_shorter else 1
        self._context.record("gamma", self._fitted)

    def observe(self, step: Transitions) -> None:
        flags = step.terminated, step.truncated, step.valid
        note_episodes(step.reward, *flags, self._running, self._latest, self._counts)

    def discount(self, batch: Batch) -> None:
        when(self._is_shorter, raise_discounts, self._power, batch.discount)
