"""An environment in the terms that agents use."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

import numpy as np

from hogwild.config.settings import RewardSettings, Settings
from hogwild.envs import images, masks, old_interface
from hogwild.envs.factory import Env
from hogwild.envs.spaces import action_decoder
from hogwild.interfaces import Floats
from hogwild.kernels.optimizers import squared_norm

Step = Callable[[Any], tuple[Floats, float, bool, bool]]


class Environment:
    """Takes an agent's actions, and gives flat observations and rewards that are checked to be finite."""

    def __init__(self, env: Env, settings: Settings) -> None:
        self.close = env.close
        self._env = env
        self._step = env.step
        self._name = settings.env
        self._encode = images.encoder(env.observation_space, settings)
        self._decode = action_decoder(env.action_space)
        self._masker = masks.Masker(env.action_space) if settings.action_masks else None

    def reset(self, seed: int | None = None) -> Floats:
        if seed is not None:
            self._env.action_space.seed(seed)  # reset leaves it alone, and some wrappers sample it.
        try:
            result = self._env.reset(seed=seed)
        except TypeError as error:
            if re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
                raise old_interface.refusal(self._name, "reset") from None
            raise
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
            raise old_interface.refusal(self._name, "reset")
        observation = self._encode(result[0])
        self._check(observation, 0.0)
        return self._masker.append(observation, (result[1] or {}).get(masks.KEY)) if self._masker else observation

    def step(self, action: Any) -> tuple[Floats, float, bool, bool]:
        try:
            raw, reward, terminated, truncated, info = self._step(self._decode(action))
        except ValueError as error:
            if "(expected 5, got 4)" in str(error):  # Here, or in a wrapper.
                raise old_interface.refusal(self._name, "step") from None
            raise
        observation = self._encode(raw)
        reward = float(reward.item() if type(reward) is np.ndarray else reward)
        if not isfinite(squared_norm(observation) + reward):
            self._check(observation, reward)
        if self._masker:
            observation = self._masker.append(observation, (info or {}).get(masks.KEY), terminated or truncated)
        return observation, reward, bool(terminated), bool(truncated)

    def _check(self, observation: Floats, reward: float) -> None:
        if not isfinite(reward):
            raise FloatingPointError(f"{self._name} returned a reward of {reward}.")
        if not np.isfinite(observation).all():
            raise FloatingPointError(f"{self._name} returned an observation that is not finite: {observation}")


def with_cost(step: Step, seconds: float) -> Step:
    """The step, made dearer by so much CPU time. A process that has no core meanwhile pays none of it."""

    def dearer(action: Any) -> tuple[Floats, float, bool, bool]:
        until = time.thread_time() + seconds
        while time.thread_time() < until:
            pass
        return step(action)

    return dearer if seconds else step


def reward_shaper(settings: RewardSettings) -> Callable[[float, bool], float] | None:
    """A function from (reward, terminated) to the reward to learn from, or None if they are the same."""
    if settings == RewardSettings():
        return None
    scale, limit, penalty = settings.scale, settings.clip or float("inf"), settings.terminal_penalty
    return lambda reward, terminated: max(-limit, min(limit, scale * reward)) - penalty * terminated
