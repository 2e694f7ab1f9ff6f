"""The deterministic actor of DDPG, TD3 and Wolpertinger: its action is the tanh of its outputs."""

from __future__ import annotations

import dataclasses
import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hogwild.components.exploration import ExplorationSettings, Rates
from hogwild.components.off_policy import OffPolicySettings, off_policy_blueprint
from hogwild.config.declarations import when, when_on
from hogwild.config.settings import Fraction, NonNegative, Real
from hogwild.interfaces import Block, Blueprint, Context, Floats, Network, Progress, Task, Transitions
from hogwild.kernels import randomness
from hogwild.kernels.squashing import drift, end_drift, fill_normal, squash
from hogwild.tape import cell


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
        self.deviation = cell(float(settings.exploration.start))
        self._memory = 0 if settings.exploration.noise == "gaussian" else 1 - settings.exploration.theta
        self._draw, self._drift = np.zeros((2, settings.envs_per_worker, size), np.float32)

    def advance(self, progress: Progress) -> None:
        self.deviation[()] = self._schedule.rate(progress, self._context.rank, self._context.budget_used())
        self._context.record("exploration", self.deviation)

    def explore(self, outputs: Floats, random_state: randomness.State, action: Floats) -> None:
        fill_normal(random_state, self._draw)
        if self._memory:
            drift(self._memory, self._draw, self._drift)
        squash(outputs, self._drift if self._memory else self._draw, self.deviation, math.inf, action)

    def observe(self, step: Transitions) -> None:
        if self._memory:
            end_drift(step.terminated, step.truncated, step.valid, self._drift)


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
