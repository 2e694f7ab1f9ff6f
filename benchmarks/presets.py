"""The presets that have a target, or those named, on seeds that their tuning never saw."""

from __future__ import annotations

import math
import statistics
import sys

from benchmarks import common
from hogwild.config import presets

SEEDS, CAP = 5, 40  # A run is unsolved after so many seconds.
# The races have the first, and the others have no target or take minutes.
LEFT_OUT = "dqn-lunarlander", "maze", "swappedpole", "changedpole", "scheduling", "atari", "minatar", "parking"
LEFT_OUT += "ant-long", "bipedalwalker", "halfcheetah", "hopper", "walker2d"


def with_targets() -> list[str]:
    return [name for name in presets.paths() if not any(word in name for word in LEFT_OUT)]


def main() -> None:
    common.begin()
    common.header("preset", "median steps", "seconds to the target, by seed")
    for name in sys.argv[1:] or with_targets():
        runs = []
        for seed in range(SEEDS):
            runs.append(common.train(config=name, workers=2, seed=seed, seconds=CAP))
            print(f"{name}, seed {seed}: {runs[-1]['status']} after {runs[-1]['seconds']:.1f} s", file=sys.stderr)
        assert all(run["planning"]["updates"] >= run["updates"] for run in runs if "planning" in run)
        steps, seconds = ([run[key] or math.inf for run in runs] for key in ("steps_to_target", "seconds_to_target"))
        common.row(
            f"`{name}`",
            f"{statistics.median(steps):,.0f}",
            common.listed(seconds, ".2g").replace("inf", "–"),
        )


if __name__ == "__main__":
    main()
