"""One node's launcher, which runs as a Ray actor. It has no monitor and writes no file."""

from __future__ import annotations

import collections
import os
import pickle
import socket
import threading
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from hogwild.cluster import connection
from hogwild.cluster.member import Member
from hogwild.cluster.messages import Report
from hogwild.config.prototypes import Prototype
from hogwild.errors import InputError, TrainingError
from hogwild.kernels import jit
from hogwild.runs.folder import RunFolder
from hogwild.runtime.launch import child, launcher
from hogwild.runtime.launch.compiling import compile_missing
from hogwild.runtime.launch.faults import Faults
from hogwild.runtime.launch.supervisor import Listing, Supervisor
from hogwild.runtime.plan import limits, machine
from hogwild.runtime.shared.arena import Flag
from hogwild.runtime.shared.clock import now

_WEIGH_EVERY = 5.0  # Seconds.
_ENDING = 0.5  # The most seconds that a call waits for the workers to stop.


class Answer(NamedTuple):
    ready: bool  # Whether its processes have started.
    report: Report | None
    faults: list[str]  # New entries for faults.log.
    causes: dict[str, int]
    processes: Listing | None  # If they have changed.
    memory: int
    failure: str | None


class Node:
    """Arguments and results are pickled here, since Ray passes bytes on sooner than arrays."""

    def describe(self) -> dict[str, Any]:
        return {"host": socket.gethostname(), "pid": os.getpid(), "hardware": machine.hardware()}

    def start(self, message: bytes) -> bytes:
        connection.use_rays_folder()
        self._log: collections.deque[str] = collections.deque()
        self._listings: collections.deque[Listing] = collections.deque()
        self._failure: str | None = None
        self._told_to_stop = False
        self._pids, self._memory, self._weighed_at = list[int](), 0, 0.0
        try:
            plan, start = pickle.loads(message)
            limits.check_memory(plan)
            self._arena, pickled = launcher.prepare(plan)
        except Exception as error:
            return pickle.dumps(Answer(False, None, [], {}, None, 0, _explained(error)))
        jit.load(())
        self._faults = Faults(plan.settings.restart, self._log.append, redacted=plan.redacted)
        self._member = Member(self._arena, start)
        self._thread = threading.Thread(target=self._supervise, args=(pickled,), daemon=True)
        self._thread.start()
        return self._answer(None)

    def _supervise(self, pickled: Prototype) -> None:
        arena = self._arena
        try:
            compile_missing(arena.plan.blueprint.kernels, [arena.plan.make_env], quiet=True)
            orders = child.make_orders(pickled, arena, RunFolder(Path(os.devnull)), quiet=True)
            arena.flags[Flag.WEIGHED] = 1  # No monitor is there to be waited for.
            Supervisor(arena, self._faults, orders, lambda: None, self._listings.append).run()
        except Exception as error:
            self._failure = _explained(error)

    def exchange(self, message: bytes) -> bytes:
        """Without news, it only says how it is."""
        news, stop = pickle.loads(message)
        if self._told_to_stop:  # Not the first time, since steps are timed as they reach the hub.
            self._thread.join(_ENDING)
        elif stop:
            self._told_to_stop, self._arena.flags[Flag.STOP] = True, 1
        return self._answer(news and self._member.exchange(news, last=not self._thread.is_alive()))

    def _answer(self, report: Report | None) -> bytes:
        listing = None
        while self._listings:
            listing = self._listings.popleft()
            self._pids = [process["pid"] for process in listing]
        if report and now() - self._weighed_at > _WEIGH_EVERY:
            self._memory, self._weighed_at = machine.memory_in_use(self._pids) or self._memory, now()
        faults = [self._log.popleft() for _ in range(len(self._log))]
        ready = bool(self._arena.flags[Flag.GO])
        return pickle.dumps(
            Answer(ready, report, faults, dict(self._faults.causes), listing, self._memory, self._failure)
        )


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, InputError | TrainingError) else traceback.format_exc().rstrip()
