"""What the algorithms that learn a stochastic policy and its value from rollouts share: A3C, V-trace and PPO."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hogwild.buffers.rollouts import RolloutBuffer, Rollouts, rollout_bytes
from hogwild.components.anchor import ON_POLICY_UPDATES, Anchor, with_anchor
from hogwild.components.normalization import NormalizingSettings
from hogwild.components.policies import Distribution, RecurrentActor, StochasticActor
from hogwild.config.declarations import OUTDATES_REPLAY, POLICY_SHAPE, TIMED, Needs
from hogwild.config.settings import Count, Fraction, NetworkSettings, NonNegative, Positive, SharedRMSprop
from hogwild.envs.spaces.actions import continuous_part
from hogwild.interfaces import Block, Blueprint, Context, Floats, Frozen, GradientAt, Network, Readout, Recurrent, Task
from hogwild.kernels import randomness, returns
from hogwild.kernels.distributions import CLIPPED, DIVERGENCE, ENTROPY
from hogwild.nets.masked import Masked, masked

_SEPARATE_CRITIC = Needs("network.shared is false", lambda run: not run.settings.network.shared)


class ActorCriticNetworkSettings(NetworkSettings):
    activation: Literal["relu", "tanh"] = "tanh"
    shared: bool = False
    """One network gives both the policy and the value. Convolutions and an LSTM turn this on."""
    lstm: Count | None = None
    """The network has an [LSTM](networks.md#memory) of this width. `vtrace` takes none."""


class PolicyGradientSettings(NormalizingSettings):
    takes_lstm: ClassVar[bool] = True

    network: ActorCriticNetworkSettings = Field(default_factory=ActorCriticNetworkSettings)
    optimizer: SharedRMSprop = Field(default_factory=SharedRMSprop)
    critic_lr: Annotated[Positive | None, _SEPARATE_CRITIC] = None
    """A separate critic has this learning rate, if not `optimizer.lr`. It follows the same schedule."""
    critic_hidden: Annotated[tuple[Count, ...] | None, POLICY_SHAPE, TIMED] = None
    """A separate critic has layers of these widths, if not `network.hidden`."""
    rollout_steps: Annotated[Count, OUTDATES_REPLAY, TIMED] = 20
    """A rollout has this many steps of one environment."""
    gae_lambda: Fraction = 1.0
    """GAE's λ gives the one-step TD error at 0, and the return to the rollout's end at 1."""
    entropy_bonus: NonNegative = 0.01
    """The policy's entropy has this weight in the loss."""
    output_penalty: NonNegative = 0.0
    """The squares of the actor's outputs have this weight in the loss, which keeps it from saturating."""
    value_weight: Positive = 0.5
    """The value's squared error has this weight in the loss."""

    def in_effect(self) -> dict[str, Any]:
        """A gradient lands after one from every other worker, and all push the same way before any sees the result."""
        actor, critic = self.crowding ** (2 / 3), self.crowding
        if self.optimizer.whiten:  # Whitened gradients bear far more of that.
            actor = critic = max(1, self.crowding / 2) ** 0.5
        rates = {"optimizer.lr": self.optimizer.lr / actor, "critic_lr": (self.critic_lr or self.optimizer.lr) / critic}
        return super().in_effect() | rates

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.network.lstm and not self.takes_lstm:
            yield f"network.lstm is not for {self.algo}, which replays old rollouts. Use ppo or a3c"
        if self.network.lstm and "shared" in self.network.model_fields_set and not self.network.shared:
            yield "network.lstm is one memory for the policy and the value. Set network.shared to true"
        if self.critic_hidden is not None and (self.network.lstm or self.network.shared):
            name = "network.lstm" if self.network.lstm else "network.shared"
            yield f"critic_hidden is for a separate critic, and with {name} there is none. Set it to null"


def _optimizer(settings: PolicyGradientSettings, rate: str) -> SharedRMSprop:
    return settings.optimizer.model_copy(update={"lr": settings.in_effect()[rate]})


def _masked_actor(network: Network, task: Task, actions: Distribution) -> Network:
    if actions.joint or not task.mask_size:
        return masked(network, task, per_action=True)
    return Masked(network, task, (sum(task.action_parts),))  # Each of a mask's bits has a logit of its own.


class ActorCritic:
    """A worker's copy of the actor and the critic, the rollouts that it is collecting, and the steps of an update."""

    def __init__(self, settings: PolicyGradientSettings, context: Context, rollouts_per_batch: int) -> None:
        self._settings, self._context = settings, context
        task, shared = context.task, settings.network.shared
        self.actions = Distribution(settings, task)
        self.blocks = [context.parameters(name) for name in (("actor",) if shared else ("actor", "critic"))]
        self.actor = _masked_actor(self.blocks[0].network, task, self.actions)
        # A shared network's last output is the value.
        self.critic = self.actor if shared else masked(self.blocks[1].network, task, per_action=False)
        read = functools.partial(_masked_actor, task=task, actions=self.actions)
        self._deviations = 0 if (box := continuous_part(task.action_space)) is None else box.low.size
        self.anchor = Anchor(context, self.blocks[0], ON_POLICY_UPDATES, read) if settings.is_anchored else None
        envs, length = settings.envs_per_worker, settings.rollout_steps
        self.buffer = RolloutBuffer(envs, length, task.observation_size, self.actions.columns, settings.gamma)
        self._steps, self._random_state = self.buffer.rollouts.steps, randomness.seeded(context.seed("actions"))

        rows = rollouts_per_batch * (length + 1)
        self.advantages, self.targets = np.zeros((2, rows), np.float32)
        self._values, self._next_values, self._log_probs = np.zeros((3, rows), np.float32)
        self._truncated = np.zeros(rows, np.int64)
        self._dpolicy = np.zeros((rows, self.actions.outputs + (1 if shared else 0)), np.float32)
        self._dvalues = self._dpolicy if shared else np.zeros((rows, 1), np.float32)
        self._slopes = self._dpolicy, self._dvalues  # Their first rows, as many as the last update had.
        self._tallies = np.zeros(3)
        self._loss_weights = settings.entropy_bonus, settings.output_penalty, settings.value_weight

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        """Sample actions, and note them and their log-probabilities in the buffer."""
        self.actions.sample(self.actor.infer(observation), self._random_state, self._steps, self.buffer.time, out)

    def pull(self) -> None:
        for block in self.blocks:
            block.pull()

    def evaluate(self, observations: Floats) -> tuple[Floats, Floats]:
        """The actor's outputs, and the critic's, whose last column is the value."""
        self._observations, policy = observations, self.actor.forward(observations)
        return policy, policy if self.critic is self.actor else self.critic.forward(observations)

    def estimate(
        self,
        rollouts: Rollouts,
        values: Floats,
        policy: Floats | None = None,
        limits: tuple[float, float] = (1.0, 1.0),
        before_final: Callable[[int], None] | None = None,
    ) -> None:
        """Fill `advantages` and the values' `targets`: by GAE, or given a `policy` to correct for, by V-trace.

        `before_final` is called with a row whose episode was truncated, before its final observation is valued.
        """
        steps = rollouts.steps
        count = returns.split_values(steps, values, self._values, self._next_values, self._truncated)
        for row in self._truncated[:count].tolist():
            if before_final:
                before_final(row)
            self._next_values[row] = self.critic.predict(rollouts.finals[row])[-1]
        log_probs = self._log_probs[:0] if policy is None else self._log_probs
        if policy is not None:
            self.actions.log_probs(policy, steps, log_probs)
        estimates = self._values, self._next_values, log_probs
        rewards, trace_decay = self._context.reward_scaling, self._settings.gae_lambda
        returns.v_trace(rewards, steps, *estimates, trace_decay, *limits, self.targets, self.advantages)

    def descend(
        self,
        policy: Floats,
        values: Floats,
        steps: Floats,
        advantages: Floats,
        targets: Floats,
        share: float,
        clip_range: float = 0.0,
    ) -> tuple[float, float]:
        """Step both networks by `share` of the summed loss of the rows that they last evaluated.

        With a `clip_range`, the objective is PPO's. Returns the sum of the rows' KL estimates, and how many it clipped.
        """
        if len(steps) != len(self._slopes[0]):
            self._slopes = self._dpolicy[: len(steps)], self._dvalues[: len(steps)]
        (dpolicy, dvalues), (bonus, penalty, value_weight) = self._slopes, self._loss_weights
        self.actions.gradient(policy, steps, advantages, clip_range, bonus, penalty, share, dpolicy, self._tallies)
        loss = returns.value_loss(steps, targets, values, value_weight * share, dvalues)

        if self.anchor:  # On the logits and the means. A clone has learned no deviations, so they stay free.
            held = self.actions.outputs - self._deviations
            self.anchor.pull_outputs(self._observations, policy[:, :held], dpolicy)
        self.actor.backward(dpolicy)
        if self.blocks[0].probed and not self._settings.network.lstm:  # Its memory has moved on.
            self.blocks[0].compare_with(self._gradient_at(steps, advantages, targets, share, clip_range))
        if self.blocks[0].apply(self.actor.gradient) is not None and self.critic is not self.actor:
            self.critic.backward(dvalues)
            self.blocks[1].apply(self.critic.gradient)
        tallies = self._tallies.tolist()
        self._context.record("loss", loss)
        self._context.record("entropy", share * tallies[ENTROPY])
        return tallies[DIVERGENCE], tallies[CLIPPED]

    def _gradient_at(
        self, steps: Floats, advantages: Floats, targets: Floats, share: float, clip_range: float
    ) -> GradientAt:
        """For the actor's block, on the rows that it last evaluated."""
        settings, dpolicy = self._settings, np.zeros_like(self._dpolicy[: len(steps)])
        observations, steps, advantages, targets = (a.copy() for a in (self._observations, steps, advantages, targets))

        def gradient_at(network: Network) -> Floats:
            actor = _masked_actor(network, self._context.task, self.actions)
            policy, weights = actor.forward(observations), (settings.entropy_bonus, settings.output_penalty, share)
            self.actions.gradient(policy, steps, advantages, clip_range, *weights, dpolicy, np.zeros(3))
            if settings.network.shared:
                returns.value_loss(steps, targets, policy, settings.value_weight * share, dpolicy)
            actor.backward(dpolicy)
            return actor.gradient

        return gradient_at


def actor_critic_blueprint(settings: PolicyGradientSettings, task: Task) -> Blueprint:
    actions, network = Distribution(settings, task), settings.network
    shape = task.network(settings, actions.outputs + (1 if network.shared else 0), lstm_size=network.lstm or 0)
    blocks = {"actor": Block(shape, _optimizer(settings, "optimizer.lr"))}
    if not network.shared:
        optimizer = _optimizer(settings, "critic_lr")
        blocks["critic"] = Block(task.network(settings, 1, hidden=settings.critic_hidden), optimizer, counted=False)
    shares = network.lstm or (network.convolutions and settings.critic_hidden is None)
    each = rollout_bytes(settings.rollout_steps, task.observation_size, actions.columns)
    plain = Blueprint(
        blocks,
        policy=("actor",),
        gauges=("loss", "entropy"),
        private_bytes=settings.workers * settings.envs_per_worker * each,
        defaults={"network.shared": True} if shares else {},
        kernels=("perceptron", "returns", "distributions", "bounds"),
        readout=Readout(actions.rule),
    )
    return with_anchor(plain, settings, task)


def stochastic_actor(settings: PolicyGradientSettings, task: Task, networks: Frozen) -> StochasticActor:
    actions = Distribution(settings, task)
    parts = task, _masked_actor(networks["actor"], task, actions), actions
    if settings.network.lstm:
        return RecurrentActor(*parts, cast(Recurrent, networks["actor"]))
    return StochasticActor(*parts)
