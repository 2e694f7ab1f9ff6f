"""What DDPG, TD3, SAC and Wolpertinger share: critics fitted to replayed transitions, and a random warm-up.

Actions are vectors within ±1 here. Only the environment sees them at another scale.
"""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from gymnasium.spaces import Box
from pydantic import Field

from hogwild.components.advice import refusal
from hogwild.components.anchor import OFF_POLICY_UPDATES, Anchor, with_anchor
from hogwild.components.critics import Critics
from hogwild.components.replaying import ReplayingAgent, ReplayingSettings, warm_up_deadline, with_replay
from hogwild.components.targets import TargetSettings, TargetUpdater
from hogwild.config.declarations import FIXED, POLICY_SHAPE, TIMED
from hogwild.config.settings import Count, Positive, Real
from hogwild.envs.spaces import is_bounded
from hogwild.interfaces import Batch, Block, Blueprint, Context, Floats, Readout, Task, Transitions
from hogwild.kernels import randomness
from hogwild.kernels.cells import count_round
from hogwild.nets.masked import masked
from hogwild.tape import Cell, cell, in_python, when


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


class OffPolicyAgent(ReplayingAgent):
    """The actor and the critics, and the replay that they learn from. A subclass acts, values states and learns."""

    def __init__(self, settings: OffPolicySettings, context: Context, size: int, followed: Sequence[str]) -> None:
        """`size` is an action's. The `followed` blocks have target networks."""
        super().__init__(settings, context, size, settings.gradient_steps)
        self.critics = self.make_critics(settings, size)
        self.parameters, self.exclusive = context.parameters("actor"), context.exclusive()
        leaders = {f"{name}_target": name for name in followed}
        self.target_updater = TargetUpdater(settings.target, settings.crowding, context, leaders)
        self.warm_up, self.random_state = WarmUp(settings, context), randomness.seeded(context.seed("noise"))
        self.action = np.zeros((settings.envs_per_worker, size), np.float32)  # The latest, within ±1.
        read, clock = functools.partial(masked, task=context.task, per_action=False), self.critics.blocks[0]
        self.anchor = Anchor(context, clock, OFF_POLICY_UPDATES, read) if settings.is_anchored else None
        self._since_actor, self._policy_delay = cell(0), settings.policy_delay
        self._prioritized = settings.replay.prioritized

    def make_critics(self, settings: OffPolicySettings, size: int) -> Critics:
        return Critics(self.context, settings.critics, size, self.replay.weights)

    @abstractmethod
    def next_values(self, observation: Floats) -> Floats:
        """Return the value of each next observation, as [rows, 1], or its quantiles."""

    def observe(self, step: Transitions) -> None:
        self.remember(step, self.action)

    def actor_is_due(self) -> bool:
        """Count an update of the critics, and return whether the actor has waited for `policy_delay` of them."""
        return count_round(self._since_actor, self._policy_delay)

    def td_errors(self, batch: Batch) -> Floats:
        self.critics.compare(batch, self.next_values(batch.next_observation))
        return self.critics.mean_errors()

    def update_priorities(self) -> None:
        if self._prioritized:
            self.replay.update_priorities(self.critics.mean_errors())

    def end_episode(self, number: int) -> None:
        self.target_updater.after_episode(number)


class WarmUp:
    """Uniformly random actions, for a worker's share of `learning_starts`."""

    def __init__(self, settings: OffPolicySettings, context: Context) -> None:
        self.steps_left = max(0, settings.learning_starts - context.steps()) // settings.workers
        self._rng = np.random.default_rng(context.seed("warm-up"))
        self._is_late = warm_up_deadline(settings, context)
        self._lasts = cell(True)

    def draw(self, action: Floats) -> Cell:
        """Fill a batch of actions, unless the warm-up is over. Return a cell that says whether it did."""
        when(self._lasts, self._draw, action)
        return self._lasts

    @in_python
    def _draw(self, action: Floats) -> None:
        if self.steps_left <= 0 or (self._is_late and self._is_late()):
            self.steps_left, self._lasts[()] = 0, False
        else:
            self.steps_left -= len(action)
            action[:] = self._rng.uniform(-1, 1, action.shape)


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
