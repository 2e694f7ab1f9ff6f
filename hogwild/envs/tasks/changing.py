"""Cart-poles whose world changes in mid-run, for studying how soon a model and its planner follow."""

from __future__ import annotations

import math
from numbers import Real

from gymnasium.spaces import Discrete

from hogwild.envs.compiled import draws
from hogwild.envs.compiled.cart_pole import FORCE, GRAVITY, HALF_LENGTH, move, observation_space
from hogwild.envs.compiled.env import CompiledEnv
from hogwild.interfaces import Doubles

_STEPS = 4  # In the state, after what is observed.
_CHANGE_AFTER, _FORCE, _WIND, _GRAVITY, _HALF_LENGTH = range(5)  # The parameters.


def moment_of_change(change_after: int | None) -> float:
    if change_after is not None and (not isinstance(change_after, int) or change_after < 0):
        raise ValueError(f"change_after cannot be {change_after!r}. Give a number of steps, or null for never.")
    return math.inf if change_after is None else float(change_after)


class ChangingPole(CompiledEnv):
    """Gymnasium's CartPole until it has taken `change_after` steps, counted over all its episodes.

    From then on it has these constants. `wind` is a steady force on the cart, to the right.
    """

    check_bounds = False

    def __init__(
        self,
        change_after: int | None = 2000,
        force: float = FORCE,
        wind: float = 0.0,
        gravity: float = GRAVITY,
        half_length: float = HALF_LENGTH,
    ) -> None:
        later = {"force": force, "wind": wind, "gravity": gravity, "half_length": half_length}
        for name, value in later.items():
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise ValueError(f"{name} cannot be {value!r}. Give a number.")
        if half_length <= 0:
            raise ValueError(f"half_length cannot be {half_length!r}. It must be above 0.")
        super().__init__(observation_space(), Discrete(2), 5, [moment_of_change(change_after), *later.values()])

    @staticmethod
    def reset_state(state: Doubles, parameters: Doubles, random: draws.Random) -> None:
        for i in range(_STEPS):
            state[i] = draws.uniform(random, -0.05, 0.05)

    @staticmethod
    def step_state(state: Doubles, action: int, parameters: Doubles, random: draws.Random) -> tuple[float, bool]:
        side = 1.0 if action == 1 else -1.0
        state[_STEPS] += 1
        if state[_STEPS] <= parameters[_CHANGE_AFTER]:
            return 1.0, move(state, side * FORCE, GRAVITY, HALF_LENGTH)
        force = side * parameters[_FORCE] + parameters[_WIND]
        return 1.0, move(state, force, parameters[_GRAVITY], parameters[_HALF_LENGTH])


class SwappedPole(ChangingPole):
    """Each action comes to push the other way."""

    def __init__(self, change_after: int | None = 2000) -> None:
        super().__init__(change_after, force=-FORCE)


class ChangedPole(ChangingPole):
    """The physics change, by default so that a policy for the old ones no longer balances the pole for long."""

    def __init__(
        self,
        change_after: int | None = 2000,
        force: float = FORCE,
        wind: float = 7.0,
        gravity: float = 3 * GRAVITY,
        half_length: float = HALF_LENGTH,
    ) -> None:
        super().__init__(change_after, force, wind, gravity, half_length)
