"""What the side-by-side rates share: the work, and the rounds in which contenders take turns."""

from __future__ import annotations

import contextlib
import os
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks import common

Settings = dict[str, Any]

PPO: Settings = {
    "algo": "ppo",
    "envs_per_worker": 16,
    "rollout_steps": 64,
    "epochs": 4,
    "batch_size": 64,
    "target_kl": None,
    "network": {"hidden": [64, 64], "activation": "tanh", "shared": False},
    "optimizer.lr": 3e-4,
}


class Round(NamedTuple):
    steps: int
    updates: int
    seconds: float

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Round:
        """A planner's updates count too."""
        planned = summary.get("planning", {}).get("updates", 0)
        return cls(summary["env_steps"], summary["updates"] + planned, summary["seconds"])

    @property
    def rate(self) -> float:
        return self.steps / self.seconds

    def did(self, updates_per_step: float, lag: int) -> bool:
        """Whether it made so many updates, give or take 2% and those of the `lag` steps that it may still owe.

        The 2% is for simulators that spend a step on each reset, which leaves a rollout a few transitions short.
        """
        return self.updates > 0 and abs(self.updates / updates_per_step - self.steps) <= lag + 0.02 * self.steps


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Children inherit it, and torch and JAX size their thread pools by it."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def alone(seconds: float) -> Settings:
    """The settings of a run that has one worker, evaluates nothing on the clock, and lasts so long."""
    return common.NO_EVALUATION | {"workers": 1, "steps": None, "seconds": seconds}


def take_turns(contenders: Mapping[str, Callable[[], Round]], rounds: int) -> dict[str, list[Round]]:
    results: dict[str, list[Round]] = {name: [] for name in contenders}
    for turn in range(rounds):
        for name in common.in_turn(list(contenders), turn):
            results[name].append(contenders[name]())
    return results


def require_equal(title: str, results: Mapping[str, Sequence[Round]], updates_per_step: float, lag: int) -> None:
    if unequal := [name for name, rounds in results.items() if not all(r.did(updates_per_step, lag) for r in rounds)]:
        raise SystemExit(f"In {title}, these did not make {updates_per_step:g} updates a step: {', '.join(unequal)}.")


def rate(rounds: Sequence[Round]) -> float:
    return statistics.median(one.rate for one in rounds)


def lead(ours: Sequence[Round], theirs: Sequence[Round]) -> str:
    """Return the median ratio and its quartiles. Speed drifts within seconds, so a round meets its own neighbour."""
    low, middle, high = np.percentile([a.rate / b.rate for a, b in zip(ours, theirs, strict=True)], (25, 50, 75))
    digits = 2 if middle < 10 else 0
    return f"{middle:.{digits}f}× ({low:.{digits}f} to {high:.{digits}f})"
