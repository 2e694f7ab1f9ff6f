"""The task in which a saved policy is played: its run's own, or one that the user names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from hogwild.config import data, layers
from hogwild.config.settings import Settings
from hogwild.config.validation import validate
from hogwild.envs import factory, step_limits, suites
from hogwild.errors import InputError

_CHANGEABLE = "env_kwargs", "max_episode_steps", "wrappers"


def for_playing(saved: Settings, env: str | None, changes: Mapping[str, Any]) -> factory.EnvFactory:
    """Return what makes the run's evaluation environment, or `env`, with these changes to its settings.

    The factory's settings have a target only if the task is the run's own.
    """
    if others := sorted(changes.keys() - {*_CHANGEABLE}):
        raise InputError(
            f"{others[0]} cannot be set for a saved policy. Only these can: {', '.join(_CHANGEABLE)}. "
            "An argument of the environment is set as in env_kwargs.part=test."
        )
    changes = data.in_settings(changes)
    spec = factory.find(env or saved.env, saved.simulator)
    kwargs, limit = saved.env_kwargs | saved.eval.env_kwargs, saved.max_episode_steps
    is_another = env is not None and not _is_same_id(saved.env, env, spec)
    if is_another and saved.env.startswith("<function "):  # The id stands in for it, and may need its arguments.
        is_another = not kwargs.keys().isdisjoint(spec.kwargs)
        kwargs = {name: value for name, value in kwargs.items() if name not in spec.kwargs}
    elif is_another:
        kwargs, limit = {}, None if spec.max_episode_steps else limit
    if step_limits.KEY in changes:
        kwargs.pop(step_limits.KEY, None)
    checked = validate(type(saved), layers.merge(saved.as_plain(), changes)) if changes else saved
    task = {"env": env or saved.env, "max_episode_steps": limit} | {key: getattr(checked, key) for key in changes}
    task["env_kwargs"] = layers.merge({"env_kwargs": kwargs}, changes)["env_kwargs"]
    if is_another or changes:
        task["target_score"] = None
    settings = saved.model_copy(update=task | {"eval": saved.eval.model_copy(update={"env_kwargs": {}})})
    if (is_another or changes) and (steps := suites.steps_in_a_game(spec, settings)):
        settings = settings.model_copy(update={"eval": settings.eval.model_copy(update={step_limits.KEY: steps})})
    return factory.EnvFactory(spec, settings)


def _is_same_id(saved: str, given: str, spec: EnvSpec) -> bool:
    """Either may leave its module out, or its version."""
    (module, _, name), other = saved.rpartition(":"), given.rpartition(":")[0]
    return name in (spec.id, spec.id.rsplit("-v", 1)[0]) and (module == other or not (module and other))
