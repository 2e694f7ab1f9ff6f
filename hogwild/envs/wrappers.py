"""The wrappers that a run's settings name, and one that hides what the run needs to know."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from hogwild.config.imports import find_named
from hogwild.config.settings import Settings
from hogwild.envs.single_row import SingleRow
from hogwild.errors import InputError

Wrap = Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]


def _find(name: str) -> Any:
    kind = find_named(name)
    if not (isinstance(kind, type) and issubclass(kind, gym.Wrapper)):
        raise InputError(
            f"wrappers names {name}, but there is no such subclass of gymnasium.Wrapper. Name one at the top level "
            "of a module, as in gymnasium.wrappers:TimeAwareObservation."
        )
    return kind


def restore_action_bounds(env: Any) -> None:
    """ClipAction declares its actions unbounded, which hides their scale. Agents keep within the bounds anyway."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if isinstance(env, gym.wrappers.ClipAction | gym.wrappers.vector.ClipAction):
            env.action_space = env.env.action_space
        if isinstance(env, gym.wrappers.vector.ClipAction):
            env.single_action_space = env.env.single_action_space
        env = env.env


def find_all(settings: Settings) -> tuple[Wrap, ...]:
    """Innermost first."""
    named = (pair for entry in settings.wrappers for pair in entry.items())
    return tuple(functools.partial(_find(name), **kwargs) for name, kwargs in named)


def with_step_limit(env: gym.Env[Any, Any], limit: int) -> gym.Env[Any, Any]:
    """Put this limit in place of any that the environment has, as `gym.make` does for an id."""
    return gym.wrappers.TimeLimit(_without_limits(env), limit)


def _without_limits(env: Any) -> Any:
    if isinstance(env, gym.wrappers.TimeLimit):
        return _without_limits(env.env)
    if isinstance(env, gym.Wrapper):
        env.env = _without_limits(env.env)
    elif isinstance(env, SingleRow) and isinstance(rows := env.vector.env.unwrapped, gym.vector.SyncVectorEnv):
        rows.envs = [_without_limits(row) for row in rows.envs]
    return env
