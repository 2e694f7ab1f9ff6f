"""Holding a policy near the one that `init_from` gave, while the values that it learns from are still wrong.

A frozen copy of the starting policy adds a term to the loss. The term is measured against the rest of the gradient, so
it suits any scale of rewards. It fades with a block's count of updates, which checkpoints and restarts keep.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.components.normalization import ObservationScaling
from hogwild.config.settings import Settings
from hogwild.interfaces import Array, Block, Blueprint, Context, Floats, Network, Parameters, Task
from hogwild.tape import in_python

START, START_MOMENTS = "start", "start_moments"  # The copy's block, and the statistics that it saw observations by.
# The updates over which an anchor fades. Values that bootstrap from a target network take longer to become right.
OFF_POLICY_UPDATES, ON_POLICY_UPDATES = 16_000, 1600
_LAST_WEIGHT = 1e-4
_FIRST_FORCE = 10.0  # Of a whole margin's violation, against the rest of a Q-network's gradient.
_FIRST_SHIFT = 1e-3  # Of an actor's outputs. It is so small because a tenth of an action's range can upset a balance.


def with_anchor(plain: Blueprint, settings: Settings, task: Task) -> Blueprint:
    """Add the copy, if the run starts from a policy."""
    if not settings.is_anchored:
        return plain
    policy = plain.policy[0]
    blocks = {**plain.blocks, START: Block(plain.blocks[policy].shape, copy_of=policy)}
    moments = {START_MOMENTS: Array((3, task.features))} if settings.standardizes else {}
    return dataclasses.replace(plain, blocks=blocks, arrays={**plain.arrays, **moments})


def _root_mean_square(rows: Floats) -> float:
    """Of the rows' lengths."""
    return math.sqrt(np.vdot(rows, rows) / len(rows))


class Anchor:
    """It fades over so many `updates` of the block `clock`. `read` wraps the copy as the learner wraps its network."""

    def __init__(self, context: Context, clock: Parameters, updates: int, read: Callable[[Network], Network]) -> None:
        self.network = context.target(START).network
        copy: Any = self.network
        if copy.scaling.size:  # The run's statistics move on, and with them the same weights would be another policy.
            copy.scaling = ObservationScaling(context.task.groups)(context.array(START_MOMENTS))
        self._start, self._clock, self._updates = read(self.network), clock, updates

    @property
    def weight(self) -> float:
        """It falls exponentially from 1, and then to 0."""
        done = self._clock.version / self._updates
        return float(_LAST_WEIGHT**done) if done < 1 else 0.0

    @in_python
    def pull_outputs(self, observation: Floats, outputs: Floats, doutputs: Floats) -> None:
        """Add to `doutputs` a pull on an actor's first `outputs`, toward the starting policy's."""
        self._pull(observation, outputs, doutputs, np.asarray)

    @in_python
    def pull_actions(self, observation: Floats, outputs: Floats, doutputs: Floats) -> None:
        """As `pull_outputs`, but it compares their tanh."""
        self._pull(observation, outputs, doutputs, np.tanh)

    def _pull(self, observation: Floats, outputs: Floats, doutputs: Floats, read: Callable[[Floats], Floats]) -> None:
        """The pull matches the rest of the gradient where the outputs have shifted by `_FIRST_SHIFT / weight`."""
        if weight := self.weight:
            columns = outputs.shape[1]
            shift = read(outputs) - read(self._start.forward(observation)[:, :columns])
            doutputs[:, :columns] += weight / _FIRST_SHIFT * _root_mean_square(doutputs) * shift

    @in_python
    def keep_best_action(self, observation: Floats, values: Floats, errors: Floats, dvalues: Floats) -> None:
        """Add to `dvalues` a margin loss that keeps the starting policy's action the highest in `values`.

        Only the order is held, since a cloned network's outputs are no values. The margin is the usual TD error, or
        the action's lead at the start if that is less. With quantiles, `dvalues` has several columns for each action.
        """
        if (weight := self.weight) and (error := _root_mean_square(errors)):
            start = self._start.forward(observation)
            best = np.arange(len(values)), start.argmax(1)
            margins = np.minimum(start[best][:, None] - start, error)
            excess = np.clip(values - values[best][:, None] + margins, 0, error) / error
            excess[best] = -excess.sum(1)
            width = dvalues.shape[1] // values.shape[1]
            dvalues += _FIRST_FORCE * weight * _root_mean_square(dvalues) / math.sqrt(width) * excess.repeat(width, 1)
