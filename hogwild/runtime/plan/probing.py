"""What one instance of the environment shows, before any process starts."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hogwild.config.settings import Settings
from hogwild.envs import spaces
from hogwild.envs.compiled import catalog
from hogwild.envs.making import factory, old_interface, patches
from hogwild.envs.making.randomness import seeded_globals
from hogwild.envs.simulators.single_row import SingleRow
from hogwild.envs.spaces import actions, images, masks
from hogwild.envs.spaces.observations import Layout
from hogwild.envs.wrappers import configured, normalizers
from hogwild.errors import InputError
from hogwild.runtime.plan import hindsight, machine


@dataclass(frozen=True)
class Probe:
    make_env: factory.EnvFactory
    env: factory.Env  # It has been closed.
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    first_observation: Any  # None if it was not needed, or if the reset failed.
    first_mask: Any
    goals: hindsight.Finding
    memory: machine.MemorySize  # What making it took, with any modules that it was the first to import.


def probe(make_env: factory.EnvFactory) -> Probe:
    settings, before = make_env.settings, machine.own_memory()
    with patches.lookups() as looked_up, make_env.checked() as env:
        memory = machine.own_memory().since(before)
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
        wants_mask = masks.are_wanted(settings) and actions.action_parts(taken)
        if wants_mask or (settings.has_own_statistics and _has_wide_numbers(seen)):
            # If it is the reset that fails, a worker will say so, with the traceback.
            with contextlib.suppress(Exception), seeded_globals(0):
                observation, info = env.reset(seed=0)
                mask = masks.finder(env, settings.frame_stack)(observation, info, False)
                if mask is None and wants_mask:
                    observation = copy.deepcopy(observation)  # The steps may write into the same array.
                    mask = masks.first_from_steps(env, configured.layers(env))
        goals = hindsight.examine(env, settings)
    if make_env.returns_vector:
        _check_fresh(make_env, env)
    return Probe(_with_patches(make_env, env, looked_up), env, seen, taken, observation, mask, goals, memory)


def _with_patches(make_env: factory.EnvFactory, env: factory.Env, looked_up: list[EnvSpec]) -> factory.EnvFactory:
    creator: Any = make_env.source
    if isinstance(creator, EnvSpec):
        creator = creator.entry_point or creator.vector_entry_point
    elif (made := env.unwrapped.spec) and made.id in gym.registry:  # The function may have passed the spec itself.
        looked_up = [*looked_up, gym.registry[made.id]]
    return replace(make_env, patches=patches.find(looked_up, creator, configured.layers(env)))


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


def warn_of_flat_images(found: Probe, settings: Settings, least: int) -> None:
    """Warn of each image of over `least` numbers that the run's convolutions leave out."""
    if not (settings.network.convolutions and (seen := images.as_seen(found.observation_space, settings))):
        return
    for leaf in spaces.leaves(found.observation_space):
        image = images.recognize(leaf.space, settings)
        if image and image.size > least and leaf not in seen[1]:
            warnings.warn(
                f"{leaf.name('observation')} is flattened, since only images of {seen[0].height} by {seen[0].width} "
                "get convolutions. Resize it to match, and it gets them too.",
                stacklevel=1,
            )


def offsets(found: Probe, settings: Settings) -> list[tuple[int, float]]:
    """Return each column whose first value is too large for float32, with that value."""
    if found.first_observation is None or not settings.standardizes_by_kind or settings.simulator == "compiled":
        return []
    try:
        return Layout(found.observation_space, settings).large_numbers(found.first_observation)
    except (LookupError, TypeError, ValueError):  # It does not fit its space, which a worker will report.
        return []


def in_place_of_wrappers(found: Probe, settings: Settings, pinned: Collection[str]) -> dict[str, bool]:
    """Return the settings that take the place of normalizing wrappers, and tell the user so."""
    names = [] if settings.keep_wrappers else sorted(found.make_env.replaced_by)
    refused = [
        name for name in names if not settings.has_own_statistics or (name in pinned and not getattr(settings, name))
    ]
    if refused:
        way_out = "Remove it, or turn on" if settings.has_own_statistics else "Remove it. NormalizingSettings has"
        raise InputError(
            f"{settings.env} is inside a normalizing wrapper, whose statistics workers cannot share and the saved "
            f"policy would lack, so its scores would mislead. {way_out} {' and '.join(refused)}."
        )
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
