"""The values before and after each step of rollouts, from which returns are estimated."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hogwild.buffers.rollouts import Rollouts
from hogwild.interfaces import Floats
from hogwild.kernels.returns import set_highest, split_values, take_final
from hogwild.tape import repeat


class StateValues:
    """A truncated episode bootstraps from its own final observation, which is worth the highest of `value_final`.

    That is given the observation and the row of its step.
    """

    def __init__(self, rollouts: Rollouts, value_final: Callable[[Floats, int], Floats]) -> None:
        self._rollouts, self._value_final = rollouts, value_final
        self._before, self._after = np.zeros((2, len(rollouts.steps)), np.float32)
        self._truncated = np.zeros(len(rollouts.steps), np.int64)
        self._final = np.zeros(rollouts.finals.shape[1], np.float32)

    def read(self, outputs: Floats) -> tuple[Floats, Floats]:
        """The last column of `outputs` has the value of each row's observation."""
        repeat(split_values(self._rollouts.steps, outputs, self._before, self._after, self._truncated), self._bootstrap)
        return self._before, self._after

    def _bootstrap(self, number: int) -> None:
        row = take_final(self._rollouts.finals, self._truncated, number, self._final)
        set_highest(self._value_final(self._final, row), row, self._after)
