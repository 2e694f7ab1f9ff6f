"""The monitor: it collects scores, logs, shows progress, has snapshots evaluated, and saves checkpoints."""

from __future__ import annotations

import contextlib
import math
import time
from typing import Any

from hogwild.evaluation.training.schedules import make_schedule
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.monitor.display import make_display
from hogwild.runtime.monitor.metrics import Meter
from hogwild.runtime.monitor.scores import ScoreCollector
from hogwild.runtime.shared import state
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.clock import now

_PLAYING_PER_TURN = 0.01  # Seconds, so that a long evaluation does not hold up the scores.
_CHORES_EVERY = 0.02  # Seconds. A compiled simulator can fill a score channel in not many more.
_SLEEP_AT_THE_END, _SHORTEST_SLEEP = 0.002, 2e-4
_FIRST_REPORT = 1.0  # Seconds into the last evaluation, which is usually over by then.


class Monitor:
    def __init__(self, arena: Arena, folder: RunFolder, quiet: bool) -> None:
        self.done = False
        self._arena, self._folder, self._settings = arena, folder, arena.plan.settings
        self._board = None
        if self._settings.log.tensorboard:
            from hogwild.runs.board import Board  # It needs an extra.

            self._board = Board(folder, arena.steps())
        self._scores = self._collector()
        self._schedule = make_schedule(arena, folder, self._scores.latest)
        self._selection = self._schedule.selection
        self._meter = Meter(arena, self._schedule.cpu_seconds)
        self._display = None if quiet else make_display(self._settings)
        self._logged = arena.seconds()
        self._line_due = self._next_multiple()
        # When lines go by steps, the display's intervals are not theirs.
        self._display_meter = Meter(arena, self._schedule.cpu_seconds) if self._settings.log.every_steps else None
        self._saved = arena.arrays["saved_at"]  # There, so that restarts do not put the next checkpoint off.
        self._chores_due = self._report_due = 0.0
        self._last: dict[str, Any] | None = None

    def _collector(self) -> ScoreCollector:
        return ScoreCollector(self._arena, self._folder, self._board.add_episodes if self._board else None)

    def _next_multiple(self) -> float:
        every = self._settings.log.every_steps
        return (self._arena.steps() // every + 1) * every if every else math.inf

    def turn(self) -> bool:
        """Returns whether there is more to do at once."""
        flags = self._arena.flags
        stopped = bool(flags[Flag.STOPPED])
        if self._arena.seconds_left() <= 0:  # The launcher sees to this too, unless a callback is keeping it.
            flags[Flag.STOP] = 1
        free = self._schedule.turn()
        # Otherwise it woke only for a snapshot, and may be keeping a worker from its core.
        if flags[Flag.STOP] or stopped or self._settings.serial or now() >= self._chores_due or self._line_is_due():
            self._chores_due = now() + _CHORES_EVERY
            self._do_chores(stopped, free)

        busy, until = False, now() + _PLAYING_PER_TURN
        while not flags[Flag.ABORT] and (busy := self._schedule.play()) and now() < until:
            if not self._settings.serial and self._line_is_due():
                break
        if flags[Flag.STOP] and self._selection.done:
            flags[Flag.EVALUATED] = 1
        self.done = stopped and bool(flags[Flag.ABORT] or self._selection.done)
        return busy or self._arena.clock.stopped

    def _line_is_due(self) -> bool:
        """The line at the end of a budget is left to `close`."""
        return self._line_due < math.inf and self._line_due <= self._arena.steps() < (self._settings.steps or math.inf)

    def _do_chores(self, stopped: bool, free: bool) -> None:
        """Collect the scores, and log and save if it is time to. It reads memory only when `free` to spend time."""
        flags, settings = self._arena.flags, self._settings
        self._scores.collect()
        if not flags[Flag.WEIGHED] and (stopped or self._arena.workers[:, Counter.DONE].all()):
            self._meter.weigh(even_if_not_due=True)
            flags[Flag.WEIGHED] = 1
        elif free and not flags[Flag.WEIGHED] and self._arena.seconds() >= settings.log.every_seconds:
            self._meter.weigh()
        seconds = self._arena.seconds()
        if stopped and self._last is None:
            self._scores.flush()
            if not flags[Flag.ABORT] and not (self._selection.done or self._selection.solved):
                self._save()  # The last evaluation may be long.
            self._last = self._meter.read()  # Logged at the close, once the last evaluation is known.
            self._report_due = now() + _FIRST_REPORT
        elif stopped:
            if not flags[Flag.LEAVING]:
                self._report_evaluation()
        elif not flags[Flag.STOP]:
            slowness = self._arena.clock.slowness
            if self._line_is_due():
                self._line_due = self._next_multiple()
                self._log(self._with_scores(self._meter.read()))
            if (seconds - self._logged) * slowness >= settings.log.every_seconds:
                self._logged = seconds
                metrics = self._with_scores((self._display_meter or self._meter).read())
                if not self._display_meter:
                    self._log(metrics)
                if self._display:
                    self._display.show(metrics, "evaluating a snapshot" if self._selection.urgent else "")
            if (seconds - self._saved[0]) * slowness >= (settings.checkpoint.every_seconds or math.inf):
                self._save()
                self._saved[0] = seconds

    def _report_evaluation(self) -> None:
        if self._display and self._last and now() >= self._report_due and not self._selection.done:
            self._report_due = now() + self._settings.log.every_seconds
            self._display.show_evaluation(self._selection.dealer.scores)

    def _save(self) -> None:
        state.save(self._arena, self._folder, self._scores.flush)

    def sleep(self) -> None:
        if self._arena.flags[Flag.STOP] or self._arena.workers[:, Counter.DONE].any():
            time.sleep(_SLEEP_AT_THE_END)
        else:
            until_line = max(_SHORTEST_SLEEP, self._schedule.seconds_until_step(self._line_due))
            time.sleep(min(_CHORES_EVERY, self._schedule.seconds_to_spare(), until_line))

    def _with_scores(self, metrics: dict[str, Any]) -> dict[str, Any]:
        metrics |= {"mean_score": self._scores.mean, "recent_score": self._scores.recent}
        best = self._selection.best
        metrics |= {"frozen_score": self._selection.screening.latest_score, "best_frozen_score": best.mean}
        metrics["eval_score"] = best.mean if best.record.get("reported") else None
        if number := self._arena.plan.attempts.number:
            metrics["attempt"] = number
        if info := self._scores.info:
            metrics["info"] = info
        return metrics

    def _log(self, metrics: dict[str, Any]) -> None:
        if screened := self._selection.screening.take_log():
            metrics["snapshots"] = screened
        logs.append_metrics(self._folder, metrics)
        if self._board:
            self._board.add_metrics(metrics)

    def close(self) -> None:
        self._arena.clock.resume()
        with contextlib.ExitStack() as closing:
            closing.callback(self._selection.dealer.close)
            if self._display:
                closing.callback(self._display.close)
            self._scores = self._collector()  # A signal may have broken into a flush.
            self._scores.flush()
            metrics = self._with_scores(self._last or self._meter.read())
            self._log(metrics)
            if self._display:
                self._display.show(metrics, "")
