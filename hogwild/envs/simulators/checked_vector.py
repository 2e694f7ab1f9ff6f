"""Calling a Gymnasium vector environment, checking what it returns, and taking one row of that."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from hogwild.envs.spaces import children, is_text, masks
from hogwild.errors import InputError
from hogwild.interfaces import Bools

GymVectorEnv = VectorEnv[Any, Any, Any]
Info = Mapping[str, Any]
# Many simulators add each row's number to the seed, and keep the sum in 32 bits with a sign.
_SEEDS = 2**31 - 2**16


class CheckedVector:
    """Kernels check no bounds and NumPy would broadcast, so every result's shape is checked here."""

    def __init__(self, env: GymVectorEnv, name: str) -> None:
        self.env, self.name = env, name
        for attribute in ("num_envs", "single_observation_space", "single_action_space"):
            if getattr(env, attribute, None) is None:
                raise InputError(f"{name} is a vector environment, so it must set {attribute}.")
        self.count = int(env.num_envs)
        self.observation_space: Space[Any] = env.single_observation_space
        self.action_space: Space[Any] = env.single_action_space
        self.mode = _autoreset_mode(env, name)
        self._observes_masks, self._mask_methods = masks.is_observed(self.observation_space), _mask_methods(env)
        self.gave_masks = False

    def reset(self, seed: int | None) -> tuple[Any, Info]:
        return self._check_reset(self.env.reset(seed=None if seed is None else seed % _SEEDS))

    def reset_rows(self, rows: Bools) -> tuple[Any, Info]:
        """Only an environment whose autoreset is disabled can be relied on to leave the other rows alone."""
        return self._check_reset(self.env.reset(options={"reset_mask": rows.copy()}))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        result = self.env.step(actions)
        if len(result) != 5:
            raise InputError(
                f"{self.name}'s step must return five values, (observations, rewards, terminations, truncations, "
                f"info), and not {len(result)}."
            )
        observations, rewards, terminations, truncations, given = result
        self._check_observations(self.observation_space, observations)
        for what, values in (("rewards", rewards), ("terminations", terminations), ("truncations", truncations)):
            self._check_shape(what, values, ())
        info = self._with_masks(self._check_info(given), observations, terminations)
        if self.mode is AutoresetMode.NEXT_STEP and "final_obs" in info:
            raise InputError(
                f'{self.name} declares the autoreset mode NEXT_STEP, but gives info["final_obs"], as one that resets '
                "in the same step does. Declare SAME_STEP, or leave that entry out."
            )
        return observations, rewards, terminations, truncations, info

    def final(self, info: Info, row: int) -> tuple[Any, dict[str, Any]]:
        """The last observation and info of an episode that a step has ended and has already followed with another."""
        finals = info.get("final_obs")
        one_by_one = isinstance(finals, list) or getattr(finals, "dtype", None) == np.object_
        if finals is None or (one_by_one and (len(finals) != self.count or finals[row] is None)):
            raise InputError(
                f'{self.name} has the autoreset mode SAME_STEP, but gave no info["final_obs"] for row {row}, whose '
                "episode ended. Put the final observation there, with an entry for each row."
            )
        if not one_by_one:
            self._check_observations(self.observation_space, finals)
        observation = finals[row] if one_by_one else observation_of(self.observation_space, finals, row)
        own = info_of(info.get("final_info", {}), row)
        if self._observes_masks:
            own[masks.KEY] = masks.combined(self.action_space, [own.get(masks.KEY), observation[masks.KEY]])
        return observation, own

    def _check_reset(self, result: Any) -> tuple[Any, Info]:
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise InputError(f"{self.name}'s reset must return (observations, info).")
        self._check_observations(self.observation_space, result[0])
        return result[0], self._with_masks(self._check_info(result[1]), result[0])

    def _with_masks(self, info: Info, observations: Any, terminations: Any = None) -> Info:
        """Put masks into the info, if the environment gives them in other ways."""
        if self._observes_masks or self._mask_methods:
            stays_ended = terminations is not None and self.mode is not AutoresetMode.SAME_STEP
            terminal = terminations if stays_ended else [False] * self.count
            others = [observations[masks.KEY]] if self._observes_masks else []
            others += [ask(terminal) for ask in self._mask_methods]
            ways = [info, *({masks.KEY: other} for other in others)]
            rows = ([entry_of(way, masks.KEY, row) for way in ways] for row in range(self.count))
            info = {key: value for key, value in info.items() if key != f"_{masks.KEY}"}
            info[masks.KEY] = [masks.combined(self.action_space, row) for row in rows]
        self.gave_masks |= masks.KEY in info
        return info

    def _check_info(self, info: Any) -> Info:
        if isinstance(info, dict | Mapping):
            return info
        if info is None:
            return {}
        raise InputError(
            f"{self.name} returned a {type(info).__name__} as its info. A vector environment's info is one dict, "
            "whose values have an entry for each row."
        )

    def _check_observations(self, space: Space[Any], batch: Any) -> None:
        if is_text(space):
            return
        if space.shape is not None:
            self._check_shape("observations", batch, space.shape)
            return
        for key, part in children(space):
            try:
                values = batch[key]
            except (LookupError, TypeError):
                raise InputError(f"{self.name} returned observations that lack the part {key!r} of {space}.") from None
            self._check_observations(part, values)

    def _check_shape(self, what: str, values: Any, each: tuple[int, ...]) -> None:
        shape = values.shape if type(values) is np.ndarray else np.asarray(values, object).shape
        if shape != (self.count, *each):
            raise InputError(
                f"{self.name} returned {what} of shape {shape}. With num_envs={self.count}, their shape must be "
                f"{(self.count, *each)}."
            )


