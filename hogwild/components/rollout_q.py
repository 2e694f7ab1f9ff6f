"""What n-step Q-learning and Sarsa share: a Q-network that learns from rollouts, and replays nothing."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field

from hogwild.buffers.uniform import UniformReplay, row_bytes
from hogwild.components.epsilon_greedy import Explorer
from hogwild.components.q_network import QSettings, action_values, q_blueprint
from hogwild.components.q_regression import QRegression
from hogwild.components.targets import TargetUpdater
from hogwild.config.declarations import TIMED
from hogwild.config.settings import Count, SharedRMSprop
from hogwild.interfaces import Batch, Blueprint, Context, Floats, Progress, Task, Transitions
from hogwild.kernels.cells import count_round
from hogwild.kernels.jit import Ints
from hogwild.tape import cell, when

_FINAL_RATES = 0.01, 0.5  # The lowest and the highest of Mnih et al. 2016.


class RolloutQSettings(QSettings):
    optimizer: SharedRMSprop = Field(default_factory=SharedRMSprop)
    rollout_steps: Annotated[Count, TIMED] = 5
    """A rollout has this many steps of one environment."""


class RolloutQAgent(ABC):
    """Learns once from each batch of rollouts. A return is `n_step` long, unless its rollout or episode ends first."""

    def __init__(self, settings: RolloutQSettings, context: Context, n_step: int) -> None:
        envs, self._length, self._time = settings.envs_per_worker, settings.rollout_steps, cell(0)
        rows = envs * self._length
        self.buffer = UniformReplay(rows, context.task.observation_size, rows, settings.gamma, n_step, 0, envs)
        batch = self.buffer.batch
        self.learner = QRegression(settings, context, batch.observation, batch.action, self.buffer.weights)
        self.target_q = action_values(context.target("target").network, settings, context.task)
        self.target_updater = TargetUpdater(settings.target, settings.crowding, context, {"target": "q"})
        self.policy = Explorer(self.learner.q, settings, context)

    @abstractmethod
    def update(self, batch: Batch) -> None: ...

    def advance(self, progress: Progress) -> None:
        self.policy.advance(progress)

    def act(self, observation: Floats, out: Ints) -> None:
        self.policy.act(observation, out)

    def observe(self, step: Transitions) -> None:
        self.buffer.extend(step)
        when(count_round(self._time, self._length), self._end_rollouts)

    def _end_rollouts(self) -> None:
        when(self.buffer.added, self._learn)  # It has nothing if every step was a reset.

    def _learn(self) -> None:
        batch = self.buffer.drain()
        with self.learner.exclusive:
            self.update(batch)
        self.learner.parameters.pull()  # To act with.

    def end_episode(self, number: int) -> None:
        self.target_updater.after_episode(number)


def rollout_blueprint(settings: RolloutQSettings, task: Task) -> Blueprint:
    """Each worker ends at an exploration rate of its own, which stands in for the variety of a replay buffer."""
    rates = np.geomspace(*_FINAL_RATES, settings.workers) if settings.workers > 1 else [0.1]
    transitions = 2 * settings.workers * settings.envs_per_worker * settings.rollout_steps
    plain = q_blueprint(settings, task)
    return dataclasses.replace(
        plain,
        kernels=(*(plain.kernels or ()), "minibatches"),
        private_bytes=transitions * row_bytes(task.observation_size),
        defaults={"exploration.end": [float(f"{rate:.4g}") for rate in rates]},
    )
