"""The presets' scores after a set number of steps, against those that RL Zoo publishes for Stable-Baselines3.

Only the last policy is played, so no snapshot is chosen for its luck. Each run has 2 lock-free workers.
"""

from __future__ import annotations

import statistics
import sys

from benchmarks import common

# A preset's steps, RL Zoo's score, the seeds to run, and the episodes to play.
GOALS = {
    "ddpg-pendulum": (20_000, -152, 5, 500),
    "td3-pendulum": (20_000, -152, 5, 500),
    "sac-pendulum": (20_000, -157, 5, 500),
    "ppo-cartpole": (100_000, 500, 5, 100),
    "ddpg-lunarlandercontinuous": (300_000, 230, 5, 100),
    "ppo-lunarlander": (1_000_000, 242, 5, 100),
    "sac-lunarlandercontinuous": (500_000, 260, 3, 100),
}


def main() -> None:
    common.begin()
    common.header("preset", "steps", "RL Zoo", "mean ± standard error", "score, by seed")
    for name in sys.argv[1:] or GOALS:
        steps, goal, seeds, episodes = GOALS[name]
        settings = {"steps": steps, "target_score": None, "eval": {"every_steps": None, "episodes": episodes}}
        runs = [common.train(config=name, workers=2, seed=seed, **settings) for seed in range(seeds)]
        scores = [run["eval_score"] for run in runs]
        mean = f"{statistics.mean(scores):.0f} ± {statistics.stdev(scores) / seeds**0.5:.0f}"
        common.row(f"`{name}`", f"{steps:,}", goal, mean, common.listed(scores))


if __name__ == "__main__":
    main()
