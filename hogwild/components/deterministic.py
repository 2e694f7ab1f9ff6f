"""The deterministic actor of DDPG, TD3 and Wolpertinger: its action is the tanh of its outputs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hogwild.components.exploration import ExplorationSettings, Rates
from hogwild.components.off_policy import Critics, OffPolicySettings, off_policy_blueprint
from hogwild.components.replaying import make_replay
from hogwild.components.targets import TargetUpdater
from hogwild.config.effects import when, when_on
from hogwild.config.settings import Fraction, NonNegative, Real
from hogwild.interfaces import Batch, Block, Blueprint, Context, Floats, Network, Progress, Task, Transitions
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
        fill_normal.direct(random_state, noise)
        if self._memory:
            noise = self._drift = self._memory * self._drift + noise
        squash.direct(outputs, noise, self._deviation, math.inf, action)

    def observe(self, step: Transitions) -> None:
        if self._memory:
            self._drift[step.terminated | step.truncated | ~step.valid] = 0


class DeterministicLearner:
    """The actor and the critics, with their targets, and the replay that they learn from."""

    def __init__(
        self, settings: DeterministicSettings, context: Context, size: int, bootstrap: Callable[[Floats], Floats]
    ) -> None:
        """`size` is an action's. `bootstrap` gives the value of each next observation, as [rows, 1]."""
        self._settings, self._context, self._bootstrap = settings, context, bootstrap
        self._exclusive = context.exclusive()
        self.parameters = context.parameters("actor")
        self.actor = masked(self.parameters.network, context.task, per_action=False)
        self.critics = Critics(settings, context, size)
        self.replay = make_replay(settings, context, self._measure, size)
        self.critics.weights = self.replay.weights
        leaders = {f"{name}_target": name for name in ("actor", *settings.critics)}
        self.target_updater = TargetUpdater(settings.target, settings.crowding, context, leaders)
        self.random_state = randomness.seeded(context.seed("noise"))
        self._target_actor = masked(context.target("actor_target").network, context.task, per_action=False)
        self._actions, self._noise, self._doutputs = np.zeros((3, settings.batch_size, size), np.float32)
        self._updates = 0

    def target_actions(self, observation: Floats) -> Floats:
        """The target actor's, smoothed by any `target_noise`."""
        settings = self._settings
        if settings.target_noise:
            fill_normal.direct(self.random_state, self._noise)
        outputs = self._target_actor.forward(observation)
        squash.direct(outputs, self._noise, settings.target_noise, settings.target_noise_clip, self._actions)
        return self._actions

    def update(self) -> None:
        """Step the critics on a replayed batch, every `policy_delay` times the actor too, and then the targets."""
        batch = self.replay.sample()
        with self._exclusive:
            self.parameters.pull()
            self.critics.measure(batch, self._bootstrap(batch.next_observation))
            number = self.critics.step()
            self._updates += 1
            if self._updates % self._settings.policy_delay == 0:
                self._climb(batch.observation)
            if number:
                self.target_updater.move("updates", number)
        self._context.record("loss", self.critics.loss)
        if self._settings.replay.prioritized:
            self.replay.update_priorities(self.critics.mean_errors())

    def _measure(self, batch: Batch) -> Floats:
        self.critics.measure(batch, self._bootstrap(batch.next_observation))
        return self.critics.mean_errors()

    def _climb(self, observation: Floats) -> None:
        """The deterministic policy gradient: move the actor's actions up the first critic's slope."""
        outputs = self.actor.forward(observation)
        squash.direct(outputs, self._noise, 0, 0, self._actions)
        slope = self.critics.slope(observation, self._actions, of_lower=False)
        squash_gradient.direct(outputs, self._actions, slope, self._settings.output_penalty, self._doutputs)
        self.actor.backward(self._doutputs)
        self.parameters.apply(self.actor.gradient)


def propose(
    settings: DeterministicSettings, actor: Network, observation: Floats, random_state: randomness.State | None = None
) -> Floats:
    """A frozen actor's actions. Given a random state, they have Gaussian noise of the lowest final size."""
    outputs = actor.infer(observation)
    noise, action = np.zeros((2, *outputs.shape), np.float32)
    if random_state is not None:
        fill_normal.direct(random_state, noise)
    squash.direct(outputs, noise, min(settings.exploration.end), math.inf, action)
    proposed: Floats = action
    return proposed


def deterministic_blueprint(settings: DeterministicSettings, task: Task, size: int) -> Blueprint:
    plain = off_policy_blueprint(settings, task, size, size, ("exploration",))
    target = Block(plain.blocks["actor"].shape, copy_of="actor")
    return dataclasses.replace(plain, blocks={**plain.blocks, "actor_target": target})
