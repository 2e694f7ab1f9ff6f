"""Proximal policy optimization (Schulman et al. 2017): epochs of clipped updates on each batch of rollouts."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hogwild.buffers.rollouts import Minibatches, Sequences
from hogwild.components.actor_critic import (
    ActorCritic,
    PolicyGradientSettings,
    actor_critic_blueprint,
    stochastic_actor,
)
from hogwild.components.lstm_states import LSTMStates
from hogwild.config.declarations import TIMED, Needs, when_on
from hogwild.config.settings import Count, Fraction, NonNegative, OptimizerSettings, Positive, Real
from hogwild.interfaces import Actor, Blueprint, Context, Floats, Frozen, Progress, Recurrent, Task, Transitions
from hogwild.kernels.jit import Ints
from hogwild.kernels.returns import LIVE
from hogwild.nets import activations

_SMALLEST_CUT = 32  # Steps. A rollout or a minibatch is cut no smaller for many workers.
# For the general defaults with continuous actions. A round is one rollout in each of a worker's environments.
_FEWEST_ROUNDS, _SHORTEST_ROUND, _LONGEST_ROUND = 500, 256, 1024
# Under a budget of seconds or episodes the steps are only a guess, so rounds shrink no more than it takes to have some.
_STEPS_IN_A_SECOND, _STEPS_IN_AN_EPISODE, _FEWEST_GUESSED_ROUNDS = 1000, 100, 30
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
            return sizes | {"epochs": 4, "optimizer.lr": 0.002}
        if not continuous:
            return {}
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
        if self.network.lstm or not continuous:
            return self.falling_rate() if self.network.lstm else {}
        # A small budget needs more rounds than long rollouts would leave it.
        guesses = (self.seconds or 0) * _STEPS_IN_A_SECOND, (self.episodes or 0) * _STEPS_IN_AN_EPISODE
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


class PPOAgent:
    """Each step keeps its log-probability under the weights that took it, and every ratio is against that."""

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        self.model = ActorCritic(settings, context, settings.envs_per_worker)
        self.exclusive = context.exclusive()  # Each minibatch pulls for itself.
        self.moments = np.zeros(3)  # Weighted sums over batches: of 1, the advantages' mean, and their mean square.
        self.due = 0
        self.updates: Iterator[None] = iter(())

    @functools.cached_property
    def minibatches(self) -> Minibatches:
        return Minibatches(self.model.buffer.rollouts, self.settings.batch_size, self.context.seed("minibatches"))

    def advance(self, progress: Progress) -> None:
        self.model.pull()  # A rollout is long, and the nearer it keeps to the others' updates, the less is clipped.

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        self.model.act(observation, out)

    def observe(self, step: Transitions) -> None:
        if self.model.buffer.extend(step):
            live = np.flatnonzero(self.model.buffer.rollouts.steps[:, LIVE])
            self.due = self.settings.epochs * self.updates_in_an_epoch(live)
            self.updates = self.train(live)

    def updates_due(self) -> int:
        due, self.due = self.due, 0
        return due

    def learn(self) -> None:
        next(self.updates, None)  # There are fewer than were due if `target_kl` ends the epochs early.

    def train(self, live: Ints) -> Iterator[None]:
        """Learn from these rows of the rollouts, and yield between any two minibatches."""
        settings, model = self.settings, self.model
        model.pull()
        self.estimate()
        advantages = model.advantages
        if settings.normalize_advantages and len(live) > 1:
            advantages = self.normalized(advantages, live)

        epochs, divergence = 0, 0.0
        while epochs < settings.epochs and not (settings.target_kl and divergence > settings.target_kl):
            divergence = 0.0
            for number, (observations, steps, dealt, targets) in enumerate(self.epoch(live, advantages)):
                if epochs or number:
                    yield
                with self.exclusive:
                    divergence += self.fit(observations, steps, dealt, targets) / len(live)
            epochs += 1
        self.context.record("epochs", epochs)
        self.context.record("kl", divergence)
        model.pull()  # To act with.

    def estimate(self) -> None:
        rollouts = self.model.buffer.rollouts
        self.model.estimate(rollouts, self.model.critic.infer(rollouts.observations))

    def updates_in_an_epoch(self, live: Ints) -> int:
        return math.ceil(len(live) / self.settings.batch_size)

    def epoch(self, live: Ints, advantages: Floats) -> Iterable[tuple[Floats, ...]]:
        return self.minibatches.epoch(self.model.buffer.rollouts, live, advantages, self.model.targets)

    def steps_in(self, steps: Floats) -> int:
        """Return how many of a minibatch's rows the loss is a mean over."""
        return len(steps)

    def normalized(self, advantages: Floats, live: Ints) -> Floats:
        mean, deviation = advantages[live].mean(), advantages[live].std()
        if memory := self.settings.advantage_memory:
            self.moments = memory * self.moments + (1, mean, float(mean) ** 2 + float(deviation) ** 2)
            first, second = self.moments[1:] / self.moments[0]
            mean, deviation = np.float32(first), np.float32(math.sqrt(max(0.0, second - first**2)))
        normalized: Floats = (advantages - mean) / (deviation + np.float32(1e-8))
        return normalized

    def fit(self, observations: Floats, steps: Floats, advantages: Floats, targets: Floats) -> float:
        """Take a step on one minibatch. Returns the sum of its rows' KL estimates, from before the step."""
        model, share = self.model, 1 / self.steps_in(steps)
        model.pull()
        policy, values = model.evaluate(observations)
        divergence, clipped = model.descend(policy, values, steps, advantages, targets, share, self.settings.clip_range)
        self.context.record("clipped", share * clipped)
        return divergence

    def end_episode(self, number: int) -> None:
        pass


