"""`python -m benchmarks.defaults [TASK...]`: scores at equal steps, and CPU time, with no preset and no setting."""

from __future__ import annotations

import argparse
import functools
import json
import statistics
import sys
from pathlib import Path

from benchmarks import common
from benchmarks.defaults import trainers
from benchmarks.defaults.tasks import TASKS
from benchmarks.defaults.trainers import Outcome

TRAINERS = {
    "rule": trainers.rule,
    "hogwild": trainers.ours,
    "sb3": functools.partial(trainers.sb3, on_policy=False),
    "sb3-ppo": functools.partial(trainers.sb3, on_policy=True),
}
LOG = common.CACHE / "defaults.jsonl"
Results = dict[tuple[str, str, int], Outcome]  # By task, trainer and seed.


def read_log(log: Path) -> Results:
    lines = log.read_text("utf-8").splitlines() if log.exists() else []
    return {(task, trainer, seed): Outcome(*rest) for task, trainer, seed, *rest in map(json.loads, lines)}


def spelled(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.3g}"


def show(name: str, seeds: range, results: Results) -> None:
    task, rule = TASKS[name], results[name, "rule", 0]
    runs = {trainer: [results[name, trainer, seed] for seed in seeds] for trainer in list(TRAINERS)[1:]}
    seconds = {trainer: statistics.fmean(run.cpu_seconds for run in each) for trainer, each in runs.items()}
    for trainer, each in runs.items():
        ours, mean = trainer == "hogwild", statistics.fmean(run.score for run in each)
        about = f"{name}{' (tuned on)' if task.tuned_on else ''}, {task.steps:,}", spelled(rule.score)
        common.row(
            *((*about, f"{rule.cpu_seconds:.1f}") if ours else ("", "", "")),
            f"{'hogwild' if ours else 'SB3'} `{each[0].algo}`",
            "; ".join(spelled(run.score) for run in each),
            f"{mean / rule.score:.0%}",
            f"{seconds[trainer]:.1f}",
            "" if ours else f"**{seconds[trainer] / seconds['hogwild']:.1f}×**",
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defaults")
    common.add_names(parser, TASKS)
    parser.add_argument("--seeds", type=int, default=3, help="how many (default 3)")
    parser.add_argument("--log", type=Path, default=LOG, help="a file of finished runs, which are not repeated")
    parser.add_argument("--only", nargs="+", choices=TRAINERS, help="run these trainers, and print no table")
    arguments = parser.parse_args()
    names, seeds, results = common.picked(arguments), range(arguments.seeds), read_log(arguments.log)
    arguments.log.parent.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        for name in names:
            for trainer in arguments.only or TRAINERS:
                key = name, trainer, 0 if trainer == "rule" else seed
                if key not in results:
                    results[key] = TRAINERS[trainer](TASKS[name], seed)
                    print(*key, results[key], file=sys.stderr)
                    with arguments.log.open("a", encoding="utf-8") as file:
                        print(json.dumps([*key, *results[key]]), file=file)
    if not arguments.only:
        trained = "trainer", "score, by seed", "mean, of the rule", "CPU seconds", "of ours"
        common.header("task, steps", "rule", "simulator's seconds", *trained)
        for name in names:
            show(name, seeds, results)
        LOG.unlink(missing_ok=True)  # The table is whole, so the next call measures afresh.


if __name__ == "__main__":
    main()
