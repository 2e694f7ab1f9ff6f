"""The latest items that a planner has taken, which it plans from in the chosen order."""

from __future__ import annotations

import numpy as np

from hogwild.buffers import storage
from hogwild.interfaces import Array, Doubles
from hogwild.kernels import priority_tree, randomness
from hogwild.kernels.items import TIME, tally_ages
from hogwild.planning import accounts
from hogwild.planning.settings import REMEMBERED_ORDERS, DynaSettings, PlanningSettings
from hogwild.roles import RoleContext


def _name(settings: PlanningSettings) -> str:
    """The control's items are returns, and a model's are single steps, so neither may take over the other's."""
    return "replay_planned_returns" if settings.model == "replay" else "replay_planned_steps"


def arrays(settings: DynaSettings, width: int) -> dict[str, Array]:
    planning = settings.planning
    return storage.declare(_name(planning), settings.planners, planning.memory, {storage.ROWS: width}, "float64")


class PlanningBuffer:
    """It counts as empty until its first `add`, which also brings back what an earlier planner had."""

    def __init__(self, settings: PlanningSettings, context: RoleContext, most_at_once: int) -> None:
        order = settings.order if settings.order in REMEMBERED_ORDERS else "uniform"
        self._storage = storage.Storage.of(context, _name(settings), context.rank)
        self.rows, width = self._storage.rows, self._storage.rows.shape[1]
        self.count, self._clock = 0, context.clock
        self._tree, self._order = priority_tree.empty(settings.memory), priority_tree.ORDERS[order]
        self._random_state = randomness.seeded(context.seed("agenda"))
        self._out, self._chosen = np.zeros((most_at_once, width)), np.zeros(most_at_once, np.int64)
        self._ages = context.array("ages")[context.rank, accounts.USES]

    def inherited(self) -> list[Doubles]:
        """Return the items of an earlier planner, oldest first and in two parts, or none once `add` has been called."""
        added = 0 if self.count else int(self._storage.added)
        return [
            part
            for part in (self.rows[added % len(self.rows) : added], self.rows[: added % len(self.rows)])
            if len(part)
        ]

    def add(self, items: Doubles) -> None:
        if not self.count:
            inherited, self.count = self.inherited(), max(0, int(self._storage.added) - len(self.rows))
            for part in inherited:
                part[:, TIME] = self._clock()  # Their own may be of another clock.
                self._remember(part)
        self._remember(items)
        self._storage.added[()] = self.count

    def _remember(self, items: Doubles) -> None:
        priority_tree.remember(self.rows, self._tree, self._order, self.count, items)
        self.count += len(items)

    def draw(self, count: int, rng: np.random.Generator) -> Doubles:
        """Return copies of items drawn uniformly, whatever the order. This is not planning, so no age is counted."""
        return self.rows.take((rng.random(count) * min(self.count, len(self.rows))).astype(np.intp), axis=0)

    def recall(self, count: int, version: int) -> Doubles:
        """The next items to plan from, valid until the next call."""
        items = self._out[:count]
        priority_tree.recall(self.rows, self._tree, self._order, self._random_state, self._chosen, items)
        tally_ages(self._ages, items, self._clock(), version)
        return items
