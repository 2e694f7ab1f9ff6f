"""The launcher's hold on one child process."""

from __future__ import annotations

import contextlib
import math
import signal
from typing import Any

import psutil

from hogwild.envs.simulators import building
from hogwild.runtime.launch import child
from hogwild.runtime.launch.descendants import Descendants
from hogwild.runtime.launch.faults import Fault
from hogwild.runtime.shared.arena import Arena, Counter
from hogwild.runtime.shared.clock import now

_FROM_OUTSIDE = {getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM")}


class Handle:
    def __init__(self, arena: Arena, orders: child.Orders, index: int, context: Any) -> None:
        """Start the process that has this row of counters."""
        self.index, self.counters = index, arena.counters[index]
        self.role, self.rank = arena.plan.identity(index)
        self.name = f"{self.role} {self.rank}"
        self.reported_at = math.inf
        self.worked = self.silent = 0.0  # Seconds from being ready to its latest sign of life, and since that.
        self._evaluated = self.counters[Counter.JOURNALLED]
        self._beat, self._report = self._pulse(), None
        self.pipe, theirs = context.Pipe(duplex=False)  # Read while the child lives: a long traceback would not fit.
        self.process = context.Process(target=child.main, args=(orders, index, theirs), name=self.name)
        with theirs:
            self.process.start()
        self._system = self._descendants = None
        with contextlib.suppress(psutil.Error):
            self._system = psutil.Process(self.process.pid)
            if not building.is_cheap(arena.plan.make_env):
                self._descendants = Descendants(self._system)

    @property
    def ready(self) -> bool:
        return bool(self.counters[Counter.PID])

    @property
    def standing_by(self) -> bool:
        """Whether its own work is done, and it stays only to share in the last evaluation."""
        return bool(self.counters[Counter.STANDING_BY])

    @property
    def evaluated(self) -> bool:
        """Whether it has brought an evaluation closer to its end."""
        return bool(self.counters[Counter.JOURNALLED] > self._evaluated)

    def _pulse(self) -> float:
        return float(self.counters[Counter.HEARTBEAT] + self.counters[Counter.STEPS])

    def listen(self, elapsed: float) -> None:
        beat, self.silent = self._pulse(), self.silent + elapsed
        if beat != self._beat:
            self.worked += self.silent if self.worked else 1e-9
            self._beat, self.silent = beat, 0.0
        if self._descendants and self.ready:
            self._descendants.watch()

    def fault(self, code: int | None) -> Fault | None:
        """What went wrong, if anything, given its exit status. An exit with no report is a fault whatever that is."""
        with contextlib.suppress(EOFError, OSError):
            if self.pipe.poll():
                self._report, self.reported_at = self.pipe.recv(), now()
        if code is None or self.reported_at < math.inf:
            return self._report
        if code < 0:
            return Fault("was killed" if -code in _FROM_OUTSIDE else "crashed", f"was killed by signal {-code}.")
        return Fault("crashed", f"exited with status {code} before it was done.")

    def kill(self) -> None:
        # A process that ended well has closed its environments, and whatever they left running was meant to stay.
        descendants = self._descendants if self.process.exitcode != 0 else None
        if descendants:
            descendants.find()
        # Not through multiprocessing, which takes every child for dead once the fork server is.
        with contextlib.suppress(psutil.Error):
            if self._system:
                self._system.kill()
        if descendants:
            descendants.kill()

    def close(self) -> None:
        self.kill()
        self.process.join()
        self.pipe.close()
        self.process.close()
