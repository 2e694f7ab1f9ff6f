"""What measuring costs a run: a worker against one with no timers or tallies, and the monitor's share."""

from __future__ import annotations

import time
from typing import Any
from unittest import mock

from benchmarks import common
from hogwild.interfaces import Floats
from hogwild.runtime import context
from hogwild.runtime.arena import SCORES, Arena, Counter
from hogwild.runtime.learners import STEPS_PER_TURN, Worker
from hogwild.runtime.parameters import SharedParameters
from hogwild.runtime.plan import make_plan
from hogwild.runtime.summary import summarize
from hogwild.studies.design import DEFAULTS

TASKS = [("dqn", "CartPole-v1"), ("a3c", "CartPole-v1"), ("dqn", "LunarLander-v3")]
ROUNDS, TURNS = 21, 100


class BareParameters(SharedParameters):
    def apply(self, gradient: Floats, counted: bool = True) -> int:
        return self._step(gradient)


class BareWorker(Worker):
    """It still counts steps and reports episodes, which schedules and users need."""

    def turn(self) -> bool:
        self._agent.advance(self._context.advance())
        act, observe, shape, game = self._agent.act, self._agent.observe, self._shape_reward, self._game
        for _ in range(STEPS_PER_TURN):
            action = act(game.observation)
            following, reward, terminated, truncated = game.step(action)
            game.score += reward
            game.length += 1
            observe(
                game.observation,
                action,
                shape(reward, terminated) if shape else reward,
                following,
                terminated,
                truncated,
            )
            game.observation = following
            if terminated or truncated:
                self._end_episode(game, 0.0)
                game.observation = game.env.reset()
        self._counters[Counter.STEPS] += STEPS_PER_TURN
        return True


def worker_costs(settings: dict[str, Any]) -> list[float]:
    """The two have one seed, so they do the very same work, turn and turn about."""
    arenas = [Arena(make_plan(None, settings | {"workers": 1, "serial": True, "steps": None})) for _ in range(2)]
    with mock.patch.object(context, "SharedParameters", BareParameters):
        bare = BareWorker(arenas[1], 0)
    bare._context.record = lambda gauge, value: None
    workers, shares = [Worker(arenas[0], 0), bare], []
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


def monitor_share(settings: dict[str, Any]) -> float:
    """Of the CPU time of two workers under a sweep's settings, with snapshots taken to the end."""
    with mock.patch("hogwild.runtime.launcher.summarize", _with_monitor):
        return float(common.train(**settings, **DEFAULTS, workers=2, seconds=6, target_score=1e9)["monitor_share"])


def _with_monitor(arena: Arena, *rest: Any) -> dict[str, Any]:
    own = arena.counters[-1, Counter.CPU] - arena.counters[-1, [Counter.SCREENING, Counter.CONFIRMING]].sum()
    return summarize(arena, *rest) | {"monitor_share": own / (own + arena.total(Counter.CPU))}


def main() -> None:
    common.begin()
    common.header("algorithm", "environment", "timers and tallies in a worker", "the monitor")
    for algo, env in TASKS:
        settings = {"algo": algo, "env": env, "seed": 0}
        common.row(
            algo, env, common.median_and_interval(worker_costs(settings), ".1%"), f"{monitor_share(settings):.1%}"
        )


if __name__ == "__main__":
    main()
