"""Hindsight experience replay (Andrychowicz et al. 2017), with that paper's `future` strategy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.interfaces import Context, Transitions
from hogwild.kernels.scaling import note_rewards
from hogwild.tape import in_python

_LONGEST = 1000  # Steps. A longer episode is relabelled in pieces, so that one with no end is relabelled too.


class Hindsight:
    """Keeps each environment's episode. At its end, `store` gets so many `copies` of each step, with other goals."""

    def __init__(self, settings: Settings, context: Context, copies: int, store: Callable[[Transitions], None]) -> None:
        self._settings, self._context, self._copies, self._store = settings, context, copies, store
        self._rng = np.random.default_rng(context.seed("hindsight"))
        # Each step's observation, action and next observation.
        self._episodes: list[list[tuple[NDArray[Any], ...]]] = [[] for _ in range(settings.envs_per_worker)]

    @in_python
    def observe(self, step: Transitions) -> None:
        for row, episode in enumerate(self._episodes):
            if step.valid[row]:
                episode.append(
                    (step.observation[row].copy(), step.action[row].copy(), step.next_observation[row].copy())
                )
                if step.terminated[row] or step.truncated[row] or len(episode) == _LONGEST:
                    self._store(self._relabelled(row))

    def _relabelled(self, row: int) -> Transitions:
        episode, history = self._episodes[row], self._context.goal_history(row)
        steps = np.repeat(np.arange(len(episode)), self._copies)
        later = self._rng.integers(steps, len(episode))  # A step's own outcome is among its future's.
        observation, action, following = (np.array(part)[steps] for part in zip(*episode, strict=True))
        goals = np.array([history.achieved(step) for step in range(len(episode))])[later]
        observation[:, self._context.task.goal_columns] = following[:, self._context.task.goal_columns] = goals
        outcomes = map(history.outcome, steps.tolist(), later.tolist())
        reward, terminated = map(np.array, zip(*outcomes, strict=True))
        reward = self._settings.reward.shaped(reward, terminated)
        if self._settings.scales_rewards:  # Where no real episode succeeds, these are the only rewards that differ.
            note_rewards(self._context.reward_scaling, reward, terminated)
        episode.clear()
        history.clear()
        every = np.ones(len(steps), np.bool_)
        return Transitions(observation, action, reward, following, terminated, ~every, every)
