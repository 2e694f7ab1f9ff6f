"""When target networks move, and how far."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from hogwild.config.settings import Count, Real, Section
from hogwild.interfaces import Context
from hogwild.kernels.cells import falls_on
from hogwild.tape import when

_LAG_PER_CROWD, _PERIOD_PER_CROWD = 40, 4  # In updates, for each 8 workers.


class TargetSettings(Section):
    tau: Annotated[Real, Field(gt=0, le=1)] = 0.04
    """The target network moves this share of the way to the global one."""
    every: Count = 4
    """The target network moves after this many updates or episodes, over all workers."""
    unit: Literal["updates", "episodes"] = "updates"
    """`target.every` counts `updates` or `episodes`."""

    def in_effect(self, crowding: float) -> dict[str, Any]:
        return dict(zip(("target.every", "target.tau"), self.adapted(crowding), strict=True))

    def adapted(self, crowding: float) -> tuple[int, float]:
        """(period, tau) for many workers."""
        if crowding == 1 or self.unit == "episodes":
            return self.every, self.tau
        # A target that moves on before the gradients for it have landed makes the values oscillate.
        period = max(self.every, math.ceil(_LAG_PER_CROWD * crowding * self.tau))
        # Each move evicts it from every core, so frequent ones are merged into one that goes as far.
        merged = max(1, int(_PERIOD_PER_CROWD * crowding / period))
        return period * merged, 1 - (1 - self.tau) ** merged


class TargetUpdater:
    """Moves targets toward their blocks. `leaders` names the block that each target follows."""

    def __init__(self, settings: TargetSettings, crowding: float, context: Context, leaders: Mapping[str, str]) -> None:
        self.unit, (self.period, self.tau) = settings.unit, settings.adapted(crowding)
        self._pairs = [(context.target(target), context.parameters(leader)) for target, leader in leaders.items()]

    def after_update(self, number: int) -> None:
        """Only one process gets each number, of an update or of an episode, so each move is made once."""
        if self.unit == "updates":
            when(falls_on(number, self.period, 0), self._move)

    def after_episode(self, number: int) -> None:
        if self.unit == "episodes" and number % self.period == 0:
            self._move()

    def _move(self) -> None:
        for target, leader in self._pairs:
            target.polyak_update(leader, self.tau)
