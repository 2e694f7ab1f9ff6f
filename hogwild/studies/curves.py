"""Runs' histories on a common axis, and their interquartile mean."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hogwild.interfaces import Doubles
from hogwild.runs import logs
from hogwild.studies import statistics
from hogwild.studies.outcomes import FROZEN, OF_EPISODES
from hogwild.studies.records import SNAPSHOT, Run

AXES = {"steps": "real steps", "updates": "updates, real and planned", "seconds": "seconds", "episodes": "episodes"}
NAMES = [f"{y} by {x}" for y in OF_EPISODES for x in AXES]
WINDOW = 3  # Episodes. More would lag far behind where they are long, and the mean over runs smooths anyway.
FROZEN_EPISODES = 30  # The fewest behind a point of frozen scores, over all the runs.
_POINTS, _RESAMPLES = 100, 1000


class History(NamedTuple):
    x: Doubles
    y: Doubles
    end: float  # Where on the axis the run ended.
    since: Doubles | None = None  # Where each value's episode or interval began, if it is not of one moment.

    @property
    def began(self) -> Doubles:
        return self.x if self.since is None else self.since

    def up_to(self, end: float) -> History:
        kept = self.x <= end
        return History(self.x[kept], self.y[kept], end, self.began[kept])


class Curve(NamedTuple):
    x: Doubles
    y: Doubles
    low: Doubles
    high: Doubles
    held_from: float = math.inf  # From here on, over a quarter of the runs only keep their last value.


@functools.lru_cache(1)  # A lone run's log is read once, and a sweep's logs are not all held at once.
def _episodes(run: Run) -> dict[str, Doubles]:
    return logs.read_episodes(run.folder)


def _of_episodes(run: Run, y: str, x: str) -> History:
    rows = _episodes(run)
    steps, count = rows["env_steps"], len(rows["score"])
    if x == "updates":
        # Episodes are logged with their steps, and the metrics say how updates went with steps.
        known = np.append(0, run.metrics("env_steps"))
        updates = np.append(0, run.metrics("updates") + np.nan_to_num(run.metrics("planning.updates")))
        places, end = np.interp(steps, known, updates), updates[-1]
    elif x == "episodes":
        places, end = np.arange(1.0, count + 1), count
    else:
        column = "env_steps" if x == "steps" else x
        places, end = rows[column], run.figure(column)
    order = np.argsort(places, kind="stable")
    # While an episode takes a step, each of the run's other environments takes one too.
    since = (steps - rows["length"] * run.environments)[order] if x == "steps" else None
    return History(places[order], rows["length" if y == "length" else "score"][order], end, since)


def _of_metrics(run: Run, key: str) -> History:
    values, steps = run.metrics(key), np.append(0, run.metrics("env_steps"))
    kept = ~np.isnan(values)
    # The last line is read once the workers have stopped, when a queue may have drained.
    # It may also cover so few steps that its means are noise.
    if len(values) > 1 and (key == "planning.remaining" or steps[-1] - steps[-2] < (steps[-2] - steps[-3]) / 2):
        kept[-1] = False
    return History(steps[1:][kept], values[kept], run.figure("env_steps"), steps[:-1][kept])


def _of_snapshots(run: Run, x: str, fewest: float = 0) -> History:
    """Neighbouring snapshots are pooled until each value is of the `fewest` episodes."""
    column, played = "env_steps" if x == "steps" else x, run.snapshots
    if saved := run.figure("evaluation"):  # It takes the place of the screening, whose luck had it chosen.
        last = [saved["mean" if key == "score" else key] for key in SNAPSHOT]
        played = np.vstack([played[played[:, 0] != saved["env_steps"]], last])
    rows = played[:, [SNAPSHOT.index(key) for key in (column, "score", "episodes")]]
    rows = rows[np.lexsort(rows.T[::-1])[::-1]]
    points, start, pooled = [], 0, 0.0
    for end, episodes in enumerate(rows[:, 2].tolist(), 1):
        if (pooled := pooled + episodes) >= fewest:
            points.append(rows[start:end, 2] / pooled @ rows[start:end, :2])
            start, pooled = end, 0.0
    places, scores = np.array(points[::-1], np.float64).reshape(-1, 2).T
    return History(places, scores, run.figure(column))


def is_last_policy(run: Run, snapshots: History) -> bool:
    """Whether the last snapshot is of the policy that the run ended with."""
    stopped_at_it = run.reached and run.settings.get("stop_at_target", True)
    return bool(stopped_at_it or (len(snapshots.x) and snapshots.x[-1] >= snapshots.end))


def history(run: Run, of: str, x: str = "steps") -> History:
    """Of episodes, of snapshots, or by real steps, of any number in metrics.jsonl. A `total` has each one's score."""
    if of in OF_EPISODES:
        return _of_episodes(run, of, x)
    return _of_snapshots(run, x) if of == FROZEN else _of_metrics(run, of)


