"""What measuring costs a run: a worker against one with no timers or tallies, and a sweep's watching."""

from __future__ import annotations

import time
from typing import Any
from unittest import mock

from benchmarks import common
from hogwild.interfaces import Floats
from hogwild.runtime.launch import launcher
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import SCORES, Arena, Counter
from hogwild.runtime.sync import modes
from hogwild.runtime.sync.parameters import SharedParameters
from hogwild.runtime.worker.context import ArenaContext
from hogwild.runtime.worker.learners import Worker
from hogwild.runtime.worker.stopwatch import Stopwatch
from hogwild.studies.design import DEFAULTS

TASKS = [("dqn", "CartPole-v1"), ("a3c", "CartPole-v1"), ("dyna-q", "CartPole-v1"), ("dqn", "LunarLander-v3")]
ROUNDS, TURNS = 11, 52


class BareParameters(SharedParameters):
    def apply(self, gradient: Floats, counted: bool = True) -> int:
        self._step(gradient)
        return self._number


def bare_worker(arena: Arena) -> Worker:
    """It still claims and counts steps, heeds the flags and reports episodes: a run needs those to be a run."""
    with (
        mock.patch.object(modes, "SharedParameters", BareParameters),
        mock.patch.object(ArenaContext, "record", _nothing),
        mock.patch.object(Stopwatch, "lap", _nothing),
    ):
        worker = Worker(arena, 0)
    vars(worker._context).update(record=_nothing)
    vars(worker._stopwatch).update(begin_turn=_nothing, lap=_nothing, end_turn=_nothing)
    return worker


def _nothing(*_: object) -> None:
    pass


def worker_costs(settings: dict[str, Any]) -> list[float]:
    """The two have one seed, so they do the very same work, turn and turn about."""
    arenas = [Arena(make_plan(None, settings | {"workers": 1, "serial": True, "steps": None})) for _ in range(2)]
    workers, shares = [Worker(arenas[0], 0), bare_worker(arenas[1])], []
    for _ in range(ROUNDS):
        spent = [0.0, 0.0]
        for turn in range(TURNS):
            for index in (turn % 2, 1 - turn % 2):
                began = time.perf_counter()
                workers[index].turn()
                spent[index] += time.perf_counter() - began
                arenas[index].channel(SCORES, 0).drain()
        shares.append(1 - spent[1] / spent[0])
    assert arenas[0].progress() == arenas[1].progress()
    return shares


def watching_costs(settings: dict[str, Any]) -> list[float]:
    """A sweep's snapshots, pauses and logs, as the share of the learners' clock time for which they lack a core.

    Rates drift by far more than this, so it compares CPU time with wall time, against runs with none of those.
    """

    def busy(watching: dict[str, Any]) -> float:
        with mock.patch.object(launcher, "run_to_end", wraps=launcher.run_to_end) as run_to_end:
            seconds = common.train(**settings, **watching, seconds=2.2)["seconds"]
        return float(run_to_end.call_args.args[0].counters[:2, Counter.CPU].sum()) / seconds

    unwatched = common.NO_EVALUATION | {"log.every_seconds": 1000}
    return [1 - busy(DEFAULTS | {"target_score": 1e9}) / busy(unwatched) for _ in range(6)]


def main() -> None:
    common.begin()
    common.header("algorithm", "environment", "timers and tallies in a worker", "a sweep's watching")
    for algo, env in TASKS:
        settings: dict[str, Any] = {"algo": algo, "env": env, "seed": 0}
        # Either way, two processes learn.
        busy = {"workers": 1, "planning.ratio": None, "eval.every_steps": 250} if algo == "dyna-q" else {"workers": 2}
        alone = worker_costs(settings | ({"planning.ratio": None} if algo == "dyna-q" else {}))
        costs = alone, watching_costs(settings | busy)
        common.row(algo, env, *(common.median_and_interval(shares, ".1%") for shares in costs))


if __name__ == "__main__":
    main()
