"""A worker's end of its planning queues."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable

from hogwild.interfaces import Doubles, Progress
from hogwild.planning import accounts
from hogwild.planning.accounts import (
    BLOCKED_BY_QUEUE,
    BLOCKED_BY_RATIO,
    ELAPSED,
    ENDED_AT,
    HELD,
    LENT,
    REAL_UPDATES,
    SETTLED,
)
from hogwild.planning.planner import Engine, Planner, affordable, owed
from hogwild.planning.settings import DynaSettings
from hogwild.roles import RoleContext

EngineMaker = Callable[[DynaSettings, RoleContext], Engine]
_ROUNDS_WHEN_STOPPING = 64


class _Lane:
    def __init__(self, settings: DynaSettings, context: RoleContext, lane: int) -> None:
        planner = lane % settings.planners
        self.channel = context.channel(accounts.QUEUE, lane)
        self.offers = context.array("offers")[lane].data
        self.plans = context.array("plans")[planner].data
        self.siblings = [row.data for row in context.array("offers")[planner :: settings.planners]]


class Outbox:
    """Offers items, and holds them or the worker back when the delay, a full queue or the ratio says so."""

    def __init__(self, settings: DynaSettings, context: RoleContext, make_engine: EngineMaker, held: int = 0) -> None:
        """`held` is how many real updates the worker may make before it offers their items."""
        planning = settings.planning
        self.open = planning.mode != "off"
        self._context, self._ratio, self._until = context, planning.ratio, planning.until_score
        self._lanes = [_Lane(settings, context, i) for i in range(context.rank, settings.lanes, settings.workers)]
        self._turns = itertools.cycle(self._lanes)
        self._ends = context.array(ENDED_AT).data
        self._slack = planning.slack - held
        self._inline = Planner(settings, context, make_engine(settings, context)) if planning.mode == "inline" else None
        self._overflow = "block" if self._inline else planning.queue.overflow
        self.steps = context.steps()  # The run's. Unless a setting needs it exact, others' are added now and then.
        self._exact, self._delay, self._step_cost = planning.lags_by_steps, planning.delay, planning.step_cost
        self._serial = settings.serial
        self._delayed: deque[tuple[int, _Lane, Doubles]] = deque()  # Each with the step at which it is due.
        if not self._inline:  # Serial workers share it, so that no item waits for its own worker's turn.
            self._delayed = context.in_process().setdefault("delayed_items", self._delayed)
        self._began = False
        self._rounds = 0  # Of inline planning, since the latest items.
        for lane in self._lanes:
            lane.offers[HELD] = 0
        has_model = self.open and planning.model != "replay"
        self.fresh = context.channel(accounts.FRESH, context.rank) if has_model else None

    def advance(self, progress: Progress) -> None:
        if self._inline:
            self._inline.advance(progress)
        if self._exact:
            self.count_steps(0)  # Those of other workers.
        else:
            self.steps = self._context.steps()
        self._check_score()

    def count_steps(self, count: int) -> None:
        """Call this after each real step, before its items are sent."""
        if not self._exact:
            self.steps += count
            return
        before, self.steps = self.steps, self._context.steps()
        while self.open and self._delayed and self._delayed[0][0] <= self.steps:
            _, lane, items = self._delayed.popleft()
            lane.offers[HELD] -= len(items)
            self._offer(lane, items)
        if self._step_cost and self._began and self.open:
            for lane in self._lanes:
                lane.offers[ELAPSED] += self.steps - before
                goal = affordable(self._step_cost, lane.siblings) if self._serial else 0
                while lane.plans[SETTLED] < goal and self._wait(lane, BLOCKED_BY_RATIO):
                    pass

    def _check_score(self) -> None:
        """End planning for good if the score is high enough, or if another worker saw that it was."""
        if self.open and (self._ends[0] or (self._until is not None and self._context.mean_score() > self._until)):
            self.open = False
            self._ends[0] = self._ends[0] or self._context.steps()

    def send(self, items: Doubles, real_updates: int) -> None:
        lane, self._began = next(self._turns), True
        if self._delay:
            self._delayed.append((self.steps + self._delay, lane, items.copy()))
            lane.offers[HELD] += len(items)
        else:
            self._offer(lane, items)
        lane.offers[REAL_UPDATES] += real_updates
        if self._inline:
            self._rounds = 0
            while self._plan_inline(self._inline):
                pass
        elif self._ratio:
            # Others' updates from here on are theirs to wait for.
            slack = self._slack * len(lane.siblings) // len(self._lanes)
            goal = owed(self._ratio, math.fsum([offers[REAL_UPDATES] for offers in lane.siblings]) - slack)
            while lane.plans[SETTLED] < goal and self._wait(lane, BLOCKED_BY_RATIO):
                pass

    def _offer(self, lane: _Lane, items: Doubles) -> None:
        while (sent := lane.channel.offer_all(items, self._overflow)) < len(items):
            items = items[sent:]
            if self._step_cost and lane.plans[SETTLED] >= affordable(self._step_cost, lane.siblings):
                lane.offers[LENT] += 1  # Time passes for the planner, although no step is taken.
            if not self._wait(lane, BLOCKED_BY_QUEUE):
                break

    def _plan_inline(self, planner: Planner) -> bool:
        """Plan a round, and return whether to go on. A stopping run still pays a debt that takes only a few."""
        self._rounds += 1
        return planner.round() and not (self._rounds >= _ROUNDS_WHEN_STOPPING and self._context.should_stop())

    def _wait(self, lane: _Lane, reason: int) -> bool:
        """Returns False if the wait is over because planning or the run is."""
        if self._inline:
            return self._plan_inline(self._inline)
        began = self._context.clock()
        going_on = self._context.wait()
        lane.offers[reason] += self._context.clock() - began
        self._check_score()
        return going_on and self.open
