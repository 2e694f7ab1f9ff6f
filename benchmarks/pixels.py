"""Learning from pixels: the frozen scores of the presets for Atari and MinAtar.

`python -m benchmarks.pixels [ROW ...] [--seeds N] [--workers N] [--minutes N]` makes each run that `pixels.jsonl`
lacks, and adds it there. With `--table` it only prints the table. Delete a line to make its run again.
"""

from __future__ import annotations

import itertools
import statistics
from typing import Any

from benchmarks import common
from benchmarks.run_log import RunLog, command_line, train_and_score

LOG = RunLog(__file__)
MINATAR = "Breakout", "Asterix", "Freeway", "SpaceInvaders", "Seaquest"
# Each row's algorithm and environment, its budget in minutes if that is not the preset's, and the games that score it.
ROWS: dict[str, tuple[str, str, float | None, int]] = {
    "pong": ("dqn", "ALE/Pong-v5", None, 20),
    "pong-a3c": ("a3c", "ALE/Pong-v5", 60, 10),
    "boxing": ("dqn", "ALE/Boxing-v5", 30, 10),
    "breakout": ("dqn", "ALE/Breakout-v5", 30, 10),
    **{f"minatar-{game.lower()}": ("pqn", f"MinAtar/{game}-v1", None, 50) for game in MINATAR},
}


def measure(row: str, workers: int, minutes: float | None, seed: int) -> dict[str, Any]:
    algo, env, _, games = ROWS[row]
    budget = {"seconds": 60 * minutes} if minutes else {}
    return train_and_score(row, games, seed, algo=algo, env=env, workers=workers, **budget)[0]


def table() -> None:
    def condition(record: dict[str, Any]) -> tuple[int, int, float]:
        return list(ROWS).index(record["row"]), record["workers"], record["minutes"] or 0

    common.header("game", "preset", "workers", "steps", "minutes", "frozen score, by seed")
    for _, group in itertools.groupby(sorted(LOG.records(), key=lambda r: (condition(r), r["seed"])), condition):
        runs = list(group)
        algo, env, *_ = ROWS[runs[0]["row"]]
        scores = (f"{s['mean']:.1f} ± {s['std'] / s['episodes'] ** 0.5:.1f}" for s in (run["scores"] for run in runs))
        common.row(
            env,
            f"`{algo}-{'atari' if env.startswith('ALE/') else 'minatar'}`",
            runs[0]["workers"],
            f"{statistics.median(run['steps'] for run in runs):,.0f}",
            common.listed((run["seconds"] / 60 for run in runs), ".1f"),
            "; ".join(scores),
        )


def main() -> None:
    parser = command_line(__doc__, ROWS)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--minutes", type=float)
    given = parser.parse_args()
    if not given.table:
        common.begin("minatar", "ale-py")
        runs = (
            {"row": row, "workers": given.workers, "minutes": given.minutes or ROWS[row][2], "seed": seed}
            for seed, row in itertools.product(range(given.seeds), common.picked(given))
        )
        LOG.complete(runs, measure)
    table()
    LOG.caption()


if __name__ == "__main__":
    main()
