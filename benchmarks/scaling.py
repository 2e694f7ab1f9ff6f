"""Steps per second by worker count, with the preset and no evaluation. It takes an algorithm's name."""

from __future__ import annotations

import statistics
import sys

from benchmarks import common

BUDGETS = {"LunarLander-v3": 60_000}  # `hogwild scale` has CartPole.
WORKERS, ROUNDS = (1, 2, 8), 3


def main(algo: str = "dqn") -> None:
    common.begin()
    common.header("environment", "workers", "steps/s, each round", "median", "against the row above")
    for env, steps in BUDGETS.items():
        rates: dict[int, list[float]] = {workers: [] for workers in WORKERS}
        for seed in range(ROUNDS):
            for workers in WORKERS:
                # With no warm-up, every step of every run carries its share of the updates.
                settings = {"env": env, "workers": workers, "seed": seed, "steps": steps, "algo": algo}
                settings |= {"learning_starts": 0} if algo == "dqn" else {}
                rates[workers].append(common.train(**settings, **common.NO_EVALUATION)["steps_per_second"])
        above = None
        for workers, each in rates.items():
            median = statistics.median(each)
            common.row(env, workers, common.listed(each), f"{median:,.0f}", f"{median / above:.2f}×" if above else "")
            above = median


if __name__ == "__main__":
    main(*sys.argv[1:])
