"""The optimal value of each state, by value iteration, for a task that lists its transitions as FrozenLake does."""

from __future__ import annotations

import copy
from collections.abc import Mapping

import numpy as np
from gymnasium.spaces import Discrete

from hogwild.envs.tasks.listings import ListedTask, Listing
from hogwild.kernels.cells import exceeds
from hogwild.planning.accounts import TRUE_VALUES
from hogwild.planning.settings import DynaSettings
from hogwild.roles import RoleContext
from hogwild.tape import Cell, cell, in_python, when


class TrueValues:
    """Keeps the shared array up to date with the first worker's first environment, whose listing may change."""

    def __init__(self, settings: DynaSettings, context: RoleContext) -> None:
        self._settings, self._context, self._shared = settings, context, context.array(TRUE_VALUES)
        self._listing: Listing | None = None
        self._shape = context.array("q").shape
        # Comparing two listings takes a moment for each pair, so it is done once in as many steps, and before a line.
        self._pairs, self._line = context.array("q").size, settings.log.every_steps
        spaces = context.task.observation_space, context.task.action_space
        plain = all(isinstance(space, Discrete) and space.start == 0 for space in spaces) and not context.task.mask_size
        self._watches = plain and context.rank == 0
        self._quiet_until = cell(-1.0 if self._watches else np.inf)  # The last of the run's steps that needs no look.
        context.on_finish(self._refresh)

    def advance(self, steps: Cell) -> None:
        if self._watches:
            when(exceeds(steps, self._quiet_until), self._look, steps)

    @in_python
    def _look(self, steps: Cell) -> None:
        next_line = (int(steps) // self._line + 1) * self._line if self._line else np.inf
        self._quiet_until[()] = min(int(steps) + self._pairs, next_line) - 1
        self._refresh()

    def _refresh(self) -> None:
        env = self._context.environment() if self._quiet_until < np.inf else None
        listing = getattr(env, "P", None)
        if not isinstance(listing, Mapping):
            self._quiet_until[()] = np.inf
        elif listing != self._listing:
            self._listing, settings = copy.deepcopy(listing), self._settings
            starts = getattr(env, "initial_state_distrib", None)
            try:
                task = ListedTask(listing, starts, self._shape)
                self._shared[:-1] = task.action_values(settings.gamma, settings.reward).max(1)
                self._shared[-1] = 1
            except (LookupError, TypeError, ValueError):  # A user's environment may mean something else by P.
                self._shared[-1], self._quiet_until[()] = 0, np.inf
