"""Compiled environments as the rows of a vector environment."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Discrete

from hogwild.config.settings import Settings
from hogwild.envs.compiled.env import CompiledEnv
from hogwild.envs.compiled.rows import Rows
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.errors import InputError
from hogwild.interfaces import Doubles, Transitions
from hogwild.tape import explained


class CompiledVectorEnv(VectorEnv):
    """Steps all its rows in one kernel call. A row plays the episodes that its environment would from the same seed."""

    def __init__(self, envs: Sequence[CompiledEnv], limits: Sequence[int], settings: Settings) -> None:
        """Each row begins with a copy of one environment's state and parameters. A time limit of 0 is none."""
        first = envs[0]
        seen, taken = first.observation_space, first.action_space
        layouts = [(env.program, env.state.shape, env.parameters.shape) for env in envs]
        sizes = [(env.observation_space.shape, env.action_space.shape) for env in envs]
        if len(set(zip(layouts, sizes, strict=True))) > 1:
            raise InputError(
                f"The copies of {settings.env} differ in their functions or sizes, so one kernel cannot step them. "
                "Set simulator to gymnasium."
            )
        super().__init__(len(envs), seen, taken, settings, all(limits))
        axes, rescales = self.layout.parts[0].axes, self.layout.rescaling is not None
        self._first, self._title = first, first.program.name
        self.states = np.array([env.state for env in envs])
        parameters = np.array([env.parameters for env in envs])
        self._rows = Rows(self.states, parameters, limits, seen, taken, rescales, axes)
        self._wanted = self._rows.wanted.data  # A memoryview writes one number faster than an array does.
        self._reset_rows, self._step_rows = self._rows.bind(
            first.program, self.observation, self.transitions, self.live
        )

    def _reset(self, seeds: Sequence[int]) -> None:
        for row, seed in enumerate(seeds):
            self._rows.seed(row, seed)
        self._restart(list(range(len(seeds))))

    def _step(self) -> None:
        explained(IndexError, functools.partial(self._overrun, "step_state"), self._step_rows)

    _simulate = _step

    def _restart(self, rows: list[int]) -> None:
        for row in rows:
            self._wanted[row] = True
        try:
            self._reset_rows()
        except IndexError as error:
            raise self._overrun("reset_state", error) from None

    def first(self) -> CompiledEnv:
        self._first.state = self.states[0]
        return self._first

    def simulate(self, world: Doubles, out: Transitions) -> None:
        """Fill the outcomes of `out.observation` and `out.action`. What they do not show is as in the state `world`."""
        one_hot, step = isinstance(self._first.observation_space, Discrete), self.transitions
        for begin in range(0, len(out.action), len(self)):
            part = slice(begin, begin + len(self))
            count = len(out.action[part])
            self.live[:] = np.arange(len(self)) < count
            self.states[:] = world
            self._first.set_states(self.states[:count], self._rows.raw(out.observation[part], one_hot))
            step.action[:count] = out.action[part]
            self.step()
            out.reward[part], out.terminated[part] = step.reward[:count], step.terminated[:count]
            out.next_observation[part] = step.next_observation[:count]

    def _overrun(self, function: str, error: IndexError) -> InputError:
        """Compiled code leaves no traceback, and a restart would only fail again."""
        return InputError(
            f"{self._title}.{function} or observe failed: {error}. Check state_size and the observation's shape. "
            "To find the line, call the function directly, which runs it as Python."
        )

    def close(self) -> None:
        """There is nothing to release."""
