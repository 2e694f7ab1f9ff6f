"""What the hub and a node tell each other in an exchange, and which arrays travel how."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hogwild.cluster.replay import Pieces
from hogwild.interfaces import Blueprint, Doubles, Progress
from hogwild.runtime.shared.arena import Counter

Arrays = dict[str, NDArray[Any]]
# The counters that add up over the nodes.
SUMMED = [
    *(Counter.STEPS, Counter.UPDATES, Counter.DROPPED, Counter.RESTARTS),
    *(Counter.CPU, Counter.ENVIRONMENT, Counter.ACTING, Counter.LEARNING, Counter.WAITING),
]


class Start(NamedTuple):
    """From the hub, to a node that joins."""

    learned: Arrays
    progress: Progress
    replay: Pieces


class News(NamedTuple):
    """From the hub."""

    merged: Arrays  # With every delta that has arrived, which includes all of this node's.
    pooled: Arrays  # One row each, for all the workers but this node's.
    share: float  # What this node's delta counts for.
    steps: int  # Of the other nodes, as is the next.
    episodes: int
    mean_score: float
    solved_at: int
    allowance: int
    settled: bool  # Whether the allowance will rise no more.
    wants_tallies: bool
    wants_own: bool
    wants_replay: bool


class Report(NamedTuple):
    """From a node. Its totals are since it began."""

    deltas: Arrays  # Already multiplied by its share.
    rows: Arrays  # Its own workers', of the pooled arrays.
    episodes: Doubles  # Those that have ended since the last report. Their steps are the node's own.
    counters: Doubles  # The `SUMMED` columns, for each learner.
    gauges: Doubles
    tallies: Arrays  # Further totals, under the hub's names for them, if it asked.
    own: Arrays  # What it shares with no other node, for the hub's checkpoints, if that asked.
    replay: Pieces  # Its new rows, likewise.
    last: bool


class Kinds(NamedTuple):
    """The names of the arena's arrays that the nodes share."""

    merged: list[str]  # Each node changes them, and sends its deltas.
    pooled: dict[str, Callable[[NDArray[Any], NDArray[Any]], None]]  # A row for each worker, and how rows are combined.

    @classmethod
    def of(cls, blueprint: Blueprint) -> Kinds:
        """A target network is in neither. It follows its node's own copy of its leader."""
        trained = [f"weights/{name}" for name, block in blueprint.blocks.items() if block.optimizer]
        arrays = {f"arrays/{name}": array for name, array in blueprint.arrays.items() if name in blueprint.policy}
        tables = [name for name, array in arrays.items() if not array.regroup and array.dtype.startswith("float")]
        return cls(trained + tables, {name: array.regroup for name, array in arrays.items() if array.regroup})

    def own(self, learned: Arrays) -> Arrays:
        return {name: array for name, array in learned.items() if name not in self.merged and name not in self.pooled}