class RecurrentPPOAgent(PPOAgent):
    """A minibatch is whole rollouts. Each begins from the memory that its environment had when it was played."""

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        super().__init__(settings, context)
        shape = settings.envs_per_worker, settings.rollout_steps
        self.memory = LSTMStates(cast(Recurrent, self.model.blocks[0].network), *shape, self.model.anchor)
        self.sequences = Sequences(*shape, settings.batch_size, context.seed("minibatches"))

    def observe(self, step: Transitions) -> None:
        self.memory.observe(step, self.model.buffer.time)
        super().observe(step)
        if not self.model.buffer.time:
            self.memory.end_rollouts(self.model.buffer.rollouts.steps)

    def estimate(self) -> None:
        rollouts = self.model.buffer.rollouts
        self.memory.unroll()
        self.model.estimate(rollouts, self.model.critic.forward(rollouts.observations), before_final=self.memory.recall)

    def updates_in_an_epoch(self, live: Ints) -> int:
        return self.sequences.per_epoch if len(live) else 0

    def epoch(self, live: Ints, advantages: Floats) -> Iterable[tuple[Floats, ...]]:
        for envs, minibatch in self.sequences.epoch(self.model.buffer.rollouts, advantages, self.model.targets):
            self.memory.unroll(envs)
            yield minibatch

    def steps_in(self, steps: Floats) -> int:
        return max(1, int(steps[:, LIVE].sum()))


class PPO:
    settings_class = PPOSettings

    def blueprint(self, settings: PPOSettings, task: Task) -> Blueprint:
        plain = actor_critic_blueprint(settings, task)
        rows = settings.workers * settings.envs_per_worker * (settings.rollout_steps + 1)
        critic = plain.blocks.get("critic", plain.blocks["actor"]).shape
        # The critic values whole rollouts at once, and without an LSTM they are shuffled into a copy.
        each = activations.forward(critic, settings.backend) + (0 if settings.network.lstm else task.observation_size)
        if settings.network.lstm and settings.batch_size >= settings.envs_per_worker * settings.rollout_steps:
            each = 0  # That pass uses the batch's own arrays.
        return dataclasses.replace(
            plain,
            private_bytes=plain.private_bytes + 4 * rows * each,
            gauges=(*plain.gauges, "kl", "clipped", "epochs"),
            out_of_step="unless target_kl is null" if settings.target_kl and settings.epochs > 1 else None,
            bursts=settings.epochs > 1 or settings.batch_size < settings.rollout_steps * settings.envs_per_worker,
        )

    def agent(self, settings: PPOSettings, context: Context) -> PPOAgent:
        return (RecurrentPPOAgent if settings.network.lstm else PPOAgent)(settings, context)

    def actor(self, settings: PPOSettings, task: Task, networks: Frozen) -> Actor:
        return stochastic_actor(settings, task, networks)
