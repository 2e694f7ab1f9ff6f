"""Tasks from other projects, as Gymnasium environments. Each project is imported only when its task is made."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.defaults.problems import Step

Env = gym.Env[Any, Any]


class DeepMindEnv(Env):
    """One of bsuite or the Control Suite, with its observation flat. `random` is the generator that it draws from."""

    def __init__(self, inner: Any, random: np.random.RandomState, noise: float = 0.0) -> None:
        """`noise` is the deviation of what is added to each reward, as in bsuite's experiments on noise."""
        self._inner, self._random, self._noise, actions = inner, random, noise, inner.action_spec()
        self.observation_space = spaces.Box(-np.inf, np.inf, self._flat(inner.reset()).shape, np.float32)
        if hasattr(actions, "num_values"):
            self.action_space = spaces.Discrete(actions.num_values)
        else:
            self.action_space = spaces.Box(np.float32(actions.minimum), np.float32(actions.maximum))

    @staticmethod
    def _flat(step: Any) -> Any:
        parts = step.observation.values() if isinstance(step.observation, dict) else [step.observation]
        return np.concatenate(list(parts), axis=None, dtype=np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._random.seed(seed % 2**32)
        return self._flat(self._inner.reset()), {}

    def step(self, action: Any) -> Step:
        step = self._inner.step(action)
        reward = float(step.reward + (self.np_random.normal(0, self._noise) if self._noise else 0))
        return self._flat(step), reward, step.last() and not step.discount, bool(step.last() and step.discount), {}


def bsuite(name: str, noise: float = 0.0, **kwargs: Any) -> Env:
    module, kind = name.split(".")
    with warnings.catch_warnings(action="ignore"):
        inner = getattr(import_module(f"bsuite.environments.{module}"), kind)(**kwargs)
    return DeepMindEnv(inner, getattr(inner, "_rng", np.random.RandomState()), noise)


def control(domain: str, task: str) -> Env:
    inner = import_module("dm_control.suite").load(domain, task)
    return DeepMindEnv(inner, inner.task.random)


def catch_from_pixels() -> Env:
    """Each cell of the board is 6 × 8 pixels."""
    screen, cell = spaces.Box(0, 255, (60, 40, 1), np.uint8), np.full((6, 8, 1), 255, np.uint8)
    catch = bsuite("catch.Catch")
    return gym.wrappers.TransformObservation(catch, lambda board: np.kron(board.reshape(10, 5, 1) > 0, cell), screen)


def flappy_bird() -> Env:
    """With its twelve features in place of the lidar."""
    return import_module("flappy_bird_gymnasium").FlappyBirdEnv(use_lidar=False)


def deep_sea_treasure() -> Env:
    """The treasure's value less the steps taken. The nearest is worth 1, and the farthest 124."""
    objectives = import_module("mo_gymnasium")
    env = objectives.make("deep-sea-treasure-concave-v0")
    return objectives.wrappers.LinearReward(env, np.ones(2))


def pole_without_velocities() -> Env:
    positions = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    return gym.wrappers.TransformObservation(gym.make("InvertedPendulum-v5"), lambda seen: seen[:2], positions)
