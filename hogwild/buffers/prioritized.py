"""Proportional prioritized replay (Schaul et al. 2016)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hogwild.buffers.uniform import UniformReplay
from hogwild.config.declarations import DIVIDED, OUTDATES_REPLAY, TIMED, when_on
from hogwild.config.settings import BudgetShare, Count, Fraction, Real, Schedule, Section, Whole, schedule_progress
from hogwild.interfaces import Batch, Doubles, Floats
from hogwild.kernels import priority_tree
from hogwild.kernels.priorities import admit, draw_by_priority, keep_highest, prioritize
from hogwild.tape import cell, in_python

_LARGEST_LOG = 80.0  # Of an error that a float32 holds.


class ReplaySettings(Section):
    capacity: Annotated[Count, DIVIDED] = 100_000
    """The replay holds this many steps, shared equally among the workers."""
    shared: Annotated[bool, TIMED] = False
    """Each worker draws from [all the workers' buffers](scaling.md#many-workers)."""
    hindsight: Annotated[Whole, Field(le=100), OUTDATES_REPLAY] = 0
    """Each transition is stored this many more times, [with a later goal](algorithms.md#hindsight-replay). A goal
    environment's default is 4. `dyna-q` takes none."""
    prioritized: Annotated[bool, TIMED] = False
    """Transitions are drawn [by their errors](algorithms.md#prioritized-replay)."""
    alpha: Annotated[Fraction, when_on("replay.prioritized")] = 0.6
    """A priority is the error to this power."""
    beta: Annotated[Fraction, when_on("replay.prioritized")] = 0.4
    """The importance weights begin with this power."""
    beta_steps: Annotated[Count, when_on("replay.prioritized")] = 100_000
    """`replay.beta` rises to 1 over this many steps."""
    beta_share: Annotated[BudgetShare, when_on("replay.prioritized")] = None
    """`replay.beta` also reaches 1 by this share of a budget of seconds or episodes. It is 1 unless `beta_steps` is
    given."""
    epsilon: Annotated[Real, Field(ge=1e-12), when_on("replay.prioritized")] = 1e-3
    """This is added to each error in a priority."""
    new_priority: Annotated[Literal["highest", "error"], when_on("replay.prioritized")] = "highest"
    """A new transition enters at the `highest` priority so far, or at its own `error`."""

    def schedules(self) -> Iterator[Schedule]:
        yield Schedule("beta_steps", "beta_share" if self.prioritized else None, 1.0)


class PrioritizedReplay(UniformReplay):
    """`measure` gives a batch's TD errors. The other arguments are those of a uniform buffer."""

    def __init__(
        self, settings: ReplaySettings, measure: Callable[[Batch], Floats], *uniform: Any, tree: Doubles | None = None
    ) -> None:
        """The leaves of `tree` may have priorities for the rows that the storage begins with."""
        super().__init__(*uniform)
        self.tree, self.beta = priority_tree.empty(len(self.rows)) if tree is None else tree, cell(float(settings.beta))
        self._settings, self._measure = settings, measure
        self._admitted = self.added.copy()  # How many of the rows added have been given a priority.
        self._highest = cell(1.0)  # The largest error so far.
        if self.tree[1] or self.added:
            self._take_over()

    def _take_over(self) -> None:
        """Rows with no priority get the highest. The sums are made anew, since a kill may have left them half done."""
        tree, settings, level = self.tree, self._settings, len(self.tree) // 2
        kept = tree[level : level + len(self)]
        kept[kept == 0] = highest = kept.max(initial=(1 + settings.epsilon) ** settings.alpha)
        tree[level + len(self) :] = 0
        if settings.alpha:  # It may have been lowered since, and then the power could overflow.
            self._highest[()] = np.exp(min(np.log(highest) / settings.alpha, _LARGEST_LOG)) - settings.epsilon
        while level := level // 2:
            tree[level : 2 * level] = tree[2 * level : 4 * level].reshape(-1, 2).sum(axis=1)

    def advance(self, steps: int, budget_used: float = 0.0) -> None:
        settings = self._settings
        done = schedule_progress(steps, settings.beta_steps, budget_used, settings.beta_share)
        self.beta[()] = settings.beta + (1 - settings.beta) * done

    def sample(self) -> Batch:
        settings = self._settings
        if settings.new_priority == "error":
            self._admit_by_error()
        else:
            rule = settings.alpha, settings.epsilon
            admit(self.tree, self._admitted, self.added, self._capacity, self._highest, *rule)
        draw_by_priority(self.tree, self._random_state, self.beta, self.chosen, self.weights)
        return self._fetch(self.rows, self.chosen)

    def update_priorities(self, errors: Floats) -> None:
        largest = prioritize(self.tree, self.chosen, errors, self._settings.alpha, self._settings.epsilon)
        keep_highest(self._highest, largest)

    @in_python
    def _admit_by_error(self) -> None:
        """New rows wait until a sample is due, so that their errors come from one pass through the networks."""
        settings, most, capacity, added = self._settings, len(self.chosen), self._capacity, int(self.added)
        for first in range(max(0, int(self._admitted), added - capacity), added, most):
            rows = np.arange(first, min(first + most, added)) % capacity
            errors = self._measure(Batch(*(part[: len(rows)] for part in self._fetch(self.rows, rows))))
            prioritize(self.tree, rows, errors, settings.alpha, settings.epsilon)
        # A return that is still growing may yet get the reward that makes it matter, so it is measured again.
        self._admitted[()] = added - int(self._trails[:, 0].max()) * self._envs
