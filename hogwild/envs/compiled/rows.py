"""The arrays of several copies of a compiled environment, bound to its kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiDiscrete, flatdim, flatten_space

from hogwild.envs import spaces
from hogwild.envs.compiled import compiler, loops
from hogwild.envs.spaces import actions
from hogwild.interfaces import Bools, Doubles, Floats, Transitions


def decoder(space: Space[Any]) -> Callable[..., Any]:
    """Choose the function that turns an agent's action into the one that `step_state` takes."""
    if isinstance(space, Discrete):
        return loops.decode_discrete
    if isinstance(space, MultiDiscrete):
        return loops.decode_parts
    if not np.issubdtype(space.dtype, np.floating):
        return loops.decode_integers
    return loops.decode_floats if space.dtype == np.float32 else loops.decode_doubles


def empty_observation(space: Space[Any]) -> np.ndarray[Any, Any]:
    """Make the `out` that `observe` writes."""
    return np.zeros(space.shape or (1,), space.dtype if isinstance(space, Box) else np.int64)


class Rows:
    """Holds the states. Agents see an observation with its `axes` in that order, and mapped onto [−1, 1] if asked."""

    def __init__(
        self,
        states: Doubles,
        parameters: Doubles,
        limits: Sequence[int],
        observation_space: Space[Any],
        action_space: Space[Any],
        rescale: bool = False,
        axes: Sequence[int] | None = None,
    ) -> None:
        self.states = states
        self.parameters = parameters
        self.random = np.zeros((len(states), 1), np.uint64)
        self.wanted = np.zeros(len(states), np.bool_)  # The rows that the next reset is for.
        self.out = empty_observation(observation_space)
        self._clocks = np.zeros((len(states), 2), np.int64)
        self._clocks[:, loops.LIMIT] = limits
        self._order = np.arange(flatdim(observation_space), dtype=np.int64)
        if isinstance(observation_space, Discrete):
            self._order += int(observation_space.start)
        elif axes is not None:
            self._order = self._order.reshape(self.out.shape).transpose(axes).flatten()
        self._scaling = np.zeros((2, len(self._order)), np.float32)
        self._scaling[loops.GAIN] = 1
        if rescale:
            box = flatten_space(observation_space)
            assert isinstance(box, Box)
            middle, half_width = spaces.middle_and_half_width(box)
            self._scaling[:] = middle, 1 / half_width
        sizes = actions.action_parts(action_space)
        starts = np.ravel(getattr(action_space, "start", ()))
        self._parts = np.array([starts, sizes], np.int64)
        self._action = np.zeros(len(sizes), np.int64) if sizes else np.zeros(flatdim(action_space))

    def seed(self, row: int, seed: int) -> None:
        self.random[row] = int(seed) % 2**64

    def raw(self, observation: Floats, one_hot: bool) -> Doubles:
        """Return, flat, what `observe` would have written for each of an agent's observations."""
        if one_hot:
            return self._order[observation.argmax(1), None].astype(np.float64)
        raw = np.empty(observation.shape)
        raw[:, self._order] = observation / self._scaling[loops.GAIN] + self._scaling[loops.MIDDLE]
        return raw

    def bind(
        self, program: compiler.Program, observation: Floats, step: Transitions, live: Bools
    ) -> tuple[Callable[[], None], Callable[[], None]]:
        """Return a call that resets the `wanted` rows into `observation`, and one that steps the live ones."""
        kernels = compiler.load(program)
        simulation = self.states, self.parameters, self.random, self._clocks
        shared = *simulation, self.out, self.out.reshape(-1), self._order, self._scaling
        taken = step.action.reshape(len(live), -1), self._parts, self._action
        outcomes = step.reward, step.terminated, step.truncated
        return (
            functools.partial(kernels.reset_rows, *shared, observation, self.wanted),
            functools.partial(kernels.step_rows, *shared, step.next_observation, *taken, live, *outcomes),
        )
