"""Hindsight replay: how often the last policy reaches its goal, with it and without it.

`python -m benchmarks.goals [ROW ...] [--seeds N]` makes each run that `goals.jsonl` lacks, and adds it there.
With `--table` it only prints the table. Runs are serial, so they do not depend on the machine's load.
"""

from __future__ import annotations

import itertools

from benchmarks import common
from benchmarks.run_log import Record, RunLog, command_line, train_and_score

LOG, EPISODES = RunLog(__file__), 100
BITS = {"algo": "dqn", "env": "hogwild/BitFlipping-v0"}
ROWS = {
    "20-bits": BITS | {"steps": 60_000},
    "20-bits-plain": BITS | {"steps": 60_000, "replay.hindsight": 0},
    "parking": {"algo": "sac", "env": "highway_env:parking-v0"},
}


def measure(row: str, seed: int) -> Record:
    return train_and_score(row, EPISODES, seed, workers=2, serial=True, **ROWS[row], **common.NO_EVALUATION)[0]


def table() -> None:
    common.header("task", "algorithm", "hindsight", "steps", "success, by seed", "score, by seed")
    for row, settings in ROWS.items():
        if runs := sorted((run for run in LOG.records() if run["row"] == row), key=lambda run: run["seed"]):
            what = row.removesuffix("-plain").replace("-", " "), f"`{settings['algo']}`"
            success = common.listed((run["scores"]["info"]["is_success"] for run in runs), ".0%")
            scores = common.listed((run["scores"]["mean"] for run in runs), ".1f")
            common.row(*what, "off" if row.endswith("-plain") else "on", f"{runs[0]['steps']:,}", success, scores)


def main() -> None:
    given = command_line(__doc__, ROWS).parse_args()
    if not given.table:
        common.begin("highway-env")
        pairs = itertools.product(range(given.seeds), common.picked(given))
        LOG.complete(({"row": row, "seed": seed} for seed, row in pairs), measure)
    table()
    LOG.caption()


if __name__ == "__main__":
    main()