def _autoreset_mode(env: GymVectorEnv, name: str) -> AutoresetMode:
    given = (env.metadata or {}).get("autoreset_mode")
    for mode in AutoresetMode:
        if given is mode or (isinstance(given, str) and given in (mode.value, mode.name)):
            return mode
    found = "no autoreset mode" if given is None else f"the unknown autoreset mode {given!r}"
    raise InputError(
        f'{name} has {found}, so there is no telling where its episodes begin. Set its metadata["autoreset_mode"] '
        "to gymnasium.vector.AutoresetMode.NEXT_STEP, SAME_STEP or DISABLED."
    )


def _mask_methods(env: GymVectorEnv) -> list[Callable[[Any], Any]]:
    """Return what gives a mask for each row, from which rows are terminal: the environment's method, and its rows'."""
    inner, found = env.unwrapped, list[Callable[[Any], Any]]()
    if callable(own := getattr(env, masks.METHOD, None) or getattr(inner, masks.METHOD, None)):
        found.append(lambda terminal: own())
    if isinstance(inner, SyncVectorEnv) and any(methods := [masks.method(row) for row in inner.envs]):
        found.append(
            lambda terminal: [ask() if ask and not end else None for ask, end in zip(methods, terminal, strict=True)]
        )
    elif isinstance(inner, AsyncVectorEnv) and all(inner.call("has_wrapper_attr", masks.METHOD)):
        found.append(lambda terminal: list(inner.call(masks.METHOD)))
    return found


def observation_of(space: Space[Any], batch: Any, row: int) -> Any:
    """One row's observation. It is a copy, since a vector environment may reuse its arrays."""
    if isinstance(space, spaces.Dict):
        return {key: observation_of(part, batch[key], row) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(observation_of(part, batch[key], row) for key, part in enumerate(space))
    if is_text(space):
        return batch[row]
    value = np.array(batch[row])
    return value[()] if isinstance(space, spaces.Discrete) else value


def info_of(info: Info, row: int) -> dict[str, Any]:
    """One row's info. By Gymnasium's convention, `_key` says which rows have `key`."""
    keys = (key for key in info if not str(key).startswith("_"))
    return {key: value for key in keys if (value := entry_of(info, key, row)) is not None}


def entry_of(info: Info, key: str, row: int) -> Any:
    """One row's value of `key`, or None. A value that has no entry for each row counts for all of them."""
    values, present = info.get(key), info.get(f"_{key}")
    if isinstance(present, np.ndarray | list) and not present[row]:
        return None
    if isinstance(values, Mapping):
        return info_of(values, row)
    if isinstance(values, tuple) and all(np.ndim(part) == 2 for part in values):
        return tuple(part[row] for part in values)  # The masks of an action's parts.
    has_rows = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    return values[row] if values is not None and has_rows and row < len(values) else values
