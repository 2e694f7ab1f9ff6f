"""How far a model's predictions are from real transitions."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from hogwild.interfaces import Doubles, Transitions, WorldModel
from hogwild.kernels import dynamics
from hogwild.kernels.items import DISCOUNT, OBSERVATION, REWARD, unpack_steps
from hogwild.kernels.jit import Ints
from hogwild.planning.steps import Layout, TableLayout, empty_steps


class Errors(Protocol):
    def add(self, items: Doubles, sums: Doubles) -> None:
        """Add to `sums` the count of items, and the model's errors in observation, reward and termination."""

    def after_runs(self, items: Doubles, runs: Ints) -> float:
        """Return the summed error in the last observation, when the model takes the actions of each run of items."""


class NetworkErrors:
    """An observation's error is the mean square over its features."""

    def __init__(self, model: WorldModel, layout: Layout) -> None:
        self._model, self._layout = model, layout

    def _predict(self, items: Doubles, start: Transitions | None = None) -> Transitions:
        """Take the items' actions, from their own observations or from where `start` led."""
        step = empty_steps(len(items), self._layout.size, np.float32)
        unpack_steps(self._layout.widened(items), *step[:4], step.truncated)
        step.truncated.fill(False)
        if start:
            step.observation[:] = start.next_observation
        self._model.predict(step, np.zeros(len(items), np.float32))
        return step

    def _follow(self, items: Doubles, runs: Ints) -> Transitions:
        step = self._predict(items[runs[:, 0]])
        for places in runs.T[1:]:
            step = self._predict(items[places], step)
        return step

    def add(self, items: Doubles, sums: Doubles) -> None:
        self._add(items, self._predict(items), sums)

    def after_runs(self, items: Doubles, runs: Ints) -> float:
        self._add(items[runs[:, -1]], self._follow(items, runs), sums := np.zeros(4))
        return float(sums[1])

    def _add(self, items: Doubles, predicted: Transitions, sums: Doubles) -> None:
        outcome = predicted.next_observation, predicted.reward, predicted.terminated
        dynamics.add_errors(self._layout.widened(items), self._layout.features, *outcome, sums)


class TableErrors(NetworkErrors):
    """An observation's error is 1 if it is the wrong state. All that terminate count as one state."""

    _layout: TableLayout

    def _strays(self, step: Transitions, items: Doubles) -> int:
        predicted = np.where(step.terminated > 0.5, -1, self._layout.states(step.next_observation))
        return int(np.count_nonzero(predicted != np.where(items[:, DISCOUNT], items[:, OBSERVATION + 1], -1)))

    def add(self, items: Doubles, sums: Doubles) -> None:
        step = self._predict(items)
        reward, ending = step.reward - items[:, REWARD], step.terminated - (items[:, DISCOUNT] == 0)
        sums += np.array([len(items), self._strays(step, items), reward @ reward, ending @ ending])

    def after_runs(self, items: Doubles, runs: Ints) -> float:
        return self._strays(self._follow(items, runs), items[runs[:, -1]])
