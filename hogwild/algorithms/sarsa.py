"""Asynchronous one-step Sarsa (Mnih et al. 2016): Q-learning that bootstraps from the action really taken next."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hogwild.components.epsilon_greedy import EpsilonGreedy
from hogwild.components.rollout_q import RolloutQAgent, RolloutQSettings, rollout_blueprint
from hogwild.interfaces import Batch, Blueprint, Context, Floats, Network, Task, Transitions
from hogwild.kernels.jit import Ints
from hogwild.kernels.minibatches import take_rows
from hogwild.kernels.q_learning import keep_next_actions, note_next_actions, q_targets
from hogwild.tape import cell, recordable, when


class SarsaSettings(RolloutQSettings):
    pass


@recordable
class SarsaAgent(RolloutQAgent):
    """Chooses each action as soon as it sees the observation, so that the update before it can use it."""

    def __init__(self, settings: SarsaSettings, context: Context) -> None:
        super().__init__(settings, context, n_step=1)
        # The next actions, one-hot: of the buffer's rows, and of the batch's.
        self.noted, self.picks = np.zeros((2, *self.learner.doutputs.shape), np.float32)
        self.chosen = np.full(settings.envs_per_worker, -1)  # Each environment's, or −1 where an episode begins.
        self.beginning = cell(True)  # Whether any does.

    def act(self, observation: Floats, out: Ints) -> None:
        when(self.beginning, self.policy.act, observation, out)
        keep_next_actions(self.chosen, out)

    def observe(self, step: Transitions) -> None:
        self.policy.act(step.next_observation, self.chosen)
        outcome = step.terminated, step.truncated, step.valid
        note_next_actions(self.chosen, *outcome, self.noted, self.buffer.added, self.beginning)
        super().observe(step)

    def update(self, batch: Batch) -> None:
        """Each target is a reward, and then the target network's value of the action that was taken next."""
        learner = self.learner
        next_values = self.target_q.forward(batch.next_observation)
        learner.parameters.pull()
        take_rows(self.noted, self.buffer.chosen, self.picks)
        q_targets(learner.rewards, batch.reward, batch.discount, self.picks, next_values, learner.targets)
        self.target_updater.after_update(learner.fit())


class Sarsa:
    settings_class = SarsaSettings

    def blueprint(self, settings: SarsaSettings, task: Task) -> Blueprint:
        return rollout_blueprint(settings, task)

    def agent(self, settings: SarsaSettings, context: Context) -> SarsaAgent:
        return SarsaAgent(settings, context)

    def actor(self, settings: SarsaSettings, task: Task, networks: Mapping[str, Network]) -> EpsilonGreedy:
        return EpsilonGreedy(settings, task, networks)
