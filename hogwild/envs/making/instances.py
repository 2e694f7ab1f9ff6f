"""Copies of an environment that the user has already made.

Pickling copies most environments whole. Some, such as Gymnasium's MuJoCo, Box2D and Atari ones, are made anew from
their arguments instead, and would lose whatever has been changed since.
"""

from __future__ import annotations

import contextlib
import copy
import hashlib
import io
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from hogwild.config.prototypes import Prototype
from hogwild.envs import spaces
from hogwild.envs.making.randomness import seeded_globals
from hogwild.envs.spaces import masks
from hogwild.errors import InputError

_ADVICE = "Pass a function that makes it, with any changes, as in env=lambda: MyEnv(...)."
_NOT_OF_THE_TASK = "spec", "_np_random", "_np_random_seed"
_TRIAL_STEPS = 30


class Copies:
    """An environment function whose every call gives a new copy. The original is never closed."""

    def __init__(self, env: Any) -> None:
        self.__name__ = type(env.unwrapped).__name__
        try:
            self._prototype, unproven = _prototype(env)
            self().close()
            differing = [type(part).__name__ for part in unproven if not _plays_like_its_copy(part)]
        except Exception as error:
            raise InputError(
                f"Each worker needs an environment of its own, and this {self.__name__} cannot be copied: "
                f"{type(error).__name__}: {error}. {_ADVICE}"
            ) from error
        if differing:
            raise InputError(
                f"Each worker needs an environment of its own, but a copy of this {differing[0]} is made anew from its "
                f"arguments, and plays differently from the same seed. {_ADVICE}"
            )

    def __call__(self) -> Any:
        return self._prototype.copy()


def _prototype(env: Any) -> tuple[Prototype, list[Any]]:
    """Also return the environments in it whose copies only a trial can show to be right."""
    unproven = []

    def reduce(part: Any) -> Any:
        if not _pickles_itself(part):
            return NotImplemented
        made_anew = Prototype(part)
        with made_anew.copy() as first, made_anew.copy() as second:
            own, fresh, again = map(_attributes, (part, first, second))
        # What the constructor makes differently each time may be a handle, which a copy must not share.
        carried = [name for name, value in own.items() if value and fresh.get(name) == again.get(name)]
        changed = any(own[name] != fresh.get(name) for name in carried)
        if changed or len(carried) < len(own):
            unproven.append(part)
        state = {name: vars(part)[name] for name in carried if changed}
        return Prototype.copy, (made_anew,), state, None, None, _restore

    return Prototype(env, reduce), unproven


def _pickles_itself(part: Any) -> bool:
    hooks = {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"}
    kinds = type(part).__mro__[:-1] if isinstance(part, gym.Env) else ()
    return any(hooks & vars(kind).keys() for kind in kinds if not kind.__module__.startswith("hogwild."))


def _state(env: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(env).items() if name not in _NOT_OF_THE_TASK}


def _attributes(env: Any) -> dict[str, bytes | None]:
    """Return a digest by which to compare each attribute, or None for one that cannot be pickled."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, gym.Env):
                return object, (), None if part is env else _state(part)
            return super().reducer_override(part)

    found: dict[str, bytes | None] = dict.fromkeys(_state(env))
    for name in found:
        with contextlib.suppress(Exception), io.BytesIO() as file:
            Pickler(file).dump(vars(env)[name])
            found[name] = hashlib.sha256(file.getvalue()).digest()
    return found


def _restore(env: Any, state: dict[str, Any]) -> None:
    vars(env).update(state)
    if "model" in state and (renderer := vars(env).get("mujoco_renderer")):  # One that has drawn cannot be pickled.
        renderer.model, renderer.data = env.model, env.data


def _plays_like_its_copy(env: Any) -> bool:
    with _prototype(env)[0].copy() as other:
        own, theirs = _trial(env), _trial(other)
    return own.shape == theirs.shape and np.allclose(own, theirs, rtol=1e-4, atol=1e-4, equal_nan=True)


def _trial(env: Any) -> Any:
    """Return all the numbers that the start of one episode shows."""
    actions, leaves = copy.deepcopy(env.action_space), list(spaces.leaves(env.observation_space))
    actions.seed(0)
    numbers: list[Any] = []
    with seeded_globals(0):
        observation, info = env.reset(seed=0)
        for _ in range(_TRIAL_STEPS):
            action = masks.random_action(actions, masks.finder(env, 1)(observation, info, False))
            observation, reward, terminated, truncated, info = env.step(action)
            numbers += [np.array(leaf.of(observation), float).ravel() for leaf in leaves] + [np.ravel(reward)]
            if terminated or truncated:
                break
    return np.concatenate(numbers)
