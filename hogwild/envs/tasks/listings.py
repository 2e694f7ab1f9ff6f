"""Exact values and scores, for a task that lists its transitions as FrozenLake does."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hogwild.config.settings import RewardSettings
from hogwild.interfaces import Doubles

# For each state and action: the chance, next state, reward and termination of each outcome.
Listing = Mapping[int, Mapping[int, Sequence[tuple[float, int, float, bool]]]]
_MOST_SWEEPS, _MOST_BACKUPS, _TOLERANCE = 20_000, 2e8, 1e-10


class ListedTask:
    def __init__(self, listing: Listing, starts: Doubles | None, shape: tuple[int, int]) -> None:
        """`starts` has each state's chance of being the first, and `shape` the numbers of states and actions."""
        states, actions = self._shape = shape
        rows = [(s, a, *outcome) for s in range(states) for a in range(actions) for outcome in listing[s][a]]
        state, action, self._chance, following, self._reward, self._ends = np.array(rows, np.float64).T
        self._state, self._action, self._following = state.astype(int), action.astype(int), following.astype(int)
        self._starts = np.full(states, 1 / states) if starts is None else np.asarray(starts)

    def action_values(self, gamma: float, rewards: RewardSettings) -> Doubles:
        """By value iteration. They are NaN in states where no episode can act, and in all if they do not converge."""
        (states, actions), following = self._shape, self._following
        earned, going_on = self._chance * rewards.shaped(self._reward, self._ends), self._chance * (1 - self._ends)
        reached, count = self._starts > 0, 0
        while count < reached.sum():
            count = reached.sum()
            reached[following[reached[self._state] & (going_on > 0)]] = True

        values, pair = np.zeros(states), self._state * actions + self._action
        for _ in range(min(_MOST_SWEEPS, int(_MOST_BACKUPS / len(pair)))):
            q = np.bincount(pair, earned + gamma * going_on * values[following], states * actions).reshape(self._shape)
            change, values = np.abs(q.max(1) - values)[reached].max(), q.max(1)
            if change <= _TOLERANCE * max(1, np.abs(values[reached]).max()):
                return np.where(reached[:, None], q, np.nan)
        return np.full(self._shape, np.nan)

    def optimal_score(self, step_limit: int) -> tuple[float, float]:
        """Return the mean and the deviation of an episode's score under the best play, by backward induction."""
        (states, actions), goes_on = self._shape, 1 - self._ends
        pair, rows = self._state * actions + self._action, np.arange(states)
        mean = square = np.zeros(states)  # Of what is still to come, in each state.
        for _ in range(min(step_limit, _MOST_SWEEPS)):
            later, later_square = goes_on * mean[self._following], goes_on * square[self._following]
            outcomes = self._reward + later, self._reward**2 + 2 * self._reward * later + later_square
            means, squares = (np.bincount(pair, self._chance * each).reshape(self._shape) for each in outcomes)
            best = means.argmax(1)
            mean, square = means[rows, best], squares[rows, best]
        expected = float(self._starts @ mean)
        return expected, math.sqrt(max(0.0, self._starts @ square - expected**2))
