"""Action masks: finding them where environments put them, and reading each form that they take."""

from __future__ import annotations

import contextlib
import copy
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary
from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.envs import spaces
from hogwild.envs.spaces.actions import action_parts, decoder, empty_actions
from hogwild.errors import InputError
from hogwild.interfaces import Floats
from hogwild.kernels.masks import BITS, pack, pack_batch

KEY = "action_mask"  # In an info, as Gymnasium has it, or in an observation, as PettingZoo does.
METHOD = "action_masks"  # As sb3-contrib has it.
_TRIAL_STEPS = 200
Finder = Callable[[Any, Any, bool], Any]


def mask_size(space: Space[Any]) -> int:
    """The numbers that a mask adds to an observation."""
    return math.ceil(sum(action_parts(space)) / BITS)


def is_observed(space: Space[Any]) -> bool:
    """Return whether observations of this space hold a mask."""
    return isinstance(space, Dict) and KEY in space.spaces


def method(env: gym.Env[Any, Any]) -> Callable[[], Any] | None:
    found = env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
    return found if callable(found) else None


def finder(env: gym.Env[Any, Any], frame_stack: int) -> Finder:
    """Return a function from an observation, its info and whether it is terminal, to its mask or None."""
    observed, ask, space = is_observed(env.observation_space), method(env), env.action_space

    def find(observation: Any, info: Any, terminal: bool) -> Any:
        ways = [(info or {}).get(KEY)]
        if observed:
            ways.append(observation[KEY][-1] if frame_stack > 1 else observation[KEY])
        if ask and not terminal:  # No action follows a terminal state, so the method need not work in one.
            ways.append(ask())
        return combined(space, ways)

    return find


def combined(space: Space[Any], ways: Sequence[Any]) -> Any:
    """Return the mask that allows only what all of these do, or None if they are all None.

    One that does not fit is left out if another does, since it may be for the actions inside a wrapper.
    """
    given = [mask for mask in ways if mask is not None]
    if len(given) < 2 or not action_parts(space):
        return given[0] if given else None
    masker, fitting = Masker(space), []
    for mask in given:
        with contextlib.suppress(InputError):
            fitting.append(masker.flatten(mask))
    return np.logical_and.reduce(fitting).astype(np.int8) if fitting else given[0]


def allowed_action(space: Space[Any], mask: Any) -> Any:
    allowed = empty_actions(space, 1)
    Masker(space).allow(mask, allowed)
    return decoder(space)(allowed[0])


def random_action(space: Space[Any], mask: Any) -> Any:
    """Return an action for a trial step. Under a mask it is the first that is allowed."""
    return space.sample() if mask is None or not action_parts(space) else allowed_action(space, mask)


class Masker:
    def __init__(self, space: Space[Any]) -> None:
        self._space, self._sizes = space, np.array(action_parts(space), np.int64)
        self._everything, self._mask = np.ones(self._sizes.sum(), np.bool_), np.zeros(mask_size(space), np.float32)

    def flatten(self, given: Any) -> NDArray[np.bool_]:
        """From one array, or from a mask as Gymnasium's `sample` takes it. None allows everything."""
        if given is None:
            return self._everything
        flat = _flatten(self._space, given)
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

    def write_batch(self, ways: Sequence[Sequence[Any]], out: Floats) -> None:
        """End each row of `out` as `append` would. Each of the `ways` has a mask for each row, to be `combined`."""
        features = out.shape[1] - len(self._mask)
        allowed = self._plainly_allowed(ways, len(out))
        if allowed is None or not pack_batch(allowed, self._sizes, features, out):
            for row, observation in enumerate(out):  # This reads every other form, and names any fault.
                observation[:] = self.append(observation[:features], combined(self._space, [way[row] for way in ways]))

    def _plainly_allowed(self, ways: Sequence[Any], rows: int) -> NDArray[np.bool_] | None:
        """Return what all the ways allow, or None unless each is a table with a 0 or a 1 for each value."""
        allowed = np.ones((rows, len(self._everything)), np.bool_)
        for way in ways:
            try:
                table = np.asarray(way)
            except ValueError:
                return None
            if table.dtype.kind not in "biuf" or table.size != allowed.size or (table.ndim != 2 and table is not way):
                return None
            bits = table.astype(np.bool_)
            if table.dtype.kind != "b" and (bits != table).any():
                return None
            allowed &= bits.reshape(allowed.shape)
        return allowed

    def allow(self, given: Any, out: NDArray[Any]) -> None:
        """Give the first row of a batch of actions each part's first allowed value."""
        values = [part.argmax() for part in np.split(self.flatten(given), np.cumsum(self._sizes)[:-1])]
        if out.ndim > 1:
            out[0, : len(values)] = values
        else:
            out[0] = np.ravel_multi_index(values, self._sizes.tolist())


