"""Making the updates that an agent says are due."""

from __future__ import annotations

from hogwild.interfaces import Updating
from hogwild.kernels.cells import assign, decrease
from hogwild.kernels.turns import end_update
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.worker.context import ArenaContext
from hogwild.runtime.worker.stopwatch import Stopwatch
from hogwild.tape import cell, cell_at, in_python, repeat_while, when

_CHECK_EVERY = 0.005  # Seconds. Only Python sends a heartbeat, handles a signal, or lets another thread run.


class Updates:
    """A worker that is `in_step` with others makes one update in a turn, and owes the rest."""

    def __init__(
        self, arena: Arena, context: ArenaContext, agent: Updating, stopwatch: Stopwatch, in_step: bool
    ) -> None:
        self.due, self.owed = cell(0), cell(0)  # After the latest step, and what is left of them.
        self._agent, self._in_step, self._should_stop = agent, in_step, context.should_stop
        self._stopwatch = stopwatch
        self._stop, self._checked_at = cell_at(arena.arrays["flags"], Flag.STOP), cell(0.0)

    def after_step(self) -> None:
        due = self._agent.updates_due()
        assign(self.owed, due)
        if self._in_step:
            assign(self.due, due)
            when(due, self.make_one)
        else:
            repeat_while(lambda: self.owed, self._make_and_check)

    def make_one(self) -> None:
        self._agent.learn()
        decrease(self.owed, 1)

    def _make_and_check(self) -> None:
        self._agent.learn()
        when(end_update(self.owed, self._stop, self._checked_at, _CHECK_EVERY), self._check)

    @in_python
    def _check(self) -> None:
        self._stopwatch.lap(Counter.LEARNING)  # The monitor reads the time of the run from this.
        if self._should_stop():
            self.owed[()] = 0
