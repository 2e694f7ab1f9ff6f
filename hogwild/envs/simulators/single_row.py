"""A vector environment's first row as an ordinary environment."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from hogwild.envs import spaces
from hogwild.envs.simulators.checked_vector import CheckedVector, entry_of, info_of, observation_of
from hogwild.envs.spaces import actions, masks


class SingleRow(gym.Env[Any, Any]):
    """It lets wrappers, videos and `Policy.make_env` work where there is no single environment.

    If the vector environment cannot be made with one row, the others are stepped too, and ignored.
    """

    def __init__(self, vector: CheckedVector) -> None:
        self.vector = vector
        self.observation_space = vector.observation_space
        self.action_space = vector.action_space
        self.metadata = dict(vector.env.metadata)
        self.render_mode = vector.env.render_mode
        self.spec = vector.env.spec if isinstance(vector.env.spec, gym.envs.registration.EnvSpec) else None
        self._masks: list[Any] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = self.vector.reset(seed)
        self._masks = [entry_of(info, masks.KEY, row) for row in range(self.vector.count)]
        return observation_of(self.observation_space, observations, 0), info_of(info, 0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        vector, space = self.vector, self.action_space
        batch = spaces.stack(space, [action, *(self._idle_action(action, mask) for mask in self._masks[1:])])
        observations, rewards, terminations, truncations, info = vector.step(batch)
        ended = np.logical_or(terminations, truncations)
        outcome = float(rewards[0]), bool(terminations[0]), bool(truncations[0])
        if ended[0] and vector.mode is AutoresetMode.SAME_STEP:
            observation, own_info = vector.final(info, 0)
        else:
            observation, own_info = observation_of(self.observation_space, observations, 0), info_of(info, 0)
        self._masks = [entry_of(info, masks.KEY, row) for row in range(vector.count)]
        if vector.mode is AutoresetMode.DISABLED and not ended[0] and ended.any():
            info = vector.reset_rows(ended)[1]
            for row in np.flatnonzero(ended).tolist():
                self._masks[row] = entry_of(info, masks.KEY, row)
        return observation, *outcome, own_info

    def _idle_action(self, action: Any, mask: Any) -> Any:
        """Return an action that an ignored row will accept."""
        space = self.action_space
        return action if mask is None or not actions.action_parts(space) else masks.allowed_action(space, mask)

    def render(self) -> Any:
        frames = self.vector.env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.env.close()
