"""PQN (Gallici et al. 2024): Q(λ) on the rollouts of many environments, with no replay and no target network.

Layer norm keeps the values stable in place of those two.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hogwild.buffers.rollouts import Minibatches, RolloutBuffer, Steps, rollout_bytes
from hogwild.components.epsilon_greedy import EpsilonGreedy, Explorer
from hogwild.components.q_network import ValueSettings, value_blueprint
from hogwild.components.q_regression import QRegression
from hogwild.components.state_values import StateValues
from hogwild.config.declarations import TIMED
from hogwild.config.settings import MAX_WORKERS, Count, Fraction, NetworkSettings, OptimizerSettings, Positive
from hogwild.interfaces import Blueprint, Context, Floats, Network, Progress, Task, Transitions
from hogwild.kernels.jit import Ints
from hogwild.kernels.returns import gae, note_values, read_batch
from hogwild.tape import recordable, unless, when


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


@recordable
class PQNAgent:
    """Its targets come from the values that it acted on, so they cost no further pass over the rollouts."""

    def __init__(self, settings: PQNSettings, context: Context) -> None:
        self.settings = settings
        envs, size = settings.envs_per_worker, context.task.observation_size
        self.buffer = RolloutBuffer(envs, settings.rollout_steps, size, 1, settings.gamma)
        rollouts = self.buffer.rollouts
        self.whole = Steps.of(rollouts.observations, rollouts.steps)
        seed = context.seed("minibatches")
        self.minibatches = Minibatches(self.whole, envs, settings.batch_size, settings.epochs, seed)
        observations = self.minibatches.batch.observations
        action, weights = np.zeros(len(observations), np.int64), np.zeros(len(observations), np.float32)
        self.learner = QRegression(settings, context, observations, action, weights)
        self.policy = Explorer(self.learner.q, settings, context)
        self.best_values = np.zeros((len(rollouts.steps), 1), np.float32)
        self.values = StateValues(rollouts, lambda final, row: self.learner.q.predict(final))

    def advance(self, progress: Progress) -> None:
        self.policy.advance(progress)

    def act(self, observation: Floats, out: Ints) -> None:
        values = self.learner.q.infer(observation)
        self.policy.choose(values, out)
        note_values(values, out, self.buffer.time, self.whole.steps, self.best_values)

    def observe(self, step: Transitions) -> None:
        when(self.buffer.extend(step), self.set_targets, step)

    def set_targets(self, last: Transitions) -> None:
        """Q(λ)'s return is GAE's, with the best action's value as the state's."""
        whole, settings = self.whole, self.settings
        values = self.learner.q.infer(last.next_observation)
        note_values(values, last.action, settings.rollout_steps, whole.steps, self.best_values)
        before, after = self.values.read(self.best_values)
        gae(self.learner.rewards, whole.steps, before, after, settings.q_lambda, whole.targets, whole.advantages)
        self.minibatches.begin()

    def updates_due(self) -> int:
        return self.minibatches.take_due()

    def learn(self) -> None:
        self.minibatches.deal(self.update)

    def update(self, batch: Steps) -> None:
        learner, rows = self.learner, len(batch.steps)
        read_batch(batch.steps, batch.targets, batch.share, learner.action, learner.targets, learner.weights)
        with learner.exclusive:
            learner.parameters.pull()
            learner.fit(rows)
        unless(self.minibatches.left, learner.parameters.pull)  # To act with.

    def end_episode(self, number: int) -> None:
        pass


class PQN:
    settings_class = PQNSettings

    def blueprint(self, settings: PQNSettings, task: Task) -> Blueprint:
        each = rollout_bytes(settings.rollout_steps, task.observation_size, 1)
        return dataclasses.replace(
            value_blueprint(settings, task),
            private_bytes=settings.workers * settings.envs_per_worker * each,
            kernels=("perceptron", "q_learning", "returns", "minibatches"),
            updates_in_a_row=settings.epochs > 1
            or settings.batch_size < settings.rollout_steps * settings.envs_per_worker,
            bfloat16_batch=settings.batch_size,
        )

    def agent(self, settings: PQNSettings, context: Context) -> PQNAgent:
        return PQNAgent(settings, context)

    def actor(self, settings: PQNSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return EpsilonGreedy(settings, task, networks)
