"""Asynchronous n-step Q-learning (Mnih et al. 2016), which is one-step Q-learning when n is 1. It replays nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from hogwild.components.epsilon_greedy import EpsilonGreedy
from hogwild.components.rollout_q import RolloutQAgent, RolloutQSettings, rollout_blueprint
from hogwild.config.declarations import TIMED, Needs
from hogwild.config.settings import Count
from hogwild.interfaces import Batch, Blueprint, Context, Network, Task
from hogwild.kernels.q_learning import q_targets
from hogwild.tape import recordable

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

    @property
    def summed_rewards(self) -> int:
        return self.n_step

    def implied(self, given: frozenset[str]) -> dict[str, Any]:
        too_short = "n_step" in given and self.n_step > self.rollout_steps
        return super().implied(given) | ({"rollout_steps": self.n_step} if too_short else {})


@recordable
class NStepQAgent(RolloutQAgent):
    def __init__(self, settings: NStepQSettings, context: Context) -> None:
        super().__init__(settings, context, settings.n_step)
        self.double = settings.double

    def update(self, batch: Batch) -> None:
        """Each target is an n-step return, and then the target network's value of the best next action."""
        learner = self.learner
        next_values = self.target_q.forward(batch.next_observation)
        learner.parameters.pull()
        picks = learner.q.forward(batch.next_observation) if self.double else next_values
        q_targets(learner.rewards, batch.reward, batch.discount, picks, next_values, learner.targets)
        self.target_updater.after_update(learner.fit())


class NStepQ:
    settings_class = NStepQSettings

    def blueprint(self, settings: NStepQSettings, task: Task) -> Blueprint:
        return rollout_blueprint(settings, task)

    def agent(self, settings: NStepQSettings, context: Context) -> NStepQAgent:
        return NStepQAgent(settings, context)

    def actor(self, settings: NStepQSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return EpsilonGreedy(settings, task, networks)
