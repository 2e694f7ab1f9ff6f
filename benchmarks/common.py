"""What the benchmarks share."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import Any

import psutil

import hogwild
from hogwild.kernels import jit
from hogwild.runtime import machine

COMMAND = [sys.executable, "-m", "hogwild"]
# No snapshot is screened, and the last evaluation, which is off the run's clock, is as short as it can be.
NO_EVALUATION: dict[str, Any] = {"target_score": None, "eval": {"every_steps": None, "episodes": 2}}


def begin(*peers: str) -> None:
    """Warm the kernel cache, and say what is being measured on what."""
    jit.load()
    names = ("hogwild", "gymnasium", "numba", "torch", *peers)
    print(machine.hardware())
    print(", ".join(f"{name} {metadata.version(name)}" for name in names))
    print(f"CPU in use before the start: {psutil.cpu_percent(1.0):.0f}%\n", flush=True)


def train(**settings: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        return hogwild.train(out=out, quiet=True, **settings).summary


def wall_time(command: Sequence[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))


def listed(values: Iterable[float], form: str = ",.0f") -> str:
    return "; ".join(format(value, form) for value in values)
