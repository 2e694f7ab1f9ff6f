"""Deep Q-learning (Mnih et al. 2015), with double Q-learning, a dueling head and n-step returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hogwild.components import horizon
from hogwild.components.epsilon_greedy import EpsilonGreedy, Explorer
from hogwild.components.horizon import Horizon
from hogwild.components.q_network import ReplayQSettings, action_values, combined, q_blueprint
from hogwild.components.q_regression import QRegression
from hogwild.components.quantiles import MeanValues, QuantileCount, quantile_regression
from hogwild.components.replaying import ReplayingAgent, with_replay
from hogwild.components.targets import TargetUpdater
from hogwild.config.declarations import POLICY_SHAPE, TIMED
from hogwild.config.settings import Real
from hogwild.interfaces import Batch, Blueprint, Context, Floats, Network, Progress, Task, Transitions
from hogwild.kernels.jit import Ints
from hogwild.kernels.q_learning import best_actions, q_targets, widen_gaps
from hogwild.kernels.quantiles import quantile_targets
from hogwild.nets.masked import masked
from hogwild.tape import recordable


class DQNSettings(ReplayQSettings):
    action_gap: Annotated[Real, Field(ge=0, lt=1)] = 0.0
    """[Advantage learning](algorithms.md#advantage-learning) lowers each target by this share of its action's gap to
    the best one."""
    shorten_horizon: bool = False
    """Where the best episodes are far shorter than others, the [discount](algorithms.md#the-horizon) falls below
    `gamma`. Giving `gamma` turns this off."""
    quantiles: Annotated[QuantileCount | None, POLICY_SHAPE, TIMED] = None
    """The network learns this many [quantiles](algorithms.md#quantiles) of the return, and not only its mean."""

    @property
    def quantile_count(self) -> int | None:
        return self.quantiles

    @property
    def gap_share(self) -> float:
        return self.action_gap

    @property
    def shortens_horizon(self) -> bool:
        return self.shorten_horizon

    def implied(self, given: frozenset[str]) -> dict[str, Any]:
        is_overruled = self.shorten_horizon and "gamma" in given and "shorten_horizon" not in given
        return super().implied(given) | ({"shorten_horizon": False} if is_overruled else {})

    def _defaults_for_any_network(self) -> dict[str, Any]:
        return {
            "dueling": True,
            "update_every": 4,
            "n_step": 2,
            "action_gap": 0.0 if self.quantiles else 0.7,  # It would shift the quantiles.
            "shorten_horizon": "gamma" not in self.model_fields_set,
        }

    def image_defaults(self) -> dict[str, Any]:
        return self._defaults_for_any_network()

    def general_defaults(self, continuous: bool) -> dict[str, Any]:
        target = {} if "target" in self.model_fields_set else {"target.tau": 0.2}  # It suits only the usual period.
        l1 = {} if self.optimizer.name == "sgd" else {"optimizer.input_l1": 0.04}  # SGD's steps are far smaller.
        sizes = {"network.hidden": [128, 128], "precision": "auto", "batch_size": 128}
        exploration = {"exploration.end": 0.01, "exploration.over": 10_000}
        return self._defaults_for_any_network() | target | l1 | sizes | exploration

    def general_schedules(self, continuous: bool) -> dict[str, Any]:
        return self.falling_rate()

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.quantiles and self.loss != "huber":
            yield "quantiles are learned with the quantile Huber loss. Set loss to huber"
        if self.shorten_horizon and self.gamma == 1:
            yield "shorten_horizon needs a gamma below 1"


class QLearner(QRegression):
    """DQN's update, on whatever is in the arrays of `batch` and `weights`."""

    def __init__(
        self, settings: ReplayQSettings, context: Context, batch: Batch, weights: Floats, counted: bool = True
    ) -> None:
        super().__init__(settings, context, batch.observation, batch.action, weights, counted)
        self.batch, self.double, self.action_gap = batch, settings.double, settings.gap_share
        self.target_q = action_values(context.target("target").network, settings, context.task)
        self.target_updater = TargetUpdater(settings.target, settings.crowding, context, {"target": "q"})

    def update(self) -> float:
        """Take one step, and return the loss."""
        with self.exclusive:
            values, loss = self.compare(self.batch)
            self.backward(values)
            self.target_updater.after_update(self.apply())
        return loss

    def compare(self, batch: Batch) -> tuple[Floats, float]:
        """Return the values and their loss. With `double`, the online network picks each next action."""
        next_values = self.target_q.forward(batch.next_observation)
        self.parameters.pull()
        picks = self.q.forward(batch.next_observation) if self.double else next_values
        self.set_targets(batch, picks, next_values)
        self.cut_off_targets()
        values = self.q.forward(batch.observation)
        if self.action_gap:
            widen_gaps(values, batch.action, self.action_gap, self.targets.reshape(len(self.targets), -1))
        return values, self.td_loss(values)

    def set_targets(self, batch: Batch, picks: Floats, next_values: Floats) -> None:
        """target = reward + discount × next_values[argmax picks]"""
        q_targets(self.rewards, batch.reward, batch.discount, picks, next_values, self.targets)


class QuantileLearner(QLearner):
    """QR-DQN (Dabney et al. 2018). Actions are picked by their means, and each target is a row of quantiles."""

    def __init__(self, settings: ReplayQSettings, context: Context, batch: Batch, weights: Floats) -> None:
        super().__init__(settings, context, batch, weights)
        count, networks = self.targets.shape[1], (self.parameters.network, context.target("target").network)
        self.online, self.target = (MeanValues(combined(network, settings), count) for network in networks)
        self.q, self.target_q = (masked(each, context.task, per_action=True) for each in (self.online, self.target))
        self.quantile_loss, self.next_action = quantile_regression(settings, count), np.zeros_like(batch.action)

    def set_targets(self, batch: Batch, picks: Floats, next_values: Floats) -> None:
        best_actions(picks, self.next_action)
        following = self.next_action, self.target.quantiles
        quantile_targets(self.rewards, batch.reward, batch.discount, *following, self.targets)

    def td_loss(self, values: Floats) -> float:
        quantiles = self.online.quantiles
        return self.quantile_loss(quantiles, self.action, self.targets, self.weights, self.errors, self.doutputs)

    def _backward(self, doutputs: Floats) -> None:
        self.online.backward(doutputs)


@recordable
class DQNAgent(ReplayingAgent):
    def __init__(self, settings: ReplayQSettings, context: Context) -> None:
        super().__init__(settings, context)
        kind = QuantileLearner if settings.quantile_count else QLearner
        self.learner = kind(settings, context, self.replay.batch, self.replay.weights)
        self.policy = Explorer(self.learner.q, settings, context)
        self.horizon = Horizon(settings.gamma, settings.envs_per_worker, context) if settings.shortens_horizon else None

    def advance(self, progress: Progress) -> None:
        self.policy.advance(progress)
        if self.horizon:
            self.horizon.advance()
        super().advance(progress)

    def act(self, observation: Floats, out: Ints) -> None:
        self.policy.act(observation, out)

    def observe(self, step: Transitions) -> None:
        self.remember(step)
        if self.horizon:
            self.horizon.observe(step)

    def learn(self) -> None:
        batch = self.sample()
        if self.horizon:
            self.horizon.discount(batch)
        self.context.record("loss", self.learner.update())
        self.replay.update_priorities(self.learner.errors)

    def td_errors(self, batch: Batch) -> Floats:
        self.learner.compare(batch)
        return self.learner.errors

    def end_episode(self, number: int) -> None:
        self.learner.target_updater.after_episode(number)


class DQN:
    settings_class = DQNSettings

    def blueprint(self, settings: DQNSettings, task: Task) -> Blueprint:
        plain = with_replay(q_blueprint(settings, task), settings, task)
        if settings.shorten_horizon:
            kernels, arrays = (*(plain.kernels or ()), "horizon"), {**plain.arrays, **horizon.ARRAYS}
            plain = dataclasses.replace(plain, gauges=(*plain.gauges, "gamma"), kernels=kernels, arrays=arrays)
        return dataclasses.replace(plain, bfloat16_batch=settings.batch_size)

    def agent(self, settings: DQNSettings, context: Context) -> DQNAgent:
        return DQNAgent(settings, context)

    def actor(self, settings: DQNSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return EpsilonGreedy(settings, task, networks)
