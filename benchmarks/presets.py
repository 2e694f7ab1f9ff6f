"""Every preset on ten seeds that its tuning never saw. LunarLander's is in race.py."""

from __future__ import annotations

import math
import statistics

from benchmarks import common
from hogwild.config import presets

SEEDS = range(10)


def main() -> None:
    common.begin()
    common.header("preset", "solved", "median steps", "median seconds", "seconds to the target, by seed")
    for name in presets.paths():
        if name == "dqn-lunarlander":
            continue
        runs = [common.train(config=name, seed=seed) for seed in SEEDS]
        steps, seconds = ([run[key] or math.inf for run in runs] for key in ("steps_to_target", "seconds_to_target"))
        common.row(
            f"`{name}`",
            f"{sum(run['status'] == 'solved' for run in runs)} of {len(runs)}",
            f"{statistics.median(steps):,.0f}",
            f"{statistics.median(seconds):.1f}",
            common.listed(seconds, ".1f").replace("inf", "unsolved"),
        )


if __name__ == "__main__":
    main()
