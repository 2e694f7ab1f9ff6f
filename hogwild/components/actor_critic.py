"""What the algorithms that learn a stochastic policy and its value from rollouts share: A3C, V-trace and PPO."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hogwild.buffers.rollouts import RolloutBuffer, Steps, rollout_bytes
from hogwild.components.anchor import ON_POLICY_UPDATES, Anchor, with_anchor
from hogwild.components.lstm_states import LSTMStates
from hogwild.components.normalization import NormalizingSettings
from hogwild.components.policies import Distribution, RecurrentActor, StochasticActor
from hogwild.config.declarations import OUTDATES_REPLAY, POLICY_SHAPE, TIMED, Needs
from hogwild.config.settings import Count, Fraction, NetworkSettings, NonNegative, Positive, SharedRMSprop
from hogwild.envs.spaces.actions import continuous_part
from hogwild.interfaces import Block, Blueprint, Context, Floats, Frozen, Network, Readout, Recurrent, Task, Transitions
from hogwild.kernels import randomness
from hogwild.kernels.distributions import log_probs, policy_gradient
from hogwild.kernels.returns import value_loss
from hogwild.nets.masked import Masked, masked
from hogwild.tape import unless, when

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


def rollout_buffer(settings: PolicyGradientSettings, task: Task) -> RolloutBuffer:
    shape = settings.envs_per_worker, settings.rollout_steps, task.observation_size
    return RolloutBuffer(*shape, Distribution(settings, task).columns, settings.gamma)


class ActorCritic:
    """A worker's actor and critic. They act into `buffer`, and learn from `batch`, or from its first rows.

    `weights` are each row's factor on ∇ log π. They are the advantages, unless `weigh` sets them from log π.
    """

    def __init__(
        self,
        settings: PolicyGradientSettings,
        context: Context,
        buffer: RolloutBuffer,
        batch: Steps,
        weigh: Callable[[Steps, Floats], object] | None = None,
    ) -> None:
        self._settings, self.buffer, self._weigh = settings, buffer, weigh
        task, shared = context.task, settings.network.shared
        self.actions, self._random_state = Distribution(settings, task), randomness.seeded(context.seed("actions"))
        self.blocks = [context.parameters(name) for name in (("actor",) if shared else ("actor", "critic"))]
        read = functools.partial(_masked_actor, task=task, actions=self.actions)
        self.actor = read(self.blocks[0].network)
        # A shared network's last output is the value.
        self.critic = self.actor if shared else masked(self.blocks[1].network, task, per_action=False)
        self._deviations = 0 if (box := continuous_part(task.action_space)) is None else box.low.size
        self._anchor = Anchor(context, self.blocks[0], ON_POLICY_UPDATES, read) if settings.is_anchored else None
        self.memory: LSTMStates | None = None
        if settings.network.lstm:  # A probe cannot take its gradient again, since the memory has moved on.
            lstm = cast(Recurrent, self.blocks[0].network)
            self.memory = LSTMStates(lstm, buffer, settings.envs_per_worker, self._anchor)
        else:
            self.blocks[0].probe_with(functools.partial(self._backpropagate, batch), *batch)

        rows = len(batch.steps)
        self.weights = np.zeros(rows, np.float32) if weigh else batch.advantages
        self._work, self._log_probs = self.actions.work(rows), np.zeros(rows, np.float32)
        self._dpolicy = np.zeros((rows, self.actions.outputs + (1 if shared else 0)), np.float32)
        self._dvalues = self._dpolicy if shared else np.zeros((rows, 1), np.float32)

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        """Sample actions, and note them and their log-probabilities in the buffer."""
        steps, time = self.buffer.rollouts.steps, self.buffer.time
        self.actions.sample(self.actor.infer(observation), self._random_state, steps, time, out)

    def observe(self, step: Transitions) -> bool:
        """Return whether the rollouts are now full."""
        if self.memory:
            self.memory.observe(step)
        full = self.buffer.extend(step)
        if self.memory:
            when(full, self.memory.end_rollouts)
        return full

    def pull(self) -> None:
        for block in self.blocks:
            block.pull()

    def value_final(self, observation: Floats, row: int) -> Floats:
        """As `StateValues` takes it."""
        if self.memory:
            self.memory.recall(row)
        return self.critic.predict(observation)[-1:]

    def forward(self, batch: Steps) -> tuple[Floats, Floats]:
        """Return the actor's outputs, and the critic's, whose last column is the value."""
        policy = self.actor.forward(batch.observations)
        return policy, policy if self.critic is self.actor else self.critic.forward(batch.observations)

    def log_probs(self, batch: Steps, policy: Floats) -> Floats:
        """Of the batch's actions. Call this before `policy_gradient`."""
        log_probs(policy, self.actions.sizes, self._work, batch.steps, self._log_probs)
        return self._log_probs

    def policy_gradient(self, batch: Steps, policy: Floats) -> float:
        """Of −weight × log π, with the entropy bonus and the output penalty. Returns the mean entropy."""
        terms = self._settings.entropy_bonus, self._settings.output_penalty
        read = policy, self.actions.sizes, self._work
        return policy_gradient(*read, batch.steps, self.weights, *terms, batch.share, self._dpolicy)

    def value_loss(self, batch: Steps, values: Floats) -> float:
        return value_loss(batch.steps, batch.targets, values, self._settings.value_weight, batch.share, self._dvalues)

    def descend(self, batch: Steps, policy: Floats) -> None:
        """Step both networks down the gradients that were last found."""
        self._backward_through_actor(batch, policy)
        self.blocks[0].apply(self.actor.gradient)
        if self.critic is not self.actor:
            unless(self.blocks[0].dropped, self._step_critic, len(policy))

    def _backward_through_actor(self, batch: Steps, policy: Floats) -> None:
        dpolicy = self._dpolicy[: len(policy)]
        if self._anchor:  # On the logits and the means. A clone has learned no deviations, so they stay free.
            self._anchor.pull_outputs(batch.observations, policy[:, : self.actions.outputs - self._deviations], dpolicy)
        self.actor.backward(dpolicy)

    def _step_critic(self, rows: int) -> None:
        self.critic.backward(self._dvalues[:rows])
        self.blocks[1].apply(self.critic.gradient)

    def _backpropagate(self, batch: Steps) -> None:
        policy = self.actor.forward(batch.observations)
        found = self.log_probs(batch, policy)
        if self._weigh:
            self._weigh(batch, found)
        self.policy_gradient(batch, policy)
        if self.critic is self.actor:
            self.value_loss(batch, policy)
        self._backward_through_actor(batch, policy)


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
        kernels=(
            "perceptron",
            "returns",
            "distributions",
            "bounds",
            "minibatches",
            *["lstm_states"] * bool(network.lstm),
        ),
        readout=Readout(actions.rule),
    )
    return with_anchor(plain, settings, task)


def stochastic_actor(settings: PolicyGradientSettings, task: Task, networks: Frozen) -> StochasticActor:
    actions = Distribution(settings, task)
    parts = task, _masked_actor(networks["actor"], task, actions), actions
    if settings.network.lstm:
        return RecurrentActor(*parts, cast(Recurrent, networks["actor"]))
    return StochasticActor(*parts)
