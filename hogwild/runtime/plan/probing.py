"""What one instance of the environment shows, before any process starts."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from hogwild.components.normalization import NormalizingSettings
from hogwild.config.settings import Settings
from hogwild.envs import actions, factory, masks, normalizers, old_interface, spaces
from hogwild.envs.compiled import catalog
from hogwild.envs.randomness import seeded_globals
from hogwild.envs.single_row import SingleRow
from hogwild.errors import InputError
from hogwild.runtime.plan import hindsight


@dataclass(frozen=True)
class Probe:
    make_env: factory.EnvFactory
    env: factory.Env  # It has been closed.
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    first_observation: Any  # None if it was not needed, or if the reset failed.
    first_mask: Any
    goals: hindsight.Finding


def wants_mask(settings: Settings) -> bool:
    return settings.honours_masks and ("action_masks" not in settings.model_fields_set or settings.action_masks)


def probe(make_env: factory.EnvFactory) -> Probe:
    settings = make_env.settings
    with make_env.checked() as env:
        make_env = make_env.having_made(env)
        old_interface.check(settings.env, env.unwrapped if _only_builtin_wrappers(env) else env)
        catalog.check(env)
        if settings.envs_per_worker > 1:
            check_rows_are_apart(make_env, env)
        if any(getattr(env, name, None) is None for name in ("observation_space", "action_space")):
            raise InputError(f"{settings.env} must set both observation_space and action_space.")
        # Going through the saved form proves now that the policy will load later.
        seen, taken = (spaces.rebuild(spaces.describe(space)) for space in (env.observation_space, env.action_space))
        _check_spaces(settings.env, seen, taken)
        observation = mask = None
        if (wants_mask(settings) and actions.action_parts(taken)) or (
            settings.has_own_statistics and _has_wide_numbers(seen)
        ):
            # If it is the reset that fails, a worker will say so, with the traceback.
            with contextlib.suppress(Exception), seeded_globals(0):
                observation, info = env.reset(seed=0)
                mask = masks.finder(env, settings)(observation, info, False)
        goals = hindsight.examine(env, settings)
    if make_env.returns_vector:
        _check_fresh(make_env, env)
    return Probe(make_env, env, seen, taken, observation, mask, goals)


def _has_wide_numbers(space: gym.Space[Any]) -> bool:
    """Return whether some number can be more precise than a float32."""
    boxes = (leaf.space for leaf in spaces.leaves(space) if isinstance(leaf.space, gym.spaces.Box))
    return any(box.dtype.itemsize >= 4 and box.dtype != "float32" for box in boxes)


def _check_spaces(name: str, seen: gym.Space[Any], taken: gym.Space[Any]) -> None:
    if spaces.is_text(taken) or spaces.text_parts(taken):
        raise InputError(
            f"{name} takes text as an action, which no algorithm here gives. Wrap the environment so that a "
            "Discrete action picks from a list of texts."
        )
    if not any(spaces.leaves(seen)):
        raise InputError(
            f"{name} shows nothing but text, which a network cannot use. Wrap the environment so that it shows "
            "numbers, such as the text's embedding, in a Box."
        )


def warn_of_omissions(found: Probe) -> None:
    if texts := spaces.text_parts(found.observation_space):
        warnings.warn(
            f"The observation's text ({', '.join(texts)}) is left out. If the task depends on it, wrap the environment "
            "so that it shows numbers in its place.",
            stacklevel=1,
        )


def stand_ins(found: Probe, settings: Settings) -> dict[str, bool]:
    """Return the settings that take the place of normalizing wrappers, and tell the user so."""
    names = sorted(found.make_env.stand_ins)
    if names and not settings.has_own_statistics:
        way_out = "Remove it, and turn on" if isinstance(settings, NormalizingSettings) else "NormalizingSettings has"
        problem = (
            f"{settings.env} is inside a normalizing wrapper, whose statistics workers cannot share and the saved "
            f"policy will lack, so its scores mislead. {way_out} {' and '.join(names)}."
        )
        # The first release ran such a wrapper inside a single environment, so that still runs.
        if found.make_env.vector_only or any("Normalize" in name for entry in settings.wrappers for name in entry):
            raise InputError(problem)
        warnings.warn(problem, stacklevel=1)
        return {}
    consequences = {
        normalizers.OBSERVATIONS: "The saved policy takes raw observations, so use it without that wrapper.",
        normalizers.REWARDS: "Scores are in the environment's own rewards.",
    }
    for name in names:
        warnings.warn(
            f"A normalizing wrapper of {settings.env} is turned off, with any clipping after it, and {name} takes its "
            f"place. {consequences[name]}",
            stacklevel=1,
        )
    return dict.fromkeys(names, True)


def _only_builtin_wrappers(env: factory.Env) -> bool:
    """A wrapper of the user's own may be there to adapt an old interface."""
    while isinstance(env, gym.Wrapper) and type(env).__module__.startswith("gymnasium."):
        env = env.env
    return env is env.unwrapped


def _innermost(env: factory.Env) -> object:
    return env.unwrapped.vector.env.unwrapped if isinstance(env.unwrapped, SingleRow) else env.unwrapped


def check_rows_are_apart(make_env: factory.EnvFactory, first: factory.Env) -> None:
    if callable(make_env.source) and not make_env.vector_only:
        _check_fresh(make_env.shifted(1), first)


def _check_fresh(make_env: factory.EnvFactory, first: factory.Env) -> None:
    with make_env.checked() as second:
        if _innermost(second) is _innermost(first):
            raise InputError(
                f"{make_env.settings.env} returns the same environment each time, so envs_per_worker would mix "
                "several episodes up in it. Make a new one inside the function."
            )
