"""What an algorithm adds to `interfaces.py` if it has helper processes beside its workers, as Dyna-Q has planners.

It declares a `RoleBlueprint`. Each of its processes, worker or helper, is then given a `RoleContext`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import gymnasium as gym
from numpy.typing import NDArray

from hogwild.interfaces import Blueprint, Context, Doubles, Progress, Shared, Transitions
from hogwild.tape import Cell

Totals = Mapping[str, NDArray[Any]]


# What it declares.


@dataclass(frozen=True)
class Role:
    """Processes that run beside the workers, with no environment of their own."""

    count: int
    make: Callable[[RoleContext], Helper]
    finishes: bool = False  # Whether they go on after the workers have stopped, until they find no work.


@dataclass(frozen=True)
class Queue:
    """Bounded channels of records that are `width` numbers long: `count` of them, or one for each worker."""

    width: int
    capacity: int
    count: int | None = None
    newest_first: bool = False  # It then needs the kernels `stacks`.


class Trial(Protocol):
    """What a blueprint's `check` may look at, before any process starts."""

    def plug_in(self, setting: str) -> type:
        """As in `RoleContext`."""

    def random_steps(self, count: int) -> Transitions:
        """Take so many steps in the environment, with random listed actions."""


class Report(Protocol):
    """A section of summary.json and of each line of metrics.jsonl. It may call no kernel.

    If it has `names`, the dotted names of its numbers, a study's outcomes are checked against them before any run.
    """

    def totals(self, shared: SharedQueues) -> Totals:
        """A copy of the running totals."""

    def carried(self, totals: Totals) -> Totals:
        """What to add to the totals after a resume, when the queues and the unsaved arrays start empty."""

    def figures(self, totals: Totals, change: Totals) -> dict[str, Any]:
        """The section, given also how the totals changed in its interval."""


@dataclass(frozen=True)
class RoleBlueprint(Blueprint):
    roles: Mapping[str, Role] = field(default_factory=dict)
    queues: Mapping[str, Queue] = field(default_factory=dict)
    reports: Mapping[str, Report] = field(default_factory=dict)
    simulates: str | None = None  # The setting for which it calls `RoleContext.simulator`, if it does.
    check: Callable[[Trial], None] | None = None  # It raises InputError if a run that is about to train could not.

    @classmethod
    def extending(cls, blueprint: Blueprint, **fields: Any) -> RoleBlueprint:
        """Return a copy of any blueprint, with these fields added or replaced."""
        return cls(**vars(blueprint) | fields)


# What it is given.


Overflow = Literal["block", "drop-oldest", "drop-newest"]


class Ledger(NamedTuple):
    """What became of a channel's records. The last three add up to the first."""

    produced: int
    consumed: int
    dropped: int
    remaining: int


class Channel(Protocol):
    """A bounded queue with one writer and one reader. Neither ever waits for the other."""

    def offer(self, record: Doubles) -> bool:
        """Append a record, or return False if there is no room."""

    def offer_all(self, records: Doubles, overflow: Overflow) -> int:
        """Append records, and return how many were dealt with: under `block` those that fit, or else all."""

    def offer_first(self, records: Doubles, count: int, overflow: Overflow) -> int:
        """Do that for the first `count` records. On a tape, that number may be a cell."""

    def take(self, out: Doubles) -> int:
        """Move the oldest records into `out`, or under `newest_first` the newest, and return how many."""

    def expire(self, column: int, least: float) -> None:
        """As the reader, drop the oldest records for as long as their `column` is below `least`."""

    def drain(self) -> Doubles:
        """Remove and return all the waiting records, oldest first."""

    def ledger(self) -> Ledger: ...


class SharedQueues(Shared, Protocol):
    def channel(self, queue: str, worker: int) -> Channel: ...


class RoleContext(Context, SharedQueues, Protocol):
    """One process's view of the run. A tape can record `read_steps` and a channel's offers."""

    @property
    def clock_cells(self) -> Doubles:
        """What `kernels.turns.read` takes, to give a kernel the reading of `clock`."""

    def version(self, block: str) -> Cell:
        """Return the block's `Parameters.version` as a cell, only to read."""

    def read_steps(self, out: Cell) -> None:
        """Set a cell to `steps`. Those of other machines are as they were when the turn began."""

    def plug_in(self, setting: str) -> type:
        """Return the user's class that one of the settings' `plug_ins` names."""

    def simulator(self, rows: int) -> Callable[[Transitions], None]:
        """Return a function that fills the true outcomes of any observations and actions, so many rows at a time.

        What an observation does not show is as it now is in the first worker's first environment.
        """

    def environment(self) -> gym.Env[Any, Any] | None:
        """Return a worker's first environment as it now is, only to look at, or None if a wrapper changes it."""

    def in_process(self) -> dict[str, Any]:
        """Return a dict that all the learners in this process have: in serial mode, that is all of the run's."""

    def clock(self) -> float:
        """Seconds from an origin that all processes share. It stands still while the run does."""

    def mean_score(self) -> float:
        """Of the last 100 training episodes. NaN until 10 have ended."""

    def wait(self) -> bool:
        """Give the helpers a moment, and return False if the run is stopping. Wait for them in no other way."""


# What it provides.


class Helper(Protocol):
    """What a process of a declared `Role` does."""

    def work(self, progress: Progress) -> bool:
        """Do about a millisecond's work, and return whether there was any."""
