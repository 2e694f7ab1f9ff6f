"""`python -m benchmarks.defaults [TASK...]`: how near each task's best score a run gets, with nothing but a budget.

Every run is added to a log as it ends, and a run that is in the log is not repeated. Remove the log to measure afresh.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks import common
from benchmarks.defaults.results import PEERS, REFERENCES, TRAINERS, Results
from benchmarks.defaults.tasks import HELD_OUT, TASKS, TUNING

PASS = 0.9  # Of the way from a random policy's score to the best.
LOG = Path(__file__).with_name("runs.jsonl")


def _percent(share: float) -> str:
    return str(round(100 * share)).replace("-", "−") if math.isfinite(share) else "diverged"


def _better_peer(name: str, seeds: int, results: Results) -> str:
    """Its median, if both of the peer's algorithms have been run."""
    each = [results.runs(name, peer, range(seeds)) for peer in PEERS]
    if not all(each):
        return "not run"
    median, runs = max((statistics.median(results.share(name, run) for run in runs), runs) for runs in each)
    return f"{_percent(median)} (`{runs[0].algo}`, {len(runs)})"


def show(names: Sequence[str], seeds: range, results: Results) -> None:
    common.header("kind", "task", "steps", "each seed, %", "median", "CPU seconds", "SB3's better median (seeds)")
    spoke: dict[bool, list[bool]] = {True: [], False: []}  # Whether each run had a diagnosis, by whether it passed.
    for name in names:
        task, runs = TASKS[name], results.runs(name, "hogwild", seeds)
        shares = [results.share(name, run) for run in runs]
        for share, run in zip(shares, runs, strict=True):
            spoke[share >= PASS].append(bool(run.diagnosis))
        scores = "; ".join(map(_percent, shares)), _percent(statistics.median(shares))
        seconds = f"{statistics.fmean(run.cpu_seconds for run in runs):.0f}"
        common.row(task.kind, name, f"{task.steps:,}", *scores, seconds, _better_peer(name, len(seeds), results))
    passed, failed = spoke[True], spoke[False]
    print(
        f"\n{len(passed)} of {len(passed) + len(failed)} runs pass. The diagnosis speaks on {sum(failed)} of the "
        f"{len(failed)} that fail, and on {sum(passed)} of those that pass."
    )
    print(common.caption(each for each in results.records if each["run"][1] == "hogwild"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defaults")
    common.add_names(parser, TASKS)
    parser.add_argument("--tuning", action="store_true", help="by default, the tuning tasks and not those held out")
    parser.add_argument("--seeds", type=int, default=5, help="how many (default 5)")
    parser.add_argument("--first-seed", type=int, default=5, help="hogwild's (default 5). The peers' is 0")
    parser.add_argument("--log", type=Path, default=LOG, help="the file of finished runs")
    parser.add_argument("--only", nargs="+", choices=TRAINERS, default=TRAINERS, help="run only these trainers")
    arguments = parser.parse_args()
    os.environ.setdefault("MUJOCO_GL", "disable")  # The Control Suite would look for a screen.
    names = common.picked(arguments) if arguments.names else list(TUNING if arguments.tuning else HELD_OUT)
    seeds, results = range(arguments.first_seed, arguments.first_seed + arguments.seeds), Results(arguments.log)
    runs = [
        (name, trainer, turn if trainer in PEERS else seed)
        for turn, seed in enumerate(seeds)
        for name in names
        for trainer in arguments.only
    ]
    runs = [run for run in runs if run[1] not in PEERS or run[0] in HELD_OUT]
    results.complete([(name, reference, 0) for name in names for reference in REFERENCES] + runs)
    if "hogwild" in arguments.only:
        show(names, seeds, results)


if __name__ == "__main__":
    main()
