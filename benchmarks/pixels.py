"""Learning from pixels: the time to a score of 8 on MinAtar's Breakout, and Pong's curve.

`python -m benchmarks.pixels [breakout] [pong] [--minutes N]`. Pong runs for so many minutes.
"""

from __future__ import annotations

import argparse
import csv
import math
import statistics
import tempfile
from typing import Any

import hogwild
from benchmarks import common

SEEDS, ROWS = 5, 6
BREAKOUT: dict[str, Any] = {"env": "MinAtar/Breakout-v1", "target_score": 8, "seconds": 1800, "workers": 2}


def breakout() -> None:
    common.header("preset", "solved", "median steps", "seconds to the target, by seed", "frozen score, by seed")
    for algo in ("dqn", "ppo"):
        runs = [common.train(algo=algo, seed=seed, **BREAKOUT) for seed in range(SEEDS)]
        steps, seconds = ([run[key] or math.inf for run in runs] for key in ("steps_to_target", "seconds_to_target"))
        common.row(
            f"`{algo}-minatar`",
            f"{sum(run['status'] == 'solved' for run in runs)} of {SEEDS}",
            f"{statistics.median(steps):,.0f}",
            common.listed(seconds, ".1f").replace("inf", "unsolved"),
            common.listed((run["eval_score"] for run in runs), ".1f"),
        )


def pong(minutes: float) -> None:
    with tempfile.TemporaryDirectory() as out:
        run = hogwild.train(env="ALE/Pong-v5", workers=2, seed=0, seconds=60 * minutes, out=out, quiet=True)
        with open(run.path / "episodes.csv", newline="") as file:
            games = [(int(game["env_steps"]), float(game["score"])) for game in csv.DictReader(file)]
    common.header("steps", "games", "mean training score", "best")
    steps = run.summary["env_steps"]
    for part in range(ROWS):
        low, high = steps * part // ROWS, steps * (part + 1) // ROWS
        if scores := [score for step, score in games if low < step <= high]:
            common.row(f"to {high:,}", len(scores), f"{statistics.mean(scores):.1f}", f"{max(scores):.0f}")
    print(f"\n{run.summary['updates']:,} updates. The frozen policy scores {run.summary['eval_score']:.1f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["breakout", "pong"])
    parser.add_argument("--minutes", type=float, default=10)
    given = parser.parse_args()
    common.begin("minatar", "ale-py")
    for task in given.tasks:
        {"breakout": breakout, "pong": lambda: pong(given.minutes)}[task]()


if __name__ == "__main__":
    main()
