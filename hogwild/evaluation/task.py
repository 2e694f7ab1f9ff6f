"""The task in which a policy is played: its run's own, or one that the user names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hogwild.config import data, layers
from hogwild.config.imports import find_named
from hogwild.config.settings import Settings
from hogwild.config.validation import validate
from hogwild.envs.making import factory, instances, suites, variants
from hogwild.envs.simulators.single_row import SingleRow
from hogwild.envs.wrappers import step_limits
from hogwild.errors import InputError

_CHANGEABLE = "env_kwargs", "max_episode_steps", "wrappers"


def no_run() -> Settings:
    """Return the settings for a policy that is a function."""
    return Settings(algo="dqn", env="none", workers=1, seed=0)


def for_playing(saved: Settings, env: Any, changes: Mapping[str, Any]) -> factory.EnvFactory:
    """Return what makes the run's evaluation environment, or `env`, with these changes to its settings.

    The factory's settings have a target only if the task is the run's own.
    """
    if others := sorted(changes.keys() - {*_CHANGEABLE}):
        raise InputError(
            f"{others[0]} cannot be set for a saved policy. Only these can: {', '.join(_CHANGEABLE)}. "
            "An argument of the environment is set as in env_kwargs.part=test."
        )
    changes = data.in_settings(changes)
    name, source = _source(saved.env if env is None else env, saved)
    kwargs, limit = saved.env_kwargs | saved.eval.env_kwargs, saved.max_episode_steps
    from_function = saved.env.startswith("<function ")
    if not isinstance(source, EnvSpec):  # Nothing shows whether it is the run's own.
        is_another, kwargs = True, kwargs if from_function and not isinstance(source, instances.Copies) else {}
        changes = _for_a_function(changes, source)
    elif not (is_another := env is not None and not _is_same_id(saved.env, name, source)):
        pass
    elif from_function:  # The id stands in for it, and may need its arguments.
        is_another = not kwargs.keys().isdisjoint(source.kwargs)
        kwargs = {key: value for key, value in kwargs.items() if key not in source.kwargs}
    else:
        kwargs, limit = {}, None if source.max_episode_steps else limit
    if step_limits.KEY in changes:
        kwargs.pop(step_limits.KEY, None)
    # Arguments are not stored here, so they may be any object.
    stored = {key: value for key, value in changes.items() if key != "env_kwargs" or not isinstance(value, Mapping)}
    checked = validate(type(saved), layers.merge(saved.as_plain(), stored)) if stored else saved
    task = {"env": name, "max_episode_steps": limit} | {key: getattr(checked, key) for key in stored}
    task["env_kwargs"] = layers.merge({"env_kwargs": kwargs}, changes)["env_kwargs"]
    if is_another or changes:
        task["target_score"] = None
    settings = saved.model_copy(update=task | {"eval": saved.eval.model_copy(update={"env_kwargs": {}})})
    if (is_another or changes) and isinstance(source, EnvSpec) and (steps := suites.steps_in_a_game(source, settings)):
        settings = settings.model_copy(update={"eval": settings.eval.model_copy(update={step_limits.KEY: steps})})
    return factory.EnvFactory(source, settings)


def _for_a_function(changes: Mapping[str, Any], source: Any) -> Mapping[str, Any]:
    """As for an id, the arguments may hold a step limit."""
    if not isinstance(kwargs := changes.get("env_kwargs"), Mapping):
        return changes
    others = {key: value for key, value in kwargs.items() if key != step_limits.KEY}
    if others and isinstance(source, instances.Copies):
        raise InputError("env is an environment that has been made, so it takes no env_kwargs. Give its class or id.")
    return {**changes, "env_kwargs": others} | {key: kwargs[key] for key in kwargs.keys() - others.keys()}


def _source(env: Any, saved: Settings) -> tuple[str, Any]:
    if isinstance(env, str):
        return env, factory.find(env, saved.simulator)
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        env = instances.Copies(env)
    if not callable(env):
        raise InputError(f"env cannot be {env!r}. Give an id, a gymnasium.Env or a function that returns one.")
    return factory.function_name(env), env


def _is_same_id(saved: str, given: str, spec: EnvSpec) -> bool:
    """Either may leave its module out, or its version."""
    (module, _, name), other = saved.rpartition(":"), given.rpartition(":")[0]
    return name in (spec.id, spec.id.rsplit("-v", 1)[0]) and (module == other or not (module and other))


def described(make_env: factory.EnvFactory, env: factory.Env) -> dict[str, Any]:
    """Return what decides the scores in an environment that has been made, by the names of the settings."""
    inner, settings = env.unwrapped, make_env.settings
    creator: Any = type(inner)
    spec = inner.spec or EnvSpec("Own-v0", creator)
    named = [(find_named(name), kwargs) for entry in settings.wrappers for name, kwargs in entry.items()]
    others = (each for each in variants.active_wrappers(env) if each[0] not in dict(named))
    variant = variants.Variant.of(spec, settings.env_kwargs, None, [*named, *others])
    return {
        "env": settings.env if isinstance(inner, SingleRow) else type(inner).__qualname__,
        "max_episode_steps": step_limits.of(env),
        "wrappers": [(kind.__qualname__, kwargs) for kind, kwargs in variant.wrappers],
        **{f"env_kwargs.{name}": value for name, value in variant.env_kwargs.items()},
    }


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    names = [name for name in {**one, **other} if one.get(name) != other.get(name)]
    return ["env"] if "env" in names else names
