"""The base class of environments that are written as Numba functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, flatdim
from numpy.typing import ArrayLike, NDArray

from hogwild.envs.compiled import compiler, loops, rows
from hogwild.envs.compiled.draws import Random
from hogwild.envs.spaces import actions
from hogwild.errors import InputError
from hogwild.interfaces import Doubles, Transitions


class CompiledEnv(gym.Env[Any, Any]):
    """A Gymnasium environment whose dynamics are three static methods, which Numba compiles with all that they call.

    Each gets one environment's `state` and `parameters`, which are flat float64 arrays. The state is all zeros at
    first, and keeps between episodes whatever `reset_state` leaves alone. `random` is for the functions of
    `hogwild.envs.compiled.draws`.
    """

    check_bounds: ClassVar[bool] = True
    """An index outside an array raises IndexError. Without the check it would overwrite other memory."""

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        state_size: int,
        parameters: Sequence[float] | Doubles = (),
    ) -> None:
        name = type(self).__name__
        if not isinstance(observation_space, Box | Discrete):
            raise InputError(f"{name} is compiled, so it must show a Box or a Discrete, not {observation_space}.")
        if not isinstance(action_space, Box | Discrete | MultiDiscrete):
            raise InputError(f"{name} is compiled, so it must take a Box, Discrete or MultiDiscrete: {action_space}.")
        if not isinstance(state_size, int | np.integer) or state_size < 1:
            raise InputError(f"The state_size of {name} must be a positive integer, not {state_size!r}.")
        for function in ("reset_state", "step_state"):
            if getattr(type(self), function) is getattr(CompiledEnv, function):
                raise InputError(f"{name} must define the static method {function}.")
        if type(self).observe is CompiledEnv.observe and rows.empty_observation(observation_space).size > state_size:
            raise InputError(f"{name} must define observe, since its observation is larger than its state.")
        numbers = np.asarray(parameters)
        if numbers.dtype.kind not in "biuf" or numbers.ndim != 1:
            raise InputError(f"The parameters of {name} must be a flat sequence of numbers, not {parameters!r}.")
        self.observation_space = observation_space
        self.action_space = action_space
        states = np.zeros((1, state_size))
        self._rows = rows.Rows(states, np.array([numbers], np.float64), [0], observation_space, action_space)
        self._seeded = False
        self._player: _Player | None = None

    @staticmethod
    def reset_state(state: Doubles, parameters: Doubles, random: Random) -> None:
        """Write the first state of an episode."""
        raise NotImplementedError

    @staticmethod
    def step_state(state: Doubles, action: Any, parameters: Doubles, random: Random) -> tuple[float, bool]:
        """Move the state on, and return the reward and whether the episode has terminated.

        The action is an int for a Discrete space. It is a flat array otherwise: of int64 for a MultiDiscrete space,
        and of float64 for a Box.
        """
        raise NotImplementedError

    @staticmethod
    def observe(state: Doubles, parameters: Doubles, out: NDArray[Any]) -> None:
        """Write the observation into `out`, which is zeros of a Box's shape and dtype, or one int64 for a Discrete.

        Unless it is overridden, the observation is the first numbers of the state.
        """
        for i in range(out.size):
            out.flat[i] = state[i]

    def set_states(self, states: Doubles, observations: Doubles) -> None:
        """Undo `observe`, for the oracle model: change each row of `states` so that it shows that of `observations`.

        This is ordinary Python. An observation is flat, and one number for a Discrete space. The states begin as
        copies of a real one. Only an environment that overrides `observe` has to override this.
        """
        states[:, : observations.shape[1]] = observations

    @property
    def state(self) -> Doubles:
        """The state itself, and not a copy. It can be assigned to."""
        state: Doubles = self._rows.states[0]
        return state

    @state.setter
    def state(self, values: ArrayLike) -> None:
        self._rows.states[0] = values

    @property
    def parameters(self) -> Doubles:
        """The parameters themselves, and not a copy. They can be assigned to."""
        parameters: Doubles = self._rows.parameters[0]
        return parameters

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        self._rows.parameters[0] = values

    @property
    def program(self) -> compiler.Program:
        """What has to be compiled for this environment."""
        if not hasattr(self, "_rows"):
            raise InputError(f"{type(self).__name__}.__init__ must call super().__init__ with its spaces.")
        functions = [getattr(type(self), name) for name in ("reset_state", "step_state", "observe")]
        for function in functions:
            if not inspect.isfunction(getattr(function, "py_func", function)):
                raise InputError(f"{type(self).__name__} has {function!r} where it needs a static method.")
        reset_state, step_state, observe = functions
        decode = rows.decoder(self.action_space)
        encode = loops.encode_one_hot if isinstance(self.observation_space, Discrete) else loops.encode_box
        out = self._rows.out
        name = type(self).__name__
        return compiler.Program(
            name, reset_state, step_state, observe, decode, encode, out.dtype.name, out.ndim, self.check_bounds
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        player = self._player or self._make_player()
        if seed is not None or not self._seeded:
            self._rows.seed(0, int(self.np_random.integers(2**63)) if seed is None else seed)
            self._seeded = True
        return player.reset(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return (self._player or self._make_player()).step(action)

    def _make_player(self) -> _Player:
        self._player = _Player(self.program, self._rows, self.observation_space, self.action_space)
        return self._player

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_player": None}  # Machine code does not travel, and a copy's views would be copies.


class _Player:
    """Steps one row with Gymnasium's actions and observations."""

    def __init__(self, program: compiler.Program, row: rows.Rows, seen: gym.Space[Any], taken: gym.Space[Any]) -> None:
        self._wanted = row.wanted
        self._space = taken
        parts = actions.action_parts(taken)
        action = np.zeros((1, len(parts)), np.int64) if parts else np.zeros((1, flatdim(taken)))
        encoded = np.zeros((1, flatdim(seen)), np.float32)
        reward = np.zeros(1)
        terminated, truncated = np.zeros((2, 1), np.bool_)
        live = np.ones(1, np.bool_)
        step = Transitions(encoded, action, reward, encoded, terminated, truncated, live)
        self._reset, self._step = row.bind(program, encoded, step, live)
        self._action = action[0]
        self._values = range(int(taken.start), int(taken.start + taken.n)) if isinstance(taken, Discrete) else None
        self._outcome: Any = reward.data, terminated.data
        self._observation: Callable[[], Any] = row.out.reshape(seen.shape or ()).copy
        if isinstance(seen, Discrete):
            self._observation = row.out.item

    def reset(self) -> Any:
        self._wanted[0] = True
        self._reset()
        return self._observation()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._values is not None:
            if not self._values.start <= action < self._values.stop or action != int(action):
                raise ValueError(f"The action {action} is outside {self._space}.")
            self._action[0] = int(action) - self._values.start
        elif np.size(action) != len(self._action):
            raise ValueError(f"The action {action} does not fit {self._space}.")
        else:
            self._action[:] = np.ravel(action) - np.ravel(getattr(self._space, "start", 0))
        self._step()
        reward, terminated = self._outcome
        return self._observation(), reward[0], terminated[0], False, {}
