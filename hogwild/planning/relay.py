"""Lets each of a table's planners see the items that the others take.

Each has a model of its own. With only its share of the items, it would go on planning from what the others have seen
to be no longer true.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hogwild.interfaces import Array, Doubles
from hogwild.kernels import broadcast
from hogwild.planning.settings import DynaSettings
from hogwild.planning.tabular import WIDTH
from hogwild.roles import RoleContext

_CAPACITY, _LINE = 4096, 8


def is_needed(settings: DynaSettings) -> bool:
    return settings.planning.mode == "queue" and settings.planners > 1 and settings.planning.model != "replay"


def arrays(settings: DynaSettings) -> dict[str, Array]:
    if not is_needed(settings):
        return {}
    return {
        "relayed": Array((settings.planners, _CAPACITY, WIDTH), saved=False),
        "relayed_counts": Array((settings.planners, _LINE), "int64", saved=False),
        # Shared, so that a restarted planner, which keeps its model, does not learn from the same items again.
        "relayed_positions": Array((settings.planners, settings.planners + _LINE), "int64", saved=False),
    }


class Relay:
    def __init__(self, context: RoleContext, most_at_once: int) -> None:
        self._logs, self._counts, self._own = context.array("relayed"), context.array("relayed_counts"), context.rank
        self._positions, self._out = context.array("relayed_positions")[self._own], np.zeros((most_at_once, WIDTH))

    def publish(self, taken: Doubles) -> None:
        broadcast.publish(self._logs[self._own], self._counts[self._own], taken)

    def collect(self) -> Iterator[Doubles]:
        """Yield what the others have taken since the last call, up to one log's worth."""
        for _ in range(0, _CAPACITY, len(self._out)):
            if count := broadcast.collect(self._logs, self._counts, self._positions, self._own, self._out):
                yield self._out[:count]
            if count < len(self._out):
                return
