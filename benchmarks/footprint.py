"""The time to the first step, the memory that a worker costs, and whether memory grows."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import common
from hogwild.config.variables import exported
from hogwild.runtime.plan import machine

ROUNDS = 3
SHORT_RUN = 80_000
# The buffers are small, so that they are full in every run and count for under 1 MB.
FLAGS = ["--quiet", "--target-score", "none", "--set", "eval.episodes=2", "--set", "replay.capacity=8000"]


def first_step(backend: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        common.wall_time(
            [*common.COMMAND, *FLAGS, "--workers", "8", "--steps", "8", "--backend", backend, "--out", out]
        )
        startup = json.loads(Path(out, "summary.json").read_text())["startup_seconds"]
    # The run's own clock starts after the interpreter has. The whole of `--help` is more than that takes.
    return float(startup) + common.wall_time([*common.COMMAND, "--help"])


def first_run() -> tuple[float, float]:
    """Return the seconds of a short run that finds the kernel cache empty, and of the same run after it."""
    with tempfile.TemporaryDirectory() as place, exported({"NUMBA_CACHE_DIR": place}):
        command = [*common.COMMAND, *FLAGS, "--steps", "8", "--out"]
        return common.wall_time([*command, f"{place}/first"]), common.wall_time([*command, f"{place}/second"])


def peak_megabytes(workers: int, steps: int, backend: str = "compiled") -> float:
    """The PSS of the launcher and all its descendants, at its highest while the workers run."""
    with tempfile.TemporaryDirectory() as out:
        arguments = [
            "--workers",
            str(workers),
            "--steps",
            str(steps),
            "--seed",
            "0",
            "--backend",
            backend,
            "--out",
            out,
        ]
        launcher, listing, peak = psutil.Popen([*common.COMMAND, *FLAGS, *arguments]), Path(out, "processes.json"), 0
        while launcher.poll() is None:
            used = machine.memory_in_use([launcher.pid, *(child.pid for child in launcher.children(recursive=True))])
            if listing.exists() and json.loads(listing.read_text()):
                peak = max(peak, used)
            time.sleep(0.2)
        if launcher.returncode:
            raise subprocess.CalledProcessError(launcher.returncode, launcher.args)
    return peak / 1e6


def main() -> None:
    common.begin()
    timers = {
        '`python -c "import torch"`': lambda: common.wall_time([sys.executable, "-c", "import torch"]),
        "first step of 8 workers, compiled": lambda: first_step("compiled"),
        "first step of 8 workers, torch": lambda: first_step("torch"),
    }
    rounds = [[timer() for timer in timers.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    common.header("until", f"seconds, median of {ROUNDS}", "against importing torch")
    for name, median in zip(timers, medians, strict=True):
        common.row(name, f"{median:.2f}", f"{median / medians[0]:.2f}×")
    print("\nA run of 8 steps takes {:.0f} s when it has to compile, and {:.1f} s after that.".format(*first_run()))

    one, eight, long = peak_megabytes(1, SHORT_RUN), peak_megabytes(8, SHORT_RUN), peak_megabytes(8, 10 * SHORT_RUN)
    common.header("workers", "steps", "peak PSS, MB", "")
    common.row(1, f"{SHORT_RUN:,}", f"{one:.0f}", "")
    common.row(8, f"{SHORT_RUN:,}", f"{eight:.0f}", f"{(eight - one) / 7:.1f} MB for each further worker")
    common.row(8, f"{10 * SHORT_RUN:,}", f"{long:.0f}", f"{long / eight:.2f}× the short run")
    one, eight = (peak_megabytes(workers, SHORT_RUN // 8, "torch") for workers in (1, 8))
    common.row("1, torch", f"{SHORT_RUN // 8:,}", f"{one:.0f}", "")
    common.row("8, torch", f"{SHORT_RUN // 8:,}", f"{eight:.0f}", f"{(eight - one) / 7:.1f} MB for each further worker")


if __name__ == "__main__":
    main()