def resample(history: History, grid: Doubles, window: int | None) -> Doubles:
    """At each point, the mean of the latest `window` values, or of all since the point before if those are more.

    With no window it is the total so far. A run that has ended keeps its last value, and one with none yet has NaN.
    """
    sums, upper = np.concatenate([[0], np.cumsum(history.y)]), np.searchsorted(history.x, grid, "right")
    if window is None:
        return sums[upper]
    fresh = np.diff(upper, prepend=0)
    lower = np.maximum(0, upper - np.maximum(fresh, window))
    lower = np.maximum.accumulate(np.where(fresh > 0, lower, 0))  # With nothing new, the mean stays as it was.
    with np.errstate(invalid="ignore"):
        return np.asarray((sums[upper] - sums[lower]) / (upper - lower))


def _between_snapshots(run: Run, snapshots: History, grid: Doubles) -> Doubles:
    """A score says nothing of the policies after it, so it is kept only if the run learned no more."""
    return np.interp(grid, snapshots.x, snapshots.y, np.nan, None if is_last_policy(run, snapshots) else np.nan)


def _three_quarters_ended(histories: Sequence[History]) -> float:
    return float(np.quantile([history.end for history in histories], 0.75, method="higher"))


def _curve(histories: Sequence[History], grid: Doubles, rows: Sequence[Doubles]) -> Curve | None:
    table = np.array(rows).T
    known = ~np.isnan(table).any(axis=1)
    points = [statistics.estimate(statistics.Sample.of(row), _RESAMPLES) for row in table[known]]
    y, _, low, high = np.array(points, np.float64).reshape(-1, 4).T
    held_from = sorted(history.end for history in histories)[len(histories) // 4]
    return Curve(grid[known], y, low, high, held_from) if known.any() else None


def combine(histories: Sequence[History], window: int | None, whole_numbers: bool = False) -> Curve | None:
    """From where every run has a value to where three quarters have ended, so no point is of survivors alone."""
    histories = [history for history in histories if len(history.x) or window is None]
    if not histories:
        return None
    grid = np.linspace(0, _three_quarters_ended(histories), _POINTS + 1)
    grid = np.unique(grid.round()) if whole_numbers else grid
    return _curve(histories, grid, [resample(history, grid, window) for history in histories])


def _of_frozen_policies(runs: Sequence[Run], x: str) -> Curve | None:
    found = {run: each for run in runs if len((each := _of_snapshots(run, x, FROZEN_EPISODES / len(runs))).x)}
    if not (histories := list(found.values())):
        return None
    end = _three_quarters_ended(histories)
    edges = [min(end, each.x[place]) for each in histories for place in (0, -1)]
    grid = np.union1d(np.linspace(0, end, _POINTS + 1), edges)
    return _curve(histories, grid, [_between_snapshots(run, each, grid) for run, each in found.items()])


def of_runs(runs: Sequence[Run], of: str, x: str = "steps") -> Curve | None:
    runs = [run for run in runs if not run.failed]
    if of == FROZEN:
        return _of_frozen_policies(runs, x)
    window = None if of == "total" else WINDOW if of in OF_EPISODES and x != "episodes" else 1
    return combine([history(run, of, x) for run in runs], window, x == "episodes")
