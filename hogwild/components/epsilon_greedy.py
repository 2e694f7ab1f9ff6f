"""Acting on a Q-network: as a worker explores, and as a frozen policy."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hogwild.components.policies import BatchPolicy
from hogwild.components.q_network import ValueSettings, action_count, action_values
from hogwild.interfaces import Context, Floats, Network, Progress, Task
from hogwild.kernels import randomness
from hogwild.kernels.jit import Ints
from hogwild.kernels.q_learning import any_greedy, draw_ahead, epsilon_greedy
from hogwild.nets.masked import FORBIDDEN
from hogwild.tape import cell, unless, when

_FORBIDDEN = float(FORBIDDEN)


class Explorer:
    """Whether a row explores is drawn a step ahead, so that the network can be skipped if all of them do."""

    def __init__(self, q: Network, settings: ValueSettings, context: Context) -> None:
        self._q, self._schedule, self._context = q, settings.exploration, context
        self.epsilon = cell(float(min(settings.exploration.end)))
        self._random_state = randomness.seeded(context.seed("exploration"))
        self._draws = np.zeros(settings.envs_per_worker)
        self._no_values = np.zeros((len(self._draws), action_count(settings, context.task)), np.float32)
        draw_ahead(self._random_state, self._draws)

    def advance(self, progress: Progress) -> None:
        self.epsilon[()] = rate = self._schedule.rate(progress, self._context.rank, self._context.budget_used())
        self._context.record("exploration", rate)

    def act(self, observation: Floats, out: Ints) -> None:
        # With masks, only the values say which actions are allowed.
        needs_values = bool(self._context.task.mask_size) or any_greedy(self._draws, self.epsilon)
        when(needs_values, lambda: self.choose(self._q.infer(observation), out))
        unless(needs_values, self.choose, self._no_values, out)

    def choose(self, values: Floats, out: Ints) -> None:
        epsilon_greedy(values, _FORBIDDEN, self.epsilon, self._draws, self._random_state, out)


class EpsilonGreedy(BatchPolicy):
    """The frozen policy."""

    def __init__(self, settings: ValueSettings, task: Task, networks: Mapping[str, Network]) -> None:
        super().__init__(task)
        self.q, self.epsilon = action_values(networks["q"], settings, task), min(settings.exploration.end)

    def best_actions(self, observation: Floats, out: Ints) -> None:
        self.q.infer(observation).argmax(1, out=out)

    def sample_actions(self, observation: Floats, random_state: randomness.State, out: Ints) -> None:
        draws = np.zeros(len(out))
        draw_ahead(random_state, draws)
        epsilon_greedy(self.q.infer(observation), _FORBIDDEN, self.epsilon, draws, random_state, out)
