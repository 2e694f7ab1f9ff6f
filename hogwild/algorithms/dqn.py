"""Deep Q-learning (Mnih et al. 2015), with double Q-learning, a dueling head and n-step returns."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from gymnasium.spaces import Discrete
from pydantic import Field, model_validator

from hogwild.algorithms.exploration import ExplorationSettings
from hogwild.config.settings import Count, Real, Section, Settings, Whole
from hogwild.errors import InputError
from hogwild.interfaces import Batch, Block, Blueprint, Context, Floats, Network, Perceptron, Progress, Task
from hogwild.kernels.q_learning import q_targets, td_loss
from hogwild.nets.dueling import Dueling
from hogwild.replay.uniform import UniformReplay, row_bytes

KERNELS = ("perceptron", "q_learning", "transitions")


class ReplaySettings(Section):
    capacity: Count = 100_000


class TargetSettings(Section):
    tau: Annotated[Real, Field(gt=0, le=1)] = 0.04
    every: Count = 4
    unit: Literal["updates", "episodes"] = "updates"


class DQNSettings(Settings):
    batch_size: Count = 64
    update_every: Count = 2
    learning_starts: Whole = 1000
    n_step: Count = 3
    double: bool = True
    dueling: bool = False
    loss: Literal["huber", "squared"] = "huber"
    replay: ReplaySettings = Field(default_factory=ReplaySettings)
    target: TargetSettings = Field(default_factory=TargetSettings)
    exploration: ExplorationSettings = Field(default_factory=ExplorationSettings)

    @model_validator(mode="after")
    def _check_capacity(self) -> Self:
        least = self.workers * max(self.batch_size, self.n_step)
        if self.replay.capacity < least:
            raise ValueError(
                "replay.capacity is divided among the workers, and each needs room for a batch. "
                f"Raise it from {self.replay.capacity} to at least {least}"
            )
        return self


def action_count(settings: Settings, task: Task) -> int:
    if not isinstance(task.action_space, Discrete):
        raise InputError(
            f"{settings.algo} needs discrete actions, but {task.name} has {task.action_space}. "
            "Use an environment whose action space is Discrete, such as LunarLander-v3."
        )
    return int(task.action_space.n)


def _action_values(network: Network, settings: DQNSettings) -> Network:
    return Dueling(network) if settings.dueling else network


class EpsilonGreedy:
    """The policy of a Q-network."""

    def __init__(self, q: Network, actions: int, epsilon: float) -> None:
        self.q, self.actions, self.epsilon = q, actions, epsilon

    def best(self, observation: Floats) -> int:
        return int(self.q.predict(observation).argmax())

    def sample(self, observation: Floats, rng: random.Random) -> int:
        return rng.randrange(self.actions) if rng.random() < self.epsilon else self.best(observation)


class QLearner:
    """Updates the global Q-network from batches, and moves its target. `counted` is as in `Parameters.apply`."""

    def __init__(self, settings: DQNSettings, context: Context, counted: bool = True) -> None:
        self.settings, self.counted = settings, counted
        self.parameters = context.parameters("q")
        self.target = context.target("target")
        self.q = _action_values(self.parameters.network, settings)
        self.target_q = _action_values(self.target.network, settings)
        self.dvalues = np.zeros((settings.batch_size, action_count(settings, context.task)), np.float32)
        # Of the last batch.
        self.targets = np.zeros(settings.batch_size, np.float32)
        self.values = np.zeros_like(self.dvalues)
        self.loss = 0.0

    def update(self, batch: Batch) -> bool:
        """Returns False if the gradient was too stale to apply."""
        next_values = self.target_q.forward(batch.next_observation)
        self.parameters.pull()
        chooser = self.q.forward(batch.next_observation) if self.settings.double else next_values
        q_targets(batch.reward, batch.discount, chooser, next_values, self.targets)
        self.values = self.q.forward(batch.observation)
        self.loss = td_loss(self.values, batch.action, self.targets, self.settings.loss == "huber", self.dvalues)
        self.q.backward(self.dvalues)
        if number := self.parameters.apply(self.q.gradient, self.counted):
            self.move_target("updates", number)
        return number is not None

    def move_target(self, unit: str, number: int) -> None:
        # Only one process gets each number, so the period is the same however many there are.
        rule = self.settings.target
        if unit == rule.unit and number % rule.every == 0:
            self.target.track(self.parameters, rule.tau)


class DQNAgent:
    def __init__(self, settings: DQNSettings, context: Context) -> None:
        self.settings = settings
        self.context = context
        self.learner = QLearner(settings, context)
        self.policy = EpsilonGreedy(self.learner.q, action_count(settings, context.task), settings.exploration.start)
        self.rng = random.Random(context.seed("exploration"))
        self.replay = UniformReplay(
            settings.replay.capacity // settings.workers,
            context.task.observation_size,
            settings.batch_size,
            settings.gamma,
            settings.n_step,
            context.seed("replay"),
        )
        # Each worker fills its own buffer with its share of the warm-up before it learns.
        self.steps_to_update = max(settings.learning_starts // settings.workers, settings.update_every)

    def advance(self, progress: Progress) -> None:
        self.policy.epsilon = self.settings.exploration.rate(progress, self.context.rank)
        self.context.record("exploration", self.policy.epsilon)

    def act(self, observation: Floats) -> int:
        return self.policy.sample(observation, self.rng)

    def observe(
        self,
        observation: Floats,
        action: int,
        reward: float,
        next_observation: Floats,
        terminated: bool,
        truncated: bool,
    ) -> None:
        self.replay.add(observation, action, reward, next_observation, terminated, truncated)
        self.steps_to_update -= 1
        if not self.steps_to_update:
            self.steps_to_update = self.settings.update_every
            self.learn()

    def learn(self) -> bool:
        applied = self.learner.update(self.replay.sample())
        self.context.record("loss", self.learner.loss)
        return applied

    def end_episode(self, number: int) -> None:
        self.learner.move_target("episodes", number)


class DQN:
    settings_class = DQNSettings

    def blueprint(self, settings: DQNSettings, task: Task) -> Blueprint:
        outputs = action_count(settings, task) + settings.dueling
        shape = Perceptron(task.observation_size, settings.network.hidden, outputs, settings.network.activation)
        return Blueprint(
            blocks={"q": Block(shape, settings.optimizer), "target": Block(shape, copy_of="q")},
            policy=("q",),
            gauges=("loss", "exploration"),
            private_bytes=settings.replay.capacity * row_bytes(task.observation_size),
            kernels=KERNELS,
        )

    def agent(self, settings: DQNSettings, context: Context) -> DQNAgent:
        return DQNAgent(settings, context)

    def actor(self, settings: DQNSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        q = _action_values(networks["q"], settings)
        return EpsilonGreedy(q, action_count(settings, task), min(settings.exploration.end))
