"""What this machine offers a run."""

from __future__ import annotations

import contextlib
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil


def _cpu_quotas(root: Path, membership: Path) -> Iterator[float]:
    """The limits, in cores, of this process's control group and of those above it."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            groups.update([group, *group.parents])
    for group in groups:
        version_2 = [root / group / "cpu.max"]
        version_1 = [root / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for paths in (version_2, version_1):
            try:
                quota, period = map(int, " ".join(path.read_text() for path in paths).split())
            except (OSError, ValueError):  # No such file, or a quota of "max".
                continue
            if quota > 0:
                yield quota / period


def usable_cores(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that the affinity mask and any CPU quota leave to this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.floor(min([cores, *_cpu_quotas(root, membership)])))


def memory_in_use(pids: list[int]) -> int:
    """Bytes, with a shared page divided among its users (PSS) where the system can tell."""
    total = 0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            info = psutil.Process(pid).memory_full_info()
            total += getattr(info, "pss", info.uss)
    return total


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
