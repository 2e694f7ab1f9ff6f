"""Deep Q-learning (Mnih et al. 2015), with double Q-learning, a dueling head and n-step returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from hogwild.algorithms.q_network import EpsilonGreedy, QAgent, QLearner, QSettings, q_actor, q_blueprint
from hogwild.config.settings import Count, Section, Whole
from hogwild.interfaces import Blueprint, Context, Floats, Network, Progress, Task
from hogwild.replay import shelves
from hogwild.replay.uniform import UniformReplay, row_bytes


class ReplaySettings(Section):
    capacity: Count = 100_000


class DQNSettings(QSettings):
    batch_size: Count = 64
    update_every: Count = 2
    learning_starts: Whole = 1000
    n_step: Count = 3
    double: bool = True
    replay: ReplaySettings = Field(default_factory=ReplaySettings)

    @model_validator(mode="after")
    def _check_capacity(self) -> Self:
        least = self.workers * max(self.batch_size, self.n_step * self.envs_per_worker)
        if self.replay.capacity < least:
            raise ValueError(
                "replay.capacity is divided among the workers, and each needs room for a batch and for its returns. "
                f"Raise it from {self.replay.capacity} to at least {least}"
            )
        return self


class DQNAgent(QAgent):
    def __init__(self, settings: DQNSettings, context: Context) -> None:
        super().__init__(settings, context, QLearner(settings, context, settings.batch_size, settings.double))
        self.settings = settings
        self.replay = UniformReplay(
            settings.replay.capacity // settings.workers,
            context.task.observation_size,
            settings.batch_size,
            settings.gamma,
            settings.n_step,
            context.seed("replay"),
            settings.envs_per_worker,
            shelves.fetch(settings, context, "replay"),
        )
        context.on_finish(self.shelve)
        # Each worker fills its own buffer with its share of the warm-up before it learns. One that joins a run late
        # waits for a batch at least, since a few transitions over and over would undo what has been learned.
        warm_up = max(settings.learning_starts // settings.workers, settings.batch_size * (context.steps() > 0))
        full = len(self.replay) == len(self.replay.rows)
        self.steps_to_update = max(0 if full else warm_up - len(self.replay), settings.update_every)

    def shelve(self) -> None:
        self.replay.shelve()

    def advance(self, progress: Progress) -> None:
        super().advance(progress)
        self.shelve()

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


class DQN:
    settings_class = DQNSettings

    def blueprint(self, settings: DQNSettings, task: Task) -> Blueprint:
        each, width = settings.replay.capacity // settings.workers, row_bytes(task.observation_size) // 4
        plain = q_blueprint(settings, task, settings.replay.capacity)
        return dataclasses.replace(plain, arrays=shelves.declare(settings, each, replay=width))

    def agent(self, settings: DQNSettings, context: Context) -> DQNAgent:
        return DQNAgent(settings, context)

    def actor(self, settings: DQNSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return q_actor(settings, task, networks)
