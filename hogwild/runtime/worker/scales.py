"""One process's share in the run's statistics of observations and rewards."""

from __future__ import annotations

import numpy as np

from hogwild.components import normalization
from hogwild.components.normalization import MOMENTS, REWARDS
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.kernels.scaling import FIXED_LENGTH, STATISTICS
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.sync.parameters import Arrays

_GROWTH = 1.01  # Of the run's steps, between two refreshes. The statistics cover the whole run, so they move no faster.


class Scales:
    """`observations` and `rewards` are what networks and targets read. They change in place, and only in `refresh`.

    A worker gathers its statistics privately, since the workers' shared rows may lie in the same cache line.
    """

    def __init__(self, plan: Plan, arrays: Arrays, worker: int | None) -> None:
        """`worker` is None for a process that takes no steps."""
        self._worker, self._due = worker, 0.0
        self._summed = plan.settings.summed_rewards if plan.settings.allows_ending_bonus else None
        self._scaling_of = normalization.ObservationScaling(plan.task.groups)
        self._shared_moments = arrays.get(f"arrays/{MOMENTS}") if plan.settings.standardizes else None
        self._shared_rewards = arrays.get(f"arrays/{REWARDS}") if plan.settings.scales_rewards else None
        features = 0 if self._shared_moments is None else plan.task.features
        self.observations = np.zeros((2, features), np.float32)
        self.rewards = normalization.reward_scaling(plan.settings.gamma, self._shared_rewards is not None)
        self._moments = np.zeros((normalization.moment_rows(plan.settings), features))
        self._history = np.zeros((0, 0))
        if worker is not None and self._shared_moments is not None:
            self._moments[:] = self._shared_moments[worker]
            self._history = normalization.new_history(plan.settings, plan.task, is_fresh=not self._moments[2].any())
        if worker is not None and self._shared_rewards is not None:
            self.rewards[:STATISTICS] = self._shared_rewards[worker]
        self.refresh()

    def gather_from(self, env: VectorEnv) -> None:
        env.gather(self._moments, self._history, self.rewards[:0] if self._shared_rewards is None else self.rewards)

    def advance(self, steps: int) -> None:
        if steps >= self._due:
            self._due = _GROWTH * steps
            self.refresh()

    def refresh(self) -> None:
        """Share this worker's statistics, and take up the others'."""
        if self._shared_moments is not None:
            if self._worker is not None:
                self._moments[2] = self._moments[2, 0]
                self._shared_moments[self._worker] = self._moments
            pooled = normalization.pool_moments(self._shared_moments)
            self.observations[:] = self._scaling_of(pooled)
        if self._shared_rewards is not None:
            if self._worker is not None:
                self._shared_rewards[self._worker] = self.rewards[:STATISTICS]
            pooled = normalization.pool_rewards(self._shared_rewards)
            self.rewards[FIXED_LENGTH] = pooled[FIXED_LENGTH]  # So it notices if its own episode outlasts the others'.
            normalization.rescale_rewards(self.rewards, pooled, self._summed)
