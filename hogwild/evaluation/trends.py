"""Whether training scores are still rising."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hogwild.interfaces import Doubles

FEWEST_EPISODES = 4
ROUNDING = 1e-6  # Two scores that differ by a smaller share are the same.
RANDOM_STEPS = 1000  # Until then, training is much like random play.


def difference_error(scores: Doubles, others: Doubles) -> float:
    """Return the standard error of the difference between their means."""
    return math.sqrt(scores.var(ddof=1) / len(scores) + others.var(ddof=1) / len(others))


class Trend(NamedTuple):
    """The scores at the start of some training, and in its last two stretches."""

    start: Doubles
    before: Doubles
    latest: Doubles

    @classmethod
    def of(cls, episodes: Doubles, steps: float, share: float) -> Trend | None:
        """`episodes` are rows of (steps, score, length), and a stretch is this `share` of all the `steps`.

        It is None if any part has too few episodes to judge by.
        """
        ends, scores, _ = episodes.T
        first, before, latest = np.split(scores, ends.searchsorted([steps * (1 - 2 * share), steps * (1 - share)]))
        if min(len(first), len(before), len(latest)) < FEWEST_EPISODES:
            return None
        return cls(first[: max(FEWEST_EPISODES, int(ends.searchsorted(RANDOM_STEPS)))], before, latest)

    @property
    def rise(self) -> float:
        return float(self.latest.mean() - self.before.mean())

    @property
    def gain(self) -> float:
        return float(self.latest.mean() - self.start.mean())

    def is_rising(self, errors: float, of_all: float) -> bool:
        """Return whether the rise is above so many standard errors, and above this share of all that was gained."""
        return self.rise > max(errors * difference_error(self.before, self.latest), of_all * self.gain)

    def may_be_rising(self, of_all: float) -> bool:
        """Return whether it has clearly gained, and the scores are too noisy to rule out a rise of this share of it."""
        has_gained = self.gain > 2 * difference_error(self.start, self.latest)
        return has_gained and max(0, self.rise) + 2 * difference_error(self.before, self.latest) > of_all * self.gain
