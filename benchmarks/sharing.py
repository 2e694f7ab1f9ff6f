"""What sharing costs two workers: their rate against two that share nothing, by how slowly a cache line crosses."""

from __future__ import annotations

import argparse
import statistics
import sys
from typing import Any

from benchmarks import common
from hogwild.nets import layout
from hogwild.runtime.plan.resolve import make_plan
from hogwild.studies import crossing

TASK = {"algo": "dqn", "env": "CartPole-v1", "workers": 2, "learning_starts": 0, **common.NO_EVALUATION}
WAYS: dict[str, dict[str, Any]] = {"the default": {}, "`pull_slack` 0": {"pull_slack": 0}}
LINE, SLOW_NS, SECONDS = 64, 120, 0.4


def lines_crossing(**given: Any) -> float:
    """In an update of two workers that take turns, the cache lines that have to come from the other core."""
    plan = make_plan(None, TASK | given)
    settings, lines = plan.settings, 4 * layout.size(plan.blueprint.blocks["q"].shape) / LINE
    pull, step, version = 0 if settings.effective_pull_slack else lines, lines, 2
    target = 2 * lines / settings.target.every  # One worker writes it, and then the other reads it.
    return pull + step + target + version


def measured(seed: int, **given: Any) -> tuple[float, list[float]]:
    """A run's rate, and the crossing times just before and after it."""
    before = crossing.nanoseconds(2)
    rate = common.train(**TASK, **given, seed=seed, seconds=SECONDS, pin=True)["steps_per_second"]
    return rate, [time for time in (before, crossing.nanoseconds(2)) if time]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    rounds = parser.parse_args().rounds
    common.begin()
    shares: dict[tuple[str, bool], list[tuple[float, float]]] = {
        (way, slow): [] for way in WAYS for slow in (False, True)
    }
    for seed in range(rounds):
        first, second = common.in_turn(list(WAYS), seed)
        results = {first: measured(seed, **WAYS[first])}
        alone, _ = measured(seed, sync="independent")
        results[second] = measured(seed, **WAYS[second])
        for way, (rate, times) in results.items():
            print(way, f"{rate / alone:.2f}", common.listed(times), file=sys.stderr)
            if times and (min(times) > SLOW_NS or max(times) <= SLOW_NS):  # Otherwise it changed during the run.
                shares[way, min(times) > SLOW_NS].append((rate / alone, statistics.fmean(times)))
    common.header("settings", "lines that cross in an update", "crossing, ns", "runs", "share of `independent`'s rate")
    for (way, _), runs in shares.items():
        if runs:
            rates, times = zip(*runs, strict=True)
            lines, time = lines_crossing(**WAYS[way]), statistics.median(times)
            common.row(way, f"{lines:.0f}", f"{time:.0f}", len(runs), common.median_and_interval(rates, ".2f"))


if __name__ == "__main__":
    main()
