"""The wrappers that a run's settings name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from hogwild.config.imports import find_named
from hogwild.config.settings import Settings
from hogwild.errors import InputError

Wrap = Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]
# Each process would gather statistics of its own, and none would be saved with the policy.
_UNSHARED = {
    gym.wrappers.NormalizeObservation: "normalize_observations or rescale_observations",
    gym.wrappers.NormalizeReward: "reward.scale",
}


def _find(name: str) -> Any:
    kind = find_named(name)
    if not (isinstance(kind, type) and issubclass(kind, gym.Wrapper)):
        raise InputError(
            f"wrappers names {name}, but there is no such subclass of gymnasium.Wrapper. Name one at the top level "
            "of a module, as in gymnasium.wrappers:TimeAwareObservation."
        )
    for unshared, instead in _UNSHARED.items():
        if issubclass(kind, unshared):
            raise InputError(
                f"The wrapper {name} keeps statistics that workers could not share, and that the saved policy "
                f"would lack. Use the setting {instead}."
            )
    return kind


def find_all(settings: Settings) -> tuple[Wrap, ...]:
    """Innermost first."""
    named = (pair for entry in settings.wrappers for pair in entry.items())
    return tuple(functools.partial(_find(name), **kwargs) for name, kwargs in named)
