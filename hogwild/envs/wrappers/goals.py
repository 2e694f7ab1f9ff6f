"""Goal environments, in the convention of Gymnasium-Robotics: what a step would have earned with another goal."""

from __future__ import annotations

import contextlib
import copy
import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from hogwild.config.settings import Settings
from hogwild.envs.making.factory import Env
from hogwild.envs.spaces.observations import ACHIEVED, DESIRED, Layout
from hogwild.interfaces import Floats


class GoalError(Exception):
    """One of the environment's methods for goals has failed."""


def method(env: Env, name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def remembered(env: Env) -> dict[str, str]:
    """Describe the plain attributes of whatever has `compute_reward`, to show whether a call changes them."""
    owner = getattr(method(env, "compute_reward"), "__self__", env.unwrapped)
    plain = int, float, list, set, dict, np.ndarray, np.generic, type(None)
    return {name: repr(value) for name, value in vars(owner).items() if isinstance(value, plain)}


class _Step(NamedTuple):
    observation: dict[str, Any]  # The one after it.
    info: Any
    other_reward: float  # What it earned beyond `compute_reward`, such as the penalty for a crash.
    other_end: bool  # Whether it terminated for a reason that `compute_terminated` does not give.


class GoalRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """A `GoalHistory`. It asks about one step at a time, with that step's info."""

    def __init__(self, env: Env, settings: Settings) -> None:
        super().__init__(env)
        self._name, self._layout = settings.env, Layout(env.observation_space, settings)
        self._columns = self._layout.columns(DESIRED)
        self._reward, self._terminated = method(env, "compute_reward"), method(env, "compute_terminated")
        self._steps: list[_Step] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.clear()
        return self.env.reset(seed=seed, **({"options": options} if options else {}))

    def step(self, action: Any) -> Any:
        result = observation, reward, terminated, _, info = self.env.step(action)
        # An environment may write each step into the same arrays and the same dict.
        observation, info = observation | {ACHIEVED: copy.deepcopy(observation[ACHIEVED])}, copy.copy(info)
        earned, ended = self._judge(observation[ACHIEVED], observation[DESIRED], info)
        self._steps.append(_Step(observation, info, np.asarray(reward).item() - earned, bool(terminated) and not ended))
        return result

    @property
    def last_other_reward(self) -> float:
        return self._steps[-1].other_reward

    def _judge(self, achieved: Any, desired: Any, info: Any) -> tuple[float, bool]:
        name, ended = "compute_reward", False
        try:
            reward = float(np.asarray(self._reward(achieved, desired, info)).item())
            if not math.isfinite(reward):
                raise ValueError(f"it returned {reward} for {achieved} and {desired}")
            if self._terminated:
                name = "compute_terminated"
                with contextlib.suppress(NotImplementedError):  # Gymnasium-Robotics' base class raises it.
                    ended = bool(self._terminated(achieved, desired, info))
        except Exception as error:
            raise GoalError(
                f"{name} of {self._name} has to take one achieved goal, one desired goal and an info, and return one "
                f"value, but it gave {type(error).__name__}: {error}"
            ) from error
        return reward, ended

    def achieved(self, step: int) -> Floats:
        observation = self._steps[step].observation
        return self._layout.encode(observation | {DESIRED: observation[ACHIEVED]})[self._columns]

    def outcome(self, step: int, later: int) -> tuple[float, bool]:
        observation, info, other_reward, other_end = self._steps[step]
        reward, ended = self._judge(observation[ACHIEVED], self._steps[later].observation[ACHIEVED], info)
        return reward + other_reward, ended or other_end

    def clear(self) -> None:
        self._steps.clear()
