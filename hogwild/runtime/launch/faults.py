"""Whether a process that failed gets another life, and the record of why it needed one."""

from __future__ import annotations

import collections
import contextlib
import errno
import os
import traceback
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from hogwild.config.settings import RestartSettings

# A fatal fault is one that no new process could mend, such as a full disk.
Kind = Literal["crashed", "stalled", "was killed", "fatal"]
# Seconds of work after which a fault is a new one. A kill comes from outside, so it needs far fewer.
_HEALTHY = {"crashed": 60.0, "stalled": 60.0, "was killed": 0.1}
_KILLS_PER_CRASH = 4
_STARTING = 4  # How many times longer a process may take to start than to take a step.
_LEAST_TO_START = 60.0  # Seconds. Where no folder can cache the kernels, it may have to compile them.
_CAUSES_KEPT = 20
_STALLS_BY_DEFAULT = 1  # Restarts in a row. Each costs twice the time of the one before.


class Fault(NamedTuple):
    kind: Kind
    text: str  # What follows the process's name in a message.


def out_of_memory(error: BaseException) -> str | None:
    """Return a message for the error, if it is an allocation that failed. Another try would fail in the same way."""
    in_torch = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    if not (in_torch or isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)):
        return None
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"The run is out of memory, in {place.name} ({os.path.basename(place.filename)}, line {place.lineno}): "
        f"{str(error).rstrip('.') or type(error).__name__}. Lower workers, the batch, the replay or the network, "
        "or raise the limit on memory."
    )


class Faults:
    def __init__(
        self,
        settings: RestartSettings,
        log: Callable[[str], None],
        given: Collection[str] = (),
        redacted: Callable[[str], str] = str,
    ) -> None:
        """`given` has the keys of the settings that the user gave. `redacted` prepares a text for the run's files."""
        is_usual = settings.model_dump() == RestartSettings().model_dump()
        chosen = not is_usual or "restart.limit" in given or "restart.stall_seconds" in given
        self._stall_limit = settings.limit if chosen else min(settings.limit, _STALLS_BY_DEFAULT)
        self.causes: collections.Counter[str] = collections.Counter()
        self._settings, self._log, self._redacted = settings, log, redacted
        self._in_a_row: collections.Counter[tuple[str, Kind]] = collections.Counter()
        self._patience: dict[str, float] = {}

    def patience(self, name: str, ready: bool) -> float:
        """The seconds for which the process may show no sign of life."""
        usual = self._settings.stall_seconds or float("inf")
        return max(self._patience.get(name, usual), 0 if ready else max(_STARTING * usual, _LEAST_TO_START))

    def note(self, name: str, fault: Fault, seconds: float) -> None:
        text = self._redacted(fault.text)
        lines = text.splitlines()
        cause = f"{name.split()[0]} {lines[0] if len(lines) == 1 else f'{lines[0]} {lines[-1]}'}"[:300]
        if cause in self.causes or len(self.causes) < _CAUSES_KEPT:
            self.causes[cause] += 1
        with contextlib.suppress(OSError):
            self._log(f"At {seconds:.1f} s, {name} {text}")

    def forgives(self, name: str, fault: Fault, worked: float) -> bool:
        """Whether to restart a process that had worked for so many seconds."""
        if fault.kind == "fatal":
            return False
        key = name, fault.kind
        self._in_a_row[key] = 1 + (self._in_a_row[key] if worked < _HEALTHY[fault.kind] else 0)
        if fault.kind == "stalled":
            self._patience[name] = 2 * self.patience(name, ready=True)  # Its environment may only be slow.
        limits = {"stalled": self._stall_limit, "was killed": self._settings.limit * _KILLS_PER_CRASH}
        return self._in_a_row[key] <= limits.get(fault.kind, self._settings.limit)
