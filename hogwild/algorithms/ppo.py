"""Proximal policy optimization (Schulman et al. 2017): epochs of clipped updates on each batch of rollouts."""

from __future__ import annotations

import dataclasses
import math
import sys
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hogwild.buffers.rollouts import Minibatches, Steps
from hogwild.components.actor_critic import (
    ActorCritic,
    PolicyGradientSettings,
    actor_critic_blueprint,
    rollout_buffer,
    stochastic_actor,
)
from hogwild.components.state_values import StateValues
from hogwild.config.declarations import TIMED, Needs, when_on
from hogwild.config.settings import Count, Fraction, NonNegative, OptimizerSettings, Positive, Real
from hogwild.interfaces import Actor, Blueprint, Context, Floats, Frozen, Progress, Task, Transitions
from hogwild.kernels.minibatches import normalize_advantages, stop_early
from hogwild.kernels.returns import clipped_surrogate, gae
from hogwild.nets import activations
from hogwild.tape import cell, recordable, unless, when

_SMALLEST_CUT = 32  # Steps. A rollout or a minibatch is cut no smaller for many workers.
# For the general defaults with continuous actions. A round is one rollout in each of a worker's environments.
_FEWEST_ROUNDS, _SHORTEST_ROUND, _LONGEST_ROUND = 500, 256, 1024
# Under a budget of seconds or episodes the steps are only a guess, so rounds shrink no more than it takes to have some.
_STEPS_IN_A_SECOND, _STEPS_IN_AN_EPISODE, _FEWEST_GUESSED_ROUNDS = 1000, 100, 30
# With discrete actions it has as many environments as get so many steps each, so that their episodes can end.
_MOST_ENVS, _STEPS_FOR_AN_ENV, _DISCRETE_ROLLOUT = 8, 5000, 64
_FULL_BATCH = Needs(
    "rollout_steps × envs_per_worker is at least as high",
    lambda run: run.settings.batch_size <= run.settings.rollout_steps * run.settings.envs_per_worker,
    otherwise="less than its full effect",
)


class ClippedAdam(OptimizerSettings):
    lr: Positive = 5e-4
    eps: Annotated[Real, Field(ge=1e-12)] = 1e-5
    clip_norm: Positive | None = 0.5


