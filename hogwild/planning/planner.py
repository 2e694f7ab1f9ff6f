"""A planner: it takes items from its queues, and makes as many planning updates as the ratio allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from hogwild.interfaces import Doubles, Progress
from hogwild.kernels.items import STEP, owed, tally_ages
from hogwild.planning import accounts
from hogwild.planning.accounts import ELAPSED, ENDED_AT, IDLE, LENT, SETTLED
from hogwild.planning.freshness import FreshTests
from hogwild.planning.model_errors import Errors
from hogwild.planning.settings import DynaSettings
from hogwild.roles import RoleContext

_ROUNDS_PER_TURN = 32


class Engine(Protocol):
    """What a planner does with its items: one for a Q-network, and one for a table."""

    @property
    def width(self) -> int:
        """Of an item."""

    @property
    def queued_width(self) -> int:
        """Of an item while it is in a queue."""

    @property
    def items_per_update(self) -> int:
        """How many items a real update offers."""

    @property
    def intake(self) -> int:
        """The most items to absorb at once."""

    @property
    def burst(self) -> int:
        """The most updates to make at once."""

    @property
    def version(self) -> int:
        """The count of global updates, real and planned."""

    @property
    def errors(self) -> Errors | None:
        """What tests its model, if it has one."""

    @property
    def shares_items(self) -> bool:
        """Whether its model also learns from the items that other planners take."""

    def advance(self, progress: Progress) -> None:
        """Follow the run's schedules."""

    def expanded(self, queued: Doubles) -> Doubles:
        """Return the items for what has left a queue. They are valid until the next call."""

    def absorb(self, items: Doubles, lane: int) -> None:
        """Test the model on the items, fit it to them, and remember them."""

    def plan(self, updates: int) -> int | None:
        """Try to make this many updates. Returns how many were applied, or None if there is nothing to plan."""


def affordable(step_cost: float, offers: Sequence[memoryview]) -> int:
    """The updates that a planner has had time for, given the `offers` of its lanes."""
    elapsed = max([lane[ELAPSED] for lane in offers])
    return math.floor(elapsed / step_cost + 1e-6) + int(sum([lane[LENT] for lane in offers]))


class Planner:
    def __init__(self, settings: DynaSettings, context: RoleContext, engine: Engine) -> None:
        self._ratio, self._engine, self._clock = settings.planning.ratio, engine, context.clock
        self._pause_requested, self._ended = context.pause_requested, context.array(ENDED_AT).data
        self._lanes = range(context.rank, settings.lanes, settings.planners)
        self._channels = [context.channel(accounts.QUEUE, lane) for lane in self._lanes]
        self._offers = [context.array("offers")[lane].data for lane in self._lanes]
        self._real_updates = accounts.real_updates(settings, context, context.rank)
        self._plans = context.array("plans")[context.rank].data
        self._waits = context.array("ages")[context.rank, accounts.WAITS]
        self.advance, self._steps = engine.advance, context.steps
        self._step_cost, self._max_age = settings.planning.step_cost, settings.planning.queue.max_age
        self._tests = engine.errors and FreshTests(settings, context, engine.width, engine.errors, engine.shares_items)
        self._queued = np.zeros((engine.intake, engine.queued_width))
        self._next = 0  # The lanes take turns.
        self._due = 0.0  # Updates to make before taking more items, so that taking keeps step with planning.
        self._idle_since: float | None = None

    def work(self, progress: Progress) -> bool:
        if self._ended[0]:
            return False
        began, rounds, busy = self._clock(), 0, False
        self.advance(progress)
        if self._idle_since is not None:
            self._plans[IDLE] += began - self._idle_since
        while rounds < _ROUNDS_PER_TURN and not (rounds and self._pause_requested()) and (busy := self.round()):
            rounds += 1
        self._idle_since = None if busy else self._clock() if rounds else began
        return rounds > 0

    def round(self) -> bool:
        """Take some items and plan a little. Returns whether there was either to do."""
        if self._max_age:
            oldest = self._steps() - self._max_age
            for channel in self._channels:
                channel.expire(STEP, oldest)
        if self._step_cost:
            return self._round_at_a_cost(self._step_cost)
        engine, plans, ratio = self._engine, self._plans, self._ratio
        if ratio is None:
            return (self._take(engine.intake), engine.plan(engine.burst)) != (0, None)

        # The debt is read before the queues, so the items that it is owed for have all arrived.
        goal, _ = owed(*self._real_updates, 0, ratio, 0.0)
        debt, took = int(goal - plans[SETTLED]), None
        if self._due <= 0 or not debt:
            took = self._take(engine.intake)
            self._due = ratio * took / engine.items_per_update
        if not debt:
            return bool(took)
        made = engine.plan(min(debt, engine.burst, math.ceil(self._due) or debt))
        if made is None:
            # With nothing to sweep and nothing more to come, waiting for the updates would be a deadlock.
            plans[SETTLED] += debt if took == 0 else 0
            self._due = 0
        else:
            plans[SETTLED] += made
            self._due -= made
        return True

    def _round_at_a_cost(self, step_cost: float) -> bool:
        """Time that it cannot use, for want of anything to plan, is lost."""
        engine, plans = self._engine, self._plans
        debt = affordable(step_cost, self._offers) - int(plans[SETTLED])
        updates = min(debt, engine.burst, engine.intake // engine.items_per_update)
        if updates <= 0:
            self._take(0)
            return False
        wanted = updates * engine.items_per_update
        while wanted and (took := self._take(wanted)):
            wanted -= took
        left = updates
        while left and (made := engine.plan(left)):
            left -= made
        plans[SETTLED] += updates
        return True

    def _take(self, most: int) -> int:
        """Take items from the next lane that has some, and absorb them."""
        count = 0
        for _ in self._lanes if most else ():
            turn, self._next = self._next, (self._next + 1) % len(self._lanes)
            if count := self._channels[turn].take(self._queued[:most]):
                break
        # A worker sends a transition to be tested on before it offers it, so in this order the test comes first.
        if self._tests:
            self._tests.run()
        if count:
            items = self._engine.expanded(self._queued[:count])
            tally_ages(self._waits, items, self._clock(), self._engine.version)
            self._engine.absorb(items, self._lanes[turn])
            if self._tests:
                self._tests.note_fitted(items)
        return count
