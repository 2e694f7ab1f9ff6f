"""EnvPool (Weng et al. 2022) as a Gymnasium vector environment. Its import takes over a second, so it comes late."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from hogwild.errors import InputError, needs_extra, suggest

_UNLIMITED = 2**31 - 1  # EnvPool's step limit for a task that has none.
# These say how the pool runs, so they are not the user's to set.
_OF_THE_POOL = {"num_envs", "batch_size", "num_threads", "thread_affinity_offset", "seed", "env_seed"}
_OUTCOME = "obs", "reward", "done", "trunc", "elapsed_step"


def load() -> Any:
    try:
        return importlib.import_module("envpool")
    except ImportError as error:
        raise needs_extra("simulator=envpool", "envpool", error) from None


def find(task: str) -> EnvSpec:
    """A spec for an id that only EnvPool has."""
    config = _task_spec(task, {}).config
    # Its robotics and MetaWorld tasks have placeholders, so only a threshold that Gymnasium also gives the task counts.
    threshold = getattr(config, "reward_threshold", None)
    confirmed = (task.rsplit("-v", 1)[0], threshold) in ((s.name, s.reward_threshold) for s in gym.registry.values())
    spec = EnvSpec(
        "EnvPool",  # Not every id of EnvPool's is one that Gymnasium can parse.
        vector_entry_point=f"{__name__}:{Pool.__name__}",
        reward_threshold=threshold if confirmed and threshold else None,
        max_episode_steps=config.max_episode_steps if config.max_episode_steps < _UNLIMITED else None,
        kwargs={"pool_task": task},
    )
    spec.id = task
    return spec


def _task_spec(task: str, kwargs: Mapping[str, Any]) -> Any:
    envpool = load()
    if task not in envpool.list_all_envs():
        near = suggest(task, envpool.list_all_envs())
        advice = near if len(near) < 200 else "envpool.list_all_envs() lists those that it has."
        raise InputError(f"EnvPool has no environment named {task}. {advice}")
    config = envpool.make_spec(task).config
    if config.max_num_players > 1:
        raise InputError(f"{task} is a game of several players, and a run trains a single agent.")
    if unknown := sorted(kwargs.keys() - (set(config._fields) - _OF_THE_POOL)):
        raise InputError(f"EnvPool's {task} does not take {', '.join(unknown)} from env_kwargs.")
    return envpool.make_spec(task, **kwargs)


def _mended(space: Space[Any]) -> Space[Any]:
    """Where a number has no lower bound, EnvPool declares the smallest positive float as one."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _mended(part) for key, part in space.items()})
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        return space
    low = np.where((space.low > 0) & (space.low < 1e-30), -np.inf, space.low).astype(space.dtype)
    high = np.where(space.high > 1e30, np.inf, space.high).astype(space.dtype)
    return spaces.Box(low, high, dtype=low.dtype.type)


class Pool(VectorEnv[Any, Any, Any]):
    """One of EnvPool's tasks, on one thread. The caller resets the rows that end, so every step is a transition."""

    def __init__(
        self,
        pool_task: str,
        num_envs: int,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        own_limit: bool = True,
        **kwargs: Any,
    ) -> None:
        """Without `own_limit`, the steps are counted here, as Gymnasium's TimeLimit would count them.

        EnvPool reports an episode that terminates on its last allowed step as only truncated.
        """
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")  # Of the bounds that it declares.
            spec = _task_spec(pool_task, kwargs)
            self.single_observation_space = _mended(spec.gymnasium_observation_space)
            self.single_action_space = spec.gymnasium_action_space
        if len(spec.action_array_spec) != 3:  # Two of them are the rows' ids.
            raise InputError(f"{pool_task} has actions of several named parts, which no algorithm here takes.")
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED, "render_modes": ["rgb_array"]}
        self.num_envs, self.render_mode = num_envs, render_mode
        self._limit = max_episode_steps or _UNLIMITED
        limit = min(_UNLIMITED, self._limit if own_limit else self._limit + 1)
        self._arguments = {"task_id": pool_task, "max_episode_steps": limit, "render_mode": render_mode, **kwargs}
        self._action_type = list(spec.action_array_spec.values())[-1].dtype
        self._ids = np.arange(num_envs, dtype=np.int32)
        keys = list(spec.state_array_spec)
        self._places = [keys.index(key) for key in _OUTCOME] if "obs" in keys else None
        self._pool: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """With a `reset_mask`, only the rows that it picks get an observation that means anything."""
        if seed is not None or self._pool is None:
            self._pool = None  # A pool's seeds are fixed when it is made.
            seeds = np.random.default_rng(seed).integers(2**31, size=self.num_envs).tolist()
            self._pool = load().make_gymnasium(num_envs=self.num_envs, num_threads=1, seed=seeds, **self._arguments)
        rows = self._ids[options["reset_mask"]] if options else self._ids
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")
            return self._spread(self._pool.reset(rows)[0], rows), {}

    def _spread(self, observations: Any, rows: Any) -> Any:
        if isinstance(observations, dict):
            return {key: self._spread(part, rows) for key, part in observations.items()}
        batch = np.zeros((self.num_envs, *observations.shape[1:]), observations.dtype)
        batch[rows] = observations
        return batch

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._places is None:
            observations, rewards, terminations, cut, info = self._pool.step(actions)
            return observations, rewards, terminations, cut | (info["elapsed_step"] >= self._limit), {}
        # EnvPool's own `step` builds several dicts around these two calls, which costs as much as a row does.
        self._pool._send([self._ids, self._ids, np.ascontiguousarray(actions, self._action_type)])
        state = self._pool._recv()
        observations, rewards, done, cut, elapsed = [state[place] for place in self._places]
        return observations, rewards, done & ~cut, cut | (elapsed >= self._limit), {}

    def render(self) -> Any:
        return self._pool.render(self._ids)

    def close_extras(self, **kwargs: Any) -> None:
        self._pool = None  # That ends its thread.
