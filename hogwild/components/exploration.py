"""The schedule of exploration: of ε, or of the size of the noise on an action."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from hogwild.config.settings import BudgetShare, Count, Fraction, Schedule, Section, schedule_progress
from hogwild.interfaces import Progress


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Rates = Annotated[tuple[Fraction, ...], BeforeValidator(_as_list)]


class ExplorationSettings(Section):
    start: Fraction = 1.0
    """Exploration begins at this ε, or at this deviation of the noise, where the bounds are ±1."""
    end: Rates = (0.05,)
    """Exploration ends at this value. Workers take the values of a list in turn. For `n-step-q` and `sarsa`, each
    worker has [its own default](algorithms.md#q-learning-without-replay)."""
    over: Count = 30_000
    """Exploration falls for this many steps or episodes, over all workers."""
    budget_share: BudgetShare = None
    """Exploration also ends its fall by this share of a budget of seconds or episodes. It is 0.3 unless `over` is
    given."""
    unit: Literal["steps", "episodes"] = "steps"
    """`exploration.over` counts `steps` or `episodes`."""
    curve: Literal["linear", "exponential"] = "linear"
    """Exploration falls on a `linear` or an `exponential` curve."""

    def mistakes(self) -> Iterator[str]:
        if not self.end:
            yield "the list in exploration.end needs at least one rate"
        if self.curve == "exponential" and 0 in (self.start, *self.end):
            yield "an exponential curve needs exploration.start and exploration.end above 0"

    def schedules(self) -> Iterator[Schedule]:
        yield Schedule("over", "budget_share", 0.3, in_steps=self.unit == "steps")

    def rate(self, progress: Progress, rank: int, budget_used: float = 0.0) -> float:
        """A worker's. The workers take the final rates in turn."""
        end = self.end[rank % len(self.end)]
        taken = progress.steps if self.unit == "steps" else progress.episodes
        done = schedule_progress(taken, self.over, budget_used, self.budget_share)
        if self.curve == "linear":
            return (1 - done) * self.start + done * end
        return float(self.start ** (1 - done) * end**done)
