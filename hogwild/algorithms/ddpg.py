"""Deep deterministic policy gradient (Lillicrap et al. 2016), and TD3 (Fujimoto, van Hoof and Meger 2018).

TD3 is DDPG with twin critics, a smoothed target action and a delayed actor, each of which is a setting.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from pydantic import Field

from hogwild.components.deterministic import (
    ActionNoise,
    DeterministicSettings,
    deterministic_blueprint,
    propose,
)
from hogwild.components.off_policy import OffPolicyAgent, SoftTargetSettings, bounded_box
from hogwild.components.policies import BatchPolicy, Bounds
from hogwild.config.settings import Count, NonNegative
from hogwild.interfaces import Blueprint, Context, Doubles, Floats, Frozen, Progress, Task, Transitions
from hogwild.kernels.randomness import State
from hogwild.kernels.squashing import fill_normal, squash, squash_gradient
from hogwild.nets.masked import masked
from hogwild.tape import recordable, unless, when


class DDPGSettings(DeterministicSettings):
    pass


class DelayedTargetSettings(SoftTargetSettings):
    every: Count = 2


class TD3Settings(DDPGSettings):
    twin_critics: bool = True
    target_noise: NonNegative = 0.2
    policy_delay: Count = 2
    target: DelayedTargetSettings = Field(default_factory=DelayedTargetSettings)


class DeterministicAgent(OffPolicyAgent):
    """DDPG's update, for actions that are points of so many numbers within ±1."""

    def __init__(self, settings: DeterministicSettings, context: Context, size: int) -> None:
        super().__init__(settings, context, size, ("actor", *settings.critics))
        self.settings, self.noise = settings, ActionNoise(settings, context, size)
        self.actor = masked(self.parameters.network, context.task, per_action=False)
        self.target_actor = masked(context.target("actor_target").network, context.task, per_action=False)
        self.proposed, self.smoothing, self.doutputs = np.zeros((3, settings.batch_size, size), np.float32)

    def advance(self, progress: Progress) -> None:
        self.noise.advance(progress)
        super().advance(progress)

    def explore(self, observation: Floats) -> None:
        self.noise.explore(self.actor.infer(observation), self.random_state, self.action)

    def observe(self, step: Transitions) -> None:
        self.noise.observe(step)
        super().observe(step)

    def learn(self) -> None:
        batch = self.sample()
        with self.exclusive:
            self.parameters.pull()
            number = self.critics.fit(batch, self.next_values(batch.next_observation))
            when(self.actor_is_due(), self.improve, batch.observation)
            self.target_updater.after_update(number)
        self.update_priorities()

    def next_values(self, observation: Floats) -> Floats:
        """The target critics' value of the target actor's action."""
        return self.critics.target_values(self.critics.pair(observation, self.target_actions(observation)))

    def target_actions(self, observation: Floats) -> Floats:
        """The target actor's, smoothed by any `target_noise`."""
        deviation, limit = self.settings.target_noise, self.settings.target_noise_clip
        if deviation:
            fill_normal(self.random_state, self.smoothing)
        squash(self.target_actor.forward(observation), self.smoothing, deviation, limit, self.proposed)
        return self.proposed

    def improve(self, observation: Floats) -> None:
        """The deterministic policy gradient: move the actor's actions up the first critic's slope."""
        outputs = self.actor.forward(observation)
        squash(outputs, self.smoothing, 0, 0, self.proposed)
        slope = self.critics.slope(observation, self.proposed, of_lower=False)
        squash_gradient(outputs, self.proposed, slope, self.settings.output_penalty, self.doutputs)
        if self.anchor:
            self.anchor.pull_actions(observation, outputs, self.doutputs)
        self.actor.backward(self.doutputs)
        self.parameters.apply(self.actor.gradient)


@recordable
class DDPGAgent(DeterministicAgent):
    def __init__(self, settings: DDPGSettings, context: Context) -> None:
        self.bounds = Bounds(bounded_box(settings, context.task))
        super().__init__(settings, context, self.bounds.size)

    def act(self, observation: Floats, out: Doubles) -> None:
        unless(self.warm_up.draw(self.action), self.explore, observation)
        self.bounds.scale(self.action, out)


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
