"""Deep Q-learning (Mnih et al. 2015), with double Q-learning, a dueling head and n-step returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field

from hogwild.components.q_network import EpsilonGreedy, QLearner, ReplayQSettings, q_actor, q_blueprint
from hogwild.components.quantile_q import QuantileLearner
from hogwild.components.quantiles import QuantileCount
from hogwild.components.replaying import UpdateSchedule, make_replay, with_replay
from hogwild.config.declarations import POLICY_SHAPE, TIMED
from hogwild.config.settings import Real
from hogwild.interfaces import Blueprint, Context, Floats, Network, Progress, Task, Transitions
from hogwild.kernels import randomness
from hogwild.kernels.jit import Ints


class DQNSettings(ReplayQSettings):
    action_gap: Annotated[Real, Field(ge=0, lt=1)] = 0.0
    """[Advantage learning](algorithms.md#advantage-learning) lowers each target by this share of its action's gap to
    the best one."""
    quantiles: Annotated[QuantileCount | None, POLICY_SHAPE, TIMED] = None
    """The network learns this many [quantiles](algorithms.md#quantiles) of the return, and not only its mean."""

    @property
    def quantile_count(self) -> int | None:
        return self.quantiles

    def general_defaults(self, continuous: bool) -> dict[str, Any]:
        target = {} if "target" in self.model_fields_set else {"target.tau": 0.2}  # It suits only the usual period.
        return target | {
            "network.hidden": [128, 128],
            "precision": "auto",
            "dueling": True,
            "batch_size": 128,
            "update_every": 4,
            "n_step": 2,
            "exploration.end": 0.01,
            "exploration.over": 10_000,
        }

    def general_schedules(self, continuous: bool) -> dict[str, Any]:
        return self.falling_rate()

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.quantiles and self.loss != "huber":
            yield "quantiles are learned with the quantile Huber loss. Set loss to huber"


class DQNAgent:
    def __init__(self, settings: DQNSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        kind = QuantileLearner if settings.quantiles else QLearner
        self.learner = kind(settings, context, settings.batch_size, settings.double)
        self.learner.action_gap = settings.action_gap
        self.policy = EpsilonGreedy(self.learner.q, settings, context.task)
        self.random_state = randomness.seeded(context.seed("exploration"))
        self.replay = make_replay(settings, context, self.learner.measure, as_bytes=True)
        self.learner.weights = self.replay.weights
        self.schedule = UpdateSchedule(settings, context, self.replay)

    def advance(self, progress: Progress) -> None:
        self.policy.advance(progress, self.context)
        self.replay.advance(progress.steps, self.context.budget_used())
        self.replay.commit()

    def act(self, observation: Floats, out: Ints) -> None:
        self.policy.sample_actions(observation, self.random_state, out)

    def observe(self, step: Transitions) -> None:
        self.schedule.count(self.replay.extend(step))

    def updates_due(self) -> int:
        return self.schedule.updates_due()

    def learn(self) -> None:
        self.learner.update(self.replay.sample())
        self.replay.update_priorities(self.learner.errors)
        self.context.record("loss", self.learner.loss)

    def end_episode(self, number: int) -> None:
        self.learner.target_updater.move("episodes", number)


class DQN:
    settings_class = DQNSettings

    def blueprint(self, settings: DQNSettings, task: Task) -> Blueprint:
        plain = with_replay(q_blueprint(settings, task), settings, task)
        return dataclasses.replace(plain, bfloat16_batch=settings.batch_size)

    def agent(self, settings: DQNSettings, context: Context) -> DQNAgent:
        return DQNAgent(settings, context)

    def actor(self, settings: DQNSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return q_actor(settings, task, networks)