def _has_parts(given: Any) -> bool:
    return isinstance(given, tuple | list) and any(part is None or not np.isscalar(part) for part in given)


def _joined(given: Any) -> NDArray[Any]:
    return np.concatenate([_joined(part) for part in given]) if _has_parts(given) else np.ravel(given)


def _flatten(space: Space[Any], given: Any) -> NDArray[Any]:
    if given is None or isinstance(space, Box):
        return np.ones(sum(action_parts(space)), np.bool_)
    parts = spaces.children(space)
    if parts and isinstance(given, Mapping) and given.keys() <= dict(parts).keys():
        return np.concatenate([_flatten(part, given.get(key)) for key, part in parts])
    if parts and _has_parts(given) and len(given) == len(parts):
        return np.concatenate([_flatten(part, each) for (_, part), each in zip(parts, given, strict=True)])
    flat = _joined(given)
    if isinstance(space, MultiBinary) and flat.size == math.prod(space.shape) and np.isin(flat, (0, 1, 2)).all():
        return np.stack([flat != 1, flat != 0], axis=1).ravel()  # 0 and 1 fix a bit, and 2 leaves it free.
    return flat


def are_wanted(settings: Settings) -> bool:
    """Return whether the run is to obey any masks that there are."""
    return settings.honours_masks and ("action_masks" not in settings.model_fields_set or settings.action_masks)


def are_unexpected(space: Space[Any], settings: Settings) -> bool:
    """Return whether the run has no masks only because it saw none before it began."""
    return are_wanted(settings) and not settings.action_masks and bool(action_parts(space))


def refuse_any(info: Any, name: str) -> None:
    if isinstance(info, Mapping) and info.get(KEY) is not None:
        raise InputError(
            f'{name} gave its first info["{KEY}"] in mid-run, when the policy had been made without masks. Start a '
            "new run with action_masks set to true, or to false to ignore them."
        )


def first_from_steps(env: gym.Env[Any, Any], layers: Iterable[Any]) -> Any:
    """Return the first mask that a few random steps give, or None. The environment has just been reset.

    Steps may be slow or have effects, so they are taken only if the code of one of its `layers` names the key.
    """
    kinds = {kind for layer in layers for kind in type(layer).__mro__ if not kind.__module__.startswith("hogwild.")}
    code = [member for kind in kinds for member in vars(kind).values()]
    if gym.vector.AsyncVectorEnv not in kinds and not _names_the_key(tuple(code), set()):
        return None
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    for _ in range(_TRIAL_STEPS):
        *_, terminated, truncated, info = env.step(space.sample())
        if (info or {}).get(KEY) is None and (terminated or truncated):
            info = env.reset()[1]
        if (mask := (info or {}).get(KEY)) is not None:
            return mask
    return None


def _names_the_key(value: Any, seen: set[FunctionType]) -> bool:
    if isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        # Gymnasium's one environment with masks gives them from the start, so its code need not be searched.
        used = map(value.__globals__.get, value.__code__.co_names)
        return not str(value.__module__).startswith("gymnasium.") and _names_the_key((value.__code__, *used), seen)
    parts = value.co_consts if isinstance(value, CodeType) else value if isinstance(value, tuple) else ()
    return (isinstance(value, str) and value == KEY) or any(_names_the_key(part, seen) for part in parts)


def offered(space: Space[Any], given: Any, settings: Settings) -> bool:
    """Return whether to use masks: if the user says so, or if the environment has `given` one."""
    if not action_parts(space):
        if settings.action_masks:
            raise InputError(f"action_masks needs discrete actions, but {settings.env} has {space}.")
        return False
    try:
        Masker(space).flatten(given)
    except InputError as error:
        raise InputError(f"{error} Correct it, or set action_masks to false to ignore it.") from None
    if given is None and settings.action_masks:
        warnings.warn(
            f'{settings.env} gave no info["{KEY}"] at its start, nor any other mask. A step that has none allows '
            "every action.",
            stacklevel=1,
        )
    return settings.action_masks or given is not None
