"""Asynchronous advantage actor-critic (Mnih et al. 2016), and the one-step actor-critic, which is a case of it."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hogwild.algorithms.policies import StochasticActor, distribution
from hogwild.config.settings import Count, Fraction, NetworkSettings, Positive, Real, Settings, SharedRMSprop
from hogwild.interfaces import Array, Block, Blueprint, Context, Floats, Frozen, Network, Perceptron, Progress, Task
from hogwild.kernels import randomness, returns
from hogwild.nets.standardized import Normalizer, Standardized, gather_moments
from hogwild.replay.rollouts import Recorder, Rollouts, rollout_bytes

_MOMENTS = "observation_moments"


class TrunkSettings(NetworkSettings):
    activation: Literal["relu", "tanh"] = "tanh"
    shared: bool = False


class A3CSettings(Settings):
    network: TrunkSettings = Field(default_factory=TrunkSettings)
    optimizer: SharedRMSprop = Field(default_factory=SharedRMSprop)
    critic_lr: Positive | None = None
    rollout_steps: Count = 20
    gae_lambda: Fraction = 1.0
    entropy_bonus: Annotated[Real, Field(ge=0)] = 0.01
    output_penalty: Annotated[Real, Field(ge=0)] = 0.0
    value_weight: Positive = 0.5
    normalize_observations: bool = False


class ActorCriticSettings(A3CSettings):
    rollout_steps: Count = 1
    gae_lambda: Fraction = 0.0


def _damped(settings: A3CSettings, lr: float, power: float) -> SharedRMSprop:
    """A gradient lands after one from every other worker, and all push the same way before any sees the result."""
    return settings.optimizer.model_copy(update={"lr": lr / settings.crowding**power})


def _normalized(network: Network, normalizer: Normalizer | None) -> Network:
    return Standardized(network, normalizer) if normalizer else network


class A3CAgent:
    """Acts for a rollout with one copy of the weights, and takes its gradient at that same copy."""

    limits = 1.0, 1.0  # V-trace's, which change nothing while the policy that learns is the one that acted.

    def __init__(self, settings: A3CSettings, context: Context, rollouts_per_batch: int | None = None) -> None:
        self.settings, self.context = settings, context
        self.actions = distribution(settings, context.task)
        self.normalizer = None
        if settings.normalize_observations:
            self.normalizer = Normalizer(context.array(_MOMENTS), int(settings.crowding))
        self.blocks = [context.parameters(name) for name in ("actor", "critic")[: 2 - settings.network.shared]]
        self.exclusive = context.exclusive(*self.blocks)
        # With a shared trunk these are one network, whose last output is the value.
        networks = [_normalized(block.network, self.normalizer) for block in self.blocks]
        self.actor, self.critic = networks[0], networks[-1]
        self.random_state = randomness.seeded(context.seed("actions"))
        envs, length = settings.envs_per_worker, settings.rollout_steps
        self.recorder = Recorder(envs, length, context.task.observation_size, self.actions.columns, settings.gamma)

        count = rollouts_per_batch or envs
        rows, self.share = count * (length + 1), 1 / (count * length)
        self.values, self.next_values, self.log_probs, self.errors, self.advantages = np.zeros((5, rows), np.float32)
        self.truncated = np.zeros(rows, np.int64)
        self.dpolicy = np.zeros((rows, self.actions.outputs + settings.network.shared), np.float32)
        self.dvalues = self.dpolicy if settings.network.shared else np.zeros((rows, 1), np.float32)

    def advance(self, progress: Progress) -> None:
        pass

    def act(self, observation: Floats) -> Any:
        outputs, recorder = self.actor.predict(observation), self.recorder
        return self.actions.sample(outputs, self.random_state, recorder.rollouts.steps, recorder.row)

    def observe(
        self,
        observation: Floats,
        action: Any,
        reward: float,
        next_observation: Floats,
        terminated: bool,
        truncated: bool,
    ) -> None:
        if self.recorder.add(observation, reward, next_observation, terminated, truncated):
            rollouts = self.recorder.rollouts
            self.learn(rollouts)
            if self.normalizer:
                self.normalizer.update(self.context.rank, rollouts.observations[rollouts.steps[:, returns.LIVE] > 0])
            self.pull()

    def pull(self) -> None:
        for block in self.blocks:
            block.pull()

    def learn(self, rollouts: Rollouts) -> None:
        with self.exclusive:
            self.update(rollouts)

    def update(self, rollouts: Rollouts) -> None:
        settings, actions, steps = self.settings, self.actions, rollouts.steps
        policy = self.actor.forward(rollouts.observations)
        outputs = policy if self.critic is self.actor else self.critic.forward(rollouts.observations)
        count = returns.split_values(steps, outputs, self.values, self.next_values, self.truncated)
        for row in self.truncated[:count].tolist():
            self.next_values[row] = self.critic.predict(rollouts.finals[row])[-1]

        actions.log_probs(policy, actions.size, steps, self.log_probs)
        estimates = self.values, self.next_values, self.log_probs
        returns.v_trace(steps, *estimates, settings.gae_lambda, *self.limits, self.errors, self.advantages)
        bonus = settings.entropy_bonus
        entropy = actions.gradient(policy, actions.size, steps, self.advantages, bonus, self.share, self.dpolicy)
        if settings.output_penalty:
            # Saturated logits, or a mean far past its bounds, get no other gradient that would bring them back.
            slope = 2 * settings.output_penalty * self.share * steps[:, returns.LIVE, None]
            self.dpolicy[:, : actions.size] += slope * policy[:, : actions.size]
        loss = returns.value_loss(self.errors, settings.value_weight * self.share, self.dvalues)

        self.actor.backward(self.dpolicy)
        if self.blocks[0].apply(self.actor.gradient) is not None and self.critic is not self.actor:
            self.critic.backward(self.dvalues)
            self.blocks[1].apply(self.critic.gradient)
        self.context.record("loss", loss)
        self.context.record("entropy", entropy)

    def end_episode(self, number: int) -> None:
        pass


class A3C:
    def __init__(self, settings_class: type[A3CSettings] = A3CSettings) -> None:
        self.settings_class = settings_class

    def blueprint(self, settings: A3CSettings, task: Task) -> Blueprint:
        actions, network, size = distribution(settings, task), settings.network, task.observation_size
        shape = Perceptron(size, network.hidden, actions.outputs + network.shared, network.activation)
        blocks = {"actor": Block(shape, _damped(settings, settings.optimizer.lr, 2 / 3))}
        if not network.shared:
            optimizer = _damped(settings, settings.critic_lr or settings.optimizer.lr, 1)
            blocks["critic"] = Block(Perceptron(size, network.hidden, 1, network.activation), optimizer, counted=False)
        arrays = (
            {_MOMENTS: Array((settings.workers, 3, size), regroup=gather_moments)}
            if settings.normalize_observations
            else {}
        )
        rollouts = settings.workers * settings.envs_per_worker
        activations = 4 * (settings.rollout_steps + 1) * 5 * sum(network.hidden)
        return Blueprint(
            blocks,
            policy=("actor", *arrays),
            gauges=("loss", "entropy"),
            private_bytes=rollouts * (rollout_bytes(settings.rollout_steps, size, actions.columns) + activations),
            arrays=arrays,
            kernels=("perceptron", "returns", "distributions", "moments"),
        )

    def agent(self, settings: A3CSettings, context: Context) -> A3CAgent:
        return A3CAgent(settings, context)

    def actor(self, settings: A3CSettings, task: Task, networks: Frozen) -> StochasticActor:
        normalizer = Normalizer(networks.arrays[_MOMENTS]) if settings.normalize_observations else None
        return StochasticActor(_normalized(networks["actor"], normalizer), distribution(settings, task))
