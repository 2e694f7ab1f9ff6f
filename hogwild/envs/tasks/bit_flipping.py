"""The bit-flipping task of Andrychowicz et al. 2017, whose goal random play almost never reaches."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary
from numpy.typing import NDArray

Bits = NDArray[np.int8]


class BitFlipping(gym.Env[Any, Any]):
    """An action flips one of the `bits`. A step costs 1 unless it reaches the goal, and there are `bits` steps."""

    def __init__(self, bits: int = 20) -> None:
        if type(bits) is not int or bits < 1:
            raise ValueError(f"bits cannot be {bits!r}. Give a whole number from 1.")
        parts = "observation", "achieved_goal", "desired_goal"
        self.observation_space = Dict({part: MultiBinary(bits) for part in parts})
        self.action_space = Discrete(bits)
        self._state, self._goal = np.zeros((2, bits), np.int8)
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Bits], Any]:
        super().reset(seed=seed)
        self._steps, self._goal = 0, self._state
        while np.array_equal(self._state, self._goal):
            self._state, self._goal = self.np_random.integers(2, size=(2, len(self._state)), dtype=np.int8)
        return self._observation(), {}

    def step(self, action: int) -> tuple[dict[str, Bits], float, bool, bool, dict[str, Any]]:
        self._state[action] ^= 1
        self._steps += 1
        reached = bool(self.compute_terminated(self._state, self._goal, {}))
        truncated = not reached and self._steps >= len(self._state)
        return self._observation(), 0.0 if reached else -1.0, reached, truncated, {"is_success": reached}

    def compute_terminated(self, achieved_goal: Bits, desired_goal: Bits, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(-1)

    def compute_reward(self, achieved_goal: Bits, desired_goal: Bits, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def _observation(self) -> dict[str, Bits]:
        state = self._state.copy()
        return {"observation": state, "achieved_goal": state, "desired_goal": self._goal.copy()}
