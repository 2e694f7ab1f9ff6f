"""Turning the arena's running totals into the figures of metrics.jsonl."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.roles import RoleBlueprint
from hogwild.runtime.plan import machine
from hogwild.runtime.shared.arena import SCORES, Arena, Counter
from hogwild.runtime.shared.clock import now

# Reading PSS walks every process's page tables, so it is rare, and rarer with many processes.
_MEMORY_EVERY, _MEMORY_SHARE = 5.0, 0.005  # Seconds, and of the time.
_SHORTEST_FOR_CPU = 0.25  # Seconds. A process reports its CPU time only once a turn.
_PHASES = (Counter.ENVIRONMENT, Counter.ACTING, Counter.LEARNING, Counter.WAITING)


def names_in_a_line(blueprint: RoleBlueprint) -> list[str]:
    """Return the dotted names of the numbers in a line of metrics.jsonl. One that ends in a dot is a prefix."""
    names = ["seconds", "env_steps", "updates", "dropped_updates", "episodes", "steps_per_second", "updates_per_second"]
    names += ["cpu_cores", "memory_mb", "mean_score", "recent_score", "eval_score", "info."]
    names += ["frozen_score", "best_frozen_score"]
    names += [*blueprint.gauges, *(f"queues.{name}" for name in (SCORES, *blueprint.queues))]
    names += [f"staleness.{name}" for name in ("median", "p99", "max")]
    names += [f"time_split.{phase.name.lower()}" for phase in _PHASES]
    for section, report in blueprint.reports.items():
        names += [f"{section}.{name}" for name in getattr(report, "names", [""])]
    return names


def staleness_figures(histogram: NDArray[np.int64]) -> dict[str, int] | None:
    if not histogram.any():
        return None
    below = histogram.cumsum()
    shares = {"median": 0.5, "p99": 0.99, "max": 1.0}
    return {name: int(np.searchsorted(below, share * below[-1])) for name, share in shares.items()}


def time_split(totals: NDArray[np.float64]) -> dict[str, float] | None:
    """The shares of the workers' time, from a row of summed counters."""
    whole = sum(totals[phase] for phase in _PHASES)
    return {phase.name.lower(): float(totals[phase] / whole) for phase in _PHASES} if whole > 0 else None


class ReportReader:
    """Each reading covers the interval since the one before, or since this was made."""

    def __init__(self, name: str, arena: Arena) -> None:
        self._name, self._report, self._arena = name, arena.plan.blueprint.reports[name], arena
        self._before = arena.report_totals(name)

    def read(self) -> dict[str, Any]:
        before, totals = self._before, self._arena.report_totals(self._name)
        self._before = totals
        return self._report.figures(totals, {name: total - before.get(name, 0) for name, total in totals.items()})


class Meter:
    """Each reading covers the interval since the one before, up to the latest step."""

    def __init__(self, arena: Arena, cpu_seconds: Callable[[], float]) -> None:
        """`cpu_seconds` gives the CPU time that has been used while the run's clock ran."""
        self._arena = arena
        self._cpu_seconds = cpu_seconds
        self._gauges, self._queues = arena.plan.blueprint.gauges, [SCORES, *arena.plan.blueprint.queues]
        self._before = self._totals()
        self._reports = {name: ReportReader(name, arena) for name in arena.plan.blueprint.reports}
        self._memory, self._memory_due = 0, 0.0

    def _totals(self) -> dict[str, Any]:
        arena = self._arena
        return {
            "seconds": np.float64(arena.seconds_trained()),
            "wall": np.float64(arena.since_first_step(arena.clock.read())),
            "workers": arena.workers.sum(axis=0),
            "cpu": np.float64(self._cpu_seconds()),
            "gauges": arena.arrays["gauges"].sum(axis=0),
            "staleness": arena.staleness(),
        }

    def weigh(self, even_if_not_due: bool = False) -> None:
        """Read the memory that the run's processes use."""
        arena, began = self._arena, now()
        if even_if_not_due or arena.seconds() >= self._memory_due:
            pids = set(arena.counters[:, Counter.PID].astype(int).tolist()) - {0}
            self._memory = machine.memory_in_use(list(pids)) + arena.others.memory()
            self._memory_due = arena.seconds() + max(_MEMORY_EVERY, (now() - began) / _MEMORY_SHARE)
            arena.arrays["peak_memory"][0] = max(self._memory, arena.arrays["peak_memory"][0])

    def read(self) -> dict[str, Any]:
        arena, totals = self._arena, self._totals()
        change = {name: total - self._before[name] for name, total in totals.items()}
        seconds, interval = float(totals["seconds"]), float(change["seconds"])
        if interval > 0:
            self._before = totals
        else:  # No step has ended since. Whatever else has changed belongs to the next interval.
            change, interval = {name: np.zeros_like(total) for name, total in totals.items()}, math.inf
        gauges = zip(self._gauges, change["gauges"].reshape(-1, 2).tolist(), strict=False)
        return {
            "seconds": seconds,
            "env_steps": int(totals["workers"][Counter.STEPS]),
            "updates": int(totals["workers"][Counter.UPDATES]),
            "dropped_updates": int(totals["workers"][Counter.DROPPED]),
            "episodes": arena.progress().episodes,
            "steps_per_second": float(change["workers"][Counter.STEPS] / interval),
            "updates_per_second": float(change["workers"][Counter.UPDATES] / interval),
            **{name: total / n if n and math.isfinite(total) else None for name, (total, n) in gauges},
            "staleness": staleness_figures(change["staleness"]),
            "time_split": time_split(change["workers"]),
            "queues": {name: arena.depth(name) for name in self._queues},
            "cpu_cores": float(change["cpu"] / change["wall"]) if change["wall"] >= _SHORTEST_FOR_CPU else None,
            "memory_mb": self._memory / 1e6 or None,
            **{name: reader.read() for name, reader in self._reports.items()},
        }
