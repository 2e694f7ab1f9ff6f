"""A worker's end of its planning queues. A tape can record it, and enters Python only to wait, delay or plan."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from hogwild.interfaces import Doubles, Progress
from hogwild.kernels.cells import accumulate, exceeds, falls_on, increase
from hogwild.kernels.items import owed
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
from hogwild.planning.planner import Engine, Planner, affordable
from hogwild.planning.settings import DynaSettings
from hogwild.roles import RoleContext
from hogwild.tape import Cell, cell, cell_at, in_python, when

EngineMaker = Callable[[DynaSettings, RoleContext], Engine]
_ROUNDS_WHEN_STOPPING = 64


class _Lane:
    def __init__(self, settings: DynaSettings, context: RoleContext, lane: int) -> None:
        planner = lane % settings.planners
        self.channel = context.channel(accounts.QUEUE, lane)
        self.offers = context.array("offers")[lane].data
        self.plans = context.array("plans")[planner].data
        self.siblings = [row.data for row in context.array("offers")[planner :: settings.planners]]
        self.real_updates = cell_at(context.array("offers"), lane, REAL_UPDATES)
        self.all_real_updates = accounts.real_updates(settings, context, planner)  # Of all its planner's lanes.
        self.settled = cell_at(context.array("plans"), planner, SETTLED)


class Outbox:
    """Offers items, and holds them or the worker back when the delay, a full queue or the ratio says so."""

    def __init__(self, settings: DynaSettings, context: RoleContext, make_engine: EngineMaker, held: int = 0) -> None:
        """`held` is how many real updates the worker may make before it offers their items."""
        planning = settings.planning
        self.open = cell(planning.mode != "off")
        self._context, self._ratio, self._until = context, planning.ratio, planning.until_score
        self._lanes = [_Lane(settings, context, i) for i in range(context.rank, settings.lanes, settings.workers)]
        self._sent = cell(0)  # How often `send` has been called.
        self._ends = context.array(ENDED_AT).data
        self._slack = planning.slack - held
        self._inline = Planner(settings, context, make_engine(settings, context)) if planning.mode == "inline" else None
        self._overflow = "block" if self._inline else planning.queue.overflow
        # The run's steps. Unless a setting needs them exact, those of other workers are added once in a turn.
        self.steps = cell(context.steps())
        self._exact, self._delay, self._step_cost = planning.lags_by_steps, planning.delay, planning.step_cost
        self._serial = settings.serial
        self._delayed: deque[tuple[int, _Lane, Doubles]] = deque()  # Each with the step at which it is due.
        if not self._inline:  # Serial workers share it, so that no item waits for its own worker's turn.
            self._delayed = context.in_process().setdefault("delayed_items", self._delayed)
        self._rounds = 0  # Of inline planning, since the latest items.
        for lane in self._lanes:
            lane.offers[HELD] = 0
        has_model = settings.planners and planning.model != "replay"
        self.fresh = context.channel(accounts.FRESH, context.rank) if has_model else None

    def advance(self, progress: Progress) -> None:
        if self._inline:
            self._inline.advance(progress)
        if self._exact:
            self.count_steps(0)  # Those of other workers.
        else:
            self.steps[()] = self._context.steps()
        self._check_score()

    def count_steps(self, count: int) -> None:
        """Call this after each real step, before its items are sent."""
        if self._delay or self._step_cost:
            self._let_time_pass()
        elif self._exact:
            self._context.read_steps(self.steps)
        else:
            increase(self.steps, count)

    @in_python
    def _let_time_pass(self) -> None:
        """Offer the items whose delay is over, and give the planners the time that the latest steps took."""
        before, steps = int(self.steps), self._context.steps()
        self.steps[()] = steps
        while self.open and self._delayed and self._delayed[0][0] <= steps:
            _, lane, items = self._delayed.popleft()
            lane.offers[HELD] -= len(items)
            self._offer(lane, items, len(items))
        if self._step_cost and self._sent and self.open:
            for lane in self._lanes:
                lane.offers[ELAPSED] += steps - before
                if self._serial:
                    self._wait_for_planner(lane, affordable(self._step_cost, lane.siblings))

    def _check_score(self) -> None:
        """End planning for good if the score is high enough, or if another worker saw that it was."""
        if (self._ends[0] or (self._until is not None and self._context.mean_score() > self._until)) and self.open:
            self.open[()] = 0
            self._ends[0] = self._ends[0] or self._context.steps()

    def send(self, items: Doubles, count: Cell, real_updates: Cell) -> None:
        """Offer the first `count` items. The lanes take turns."""
        increase(self._sent, 1)
        for number, lane in enumerate(self._lanes, 1):
            has_turn = len(self._lanes) == 1 or falls_on(self._sent, len(self._lanes), number % len(self._lanes))
            when(has_turn, self._send_by, lane, items, count, real_updates)

    def _send_by(self, lane: _Lane, items: Doubles, count: Cell, real_updates: Cell) -> None:
        (self._hold_back if self._delay else self._offer)(lane, items, count)
        accumulate(lane.real_updates, real_updates)
        if self._inline:
            self._pay_debt(self._inline)
        elif self._ratio:
            # Others' updates from here on are theirs to wait for.
            slack = self._slack * len(lane.siblings) // len(self._lanes)
            goal, is_ahead = owed(*lane.all_real_updates, slack, self._ratio, lane.settled)
            when(is_ahead, self._wait_for_planner, lane, goal)

    def _offer(self, lane: _Lane, items: Doubles, count: Cell) -> None:
        sent = lane.channel.offer_first(items, count, self._overflow)
        if self._overflow == "block":
            when(exceeds(count, sent), self._wait_for_room, lane, items, sent, count)

    @in_python
    def _hold_back(self, lane: _Lane, items: Doubles, count: Cell) -> None:
        self._delayed.append((int(self.steps) + self._delay, lane, items[:count].copy()))
        lane.offers[HELD] += int(count)

    @in_python
    def _wait_for_room(self, lane: _Lane, items: Doubles, sent: int, count: Cell) -> None:
        while sent < count:
            if self._step_cost and lane.plans[SETTLED] >= affordable(self._step_cost, lane.siblings):
                lane.offers[LENT] += 1  # Time passes for the planner, although no step is taken.
            if not self._wait(lane, BLOCKED_BY_QUEUE):
                return
            sent += lane.channel.offer_all(items[sent:count], "block")

    @in_python
    def _wait_for_planner(self, lane: _Lane, goal: float) -> None:
        while lane.plans[SETTLED] < goal and self._wait(lane, BLOCKED_BY_RATIO):
            pass

    @in_python
    def _pay_debt(self, planner: Planner) -> None:
        self._rounds = 0
        while self._plan_inline(planner):
            pass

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
        return going_on and bool(self.open)
