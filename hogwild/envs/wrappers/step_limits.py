"""Step limits: which one a run has, putting it in place of an environment's own, and finding one that is in place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TimeLimit

from hogwild.config.settings import Settings
from hogwild.envs.simulators.single_row import SingleRow
from hogwild.envs.wrappers.normalizers import wrappers_of
from hogwild.errors import InputError

KEY = "max_episode_steps"
UNLIMITED = 2**31 - 1  # For a simulator that has to be given a number.
_OF_TIME_LIMIT = "_max_episode_steps"


def given(settings: Settings) -> int | None:
    """Return the limit that the user has given for an id. As in `gym.make`, −1 asks for none."""
    return settings.env_kwargs.get(KEY) or settings.max_episode_steps


def wanted(spec: EnvSpec, settings: Settings) -> int | None:
    """Return the limit of a run on this id, in the agent's steps."""
    limit = given(settings)
    if not limit and (limit := _registered(spec)) and settings.atari.preprocess:
        # It counts steps of the id's own frameskip, which may be a range that leaves its end out.
        skip = spec.kwargs.get("frameskip", 4)
        frames = limit * ((sum(skip) - 1) / 2 if isinstance(skip, tuple | list) else skip)
        limit = math.ceil(frames / settings.atari.frame_skip)
    return _finite(limit)


def _finite(limit: int | None) -> int | None:
    return limit if limit and 0 < limit < UNLIMITED else None


def _registered(spec: Any) -> int | None:
    return _finite(spec.kwargs.get(KEY) or spec.max_episode_steps) if isinstance(spec, EnvSpec) else None


def of(env: Any) -> int | None:
    """Return the limit of an environment or a vector environment that has been made, if it is known to have one."""
    if limits := time_limits(env):
        return _finite(min(limits))
    if vector := _vector_behind(inner := env.unwrapped):
        return of(vector)
    rows: Sequence[int | None] = ()
    if isinstance(inner, SyncVectorEnv):
        rows = [of(row) for row in inner.envs]
    elif isinstance(inner, AsyncVectorEnv) and all(inner.call("has_wrapper_attr", _OF_TIME_LIMIT)):
        rows = inner.get_attr(_OF_TIME_LIMIT)
    # Asking a wrapper for its spec would copy all the arguments.
    return _finite(max(filter(None, rows))) if rows and all(rows) else _registered(inner.spec)


def time_limits(env: Any) -> list[int]:
    return [wrapper._max_episode_steps for wrapper in wrappers_of(env) if isinstance(wrapper, TimeLimit)]


def _vector_behind(env: Any) -> Any:
    return env.vector.env if isinstance(env, SingleRow) else None


def replaced(env: gym.Env[Any, Any], limit: int | None) -> gym.Env[Any, Any]:
    """Put this limit, or none, in place of any that the environment has, as `gym.make` does for an id."""
    env = _without_limits(env, limit or UNLIMITED)
    return TimeLimit(env, limit) if limit else env


def _without_limits(env: Any, needed: int) -> Any:
    if isinstance(env, TimeLimit):
        return _without_limits(env.env, needed)
    if isinstance(env, gym.Wrapper):
        env.env, env._cached_spec = _without_limits(env.env, needed), None
    elif vector := _vector_behind(env):
        _lift(vector.unwrapped, needed)
    return env


def _lift(vector: VectorEnv[Any, Any, Any], needed: int) -> None:
    """Let a vector environment's episodes last so many steps."""
    if isinstance(vector, SyncVectorEnv):
        vector.envs = [_without_limits(row, needed) for row in vector.envs]
    elif isinstance(vector, AsyncVectorEnv):
        vector.set_attr(_OF_TIME_LIMIT, UNLIMITED)
    elif isinstance(own := vars(vector).get(KEY), int) and own > 0:
        setattr(vector, KEY, needed)
    elif (own := of(vector)) and own < needed:
        raise InputError(
            f"{KEY} cannot be {needed}: {type(vector).__name__} ends its episodes itself, after {own} steps. Give it "
            f"the limit where it is made, as in gymnasium.make_vec(..., {KEY}={needed})."
        )
