"""Starting a run's processes, watching them, and making sure that they end."""

from __future__ import annotations

import contextlib
import math
import multiprocessing.connection
import os
from dataclasses import dataclass
from typing import Any

from hogwild.errors import TrainingError
from hogwild.runs.folder import RunFolder, write_json
from hogwild.runtime import child, machine
from hogwild.runtime.arena import Arena, Counter, Flag
from hogwild.runtime.clock import now
from hogwild.runtime.starting import process_context

# Seconds that a process gets to end by itself before it is killed: when the run is cut short, and otherwise.
_ABORT_GRACE, _STOP_GRACE = 1.0, 10.0
_POLL, _POLL_AT_START = 0.1, 0.002


@dataclass
class _Child:
    role: str
    rank: int
    process: Any
    pipe: Any  # Read while the child lives: a long traceback would not fit in it.
    report: str | None = None
    reported_at: float = math.inf

    def read_report(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            if self.pipe.poll():
                self.report, self.reported_at = self.pipe.recv(), now()

    def failure(self, code: int | None) -> str | None:
        """What went wrong, if anything. An exit with no report is a failure whatever its status."""
        if self.report:
            return f"failed:\n{self.report.rstrip()}"
        if code is None or self.report is not None:
            return None
        return f"was killed by signal {-code}." if code < 0 else f"exited with status {code} before it was done."


class Supervisor:
    def __init__(self, arena: Arena, folder: RunFolder) -> None:
        self._arena, self._flags, self._folder = arena, arena.flags, folder
        self._live: list[_Child] = []
        self._failure = ""

    def run(self, plan: bytes, quiet: bool) -> None:
        """Return when every process has ended. Raises TrainingError if one of them failed."""
        try:
            self._start(plan, quiet)
            while not self._flags[Flag.STOP] and not self._arena.counters[:, Counter.PID].all():
                self._watch(_POLL_AT_START)
            self._flags[Flag.GO] = 1
            while not self._flags[Flag.STOP] and any(c.role == "worker" for c in self._live):
                if (left := self._arena.seconds_left()) <= 0:
                    break
                self._watch(min(_POLL, left))
            self._flags[Flag.STOP] = 1
            self._end([c for c in self._live if c.role == "worker"], _STOP_GRACE)
            self._arena.workers[:, Counter.DONE] = 1  # Also those that had to be killed.
            self._end_helpers()
            self._flags[Flag.STOPPED] = 1
            self._end(list(self._live), math.inf)  # The last evaluation takes as long as it takes.
        finally:
            self._kill(list(self._live))
        if self._failure:
            raise TrainingError(self._failure)

    def _start(self, plan: bytes, quiet: bool) -> None:
        arena = self._arena
        with process_context(arena.plan) as context:
            orders = child.Orders(plan, arena.memory, self._folder, quiet, dict(os.environ), machine.allowed_cores())
            for index, (role, rank) in enumerate([("monitor", 0), *arena.plan.learners], start=-1):
                if self._flags[Flag.ABORT]:
                    break
                pipe, theirs = context.Pipe(duplex=False)
                process = context.Process(target=child.main, args=(orders, index, theirs), name=f"{role}-{rank}")
                with theirs:
                    process.start()
                self._live.append(_Child(role, rank, process, pipe))
        listing = [{"role": c.role, "rank": c.rank, "pid": c.process.pid} for c in self._live]
        write_json(self._folder.processes, listing)

    def _watch(self, timeout: float) -> None:
        """Wait for a process to end or fail. The first failure stops the run."""
        handles = [handle for c in self._live for handle in (c.process.sentinel, c.pipe)]
        ready = multiprocessing.connection.wait(handles, timeout)
        for c in [c for c in self._live if c.process.sentinel in ready or c.pipe in ready]:
            c.process.join(_POLL_AT_START)
            code = c.process.exitcode
            c.read_report()  # After the status, so that a child that has ended has also said all it will.
            if code is not None:
                self._forget(c)
            # Once the run is being cut short, further deaths are its effects and not its cause.
            if (failure := c.failure(code)) and not self._flags[Flag.ABORT]:
                self._failure = f"{c.role} {c.rank} {failure}"
                self._flags[Flag.ABORT] = self._flags[Flag.STOP] = 1
        # A thread that an environment left running can keep a process alive after its work is done.
        self._kill([c for c in self._live if now() > c.reported_at + _ABORT_GRACE])

    def _end_helpers(self) -> None:
        """They may have work to finish, and get as long as that takes. One that has stalled fails the run."""
        spent, deadline = None, math.inf
        while (left := [c for c in self._live if c.role != "monitor"]) and not self._flags[Flag.ABORT]:
            before, spent = spent, self._arena.counters[:-1, Counter.CPU].sum()
            if spent != before:
                deadline = now() + _STOP_GRACE
            elif now() > deadline:
                self._failure = f"{left[0].role} {left[0].rank} had not finished, and stalled for {_STOP_GRACE:g} s."
                self._flags[Flag.ABORT] = 1
            self._watch(_POLL)
        self._end(left, _ABORT_GRACE)

    def _end(self, children: list[_Child], grace: float) -> None:
        deadline = now() + grace
        while (left := [c for c in children if c in self._live]) and now() < deadline:
            self._watch(_POLL)
            if self._flags[Flag.ABORT]:
                deadline = min(deadline, now() + _ABORT_GRACE)
        self._kill(left)

    def _kill(self, children: list[_Child]) -> None:
        for c in children:
            c.process.kill()
        for c in children:
            c.process.join()
            self._forget(c)

    def _forget(self, ended: _Child) -> None:
        if ended.role == "monitor":
            self._arena.clock.resume()
        self._live.remove(ended)
        ended.pipe.close()
        ended.process.close()
