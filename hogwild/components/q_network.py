"""What the algorithms that learn a Q-network share: its settings, its update, and acting on it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium.spaces import Discrete
from pydantic import Field, model_validator

from hogwild.components.advice import refusal
from hogwild.components.anchor import OFF_POLICY_UPDATES, Anchor, with_anchor
from hogwild.components.exploration import ExplorationSettings
from hogwild.components.normalization import VALUE_EVERY, NormalizingSettings, record_value
from hogwild.components.policies import BatchPolicy
from hogwild.components.quantiles import MeanValues
from hogwild.components.replaying import ReplayingSettings
from hogwild.components.targets import TargetSettings, TargetUpdater
from hogwild.config.declarations import NETWORK, PER_TASK, POLICY_MEANING, POLICY_SHAPE, TIMED
from hogwild.config.settings import Count, Real, Settings
from hogwild.envs.spaces.actions import MOST_JOINT_ACTIONS, continuous_part
from hogwild.interfaces import Batch, Block, Blueprint, Context, Floats, GradientAt, Network, Progress, Readout, Task
from hogwild.kernels.jit import Ints
from hogwild.kernels.q_learning import epsilon_greedy, q_targets, td_loss, widen_gaps
from hogwild.kernels.randomness import State
from hogwild.kernels.scaling import BASELINE, GAIN
from hogwild.nets.dueling import Dueling
from hogwild.nets.masked import FORBIDDEN, masked

_FORBIDDEN = float(FORBIDDEN)


class ValueSettings(NormalizingSettings):
    dueling: Annotated[bool, NETWORK, POLICY_MEANING, TIMED] = False
    """The last layer gives a state value and advantages."""
    dueling_hidden: Annotated[tuple[Count, ...], NETWORK, POLICY_SHAPE, TIMED] = ()
    """The value and the advantages each get further hidden layers of these widths."""
    loss: Annotated[Literal["huber", "squared"], NETWORK] = "huber"
    """The loss is `huber`, with δ = 1, or `squared`."""
    max_return: Annotated[Real | None, NETWORK, PER_TASK] = None
    """Targets are [cut off](algorithms.md#runaway-values) at this discounted return, before `reward.scale`."""
    exploration: ExplorationSettings = Field(default_factory=ExplorationSettings)

    @property
    def quantile_count(self) -> int | None:
        """How many quantiles stand for each action's value, if any do."""
        return None

    @model_validator(mode="before")
    @classmethod
    def _imply_dueling(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("dueling_hidden") and "dueling" not in values:
            return values | {"dueling": True}
        return values

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.dueling_hidden and not self.dueling:
            yield "dueling_hidden is for a dueling head. Set dueling to true, or dueling_hidden to []"


class QSettings(ValueSettings):
    target: Annotated[TargetSettings, NETWORK] = Field(default_factory=TargetSettings)

    def in_effect(self) -> dict[str, Any]:
        return super().in_effect() | self.target.in_effect(self.crowding)


class ReplayQSettings(ReplayingSettings, QSettings):
    double: Annotated[bool, NETWORK, TIMED] = True
    """The online network chooses the next action, and the target network values it."""


def action_count(settings: Settings, task: Task) -> int:
    if continuous_part(task.action_space) is not None:
        raise refusal(settings, task, "needs discrete actions")
    if not isinstance(task.action_space, Discrete):
        raise refusal(settings, task, f"takes at most {MOST_JOINT_ACTIONS:,} combinations of discrete actions")
    return int(task.action_space.n)


def combined(network: Network, settings: ValueSettings) -> Network:
    """Return what gives each action's value, or its quantiles."""
    return Dueling(network, settings.quantile_count or 1) if settings.dueling else network


def _action_values(network: Network, settings: ValueSettings, task: Task) -> Network:
    outputs, count = combined(network, settings), settings.quantile_count
    return masked(MeanValues(outputs, count) if count else outputs, task, per_action=True)


def _ceiling(settings: ValueSettings) -> float | None:
    """`max_return`, in the rewards that the agent learns from."""
    if settings.max_return is None:
        return None
    return settings.max_return * settings.reward.scale + max(0, -settings.reward.terminal_penalty)


class EpsilonGreedy(BatchPolicy):
    """The policy of a Q-network."""

    def __init__(self, q: Network, settings: ValueSettings, task: Task) -> None:
        super().__init__(task)
        self.q, self.actions = q, action_count(settings, task)
        self.epsilon = min(settings.exploration.end)
        self._schedule, self._masked = settings.exploration, bool(task.mask_size)
        self._random_state: State | None = None
        self._draws = np.zeros(0)

    def advance(self, progress: Progress, context: Context) -> None:
        """Follow a worker's schedule."""
        self.epsilon = self._schedule.rate(progress, context.rank, context.budget_used())
        context.record("exploration", self.epsilon)

    def best_actions(self, observation: Floats, out: Ints) -> None:
        self.q.infer(observation).argmax(1, out=out)

    def sample_actions(self, observation: Floats, random_state: State, out: Ints) -> None:
        # Whether a row explores is drawn a call ahead, so that the network can be skipped if all of them do.
        if random_state is not self._random_state or len(out) != len(self._draws):
            self._random_state, self._draws = random_state, np.zeros(len(out))
            self._no_values = np.zeros((len(out), self.actions), np.float32)
            self._highest_draw = epsilon_greedy(self._no_values, _FORBIDDEN, 0.0, self._draws, random_state, out)
        values = self.q.infer(observation) if self._highest_draw >= self.epsilon or self._masked else self._no_values
        self._highest_draw = epsilon_greedy(values, _FORBIDDEN, self.epsilon, self._draws, random_state, out)

    def sample_from(self, values: Floats, random_state: State, out: Ints) -> None:
        """As `sample_actions`, for a caller that has the values already."""
        if len(out) != len(self._draws):
            self._draws = np.zeros(len(out))
            epsilon_greedy(values, _FORBIDDEN, 0.0, self._draws, random_state, out)
        epsilon_greedy(values, _FORBIDDEN, self.epsilon, self._draws, random_state, out)


class QRegression:
    """Steps the global Q-network toward `targets`. `counted` is as in `Parameters.apply`."""

    def __init__(self, settings: ValueSettings, context: Context, rows: int, counted: bool = True) -> None:
        self.huber, self.counted = settings.loss == "huber", counted
        self.parameters = context.parameters("q")
        self.exclusive = context.exclusive()
        self.q = _action_values(self.parameters.network, settings, context.task)
        self._backward: Callable[[Floats], None] = self.q.backward
        read = functools.partial(_action_values, settings=settings, task=context.task)
        self._anchor = Anchor(context, self.parameters, OFF_POLICY_UPDATES, read) if settings.is_anchored else None
        self.weights = np.ones(rows, np.float32)  # Of each row's loss.
        self.action_gap = 0.0  # As in DQN's settings.
        self.dvalues = np.zeros((rows, action_count(settings, context.task)), np.float32)
        # Of the last batch.
        self.targets, self.errors = np.zeros((2, rows), np.float32)
        self.values = np.zeros_like(self.dvalues)
        self.loss = 0.0
        self._settings, self.ceiling = settings, _ceiling(settings)
        self._context, self._rewards, self._cells = context, context.reward_scaling, context.reward_scaling.data

    def compare(self, observation: Floats, action: Ints) -> None:
        """Find the `values`, their `errors` against the `targets`, and the `loss`."""
        if self.ceiling is not None:
            self._cut_off_targets(self.ceiling)
        self.values = values = self.q.forward(observation)
        if self.action_gap:
            widen_gaps(values, action, self.action_gap, self.targets)
        self.loss = td_loss(values, action, self.targets, self.weights, self.huber, self.errors, self.dvalues)

    def _cut_off_targets(self, ceiling: float) -> None:
        np.minimum(self.targets, self._cells[GAIN] * (ceiling - self._cells[BASELINE]), out=self.targets)

    def descend(self, observation: Floats, action: Ints) -> int | None:
        """Step on the rows that were last compared, and return what `Parameters.apply` does."""
        dvalues = self.dvalues[: len(self.values)]
        if self._anchor:
            self._anchor.keep_best_action(observation, self.values, self.errors[: len(dvalues)], dvalues)
        self._backward(dvalues)
        if self.parameters.probed:
            self.parameters.compare_with(self._gradient_at(observation.copy(), action.copy()))
        number = self.parameters.apply(self.q.gradient, self.counted)
        if number and number % VALUE_EVERY == 1:
            record_value(self._context, self.targets[: len(self.values)])
        return number

    def _gradient_at(self, observation: Floats, action: Ints) -> GradientAt:
        targets, weights, errors, dvalues = map(np.copy, (self.targets, self.weights, self.errors, self.dvalues))

        def gradient_at(network: Network) -> Floats:
            q = _action_values(network, self._settings, self._context.task)
            td_loss(q.forward(observation), action, targets, weights, self.huber, errors, dvalues)
            q.backward(dvalues[: len(observation)])
            return q.gradient

        return gradient_at


class QLearner(QRegression):
    """Updates the global Q-network from batches, toward what a target network gives, and moves that."""

    def __init__(self, settings: QSettings, context: Context, rows: int, double: bool, counted: bool = True) -> None:
        super().__init__(settings, context, rows, counted)
        self.double = double
        self.target_updater = TargetUpdater(settings.target, settings.crowding, context, {"target": "q"})
        self.target_q = _action_values(context.target("target").network, settings, context.task)

    def measure(self, batch: Batch, chooser: Floats | None = None) -> Floats:
        """The TD errors. Each row bootstraps from the next action that is highest in `chooser`, by default the best."""
        next_values = self.target_q.forward(batch.next_observation)
        self.parameters.pull()
        if chooser is None:
            chooser = self.q.forward(batch.next_observation) if self.double else next_values
        self._set_targets(batch, chooser, next_values)
        self.compare(batch.observation, batch.action)
        return self.errors

    def _set_targets(self, batch: Batch, chooser: Floats, next_values: Floats) -> None:
        q_targets(self._rewards, batch.reward, batch.discount, chooser, next_values, self.targets)

    def update(self, batch: Batch, chooser: Floats | None = None) -> bool:
        """Learn from up to `rows` transitions. Returns False if the gradient was dropped."""
        with self.exclusive:
            self.measure(batch, chooser)
            if number := self.descend(batch.observation, batch.action):
                self.target_updater.move("updates", number)
        return number is not None


def value_blueprint(settings: ValueSettings, task: Task) -> Blueprint:
    """Declare a Q-network with no target."""
    width = settings.quantile_count or 1
    outputs = width * (action_count(settings, task) + settings.dueling)
    shape = dataclasses.replace(task.network(settings, outputs), streams=settings.dueling_hidden, last_outputs=width)
    plain = Blueprint(
        blocks={"q": Block(shape, settings.optimizer)},
        policy=("q",),
        gauges=("loss", "value", "exploration"),
        kernels=("perceptron", "q_learning", "transitions", *(["quantiles"] if settings.quantile_count else [])),
        # With a dueling head too: the advantages come first, in the values' order.
        readout=Readout("highest", averaged=width),
    )
    return with_anchor(plain, settings, task)


def q_blueprint(settings: QSettings, task: Task) -> Blueprint:
    plain = value_blueprint(settings, task)
    return dataclasses.replace(plain, blocks={**plain.blocks, "target": Block(plain.blocks["q"].shape, copy_of="q")})


def q_actor(settings: ValueSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
    return EpsilonGreedy(_action_values(networks["q"], settings, task), settings, task)
