"""The lives of an Atari game: noticing that one is lost, and pressing FIRE to begin the next."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

FIRE = 1  # Its number, in every set of actions that has it.
# Sticky actions swallow a whole step's press 0.4% of the time, and two in a row 0.002% of the time.
_PRESSES = 2


class Lives:
    """Follows several games. If it `fires`, the first steps of each life are FIRE, whatever the agent chose."""

    def __init__(self, count: int, fires: bool) -> None:
        self.lost = np.zeros(count, np.bool_)  # Whether each game's last step cost a life.
        self._left, self._presses_due = np.zeros((2, count), np.int64)
        self._presses = _PRESSES if fires else 0

    def begin(self, rows: Any, lives: Any) -> None:
        self._left[rows] = lives
        self._presses_due[rows] = self._presses

    def actions(self, chosen: Any) -> NDArray[Any]:
        return np.where(self._presses_due > 0, FIRE, chosen)

    def after_step(self, lives: Any) -> None:
        np.less(lives, self._left, out=self.lost)
        self._left[:] = lives
        self._presses_due -= 1
        self._presses_due[self.lost] = self._presses


class WithLives(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], fire_reset: bool) -> None:
        super().__init__(env)
        game: Any = env.unwrapped
        if not hasattr(game, "ale"):
            raise ValueError("atari.fire_reset and atari.episodic_life are for ALE's games. Set them to false")
        can_fire = isinstance(env.action_space, gym.spaces.Discrete) and game.get_action_meanings()[FIRE] == "FIRE"
        self._fires = fire_reset and can_fire
        self.tracked_lives = Lives(1, self._fires)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.tracked_lives.begin(0, info["lives"])
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.env.step(self.tracked_lives.actions(action).item() if self._fires else action)
        self.tracked_lives.after_step(result[4]["lives"])
        return result
