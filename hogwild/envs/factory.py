"""Finding an environment, and making it again in any process."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, load_env_creator, parse_env_id

from hogwild.config.imports import import_for
from hogwild.config.settings import Settings
from hogwild.envs import suites, wrappers
from hogwild.errors import InputError, needs_extra, suggest

Env = gym.Env[Any, Any]
EnvFunction = Callable[..., Env]


def function_name(function: EnvFunction) -> str:
    """What stands for an environment function in a run's files."""
    return f"<function {getattr(function, '__name__', type(function).__name__)}>"


def portable(spec: EnvSpec) -> EnvSpec:
    """Other processes do not run the caller's script or notebook, so a class from there has to travel itself."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def find(name: str) -> EnvSpec:
    """The registered environment that `name`, or `module:name`, stands for."""
    if name.startswith("<function "):
        raise InputError(
            f"This run's environment came from a Python function, {name}, which a file cannot hold. "
            "Name a registered one with --env, or pass the function again from Python."
        )
    module, _, env_id = name.rpartition(":")
    if module:
        import_for(module, name)
    if env_id not in gym.registry:
        suites.register(env_id)
    if env_id in gym.registry:
        return portable(gym.registry[env_id])
    try:
        namespace, family, version = parse_env_id(env_id)
        latest = get_env_id(namespace, family, find_highest_version(namespace, family))
    except gym.error.Error:
        latest, version = "", None
    if latest in gym.registry and version is None:
        return portable(gym.registry[latest])
    if suites.is_game(env_id):
        raise InputError(f"There is no environment named {env_id}. Did you mean ALE/{env_id}?")
    advice = f"Did you mean {latest}?" if latest in gym.registry else suggest(env_id, gym.registry)
    raise InputError(f"There is no environment named {env_id}. {advice}")


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    """Makes the run's environment. It carries the spec, so other processes need not have it registered."""

    source: EnvSpec | EnvFunction
    settings: Settings
    inner: EnvSpec | None = None  # What a function passes to `gym.make`.
    wrapping: tuple[wrappers.Wrap, ...] | None = None  # Found once, since a script's own are found only here.

    def __post_init__(self) -> None:
        if self.wrapping is None:
            object.__setattr__(self, "wrapping", wrappers.find_all(self.settings))

    def __call__(self) -> Env:
        env, stack = self._make(), self.settings.frame_stack
        for wrap in self.wrapping or ():
            env = wrap(env)
        if stack == 1:
            return env
        # The stack keeps the very objects that it is given, and an environment may draw each frame into the same one.
        copied: Env = gym.wrappers.TransformObservation(env, copy.deepcopy, env.observation_space)
        return gym.wrappers.FrameStackObservation(copied, stack)

    def _make(self) -> Env:
        kwargs, limit = self.settings.env_kwargs, self.settings.max_episode_steps
        if isinstance(self.source, EnvSpec):
            # The two wrappers that only check their caller cost time at every step.
            spec = dataclasses.replace(self.source, disable_env_checker=True, order_enforce=False)
            if not self.settings.atari.preprocess:
                return gym.make(spec, **{"max_episode_steps": limit, **kwargs})
            game = suites.make_atari(spec, kwargs, self.settings.atari)
            return gym.wrappers.TimeLimit(game, limit) if limit else game
        if self.settings.atari.preprocess:
            raise ValueError("atari.preprocess needs a game's id. A function has to wrap its own environment")
        if self.inner:
            gym.registry.setdefault(self.inner.id, self.inner)
        env = self.source(**kwargs)
        if not isinstance(env, gym.Env):
            raise TypeError(f"it returned {env!r}, which is not a gymnasium.Env")
        return gym.wrappers.TimeLimit(env, limit) if limit else env

    def for_evaluation(self, /, **more: Any) -> EnvFactory:
        kwargs = self.settings.env_kwargs | self.settings.eval.env_kwargs | more
        return dataclasses.replace(self, settings=self.settings.model_copy(update={"env_kwargs": kwargs}))

    def checked(self) -> Env:
        """Make the environment, and blame the input if that fails."""
        try:
            return self()
        except Exception as error:
            if isinstance(error, gym.error.DependencyNotInstalled) and "mujoco" in str(error).lower():
                raise needs_extra(self.settings.env, "mujoco", ImportError("No module named 'mujoco'")) from None
            if isinstance(error, gym.error.DependencyNotInstalled) and "opencv" in str(error).lower():
                raise needs_extra(self.settings.env, "atari", ImportError("No module named 'cv2'")) from None
            raise InputError(f"Cannot make {self.settings.env}: {type(error).__name__}: {error}") from error

    @property
    def builtin_modules(self) -> list[str]:
        """This environment's module, if it is Gymnasium's own or a suite's. Those are safe to import before a fork."""
        entry_point = self.source.entry_point if isinstance(self.source, EnvSpec) else None
        builtin = isinstance(entry_point, str) and entry_point.startswith(("gymnasium.", "ale_py.", "minatar."))
        return [str(entry_point).partition(":")[0]] if builtin else []
