"""The deterministic actor of DDPG, TD3 and Wolpertinger: its action is the tanh of its outputs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hogwild.components.exploration import ExplorationSettings, Rates
from hogwild.components.off_policy import Critics, OffPolicyLearner, OffPolicySettings, off_policy_blueprint
from hogwild.config.declarations import when, when_on
from hogwild.config.settings import Fraction, NonNegative, Real
from hogwild.interfaces import Block, Blueprint, Context, Floats, Network, Progress, Task, Transitions
from hogwild.kernels import randomness
from hogwild.kernels.squashing import fill_normal, squash, squash_gradient
from hogwild.nets.masked import masked


class NoiseSettings(ExplorationSettings):
    """The schedule is that of the noise's standard deviation."""

    start: Fraction = 0.2
    end: Rates = (0.1,)
    noise: Literal["gaussian", "ornstein-uhlenbeck"] = "gaussian"
    """The noise is `gaussian` or `ornstein-uhlenbeck`."""
    theta: Annotated[Real, Field(gt=0, le=1), when("exploration.noise", "ornstein-uhlenbeck")] = 0.15
    """This share of Ornstein-Uhlenbeck noise fades at each step."""


class DeterministicSettings(OffPolicySettings):
    twin_critics: bool = False
    target_noise: NonNegative = 0.0
    """The noise on the target's action has this deviation."""
    target_noise_clip: Annotated[NonNegative, when_on("target_noise")] = 0.5
    """The noise on the target's action is clipped at this size."""
    output_penalty: NonNegative = 0.01
    """The squares of the actor's outputs have this weight in the loss, which keeps it from saturating."""
    exploration: NoiseSettings = Field(default_factory=NoiseSettings)


class ActionNoise:
    """Explores with Gaussian noise, or with an Ornstein-Uhlenbeck process for each environment and episode."""

    def __init__(self, settings: DeterministicSettings, context: Context, size: int) -> None:
        self._schedule, self._context = settings.exploration, context
        self._deviation = settings.exploration.start
        self._memory = 0 if settings.exploration.noise == "gaussian" else 1 - settings.exploration.theta
        self._draw, self._drift = np.zeros((2, settings.envs_per_worker, size), np.float32)

    def advance(self, progress: Progress) -> None:
        self._deviation = self._schedule.rate(progress, self._context.rank, self._context.budget_used())
        self._context.record("exploration", self._deviation)

    def explore(self, outputs: Floats, random_state: randomness.State, action: Floats) -> None:
        noise = self._draw
        fill_normal(random_state, noise)
        if self._memory:
            noise = self._drift = self._memory * self._drift + noise
        squash(outputs, noise, self._deviation, math.inf, action)

    def observe(self, step: Transitions) -> None:
        if self._memory:
            self._drift[step.terminated | step.truncated | ~step.valid] = 0


class DeterministicLearner(OffPolicyLearner):
    def __init__(
        self, settings: DeterministicSettings, context: Context, size: int, bootstrap: Callable[[Floats], Floats]
    ) -> None:
        """`size` is an action's. `bootstrap` gives the value of each next observation, as [rows, 1]."""
        super().__init__(settings, context, Critics(settings, context, size), size, ("actor", *settings.critics))
        self._settings, self._bootstrap = settings, bootstrap
        self.actor = masked(self.parameters.network, context.task, per_action=False)
        self._target_actor = masked(context.target("actor_target").network, context.task, per_action=False)
        self._actions, self._noise, self._doutputs = np.zeros((3, settings.batch_size, size), np.float32)

    def target_actions(self, observation: Floats) -> Floats:
        """The target actor's, smoothed by any `target_noise`."""
        settings = self._settings
        if settings.target_noise:
            fill_normal(self.random_state, self._noise)
        outputs = self._target_actor.forward(observation)
        squash(outputs, self._noise, settings.target_noise, settings.target_noise_clip, self._actions)
        return self._actions

    def bootstrap(self, observation: Floats) -> Floats:
        return self._bootstrap(observation)

    def improve(self, observation: Floats) -> None:
        """The deterministic policy gradient: move the actor's actions up the first critic's slope."""
        outputs = self.actor.forward(observation)
        squash(outputs, self._noise, 0, 0, self._actions)
        slope = self.critics.slope(observation, self._actions, of_lower=False)
        squash_gradient(outputs, self._actions, slope, self._settings.output_penalty, self._doutputs)
        if self.anchor:
            self.anchor.pull_outputs(observation, outputs, self._doutputs, squashed=True)
        self.actor.backward(self._doutputs)
        self.parameters.apply(self.actor.gradient)


def propose(
    settings: DeterministicSettings, actor: Network, observation: Floats, random_state: randomness.State | None = None
) -> Floats:
    """A frozen actor's actions. Given a random state, they have Gaussian noise of the lowest final size."""
    outputs = actor.infer(observation)
    noise, action = np.zeros((2, *outputs.shape), np.float32)
    if random_state is not None:
        fill_normal(random_state, noise)
    squash(outputs, noise, min(settings.exploration.end), math.inf, action)
    proposed: Floats = action
    return proposed


def deterministic_blueprint(settings: DeterministicSettings, task: Task, size: int) -> Blueprint:
    plain = off_policy_blueprint(settings, task, size, size, ("exploration",))
    target = Block(plain.blocks["actor"].shape, copy_of="actor")
    return dataclasses.replace(plain, blocks={**plain.blocks, "actor_target": target})