class PPOSettings(PolicyGradientSettings):
    optimizer: ClippedAdam = Field(default_factory=ClippedAdam)  # type: ignore[assignment]
    rollout_steps: Count = 256
    gae_lambda: Fraction = 0.95
    entropy_bonus: NonNegative = 0.0
    epochs: Annotated[Count, TIMED] = 8
    """A worker makes up to this many passes over its rollouts."""
    batch_size: Annotated[Count, _FULL_BATCH, TIMED] = 64
    """An update learns from this many transitions."""
    clip_range: Positive = 0.2
    """A probability ratio gains nothing by moving further than this from 1."""
    target_kl: Annotated[Positive | None, Needs("epochs is above 1", lambda run: run.settings.epochs > 1)] = 0.05
    """An epoch whose mean KL divergence is above this is the last."""
    normalize_advantages: bool = True
    """A worker standardizes the advantages of its rollouts."""
    advantage_memory: Annotated[Real, Field(ge=0, lt=1), when_on("normalize_advantages")] = 0.0
    """Earlier rollouts keep this weight in the advantages' mean and deviation."""

    def general_defaults(self, continuous: bool) -> dict[str, Any]:
        if self.network.lstm:
            sizes = {"network.hidden": [64], "envs_per_worker": 16, "rollout_steps": 32, "batch_size": 128}
            passes = {"epochs": 8, "gae_lambda": 0.92} if continuous else {"epochs": 4}
            return sizes | passes | {"optimizer.lr": 0.002}
        if not continuous:
            return {"entropy_bonus": 0.01, "batch_size": 128, "optimizer.lr": 0.002}
        # The user's rate is for both networks.
        rates = {} if "lr" in self.optimizer.model_fields_set else {"optimizer.lr": 0.0003, "critic_lr": 0.001}
        return rates | {
            "network.hidden": [128, 128],
            "gae_lambda": 0.92,
            "entropy_bonus": 0.005,  # Without it the deviations can collapse before the agent has learned to move.
            "epochs": 10,
            "batch_size": 128,
        }

    def general_schedules(self, continuous: bool) -> dict[str, Any]:
        if self.network.lstm:
            return self.falling_rate()
        guesses = (self.seconds or 0) * _STEPS_IN_A_SECOND, (self.episodes or 0) * _STEPS_IN_AN_EPISODE
        if not continuous:
            steps = int(min(filter(None, (self.steps, *guesses)), default=sys.maxsize))
            envs = min(max(steps // (self.workers * _STEPS_FOR_AN_ENV), 1), _MOST_ENVS)
            if self.model_fields_set & {"envs_per_worker", "rollout_steps"}:  # The user has sized the rounds.
                envs = self.envs_per_worker
            sizes = {"envs_per_worker": envs, "rollout_steps": max(_DISCRETE_ROLLOUT, _SHORTEST_ROUND // envs)}
            return self.falling_rate() | sizes
        # A small budget needs more rounds than long rollouts would leave it.
        rounds = (self.steps or 0) / _FEWEST_ROUNDS, *(steps / _FEWEST_GUESSED_ROUNDS for steps in guesses)
        length = max(_SHORTEST_ROUND, int(min([_LONGEST_ROUND, *filter(None, rounds)])))
        return self.falling_rate() | {"rollout_steps": max(_SMALLEST_CUT, length // self.envs_per_worker)}

    def for_many_workers(self, fixed: frozenset[str]) -> dict[str, Any]:
        """Each round of rollouts moves the policy only so far, so rounds must not grow as fast as the workers do."""
        divisor = max(1, math.isqrt(self.workers // 4))
        sizes = {"rollout_steps": self.rollout_steps, "batch_size": self.batch_size}
        sizes = {key: max(size // divisor, min(size, _SMALLEST_CUT)) for key, size in sizes.items()}
        # One short rollout is too little to tell what advantage is usual.
        own = {"envs_per_worker": self.envs_shared_out(fixed), "advantage_memory": 0.95}
        return super().for_many_workers(fixed) | sizes | own


@recordable
class PPOAgent:
    """Each step keeps its log-probability under the weights that took it, and every ratio is against that.

    With an LSTM a minibatch is whole rollouts. Each begins from the memory that it had when it was played.
    """

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        buffer = rollout_buffer(settings, context.task)
        sizes = settings.envs_per_worker, settings.batch_size, settings.epochs
        self.whole, seed = Steps.of(buffer.rollouts.observations, buffer.rollouts.steps), context.seed("minibatches")
        self.minibatches = Minibatches(self.whole, *sizes, seed, in_sequences=bool(settings.network.lstm))
        self.model = ActorCritic(settings, context, buffer, self.minibatches.batch, self.surrogate)
        self.values = StateValues(buffer.rollouts, self.model.value_final)
        self.exclusive = context.exclusive()  # Each minibatch pulls for itself.
        self.moments = np.zeros(3)
        self.divergence = cell(0.0)  # The latest epoch's mean.

    def advance(self, progress: Progress) -> None:
        self.model.pull()  # A rollout is long, and the nearer it keeps to the others' updates, the less is clipped.

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        self.model.act(observation, out)

    def observe(self, step: Transitions) -> None:
        when(self.model.observe(step), self.estimate)

    def estimate(self) -> None:
        """Find the advantages of the rollouts' steps, and the targets of their values."""
        settings, model, whole = self.settings, self.model, self.whole
        model.pull()
        if model.memory:
            model.memory.unroll()
        values = self.values.read((model.critic.forward if model.memory else model.critic.infer)(whole.observations))
        gae(self.context.reward_scaling, whole.steps, *values, settings.gae_lambda, whole.targets, whole.advantages)
        if settings.normalize_advantages:
            normalize_advantages(whole.steps, settings.advantage_memory, self.moments, whole.advantages)
        self.minibatches.begin()

    def updates_due(self) -> int:
        return self.minibatches.take_due()

    def learn(self) -> None:
        # There are fewer than were due if `target_kl` ends the epochs early.
        when(self.minibatches.left, self.minibatches.deal, self.update)

    def update(self, batch: Steps) -> None:
        model, minibatches, record = self.model, self.minibatches, self.context.record
        if model.memory:
            model.memory.unroll(minibatches.chosen[: len(batch.steps) // (self.settings.rollout_steps + 1)])
        with self.exclusive:
            model.pull()
            policy, values = model.forward(batch)
            divergence, clipped = self.surrogate(batch, model.log_probs(batch, policy))
            record("entropy", model.policy_gradient(batch, policy))
            record("loss", model.value_loss(batch, values))
            model.descend(batch, policy)
        record("clipped", clipped)
        stop_early(divergence, self.settings.target_kl or math.inf, self.divergence, minibatches.progress)
        unless(minibatches.left, self.end_epochs)

    def surrogate(self, batch: Steps, log_probs: Floats) -> tuple[float, float]:
        clip_range, weights = self.settings.clip_range, self.model.weights
        return clipped_surrogate(batch.steps, log_probs, batch.advantages, clip_range, batch.share, weights)

    def end_epochs(self) -> None:
        self.context.record("epochs", self.minibatches.epoch)
        self.context.record("kl", self.divergence)
        self.model.pull()  # To act with.

    def end_episode(self, number: int) -> None:
        pass


class PPO:
    settings_class = PPOSettings

    def blueprint(self, settings: PPOSettings, task: Task) -> Blueprint:
        plain = actor_critic_blueprint(settings, task)
        rows = settings.workers * settings.envs_per_worker * (settings.rollout_steps + 1)
        critic = plain.blocks.get("critic", plain.blocks["actor"]).shape
        each = activations.forward(critic, settings.backend)  # The critic values whole rollouts at once.
        if settings.network.lstm and settings.batch_size >= settings.envs_per_worker * settings.rollout_steps:
            each = 0  # That pass uses the batch's own arrays.
        return dataclasses.replace(
            plain,
            private_bytes=plain.private_bytes + 4 * rows * each,
            gauges=(*plain.gauges, "kl", "clipped", "epochs"),
            out_of_step="unless target_kl is null" if settings.target_kl and settings.epochs > 1 else None,
            updates_in_a_row=settings.epochs > 1
            or settings.batch_size < settings.rollout_steps * settings.envs_per_worker,
        )

    def agent(self, settings: PPOSettings, context: Context) -> PPOAgent:
        return PPOAgent(settings, context)

    def actor(self, settings: PPOSettings, task: Task, networks: Frozen) -> Actor:
        return stochastic_actor(settings, task, networks)
