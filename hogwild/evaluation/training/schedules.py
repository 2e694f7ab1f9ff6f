"""When snapshots are taken and evaluated: beside training, or with `eval.stop_clock`, in pauses of it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection

from hogwild.evaluation.training.selection import Selection
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.kernels.turns import PAUSE
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.clock import now

# Pausing and resuming disturbs the learners for a millisecond or two, so it has to be rare.
_SHORTEST_STRETCH = 1.0  # Seconds of training between pauses.
_STRETCH_SHARE = 0.1  # The same, as a share of the run so far.
_MOST_BYTES = 256e6  # Of waiting snapshots.
_PAUSING_SHARE = 0.01  # The most of the time to lose on waiting for a learner that is in a long step.


class EvaluationSchedule(ABC):
    """Owns the timing of snapshots, any pausing of the learners, and the account of what evaluation costs them."""

    def __init__(self, arena: Arena, selection: Selection) -> None:
        self.selection = selection
        self._arena = arena
        self._settings = arena.plan.settings
        self._due = self._due_after(arena.steps())

    @abstractmethod
    def turn(self) -> bool:
        """Begin or end a pause if it is time to. Returns whether the monitor may now spend time freely."""

    @abstractmethod
    def play(self) -> bool:
        """Evaluate for a few steps if that is due and allowed, and return whether it did."""

    @abstractmethod
    def seconds_to_spare(self) -> float:
        """Return how long the monitor can sleep and still take the next snapshot on time."""

    @abstractmethod
    def cpu_seconds(self) -> float:
        """Return the CPU time that the run's processes have used while its clock ran."""

    def seconds_until_step(self, step: float) -> float:
        return self._seconds_until(step, self._arena.steps()) if step < math.inf else math.inf

    def _due_after(self, steps: int) -> float:
        every = self._settings.eval.every_steps
        return (steps // every + 1) * every if every else math.inf

    def _take_snapshot_if_due(self) -> None:
        if self._arena.steps() >= self._due:
            snapshot = Snapshot.take(self._arena)
            self.selection.waiting.append(snapshot)
            self._due = self._due_after(snapshot.env_steps)

    def _screening_account(self) -> tuple[float, float]:
        """Return what screening has cost so far, and what it may have cost."""
        share, counters = self._settings.eval.screen_share, self._arena.counters
        if share is None:
            return 0.0, math.inf
        if self._settings.serial or not self._settings.eval.own_env:  # No clock, or none of the monitor's time.
            return self.selection.screening_steps, share * self._arena.steps()
        learning = sum((counters[:-1, Counter.CPU] - counters[:-1, Counter.CONFIRMING]).tolist())
        return float(counters[-1, Counter.SCREENING]), share * learning

    def _may_screen(self) -> bool:
        spent, allowed = self._screening_account()
        return spent < allowed

    def _seconds_until(self, wanted: float, reached: float) -> float:
        """Estimate when a total that grows evenly through the run will be as large as `wanted`."""
        # The rate is unsure at first, so no estimate is longer than the run so far.
        return min(1.0, wanted / reached - 1) * self._arena.seconds_trained() if reached else 0.0


class ConcurrentEvaluation(EvaluationSchedule):
    """Evaluates the latest snapshot while training goes on, and skips those that it has no time for."""

    _SHORTEST_SLEEP = 2e-3

    def __init__(self, arena: Arena, folder: RunFolder, training: Collection[float]) -> None:
        super().__init__(arena, Selection(arena, folder, training, with_workers=True))

    def turn(self) -> bool:
        return True

    def play(self) -> bool:
        selection = self.selection
        if not (self._arena.flags[Flag.STOPPED] or selection.urgent):
            if not selection.wants_snapshots or not self._may_screen():
                return False
            if not selection.busy:
                self._take_snapshot_if_due()
        return selection.turn()

    def seconds_to_spare(self) -> float:
        if self.selection.solved or self._settings.target_score is None:
            return math.inf
        until_due = 0.0 if self.selection.busy else self._seconds_until(self._due, self._arena.steps())
        return max(self._SHORTEST_SLEEP, until_due, self._seconds_until(*self._screening_account()))

    def cpu_seconds(self) -> float:
        return float(self._arena.counters[:, Counter.CPU].sum())


class PausedEvaluation(EvaluationSchedule):
    """Piles snapshots up while the learners run, and evaluates them while the learners and the clock stand still.

    So evaluation takes no core from training, and misses no snapshot because it was busy with an earlier one.
    """

    _SHORTEST_SLEEP = 2e-4

    def __init__(self, arena: Arena, folder: RunFolder, training: Collection[float]) -> None:
        super().__init__(arena, Selection(arena, folder, training, with_workers=False))
        self._clock = arena.clock
        self._most_waiting = _MOST_BYTES / sum(array.nbytes for array in arena.policy_weights().values())
        self._number = int(arena.counters[:, Counter.PAUSED].max())
        self._next_pause = arena.seconds() + _SHORTEST_STRETCH
        self._requested_at = 0.0
        self._seconds_to_pause = 0.0

    def turn(self) -> bool:
        arena, selection, clock = self._arena, self.selection, self._clock
        if arena.flags[Flag.STOP] or not selection.wants_snapshots or (clock.stopped and not selection.busy):
            clock.resume()
            seconds = arena.seconds()
            stretch = max(_SHORTEST_STRETCH, _STRETCH_SHARE * seconds, self._seconds_to_pause / _PAUSING_SHARE)
            self._next_pause = seconds + stretch
        elif not clock.cells[PAUSE]:
            # With the clock stopped, looking for the target costs the run nothing.
            if (self._settings.target_score is not None and not selection.solved) or self._may_screen():
                self._take_snapshot_if_due()
            overdue = arena.seconds() >= self._next_pause or len(selection.waiting) > self._most_waiting
            if selection.busy and (self._settings.serial or overdue):
                self._number += 1
                self._requested_at = now()
                clock.cells[PAUSE] = self._number
        if clock.cells[PAUSE] and not clock.stopped and self._all_paused():
            clock.stop()
            self._seconds_to_pause = now() - self._requested_at
        return clock.stopped

    def _all_paused(self) -> bool:
        learners = self._arena.counters[:-1]
        paused = (learners[:, Counter.PAUSED] == self._number) | (learners[:, Counter.DONE] > 0)
        return self._settings.serial or bool(paused.all())

    def play(self) -> bool:
        return bool(self._clock.stopped or self._arena.flags[Flag.STOPPED]) and self.selection.turn()

    def seconds_to_spare(self) -> float:
        steps = self._arena.steps()
        if self._clock.cells[PAUSE] or not steps:
            return self._SHORTEST_SLEEP
        looking = self._settings.target_score is not None and not self.selection.solved
        if not self.selection.wants_snapshots or not (looking or self._settings.eval.screen_share is None):
            return math.inf
        return max(self._SHORTEST_SLEEP, self._seconds_until(self._due, steps))

    def cpu_seconds(self) -> float:
        counters = self._arena.counters
        return float(counters[:, Counter.CPU].sum() - counters[-1, [Counter.SCREENING, Counter.CONFIRMING]].sum())


def make_schedule(arena: Arena, folder: RunFolder, training: Collection[float] = ()) -> EvaluationSchedule:
    kind = PausedEvaluation if arena.plan.settings.eval.stop_clock else ConcurrentEvaluation
    return kind(arena, folder, training)
