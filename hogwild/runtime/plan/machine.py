"""What this machine offers a run."""

from __future__ import annotations

import collections
import contextlib
import math
import os
import platform
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_ADDRESSES = 2**47  # That a 64-bit process has.
_LEAST_GROWTH = 1.5e6  # Bytes.


def _groups(membership: Path) -> set[Path]:
    """This process's control group, and those above it."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            groups.update([group, *group.parents])
    return groups


def _cpu_quotas(root: Path, membership: Path) -> Iterator[float]:
    """In cores."""
    for group in _groups(membership):
        version_2 = [root / group / "cpu.max"]
        version_1 = [root / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for paths in (version_2, version_1):
            try:
                quota, period = map(int, " ".join(path.read_text() for path in paths).split())
            except (OSError, ValueError):  # No such file, or a quota of "max".
                continue
            if quota > 0:
                yield quota / period


def usable_cores(root: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The cores that the affinity mask and any CPU quota leave to this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.floor(min([cores, *_cpu_quotas(root, membership)])))


def usable_memory(root: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """Bytes: the machine's, or a control group's limit."""
    limits = [psutil.virtual_memory().total]
    for group in _groups(membership):
        for path in (root / group / "memory.max", root / "memory" / group / "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(path.read_text()))
    return min(limits)


class MemorySize(NamedTuple):
    """Bytes, in each of the ways that a limit may count them."""

    resident: float = 0  # Pages that have been used.
    data: float = 0  # Private, writable addresses, whether used or not.
    addresses: float = 0  # All that is mapped.

    def since(self, earlier: MemorySize) -> MemorySize:
        """Return the growth. Allocators take memory in pieces, so one too small to tell from that counts as none."""
        grown = (now - then for now, then in zip(self, earlier, strict=True))
        return MemorySize(*(size if size > _LEAST_GROWTH else 0 for size in grown))


def own_memory() -> MemorySize:
    """Return this process's. What is `resident` leaves out the pages of files, which the system can take back."""
    info = psutil.Process().memory_info()
    return MemorySize(info.rss - getattr(info, "shared", 0), getattr(info, "data", 0), info.vms)


def memory_limits() -> MemorySize:
    """Return the limit on what all of a run's processes use, and those on what each one reserves."""
    if sys.platform != "linux":  # No other system enforces the last two.
        return MemorySize(usable_memory(), _ADDRESSES, _ADDRESSES)
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    return MemorySize(usable_memory(), *(_ADDRESSES if limit == resource.RLIM_INFINITY else limit for limit in limits))


def allowed_cores(root: Path = Path("/sys/devices/system/cpu")) -> list[int] | None:
    """The affinity mask, if the system has them, with one thread of every core before any core's second."""
    if not hasattr(os, "sched_getaffinity"):
        return None
    taken: collections.Counter[str] = collections.Counter()
    places = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        try:
            core = (root / f"cpu{cpu}/topology/thread_siblings_list").read_text()
        except OSError:
            core = str(cpu)
        places[cpu] = taken[core]
        taken[core] += 1
    return sorted(places, key=places.__getitem__)


def memory_in_use(pids: list[int]) -> int:
    """Bytes, with a shared page divided among its users (PSS) where the system can tell."""
    total = 0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            info = psutil.Process(pid).memory_full_info()
            total += getattr(info, "pss", info.uss)
    return total


class OtherLoad:
    """What other programs have taken of this process's cores since this was made."""

    def __init__(self) -> None:
        self._began, self._before = time.perf_counter(), self._seconds()

    @staticmethod
    def _seconds() -> float:
        cores, times, me = allowed_cores(), psutil.cpu_times(percpu=True), psutil.Process()
        busy = sum(
            t.user + t.system + getattr(t, "nice", 0) for cpu, t in enumerate(times) if not cores or cpu in cores
        )
        for process in (me, *me.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                busy -= sum(process.cpu_times()[:4])  # Its own, and that of its children that have ended.
        return float(busy)

    def cores(self) -> float:
        # The system counts in ticks, so a short interval is taken as a second.
        return max(0.0, (self._seconds() - self._before) / max(1.0, time.perf_counter() - self._began))


def hardware() -> dict[str, Any]:
    names = []
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": names[0] if names else platform.processor() or platform.machine(),
        "usable_cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "system": f"{platform.system()} {platform.machine()}",
    }
