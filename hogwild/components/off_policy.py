"""What DDPG, TD3, SAC and Wolpertinger share: critics fitted to replayed transitions, and a random warm-up.

Actions are vectors within ±1 here. Only the environment sees them at another scale.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from gymnasium.spaces import Box
from pydantic import Field

from hogwild.components.advice import refusal
from hogwild.components.anchor import OFF_POLICY_UPDATES, Anchor, with_anchor
from hogwild.components.normalization import VALUE_EVERY, record_value
from hogwild.components.quantiles import Loss
from hogwild.components.replaying import ReplayingSettings, make_replay, warm_up_deadline, with_replay
from hogwild.components.targets import TargetSettings, TargetUpdater
from hogwild.config.declarations import FIXED, POLICY_SHAPE, TIMED
from hogwild.config.settings import Count, Positive, Real
from hogwild.envs.spaces import is_bounded
from hogwild.interfaces import Batch, Block, Blueprint, Context, Floats, GradientAt, Network, Readout, Task
from hogwild.kernels import randomness
from hogwild.kernels.critics import critic_targets, keep_lower, pair, take_lower
from hogwild.kernels.jit import Ints
from hogwild.kernels.q_learning import td_loss
from hogwild.nets.masked import masked


class SoftTargetSettings(TargetSettings):
    tau: Annotated[Real, Field(gt=0, le=1)] = 0.005
    every: Count = 1


class OffPolicySettings(ReplayingSettings):
    batch_size: Count = 100
    update_every: Count = 1
    n_step: Count = 1
    gradient_steps: Annotated[Count, TIMED] = 1
    """A worker makes this many updates after each `update_every` steps."""
    policy_delay: Annotated[Count, TIMED] = 1
    """The critics are updated this many times for each update of the actor."""
    twin_critics: Annotated[bool, FIXED, TIMED] = True
    """There are two critics in place of one."""
    critic_lr: Positive | None = None
    """A separate critic has this learning rate, if not `optimizer.lr`. It follows the same schedule."""
    critic_hidden: Annotated[tuple[Count, ...] | None, POLICY_SHAPE, TIMED] = None
    """A separate critic has layers of these widths, if not `network.hidden`."""
    target: SoftTargetSettings = Field(default_factory=SoftTargetSettings)

    def in_effect(self) -> dict[str, Any]:
        return super().in_effect() | self.target.in_effect(self.crowding)

    @property
    def critics(self) -> tuple[str, ...]:
        return ("critic", "twin") if self.twin_critics else ("critic",)


def bounded_box(settings: OffPolicySettings, task: Task) -> Box:
    space = task.action_space
    if not isinstance(space, Box):
        raise refusal(settings, task, "needs continuous actions")
    if not is_bounded(space):
        raise refusal(settings, task, "needs actions with finite bounds")
    return space


def _squared_loss(values: Floats, action: Ints, targets: Floats, weights: Floats, errors: Floats, dy: Floats) -> float:
    return td_loss(values, action, targets, weights, False, errors, dy)


class Critics:
    """One or two, and their targets. A method takes a batch or less, and its result is valid until its next call."""

    def __init__(self, settings: OffPolicySettings, context: Context, action_size: int) -> None:
        rows = settings.batch_size
        self.blocks = [context.parameters(name) for name in settings.critics]
        self.target_networks = [context.target(f"{name}_target").network for name in settings.critics]
        self.weights = np.ones(rows, np.float32)  # Of each row's loss.
        self.errors = np.zeros((len(self.blocks), rows), np.float32)
        self.loss, self._rows = 0.0, 0
        self._inputs = np.zeros((rows, context.task.features + action_size), np.float32)
        self._loss: Loss = _squared_loss
        self._targets, self._only_output = np.zeros(rows, np.float32), np.zeros(rows, np.int64)
        self._ones = np.ones((rows, 1), np.float32)
        self._dvalues = [np.zeros((rows, 1), np.float32) for _ in self.blocks]
        self._slopes = [np.zeros((rows, action_size), np.float32) for _ in self.blocks]
        self._errors = list(self.errors)
        self._context, self._rewards = context, context.reward_scaling

    def pair(self, observation: Floats, action: Floats) -> Floats:
        inputs = self._inputs[: len(observation)]
        pair(observation, action, inputs)
        return inputs

    def target_values(self, inputs: Floats) -> Floats:
        """[rows, 1]: the lower of the targets' values, against overestimation (Fujimoto, van Hoof and Meger 2018)."""
        values = self.target_networks[0].forward(inputs)
        for twin in self.target_networks[1:]:
            keep_lower(values, twin.forward(inputs))
        return values

    def measure(self, batch: Batch, next_values: Floats) -> None:
        """Find each critic's `errors`, and their mean `loss`."""
        self._set_targets(batch, next_values)
        inputs, total = self.pair(batch.observation, batch.action), 0.0
        for block, errors, dvalues in zip(self.blocks, self._errors, self._dvalues, strict=True):
            block.pull()
            values = block.network.forward(inputs)
            total += self._loss(values, self._only_output, self._targets, self.weights, errors, dvalues)
        self.loss, self._rows = total / len(self.blocks), len(inputs)

    def _set_targets(self, batch: Batch, next_values: Floats) -> None:
        critic_targets(self._rewards, batch.reward, batch.discount, next_values, self._targets)

    def mean_errors(self) -> Floats:
        sizes: Floats = np.abs(self.errors).mean(axis=0)
        return sizes

    def step(self) -> int | None:
        """Lessen the loss that was last measured. Returns what the first critic's `Parameters.apply` does."""
        if self.blocks[0].probed:
            self.blocks[0].compare_with(self._gradient_at())
        numbers = []
        for block, dvalues in zip(self.blocks, self._dvalues, strict=True):
            block.network.backward(dvalues)
            numbers.append(block.apply(block.network.gradient))
        if numbers[0] and numbers[0] % VALUE_EVERY == 1:
            record_value(self._context, self._targets)
        return numbers[0]

    def _gradient_at(self) -> GradientAt:
        """For the batch and the targets of the last `measure`."""
        kept = self._inputs[: self._rows], self._targets, self.weights, self._errors[0], self._dvalues[0]
        inputs, targets, weights, errors, dvalues = (array.copy() for array in kept)

        def gradient_at(critic: Network) -> Floats:
            self._loss(critic.forward(inputs), self._only_output, targets, weights, errors, dvalues)
            critic.backward(dvalues)
            return critic.gradient

        return gradient_at

    def slope(self, observation: Floats, action: Floats, of_lower: bool) -> Floats:
        """dQ / d action for a whole batch, where Q is the first critic or the lower one."""
        inputs, values = self.pair(observation, action), []
        for block, slope in zip(self.blocks if of_lower else self.blocks[:1], self._slopes, strict=False):
            block.pull()
            values.append(block.network.forward(inputs))
            block.network.backward_to_inputs(self._ones, slope)
        if len(values) > 1:
            take_lower(values[0], values[1], self._slopes[0], self._slopes[1])
        return self._slopes[0]


