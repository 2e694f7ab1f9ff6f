"""`python -m benchmarks.normalization [ROW...]`: the rate with both kinds of normalization, against that with none."""

from __future__ import annotations

import argparse
import functools

from benchmarks import common, same_work
from benchmarks.defaults import problems
from benchmarks.same_work import PPO, Round, Settings

ROUNDS, SECONDS = 9, 0.4
# A compiled simulator is the hardest case, since its steps cost the least. With each: its updates for a step, and lag.
ROWS: dict[str, tuple[Settings, float, int]] = {
    "dqn-queue": ({"env": problems.Queue, "learning_starts": 0}, 1 / 4, 128),
    "sac-battery": ({"env": problems.Battery, "learning_starts": 0}, 1, 128),
    "dqn-compiled-cartpole": ({"env": "CartPole-v0", "envs_per_worker": 16, "learning_starts": 0}, 1 / 4, 128),
    "ppo-compiled-cartpole": (PPO | {"env": "CartPole-v0"}, 1 / 16, 1024),
}


def timed(work: Settings, normalizes: bool) -> Round:
    return Round.of(common.train(**work, normalize_observations=normalizes, normalize_rewards=normalizes))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.normalization")
    common.add_names(parser, ROWS)
    names = common.picked(parser.parse_args())
    common.begin()
    common.header("work", "steps/s without", "share of that with normalization")
    with same_work.one_core():
        for name in names:
            settings, updates_per_step, lag = ROWS[name]
            work = settings | same_work.alone(SECONDS) | {"seed": 0}
            sides = {"normalized": functools.partial(timed, work, True), "raw": functools.partial(timed, work, False)}
            results = same_work.take_turns(sides, ROUNDS)
            same_work.require_equal(name, results, updates_per_step, lag)
            common.row(name, f"{same_work.rate(results['raw']):,.0f}", same_work.lead(*results.values()))


if __name__ == "__main__":
    main()
