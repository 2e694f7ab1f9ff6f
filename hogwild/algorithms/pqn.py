"""PQN (Gallici et al. 2024): Q(λ) on the rollouts of many environments, with no replay and no target network.

Layer norm keeps the values stable in place of those two.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hogwild.buffers.rollouts import Minibatches, RolloutBuffer, rollout_bytes
from hogwild.components.q_network import EpsilonGreedy, QRegression, ValueSettings, q_actor, value_blueprint
from hogwild.config.declarations import TIMED
from hogwild.config.settings import MAX_WORKERS, Count, Fraction, NetworkSettings, OptimizerSettings, Positive
from hogwild.interfaces import Blueprint, Context, Floats, Network, Progress, Task, Transitions
from hogwild.kernels import randomness, returns
from hogwild.kernels.jit import Ints
from hogwild.kernels.returns import ACTION, LIVE


class NormalizedNetworkSettings(NetworkSettings):
    layer_norm: bool = True


class PQNOptimizerSettings(OptimizerSettings):
    clip_norm: Positive | None = 10.0


class PQNSettings(ValueSettings):
    network: NormalizedNetworkSettings = Field(default_factory=NormalizedNetworkSettings)
    optimizer: PQNOptimizerSettings = Field(default_factory=PQNOptimizerSettings)
    envs_per_worker: Count = Field(default=16, le=MAX_WORKERS)
    loss: Literal["huber", "squared"] = "squared"
    rollout_steps: Annotated[Count, TIMED] = 32
    """A rollout has this many steps of one environment."""
    q_lambda: Fraction = 0.65
    """The λ of Q(λ) gives one-step targets at 0, and the return to the rollout's end at 1."""
    epochs: Annotated[Count, TIMED] = 2
    """A worker makes up to this many passes over its rollouts."""
    batch_size: Annotated[Count, TIMED] = 64
    """An update learns from this many transitions."""

    def for_many_workers(self, fixed: frozenset[str]) -> dict[str, object]:
        return super().for_many_workers(fixed) | {"envs_per_worker": self.envs_shared_out(fixed)}


class PQNAgent:
    """Its targets come from the values that it acted on, so they cost no further pass over the rollouts."""

    def __init__(self, settings: PQNSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        envs, length = settings.envs_per_worker, settings.rollout_steps
        self.learner = QRegression(settings, context, settings.batch_size)
        self.policy = EpsilonGreedy(self.learner.q, settings, context.task)
        self.random_state = randomness.seeded(context.seed("exploration"))
        self.buffer = RolloutBuffer(envs, length, context.task.observation_size, 1, settings.gamma)
        self.minibatches = Minibatches(self.buffer.rollouts, settings.batch_size, context.seed("minibatches"))
        # Each is [environment, step], and a view of the rollouts' rows.
        self._actions = self.buffer.rollouts.steps[:, ACTION].reshape(envs, length + 1)
        self._best_values = np.zeros((envs, length + 1), np.float32)
        self._values, self._next_values, self._advantages, self.targets = np.zeros((4, self._actions.size), np.float32)
        self._truncated = np.zeros(self._actions.size, np.int64)
        self._updates: Iterator[tuple[Floats, ...]] = iter(())
        self._due = self._left = 0

    def advance(self, progress: Progress) -> None:
        self.policy.advance(progress, self.context)

    def act(self, observation: Floats, out: Ints) -> None:
        values = self.learner.q.infer(observation)
        self.policy.sample_from(values, self.random_state, out)
        self._actions[:, self.buffer.time] = out
        self._best_values[:, self.buffer.time] = values.max(1)

    def observe(self, step: Transitions) -> None:
        if not self.buffer.extend(step):
            return
        self._best_values[:, -1] = self.learner.q.infer(step.next_observation).max(1)
        self._find_targets()
        rows = np.flatnonzero(self.buffer.rollouts.steps[:, LIVE])
        self._updates = self._minibatches(rows)
        self._due = self._left = self.settings.epochs * math.ceil(len(rows) / self.settings.batch_size)

    def _find_targets(self) -> None:
        """Q(λ)'s return is GAE's, with the best action's value as the state's."""
        _, finals, steps = self.buffer.rollouts
        estimates = self._values, self._next_values
        count = returns.split_values(steps, self._best_values.reshape(-1, 1), *estimates, self._truncated)
        for row in self._truncated[:count].tolist():
            self._next_values[row] = self.learner.q.predict(finals[row]).max()
        on_policy, rewards, decay = self.targets[:0], self.context.reward_scaling, self.settings.q_lambda
        returns.v_trace(rewards, steps, *estimates, on_policy, decay, 1, 1, self.targets, self._advantages)

    def _minibatches(self, rows: Ints) -> Iterator[tuple[Floats, ...]]:
        for _ in range(self.settings.epochs):
            yield from self.minibatches.epoch(self.buffer.rollouts, rows, self._advantages, self.targets)

    def updates_due(self) -> int:
        due, self._due = self._due, 0
        return due

    def learn(self) -> None:
        observation, steps, _, targets = next(self._updates)
        learner, action = self.learner, steps[:, ACTION].astype(np.int64)
        with learner.exclusive:
            learner.parameters.pull()
            learner.targets[: len(targets)] = targets
            learner.compare(observation, action)
            learner.descend(observation, action)
        self.context.record("loss", learner.loss)
        self._left -= 1
        if not self._left:
            learner.parameters.pull()  # To act with.

    def end_episode(self, number: int) -> None:
        pass


class PQN:
    settings_class = PQNSettings

    def blueprint(self, settings: PQNSettings, task: Task) -> Blueprint:
        each = 3 * rollout_bytes(settings.rollout_steps, task.observation_size, 1) // 2  # With the minibatches.
        return dataclasses.replace(
            value_blueprint(settings, task),
            private_bytes=settings.workers * settings.envs_per_worker * each,
            kernels=("perceptron", "q_learning", "returns"),
            bursts=settings.epochs > 1 or settings.batch_size < settings.rollout_steps * settings.envs_per_worker,
            bfloat16_batch=settings.batch_size,
        )

    def agent(self, settings: PQNSettings, context: Context) -> PQNAgent:
        return PQNAgent(settings, context)

    def actor(self, settings: PQNSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return q_actor(settings, task, networks)
