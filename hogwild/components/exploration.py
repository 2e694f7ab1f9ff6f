"""The schedule of exploration: of ε, or of the size of the noise on an action."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hogwild.config.effects import Needs
from hogwild.config.settings import Count, Fraction, Real, Section
from hogwild.interfaces import Progress


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Rates = Annotated[tuple[Fraction, ...], BeforeValidator(_as_list)]
_OTHER_BUDGET = Needs("the budget is of seconds or episodes", lambda run: run.settings.seconds or run.settings.episodes)


class ExplorationSettings(Section):
    start: Fraction = 1.0
    """Exploration begins at this ε, or at this deviation of the noise, where the bounds are ±1."""
    end: Rates = (0.05,)
    """Exploration ends at this value. Workers take the values of a list in turn. For `n-step-q` and `sarsa`, each
    worker has [its own default](algorithms.md#q-learning-without-replay)."""
    over: Count = 30_000
    """Exploration falls for this many steps or episodes, over all workers."""
    budget_share: Annotated[Annotated[Real, Field(gt=0, le=1)] | None, _OTHER_BUDGET] = None
    """Exploration also ends its fall by this share of a budget of seconds or episodes. It is 0.3 unless `over` is
    given."""
    unit: Literal["steps", "episodes"] = "steps"
    """`exploration.over` counts `steps` or `episodes`."""
    curve: Literal["linear", "exponential"] = "linear"
    """Exploration falls on a `linear` or an `exponential` curve."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.end:
            raise ValueError("the list in exploration.end needs at least one rate")
        if self.curve == "exponential" and min(self.start, *self.end) == 0:
            raise ValueError("an exponential curve needs exploration.start and exploration.end above 0")
        return self

    def rate(self, progress: Progress, rank: int, budget_used: float = 0.0) -> float:
        """A worker's. The workers take the final rates in turn."""
        end = self.end[rank % len(self.end)]
        done = min(1.0, (progress.steps if self.unit == "steps" else progress.episodes) / self.over)
        if self.budget_share:
            done = max(done, min(1.0, budget_used / self.budget_share))
        if self.curve == "linear":
            return (1 - done) * self.start + done * end
        return float(self.start ** (1 - done) * end**done)
