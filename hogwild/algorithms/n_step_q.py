"""Asynchronous n-step Q-learning (Mnih et al. 2016), which is one-step Q-learning when n is 1. It replays nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from hogwild.components.q_network import EpsilonGreedy, q_actor
from hogwild.components.rollout_q import RolloutLearner, RolloutQSettings, rollout_blueprint
from hogwild.config.declarations import TIMED, Needs
from hogwild.config.settings import Count
from hogwild.interfaces import Blueprint, Context, Floats, Network, Progress, Task, Transitions
from hogwild.kernels import randomness
from hogwild.kernels.jit import Ints

_ROOM = Needs(
    "rollout_steps is at least as high, since a return ends with its rollout",
    lambda run: run.settings.n_step <= run.settings.rollout_steps,
    otherwise="less than its full effect",
)


class NStepQSettings(RolloutQSettings):
    n_step: Annotated[Count, _ROOM] = 5
    """A return sums the rewards of up to this many steps. If you raise it, `rollout_steps` rises with it."""
    double: Annotated[bool, TIMED] = False
    """The online network chooses the next action, and the target network values it."""

    def implied(self, given: frozenset[str]) -> dict[str, Any]:
        too_short = "n_step" in given and self.n_step > self.rollout_steps
        return super().implied(given) | ({"rollout_steps": self.n_step} if too_short else {})


class NStepQAgent:
    def __init__(self, settings: NStepQSettings, context: Context) -> None:
        self.context = context
        self.rollouts = RolloutLearner(settings, context, settings.n_step, settings.double)
        self.policy = EpsilonGreedy(self.rollouts.learner.q, settings, context.task)
        self.random_state = randomness.seeded(context.seed("exploration"))

    def advance(self, progress: Progress) -> None:
        self.policy.advance(progress, self.context)

    def act(self, observation: Floats, out: Ints) -> None:
        self.policy.sample_actions(observation, self.random_state, out)

    def observe(self, step: Transitions) -> None:
        if self.rollouts.extend(step):
            self.rollouts.update()

    def end_episode(self, number: int) -> None:
        self.rollouts.learner.target_updater.move("episodes", number)


class NStepQ:
    settings_class = NStepQSettings

    def blueprint(self, settings: NStepQSettings, task: Task) -> Blueprint:
        return rollout_blueprint(settings, task)

    def agent(self, settings: NStepQSettings, context: Context) -> NStepQAgent:
        return NStepQAgent(settings, context)

    def actor(self, settings: NStepQSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return q_actor(settings, task, networks)
