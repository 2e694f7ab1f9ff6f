"""A Q-table: its arrays, its rules and its policy."""

from __future__ import annotations

import math

import numpy as np

from hogwild.components.policies import BatchPolicy
from hogwild.components.q_network import action_count
from hogwild.envs.spaces import discrete_parts
from hogwild.errors import InputError
from hogwild.interfaces import Array, Doubles, Floats, Task, Transitions
from hogwild.kernels import items, masks, randomness, tables
from hogwild.kernels.columns import copy_columns
from hogwild.kernels.jit import Ints
from hogwild.nets.arrays import Buffers
from hogwild.nets.masked import FORBIDDEN
from hogwild.planning import accounts
from hogwild.planning.settings import TABULAR_MODELS, DynaSettings
from hogwild.tape import cell

WIDTH = items.width(1)


def state_count(task: Task) -> int | None:
    """None if the observations are not discrete."""
    parts = discrete_parts(task.observation_space)
    return None if parts is None else math.prod(size or 2 for size in parts)


def _known_pairs(pairs: Doubles) -> Doubles:
    """If few pairs are known to any planner, return only those, each with its number in a further column."""
    known = np.flatnonzero(pairs[..., tables.KNOWN].any(axis=0))
    if 2 * len(known) > pairs.shape[1]:
        return pairs
    return np.dstack([pairs[:, known], np.tile(known, (len(pairs), 1))])


def _deal_pairs(saved: Doubles, fresh: Doubles) -> None:
    """Each planner takes over the model of an earlier one."""
    known = saved[0, :, -1].astype(np.int64) if saved.shape[2] > tables.PAIR_COLUMNS else slice(None)
    fresh[:, known] = saved[np.arange(len(fresh)) % len(saved), :, : tables.PAIR_COLUMNS]


def _used_outcomes(outcomes: Doubles) -> Doubles:
    return outcomes[:, : 1 + int(outcomes[:, 0, tables.USED].max())]


def _deal_outcomes(saved: Doubles, fresh: Doubles) -> None:
    if (needed := (saved := _used_outcomes(saved)).shape[1]) > fresh.shape[1]:
        raise InputError(f"planning.memory cannot be lowered below the {needed - 1:,} outcomes of the saved model.")
    fresh[:, :needed] = saved[np.arange(len(fresh)) % len(saved)]


def arrays(settings: DynaSettings, task: Task, states: int) -> dict[str, Array]:
    actions = action_count(settings, task)
    declared = {"q": Array((2 * states if task.mask_size else states, actions)), "version": Array((1,), "int64")}
    declared[accounts.TRUE_VALUES] = Array((states + 1,), saved=False)
    if settings.planners and settings.planning.model in ("auto", *TABULAR_MODELS):
        pairs, outcomes = (
            (states * actions, tables.PAIR_COLUMNS),
            (settings.planning.memory + 1, tables.OUTCOME_COLUMNS),
        )
        declared["model_pairs"] = Array((settings.planners, *pairs), regroup=_deal_pairs, used=_known_pairs)
        declared["model_outcomes"] = Array((settings.planners, *outcomes), regroup=_deal_outcomes, used=_used_outcomes)
    return declared


def rules(settings: DynaSettings, task: Task) -> Doubles:
    """The settings as `kernels.tables` takes them."""
    planning = settings.planning
    marks = state_count(task) if task.mask_size else 0
    search = planning.exploration, planning.bonus, planning.threshold
    return np.array([settings.optimizer.lr, settings.gamma, *search, marks])


class TablePolicy(BatchPolicy):
    def __init__(self, q: Doubles, task: Task, epsilon: float) -> None:
        super().__init__(task)
        self.q, self.epsilon = q, cell(float(epsilon))
        self.parts = np.array(discrete_parts(task.observation_space), np.int64)
        self._features, self._sizes = task.features, np.array(task.action_parts, np.int64)
        self.masked = bool(task.mask_size)
        self._buffer = Buffers()

    def _allowed(self, observation: Floats) -> Floats:
        """Return a 1 for each action that each observation allows, or no columns if there are no masks."""
        allowed = self._buffer("allowed", len(observation), self.q.shape[1] * self.masked)
        if self.masked:
            ones = self._buffer("ones", *allowed.shape)
            ones.fill(1)  # Nothing else writes it, so a tape need not do this again.
            copy_columns(ones, 0, allowed, 0, ones.shape[1])
            masks.hide(observation, self._features, self._sizes, 0, allowed)
        return allowed

    def best_actions(self, observation: Floats, out: Ints) -> None:
        """An action that a state never allowed has no value, so it comes last even if no mask forbids it now."""
        tables.state_numbers(observation, self.parts, out)
        values = self.q[out]
        if self.masked:
            values = np.where(self.q[out + len(self.q) // 2] > 0, values, FORBIDDEN)
            values = np.where(self._allowed(observation), values, -np.inf)
        values.argmax(1, out=out)

    def sample_actions(self, observation: Floats, random_state: randomness.State, out: Ints) -> None:
        tables.act(self.q, self.parts, self.epsilon, random_state, observation, self._allowed(observation), out)

    def mark_allowed(self, step: Transitions) -> None:
        """Note in the table which actions the step's states allow, so that values and plans use no others."""
        marks = self.q[len(self.q) // 2 :]
        for seen, final in ((step.observation, np.zeros_like(step.valid)), (step.next_observation, step.terminated)):
            tables.mark_allowed(marks, self.parts, seen, self._allowed(seen), step.valid, final)
