"""Turning off Gymnasium's normalizing wrappers, so that the run's own statistics can take their place.

Each instance of such a wrapper gathers statistics of its own. Workers could not share them, the saved policy would lack
them, and scores would be in units that keep changing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from hogwild.errors import InputError

OBSERVATIONS, REWARDS = "normalize_observations", "normalize_rewards"
_NORMALIZERS: dict[str, tuple[type[Any], ...]] = {
    OBSERVATIONS: (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation),
    REWARDS: (wrappers.NormalizeReward, wrappers.vector.NormalizeReward),
}
# The wrappers that apply a function, and its name. Outside a normalizer, it was written for normalized numbers.
_TRANSFORMS: dict[str, dict[type[Any], str]] = {
    OBSERVATIONS: {gym.ObservationWrapper: "observation", gym.vector.VectorObservationWrapper: "observations"},
    REWARDS: {gym.RewardWrapper: "reward", gym.vector.VectorRewardWrapper: "rewards"},
}
_LEARNING = "update_running_mean"
_KEEP_THE_NUMBERS = wrappers.DelayObservation, wrappers.TimeAwareObservation  # These have a state, so are not tried.


def wrappers_of(env: Any) -> Iterator[Any]:
    """Yield them innermost first."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from wrappers_of(env.env)
        yield env


def _rows(env: Any) -> list[Any]:
    inner = env.unwrapped
    elsewhere = isinstance(inner, gym.vector.AsyncVectorEnv)
    if elsewhere and any(inner.call("has_wrapper_attr", _LEARNING)) and any(inner.get_attr(_LEARNING)):
        raise InputError(
            "The rows of the AsyncVectorEnv are inside a normalizing wrapper, whose statistics workers could not "
            f"share and the saved policy would lack. Remove it, and leave it to {OBSERVATIONS} and {REWARDS}."
        )
    return list(inner.envs) if isinstance(inner, gym.vector.SyncVectorEnv) else []


def _stand_in(wrapper: Any) -> str | None:
    """Return the setting that does a wrapper's job, if it is a normalizer whose statistics are not frozen."""
    names = (name for name, kinds in _NORMALIZERS.items() if isinstance(wrapper, kinds) and wrapper.update_running_mean)
    return next(names, None)


def find(env: Any) -> set[str]:
    """Return the settings that would stand in for the normalizers of an environment or a vector environment."""
    return {name for wrapper in wrappers_of(env) if (name := _stand_in(wrapper))}.union(*map(find, _rows(env)))


def turn_off(env: Any) -> set[str]:
    """Make the normalizers, and any clipping after them, pass everything through. Returns what `find` does."""
    found: set[str] = set().union(*map(turn_off, _rows(env)))
    for wrapper in wrappers_of(env):
        if name := _stand_in(wrapper):
            found.add(name)
        if name or any(_clips(wrapper, setting) for setting in found):
            wrapper.reset, wrapper.step = wrapper.env.reset, wrapper.env.step
    return found


def _clips(wrapper: Any, setting: str) -> bool:
    """Return whether a wrapper clips the normalized numbers. One that changes them in another way is refused."""
    method = next((name for kind, name in _TRANSFORMS[setting].items() if isinstance(wrapper, kind)), None)
    if method is None or isinstance(wrapper, _KEEP_THE_NUMBERS + _NORMALIZERS[setting]):
        return False
    rows = (wrapper.num_envs,) if isinstance(wrapper, gym.vector.VectorWrapper) else ()
    shape = wrapper.env.observation_space.shape if setting == OBSERVATIONS else rows
    function = getattr(wrapper, method)
    try:
        if _only_rearranges(function, shape):
            return False
        if _only_clips(function, shape):
            return True
    except Exception:  # Whatever it does, it is neither.
        pass
    raise InputError(
        f"The wrapper {type(wrapper).__name__} changes what {_NORMALIZERS[setting][0].__name__} gives, whose "
        f"statistics workers could not share and the saved policy would lack. Remove both, and leave it to {setting}."
    )


def _only_rearranges(function: Callable[[Any], Any], shape: tuple[int, ...]) -> bool:
    values = (1024.5 + np.arange(math.prod(shape), dtype=np.float32)).reshape(shape)
    return all(np.isin(each, function(each.copy())).all() for each in (values, -values))


def _only_clips(function: Callable[[Any], Any], shape: tuple[int, ...]) -> bool:
    low, high = (np.array(function(np.full(shape, extreme, np.float32))) for extreme in (-1e30, 1e30))
    values = [np.full(shape, value, np.float32) for value in (-1e3, -3, -0.3, 0, 0.3, 3, 1e3)]
    return all(np.allclose(function(value.copy()), np.clip(value, low, high)) for value in values)
