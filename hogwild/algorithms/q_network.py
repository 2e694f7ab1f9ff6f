"""What the algorithms that learn a Q-network share: its settings, its update, and acting on it."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from gymnasium.spaces import Discrete
from pydantic import Field

from hogwild.algorithms.exploration import ExplorationSettings
from hogwild.config.settings import Count, Real, Section, Settings
from hogwild.envs.spaces import MOST_JOINT_ACTIONS
from hogwild.errors import InputError
from hogwild.interfaces import Batch, Block, Blueprint, Context, Floats, Network, Perceptron, Progress, Task
from hogwild.kernels.q_learning import q_targets, td_loss
from hogwild.nets.dueling import Dueling
from hogwild.replay.uniform import row_bytes

KERNELS = ("perceptron", "q_learning", "transitions")
_LAG_PER_CROWD, _PERIOD_PER_CROWD = 40, 4  # In updates, for each 8 workers.


class TargetSettings(Section):
    tau: Annotated[Real, Field(gt=0, le=1)] = 0.04
    every: Count = 4
    unit: Literal["updates", "episodes"] = "updates"

    def adapted(self, crowding: float) -> tuple[int, float]:
        """(period, tau) for many workers."""
        if crowding == 1 or self.unit == "episodes":
            return self.every, self.tau
        # A target that moves on before the gradients for it have landed makes the values oscillate.
        period = max(self.every, math.ceil(_LAG_PER_CROWD * crowding * self.tau))
        # Each move evicts it from every core, so frequent ones are merged into one that goes as far.
        merged = max(1, int(_PERIOD_PER_CROWD * crowding / period))
        return period * merged, 1 - (1 - self.tau) ** merged


class QSettings(Settings):
    dueling: bool = False
    loss: Literal["huber", "squared"] = "huber"
    target: TargetSettings = Field(default_factory=TargetSettings)
    exploration: ExplorationSettings = Field(default_factory=ExplorationSettings)


def action_count(settings: Settings, task: Task) -> int:
    if not isinstance(task.action_space, Discrete):
        raise InputError(
            f"{settings.algo} needs discrete actions, but {task.name} has {task.action_space}. "
            f"Use Discrete, or MultiDiscrete with at most {MOST_JOINT_ACTIONS:,} combinations. "
            "For continuous actions, use a3c."
        )
    return int(task.action_space.n)


def _action_values(network: Network, settings: QSettings) -> Network:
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

    def __init__(self, settings: QSettings, context: Context, rows: int, double: bool, counted: bool = True) -> None:
        self.settings, self.double, self.counted = settings, double, counted
        self.parameters = context.parameters("q")
        self.exclusive = context.exclusive()
        self.target = context.target("target")
        self.target_period, self.tau = settings.target.adapted(settings.crowding)
        self.q = _action_values(self.parameters.network, settings)
        self.target_q = _action_values(self.target.network, settings)
        self.dvalues = np.zeros((rows, action_count(settings, context.task)), np.float32)
        # Of the last batch.
        self.targets = np.zeros(rows, np.float32)
        self.values = np.zeros_like(self.dvalues)
        self.loss = 0.0

    def update(self, batch: Batch, chooser: Floats | None = None) -> bool:
        """Returns False if the gradient was too stale to apply.

        Each row bootstraps from the next action that is highest in `chooser`, by default the best one.
        """
        with self.exclusive:
            next_values = self.target_q.forward(batch.next_observation)
            self.parameters.pull()
            if chooser is None:
                chooser = self.q.forward(batch.next_observation) if self.double else next_values
            q_targets(batch.reward, batch.discount, chooser, next_values, self.targets)
            self.values = self.q.forward(batch.observation)
            self.loss = td_loss(self.values, batch.action, self.targets, self.settings.loss == "huber", self.dvalues)
            self.q.backward(self.dvalues)
            if number := self.parameters.apply(self.q.gradient, self.counted):
                self.move_target("updates", number)
        return number is not None

    def move_target(self, unit: str, number: int) -> None:
        # Only one process gets each number, so each move is made once.
        if unit == self.settings.target.unit and number % self.target_period == 0:
            self.target.track(self.parameters, self.tau)


class QAgent:
    """Acts ε-greedily. A subclass observes and learns."""

    def __init__(self, settings: QSettings, context: Context, learner: QLearner) -> None:
        self.context, self.learner, self.schedule = context, learner, settings.exploration
        self.policy = EpsilonGreedy(learner.q, action_count(settings, context.task), settings.exploration.start)
        self.rng = random.Random(context.seed("exploration"))

    def advance(self, progress: Progress) -> None:
        self.policy.epsilon = self.schedule.rate(progress, self.context.rank)
        self.context.record("exploration", self.policy.epsilon)

    def act(self, observation: Floats) -> int:
        return self.policy.sample(observation, self.rng)

    def end_episode(self, number: int) -> None:
        self.learner.move_target("episodes", number)


def q_blueprint(settings: QSettings, task: Task, transitions: int) -> Blueprint:
    """For workers that keep this many transitions between them."""
    outputs = action_count(settings, task) + settings.dueling
    shape = Perceptron(task.observation_size, settings.network.hidden, outputs, settings.network.activation)
    return Blueprint(
        blocks={"q": Block(shape, settings.optimizer), "target": Block(shape, copy_of="q")},
        policy=("q",),
        gauges=("loss", "exploration"),
        private_bytes=transitions * row_bytes(task.observation_size),
        kernels=KERNELS,
    )


def q_actor(settings: QSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
    q = _action_values(networks["q"], settings)
    return EpsilonGreedy(q, action_count(settings, task), min(settings.exploration.end))
