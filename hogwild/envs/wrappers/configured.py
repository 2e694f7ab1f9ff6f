"""The wrappers that a run's settings name, and one that hides what the run needs to know."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym

from hogwild.config import data
from hogwild.config.imports import find_named
from hogwild.config.settings import Settings
from hogwild.envs.simulators.single_row import SingleRow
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


def restore_action_bounds(env: Any, in_rows: bool = True) -> None:
    """ClipAction declares its actions unbounded, which hides their scale. Agents keep within the bounds anyway."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        restore_action_bounds(env.env, in_rows)
        if isinstance(env, gym.wrappers.ClipAction | gym.wrappers.vector.ClipAction):
            env.action_space = env.env.action_space
        if isinstance(env, gym.wrappers.vector.ClipAction):
            env.single_action_space = env.env.single_action_space
    elif in_rows and isinstance(env, gym.vector.SyncVectorEnv):
        _restore_in_rows(env, env.envs)
    elif in_rows and isinstance(env, gym.vector.AsyncVectorEnv) and "<ClipAction<" in env.call("__str__")[0]:
        with env.env_fns[0]() as row:  # Its own rows are in other processes.
            _restore_in_rows(env, [row])


def _restore_in_rows(vector: Any, rows: Sequence[gym.Env[Any, Any]]) -> None:
    declared = rows[0].action_space
    for row in rows:
        restore_action_bounds(row)
    if (restored := rows[0].action_space) is not declared:
        vector.single_action_space = restored
        vector.action_space = gym.vector.utils.batch_space(restored, vector.num_envs)


def find_all(settings: Settings) -> tuple[Wrap, ...]:
    """Innermost first."""
    named = (pair for entry in settings.wrappers for pair in entry.items())
    return tuple(functools.partial(_wrap, _find(name), kwargs) for name, kwargs in named)


def _wrap(kind: Any, arguments: Mapping[str, Any], env: gym.Env[Any, Any]) -> Any:
    return kind(env, **data.copies(arguments))


def with_tables(settings: Settings, given: Mapping[str, Any]) -> tuple[Any, set[str]]:
    """Return the wrappers with `given` values for the tables that a stored run lacks, and the names of those."""
    filled, taken = copy.deepcopy(settings.wrappers), set()
    for arguments in (each for entry in filled for each in entry.values()):
        taken |= (lacking := {name for name in given if data.is_lost(arguments.get(name))})
        arguments.update({name: given[name] for name in lacking})
    return filled, taken


def layers(env: Any) -> Iterator[Any]:
    """Yield every wrapper and environment in this one, but for the rows that are in other processes."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, SingleRow):
        yield from layers(env.vector.env)
    elif isinstance(env, gym.vector.SyncVectorEnv):
        for row in env.envs:
            yield from layers(row)
