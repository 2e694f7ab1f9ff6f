"""What ten times the size costs: in steps, replay capacity, episodes logged, runs in a study and lines in a report."""

from __future__ import annotations

import functools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil

import hogwild
from benchmarks import common
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder, write_json

ROUNDS = 3
RUN: dict[str, Any] = {"workers": 2, "seed": 0, **common.NO_EVALUATION}


def train(**settings: Any) -> tuple[float, float]:
    """The seconds from the first step until the folder is whole, and the megabytes."""
    began = time.perf_counter()
    summary = common.train(**RUN | settings)
    return time.perf_counter() - began - summary["startup_seconds"], summary["memory_mb"]


def steps(count: int) -> tuple[float, float]:
    return train(env="CartPole-v1", steps=count, replay={"capacity": 10_000})


def capacity(rows: int) -> tuple[float, float]:
    """The same 300,000 steps, with priorities, whose tree is the part that could grow."""
    return train(env="CartPole-v1", steps=300_000, update_every=16, replay={"capacity": rows, "prioritized": True})


def episodes(count: int) -> tuple[float, float]:
    return train(
        env=functools.partial(gym.make, "CartPole-v1", 1), steps=count, update_every=16, replay={"capacity": 9999}
    )


def study(runs: int) -> tuple[float, None]:
    """The whole command, with its report."""
    with tempfile.TemporaryDirectory() as out:
        base = "{env: CartPole-v1, workers: 1, serial: true, target_score: null, eval.episodes: 2, steps: 1000}"
        (file := Path(out, "study.yaml")).write_text(f"base: {base}\ngrid: {{gamma: [0.9, 0.99]}}\nseeds: {runs // 2}")
        return common.wall_time([*common.COMMAND, "study", str(file), "--out", out, "--quiet"]), None


def long_run(out: str, algo: str, lines: int) -> None:
    """Train briefly, and repeat the logs until they have so many lines of metrics, and as many episodes."""
    settings = {"env": "CartPole-v1", "workers": 1, "serial": True, "seed": 0, "steps": 6000, "target_score": None}
    settings |= {"log.every_steps": 100, "eval.every_steps": 1000}
    summary, folder = hogwild.train(algo=algo, out=out, quiet=True, **settings).summary, RunFolder(Path(out))
    metrics, scores = logs.read_metrics(folder), logs.read_episodes(folder)["score"]
    with folder.metrics.open("w") as file, folder.episodes.open("w") as rows:
        print(*logs.Episode._fields, sep=",", file=rows)
        for number in range(1, lines + 1):
            now = {"env_steps": 100 * number, "seconds": number / 10}
            line = metrics[number % len(metrics)] | now | {"updates": 50 * number}
            if "snapshots" in line:
                line["snapshots"] = [each | now for each in line["snapshots"]]
            print(json.dumps(line), file=file)
            print(now["seconds"], now["env_steps"], 0, scores[number % len(scores)], 100, sep=",", file=rows)
    write_json(folder.summary, summary | now | {"episodes": lines})


def report(algo: str, lines: int) -> tuple[float, float]:
    """The whole command, and its peak resident memory."""
    with tempfile.TemporaryDirectory() as out:
        long_run(out, algo, lines)
        began, peak = time.perf_counter(), 0
        process = psutil.Popen([*common.COMMAND, "report", out], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return time.perf_counter() - began, peak / 1e6


SIZES: dict[str, tuple[Callable[[int], tuple[float, float | None]], int]] = {
    "steps": (steps, 100_000),
    "replay capacity": (capacity, 30_000),
    "episodes logged": (episodes, 100_000),
    "runs in a study": (study, 6),
    "lines of metrics in a report, DQN": (functools.partial(report, "dqn"), 10_000),
    "lines of metrics in a report, Dyna-Q": (functools.partial(report, "dyna-q"), 10_000),
}


def main() -> None:
    common.begin()
    steps(100)  # The first run of a program also imports.
    print(f"A run of 100 steps takes {statistics.median(steps(100)[0] for _ in range(ROUNDS)):.2f} s.")
    common.header("what grows", "from", "seconds", "at ten times", "ratio", "MB", "at ten times")
    for name, (run, size) in SIZES.items():
        rounds = [(*run(size), *run(10 * size)) for _ in range(ROUNDS)]
        small, memory, large, more = (each[0] and statistics.median(each) for each in zip(*rounds, strict=True))
        megabytes = (f"{amount:.0f}" if amount else "" for amount in (memory, more))
        common.row(name, f"{size:,}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}×", *megabytes)


if __name__ == "__main__":
    main()
