"""Deep deterministic policy gradient (Lillicrap et al. 2016), and TD3 (Fujimoto, van Hoof and Meger 2018).

TD3 is DDPG with twin critics, a smoothed target action and a delayed actor, each of which is a setting.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from pydantic import Field

from hogwild.components.deterministic import (
    ActionNoise,
    DeterministicLearner,
    DeterministicSettings,
    deterministic_blueprint,
    propose,
)
from hogwild.components.off_policy import SoftTargetSettings, WarmUp, bounded_box
from hogwild.components.policies import BatchPolicy, Bounds
from hogwild.components.replaying import UpdateSchedule
from hogwild.config.settings import Count, NonNegative
from hogwild.interfaces import Blueprint, Context, Doubles, Floats, Frozen, Progress, Task, Transitions
from hogwild.kernels.randomness import State


class DDPGSettings(DeterministicSettings):
    pass


class DelayedTargetSettings(SoftTargetSettings):
    every: Count = 2


class TD3Settings(DDPGSettings):
    twin_critics: bool = True
    target_noise: NonNegative = 0.2
    policy_delay: Count = 2
    target: DelayedTargetSettings = Field(default_factory=DelayedTargetSettings)


class DDPGAgent:
    def __init__(self, settings: DDPGSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        self.bounds = Bounds(bounded_box(settings, context.task))
        size = self.bounds.size
        self.learner = DeterministicLearner(settings, context, size, self.bootstrap)
        self.critics, self.replay = self.learner.critics, self.learner.replay
        self.warm_up, self.noise = WarmUp(settings, context), ActionNoise(settings, context, size)
        self.schedule = UpdateSchedule(settings, context, self.replay, settings.gradient_steps)
        self.action = np.zeros((settings.envs_per_worker, size), np.float32)  # The latest, within ±1.

    def advance(self, progress: Progress) -> None:
        self.noise.advance(progress)
        self.replay.advance(progress.steps, self.context.budget_used())
        self.replay.commit()

    def act(self, observation: Floats, out: Doubles) -> None:
        if not self.warm_up.draw(self.action):
            self.noise.explore(self.learner.actor.infer(observation), self.learner.random_state, self.action)
        self.bounds.scale(self.action, out)

    def observe(self, step: Transitions) -> None:
        self.noise.observe(step)
        self.schedule.count(self.replay.extend(step, self.action))

    def updates_due(self) -> int:
        return self.schedule.updates_due()

    def bootstrap(self, observation: Floats) -> Floats:
        """[rows, 1]: the target critics' value of the target actor's action."""
        return self.critics.target_values(self.critics.pair(observation, self.learner.target_actions(observation)))

    def learn(self) -> None:
        self.learner.learn()

    def end_episode(self, number: int) -> None:
        self.learner.target_updater.move("episodes", number)


class DDPGActor(BatchPolicy):
    def __init__(self, settings: DDPGSettings, task: Task, networks: Frozen) -> None:
        super().__init__(task)
        self._settings, self._network = settings, networks["actor"]
        self._bounds = Bounds(bounded_box(settings, task))

    def best_actions(self, observation: Floats, out: Doubles) -> None:
        self._bounds.scale(propose(self._settings, self._network, observation), out)

    def sample_actions(self, observation: Floats, random_state: State, out: Doubles) -> None:
        self._bounds.scale(propose(self._settings, self._network, observation, random_state), out)


class DDPG:
    def __init__(self, settings_class: type[DDPGSettings] = DDPGSettings) -> None:
        self.settings_class = settings_class

    def blueprint(self, settings: DDPGSettings, task: Task) -> Blueprint:
        plain = deterministic_blueprint(settings, task, bounded_box(settings, task).low.size)
        return dataclasses.replace(plain, bfloat16_batch=settings.batch_size)

    def agent(self, settings: DDPGSettings, context: Context) -> DDPGAgent:
        return DDPGAgent(settings, context)

    def actor(self, settings: DDPGSettings, task: Task, networks: Frozen) -> DDPGActor:
        return DDPGActor(settings, task, networks)
