"""Goal environments, in the convention of Gymnasium-Robotics: what a step would have earned with another goal."""

from __future__ import annotations

import copy
import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from hogwild.config.settings import Settings
from hogwild.envs.factory import Env
from hogwild.envs.observations import ACHIEVED, DESIRED, Layout, has_goals
from hogwild.interfaces import Floats


def _method(env: Env, name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def why_no_hindsight(env: Env, settings: Settings) -> str | None:
    """Return why the environment's goals cannot be relabelled, if they cannot."""
    if not has_goals(env.observation_space):
        return f"the observation of {settings.env} has to be a Dict with {ACHIEVED} and {DESIRED} of the same shape"
    if not callable(_method(env, "compute_reward")):
        return f"{settings.env} has no method compute_reward({ACHIEVED}, {DESIRED}, info)"
    if settings.frame_stack > 1:
        return "frame_stack would hand compute_reward a stack of goals"
    if settings.simulator in ("envpool", "compiled"):
        return f"simulator={settings.simulator} has no compute_reward"
    return None


class _Step(NamedTuple):
    observation: dict[str, Any]  # The one after it.
    info: Any
    other_reward: float  # What it earned beyond `compute_reward`, such as the penalty for a crash.
    other_end: bool  # Whether it terminated for a reason that `compute_terminated` does not give.


class GoalRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """A `GoalHistory`. It asks about one step at a time, with that step's info, which any goal environment allows."""

    def __init__(self, env: Env, settings: Settings) -> None:
        super().__init__(env)
        self._name, self._layout = settings.env, Layout(env.observation_space, settings)
        self._columns = self._layout.columns(DESIRED)
        self._reward, self._terminated = _method(env, "compute_reward"), _method(env, "compute_terminated")
        self._steps: list[_Step] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.clear()
        return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        result = observation, reward, terminated, _, info = self.env.step(action)
        # An environment may write each step into the same arrays and the same dict.
        observation, info = observation | {ACHIEVED: copy.deepcopy(observation[ACHIEVED])}, copy.copy(info)
        earned, ended = self._judge(observation[ACHIEVED], observation[DESIRED], info)
        self._steps.append(_Step(observation, info, np.asarray(reward).item() - earned, bool(terminated) and not ended))
        return result

    def _judge(self, achieved: Any, desired: Any, info: Any) -> tuple[float, bool]:
        reward = float(np.asarray(self._reward(achieved, desired, info)).item())
        if not math.isfinite(reward):
            raise FloatingPointError(f"compute_reward of {self._name} returned {reward} for {achieved} and {desired}.")
        return reward, self._terminated is not None and bool(self._terminated(achieved, desired, info))

    def achieved(self, step: int) -> Floats:
        observation = self._steps[step].observation
        return self._layout.encode(observation | {DESIRED: observation[ACHIEVED]})[self._columns]

    def outcome(self, step: int, later: int) -> tuple[float, bool]:
        observation, info, other_reward, other_end = self._steps[step]
        reward, ended = self._judge(observation[ACHIEVED], self._steps[later].observation[ACHIEVED], info)
        return reward + other_reward, ended or other_end

    def clear(self) -> None:
        self._steps.clear()
