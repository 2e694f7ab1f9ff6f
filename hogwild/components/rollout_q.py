"""What n-step Q-learning and Sarsa share: a Q-network that learns from rollouts, and replays nothing."""

from __future__ import annotations

import dataclasses
from typing import Annotated

import numpy as np
from pydantic import Field

from hogwild.buffers.uniform import UniformReplay, row_bytes
from hogwild.components.q_network import QLearner, QSettings, q_blueprint
from hogwild.config.declarations import TIMED
from hogwild.config.settings import Count, SharedRMSprop
from hogwild.interfaces import Blueprint, Context, Floats, Task, Transitions

_FINAL_RATES = 0.01, 0.5  # The lowest and the highest of Mnih et al. 2016.


class RolloutQSettings(QSettings):
    optimizer: SharedRMSprop = Field(default_factory=SharedRMSprop)
    rollout_steps: Annotated[Count, TIMED] = 5
    """A rollout has this many steps of one environment."""


class RolloutLearner:
    """Learns once from each batch of rollouts. A return is `n_step` long, unless its rollout or episode ends first."""

    def __init__(self, settings: RolloutQSettings, context: Context, n_step: int, double: bool) -> None:
        envs, self._length = settings.envs_per_worker, settings.rollout_steps
        rows = envs * self._length
        self.learner = QLearner(settings, context, rows, double)
        self.buffer = UniformReplay(rows, context.task.observation_size, rows, settings.gamma, n_step, 0, envs)
        self._context, self._time = context, 0

    def extend(self, step: Transitions) -> bool:
        """Add a step to each rollout, and return whether it is time to update."""
        self.buffer.extend(step)
        self._time = (self._time + 1) % self._length
        return not self._time and self.buffer.added > 0

    def update(self, chooser: Floats | None = None) -> None:
        """`chooser` is as in `QLearner.measure`, with a row for each transition in the buffer."""
        self.learner.update(self.buffer.drain(), chooser)
        self.learner.parameters.pull()  # To act with.
        self._context.record("loss", self.learner.loss)


def rollout_blueprint(settings: RolloutQSettings, task: Task) -> Blueprint:
    """Each worker ends at an exploration rate of its own, which stands in for the variety of a replay buffer."""
    rates = np.geomspace(*_FINAL_RATES, settings.workers) if settings.workers > 1 else [0.1]
    transitions = 2 * settings.workers * settings.envs_per_worker * settings.rollout_steps
    return dataclasses.replace(
        q_blueprint(settings, task),
        private_bytes=transitions * row_bytes(task.observation_size),
        defaults={"exploration.end": [float(f"{rate:.4g}") for rate in rates]},
    )