class OffPolicyLearner(ABC):
    """The actor and the critics, and the replay that they learn from. A subclass values states and steps the actor."""

    def __init__(
        self, settings: OffPolicySettings, context: Context, critics: Critics, size: int, followed: Sequence[str]
    ) -> None:
        """`size` is an action's. The `followed` blocks have target networks."""
        self.context, self.critics = context, critics
        self.parameters, self.exclusive = context.parameters("actor"), context.exclusive()
        leaders = {f"{name}_target": name for name in followed}
        self.target_updater = TargetUpdater(settings.target, settings.crowding, context, leaders)
        self.replay = make_replay(settings, context, self.measure, size)
        self.critics.weights = self.replay.weights
        self.random_state = randomness.seeded(context.seed("noise"))
        read = functools.partial(masked, task=context.task, per_action=False)
        self.anchor = Anchor(context, critics.blocks[0], OFF_POLICY_UPDATES, read) if settings.is_anchored else None
        self.updates, self._policy_delay, self._prioritized = 0, settings.policy_delay, settings.replay.prioritized

    @abstractmethod
    def bootstrap(self, observation: Floats) -> Floats:
        """Return the value of each next observation, as [rows, 1], or its quantiles."""

    @abstractmethod
    def improve(self, observation: Floats) -> None:
        """Step the actor."""

    def measure(self, batch: Batch) -> Floats:
        self.critics.measure(batch, self.bootstrap(batch.next_observation))
        return self.critics.mean_errors()

    def learn(self) -> None:
        """Step the critics on a replayed batch, every `policy_delay` times the actor too, and then the targets."""
        batch = self.replay.sample()
        with self.exclusive:
            self.parameters.pull()
            self.critics.measure(batch, self.bootstrap(batch.next_observation))
            number = self.critics.step()
            self.updates += 1
            if self.updates % self._policy_delay == 0:
                self.improve(batch.observation)
            if number:
                self.target_updater.move("updates", number)
        self.context.record("loss", self.critics.loss)
        if self._prioritized:
            self.replay.update_priorities(self.critics.mean_errors())


class WarmUp:
    """Uniformly random actions, for a worker's share of `learning_starts`."""

    def __init__(self, settings: OffPolicySettings, context: Context) -> None:
        self.steps_left = max(0, settings.learning_starts - context.steps()) // settings.workers
        self.rng = np.random.default_rng(context.seed("warm-up"))
        self._is_late = warm_up_deadline(settings, context)

    def draw(self, action: Floats) -> bool:
        """Fill a batch of actions and return True, unless the warm-up is over."""
        if self.steps_left <= 0 or (self._is_late and self._is_late()):
            self.steps_left = 0
            return False
        self.steps_left -= len(action)
        action[:] = self.rng.uniform(-1, 1, action.shape)
        return True


def off_policy_blueprint(
    settings: OffPolicySettings,
    task: Task,
    size: int,
    outputs: int,
    gauges: tuple[str, ...],
    quantiles: int | None = None,
) -> Blueprint:
    """For an actor with so many `outputs`, and actions of this `size`."""
    blocks = {"actor": Block(task.network(settings, outputs), settings.optimizer, counted=False)}
    critic = task.network(settings, quantiles or 1, further=size, hidden=settings.critic_hidden)
    optimizer = settings.optimizer.model_copy(update={"lr": settings.critic_lr or settings.optimizer.lr})
    for name in settings.critics:
        blocks[name] = Block(critic, optimizer, counted=name == "critic")
        blocks[f"{name}_target"] = Block(critic, copy_of=name)
    kernels = ("perceptron", "q_learning", "critics", "squashing", "bounds", *(["quantiles"] if quantiles else []))
    plain = Blueprint(blocks, ("actor",), ("loss", "value", *gauges), kernels=kernels, readout=Readout("squashed"))
    return with_replay(with_anchor(plain, settings, task), settings, task, size)
