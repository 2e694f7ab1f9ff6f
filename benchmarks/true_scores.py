"""Whether `eval_score` is unbiased and "solved" is true, on tasks where any policy's true mean is known.

`python -m benchmarks.true_scores [ROW ...] [--seeds N]` makes each batch of runs that `true_scores.jsonl` lacks.
"""

from __future__ import annotations

import math
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np

import hogwild
from benchmarks import common
from benchmarks.run_log import Record, RunLog, command_line

LOG, BATCH, CUES = RunLog(__file__), 50, 4


class Cues(gym.Env[Any, Any]):
    """Naming the cue earns 1, and any other action `wrong`. Each further step earns 1, and the last has the luck."""

    observation_space, action_space = gym.spaces.Discrete(CUES), gym.spaces.Discrete(CUES)

    def __init__(
        self, wrong: float, noise: float = 0, loss: float = 0, odds: float = 0, length: float = 1, varies: bool = False
    ) -> None:
        self._wrong, self._noise, self._loss, self._odds, self._length = wrong, noise, loss, odds, length
        self._varies = varies

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue, self._steps = int(self.np_random.integers(CUES)), 0
        return self._cue, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        rng, self._steps = self.np_random, self._steps + 1
        reward = 1.0 if self._steps > 1 or action == self._cue else self._wrong
        if ended := rng.random() * self._length < 1 if self._varies else self._steps == self._length:
            reward += self._noise * rng.normal() - self._loss * (rng.random() < self._odds)
        return self._cue, reward, ended, False, {}

    def true_mean(self, policy: hogwild.Policy) -> float:
        cues = np.arange(CUES if policy.deterministic else 4000) % CUES
        right = float(np.mean(policy.predict(cues)[0] == cues))
        return right + (1 - right) * self._wrong + self._length - 1 - self._loss * self._odds


# Each row's algorithm, task and target. Except in the last two, no policy meets the target.
ROWS: dict[str, tuple[str, dict[str, float], float | None]] = {
    "noisy, no target": ("dqn", {"wrong": 0.5, "noise": 2}, None),
    "long and short episodes, no target": ("dqn", {"wrong": 1, "length": 100, "varies": True}, None),
    "noisy, every policy just short": ("dqn", {"wrong": 1, "noise": 2}, 1.001),
    "a loss of 1,000 in 50 episodes": ("dqn", {"wrong": 1, "loss": 1000, "odds": 1 / 50}, 0),
    "the same, in episodes of 100 steps": ("dqn", {"wrong": 1, "loss": 1000, "odds": 1 / 50, "length": 100}, 99),
    "a loss of 50 in 50 episodes, just short": ("dqn", {"wrong": 1, "loss": 50, "odds": 1 / 50}, 0.001),
    "a loss of 600 in 500 episodes": ("dqn", {"wrong": 1, "loss": 600, "odds": 1 / 500}, 0),
    "noisy, with a target to learn": ("dqn", {"wrong": 0, "noise": 2}, 0.76),
    "the same with `ppo`": ("ppo", {"wrong": 0, "noise": 2}, 0.76),
}


def attempt(given: dict[str, Any]) -> list[float]:
    """Return the reported score, its standard error, the true mean, and whether the run was called solved."""
    algo, task, target = ROWS[given["row"]]
    often = {"every_steps": 250, "screen_share": None}  # 40 snapshots get a chance.
    with tempfile.TemporaryDirectory() as out:
        run = {"algo": algo, "env": Cues, "env_kwargs": task, "target_score": target, "seed": given["seed"]}
        summary = hogwild.train(**run, steps=10_000, eval=often, workers=1, serial=True, out=out, quiet=True).summary
        true = Cues(**task).true_mean(hogwild.load(out))
    figures = summary["eval_score"], summary["evaluation"]["standard_error"], true
    return [*(round(figure, 4) for figure in figures), int(summary["status"] == "solved")]


def measure(row: str, first_seed: int) -> Record:
    runs = ({"row": row, "seed": seed} for seed in range(first_seed, first_seed + BATCH))
    return {"runs": common.train_serially(runs, attempt)}


def table() -> None:
    names = "score less true mean", "within 2 standard errors", "below the target", "of those, solved", "others solved"
    common.header("task", "runs", *names)
    for row, (_, _, target) in ROWS.items():
        if not (runs := [run for record in LOG.find(row=row) for run in record["runs"]]):
            continue
        score, error, true, solved = np.array(runs).T
        misses, below = score - true, true < (-math.inf if target is None else target)
        bias = f"{misses.mean():+.3f} ± {2 * misses.std(ddof=1) / math.sqrt(len(runs)):.3f}"
        counts = below.sum(), int(solved[below].sum()), f"{solved[~below].sum():.0f} of {(~below).sum()}"
        common.row(
            row, len(runs), bias, f"{np.mean(abs(misses) <= 2 * error):.0%}", *(counts if target is not None else "–––")
        )


def main() -> None:
    parser = command_line(__doc__, ROWS)
    parser.set_defaults(seeds=200)
    given = parser.parse_args()
    if not given.table:
        batches = range(0, given.seeds, BATCH)
        LOG.complete(({"row": row, "first_seed": first} for first in batches for row in common.picked(given)), measure)
    table()
    LOG.caption()


if __name__ == "__main__":
    main()
