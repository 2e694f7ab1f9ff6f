"""Reading `info["action_mask"]`."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.envs.factory import Env
from hogwild.envs.randomness import seeded_globals
from hogwild.envs.spaces import action_parts
from hogwild.errors import InputError
from hogwild.interfaces import Floats
from hogwild.kernels.masks import BITS, pack

KEY = "action_mask"


def mask_size(space: Space[Any]) -> int:
    """The numbers that a mask adds to an observation."""
    return math.ceil(sum(action_parts(space)) / BITS)


class Masker:
    def __init__(self, space: Space[Any]) -> None:
        self._space, self._sizes = space, np.array(action_parts(space), np.int64)
        self._everything, self._mask = np.ones(self._sizes.sum(), np.bool_), np.zeros(mask_size(space), np.float32)

    def flatten(self, given: Any) -> NDArray[np.bool_]:
        """From one array, or from Gymnasium's tuple with one for each part. None allows everything."""
        if given is None:
            return self._everything
        flat = _flatten(given)
        if flat.dtype.kind not in "biuf" or flat.size != len(self._everything):
            each = " of each part, one part after another" * (len(self._sizes) > 1)
            raise InputError(
                f"An action mask for {self._space} is {len(self._everything)} zeros and ones, "
                f"one for each value{each}, but this one has {flat.size} of type {flat.dtype}."
            )
        allowed = flat.astype(np.bool_)
        if flat.dtype.kind != "b" and (allowed != flat).any():
            raise InputError(f"An action mask has 1 for allowed and 0 for forbidden, but this one is {flat}.")
        return allowed

    def append(self, observation: Floats, given: Any, ended: bool = False) -> Floats:
        if not pack(self.flatten(given), self._sizes, self._mask) and not ended:
            raise InputError(f"The action mask {given} allows no action, though the episode goes on.")
        return np.concatenate((observation, self._mask))


def _flatten(given: Any) -> NDArray[Any]:
    if isinstance(given, tuple | list) and given and isinstance(given[0], tuple | list | np.ndarray):
        return np.concatenate([_flatten(part) for part in given])
    return np.ravel(given)


def offered(env: Env, settings: Settings) -> bool:
    """Whether to use masks: if the user says so, or if the environment's `reset` gives one that fits."""
    if not action_parts(env.action_space):
        if settings.action_masks:
            raise InputError(f"action_masks needs discrete actions, but {settings.env} has {env.action_space}.")
        return False
    try:
        with seeded_globals(0):
            given = env.reset(seed=0)[1][KEY]
    except Exception:  # If it is the reset that fails, a worker will say so, with the traceback.
        given = None
    try:
        Masker(env.action_space).flatten(given)
    except InputError as error:
        if settings.action_masks:
            raise
        warnings.warn(f"{error} It is ignored. Set action_masks to false if that is as it should be.", stacklevel=1)
        return False
    if given is None and (settings.action_masks or env.has_wrapper_attr("action_masks")):
        warnings.warn(
            f'{settings.env} gave no info["{KEY}"] at its reset. A step that has none allows every action.',
            stacklevel=1,
        )
    return settings.action_masks or given is not None
