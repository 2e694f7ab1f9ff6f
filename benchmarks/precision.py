"""bfloat16 against float32, on a processor that has it: the time of an update, and what is learned in equal steps.

`python -m benchmarks.precision speed` times whole updates on one core. `python -m benchmarks.precision learning
[ROW ...] [--seeds N]` makes each run that `precision.jsonl` lacks, and adds it there. With `--table` it only prints
the table.
"""

from __future__ import annotations

import functools
import itertools
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward
from scipy import stats

from benchmarks import common
from benchmarks.run_log import Record, RunLog, command_line
from hogwild.kernels import jit
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import Arena
from hogwild.runtime.worker.learners import Worker

Settings = dict[str, Any]
LOG, ROUNDS, ROUND_SECONDS = RunLog(__file__), 21, 0.1
SIDES = {"float32": "float32", "bfloat16": "auto"}  # What a summary reports, and the setting that gives it.
_RAW = {"normalize_observations": False, "normalize_rewards": False}


def sized(*hidden: int, batch: int) -> Settings:
    return {"network": {"hidden": list(hidden)}, "batch_size": batch}


def offset_observations(env: str, offset: float) -> gym.Env[Any, Any]:
    made = gym.make(env)
    space = gym.spaces.Box(-np.inf, np.inf, made.observation_space.shape)
    return TransformObservation(made, lambda observation: observation + offset, space)


def offset_rewards(env: str, offset: float) -> gym.Env[Any, Any]:
    return TransformReward(gym.make(env), lambda reward: float(reward) + offset)


# With so few steps, the defaults for large tasks do not change its networks.
_CHEETAH = {"algo": "sac", "env": common.without_preset("HalfCheetah-v5"), "steps": 60_000}
_LANDER = {"algo": "dqn", "env": "LunarLander-v3"}
_PENDULUM = {"algo": "sac", "env": common.without_preset("Pendulum-v1"), **sized(256, 256, batch=128), **_RAW}
UPDATES: dict[str, Settings] = {
    "`sac`, 256×256, batch 256": _CHEETAH | sized(256, 256, batch=256),
    "`dqn-atari-nature`": {"config": "dqn-atari-nature"},
    "`dqn-atari`": {"config": "dqn-atari"},
    "`sac-halfcheetah`": {"config": "sac-halfcheetah"},
    "`sac-hopper`": {"config": "sac-hopper"},
    "`dqn`, 128×128, batch 64": _LANDER | sized(128, 128, batch=64),
    # The kernels and the thresholds were not tuned on these.
    "`td3`, 320×192, batch 100": _CHEETAH | {"algo": "td3"} | sized(320, 192, batch=100),
    "`dqn`, 384×384×384, batch 48": _LANDER | sized(384, 384, 384, batch=48),
    "`sac`, 768×768, batch 500": _CHEETAH | sized(768, 768, batch=500),
}
# Each row's settings, and the episodes that score its last policy.
ROWS: dict[str, tuple[Settings, int]] = {
    "sac-halfcheetah-256": (_CHEETAH | sized(256, 256, batch=256) | {"update_every": 2}, 10),
    "sac-hopper": ({"config": "sac-hopper"}, 20),
    "sac-pendulum-256": (_PENDULUM | {"steps": 6000}, 100),
    "sac-pendulum-256-observations+3": (
        _PENDULUM | {"env": functools.partial(offset_observations, "Pendulum-v1", 3), "steps": 12_000},
        100,
    ),
    "sac-pendulum-256-rewards+20": (
        _PENDULUM | {"env": functools.partial(offset_rewards, "Pendulum-v1", 20), "steps": 15_000},
        100,
    ),
    "td3-lander-256": ({"config": "td3-lunarlandercontinuous", "steps": 60_000} | sized(256, 256, batch=100), 100),
    "dqn-lander-256": (_LANDER | sized(256, 256, batch=64) | {"steps": 100_000}, 100),
    "dqn-mountaincar-256": ({"config": "dqn-mountaincar", "steps": 40_000} | sized(256, 256, batch=64), 100),
    "dqn-acrobot-256-observations+10": (
        {"algo": "dqn", "env": functools.partial(offset_observations, "Acrobot-v1", 10), "steps": 50_000}
        | sized(256, 256, batch=64)
        | _RAW,
        30,
    ),
    "pqn-minatar": ({"config": "pqn-minatar", "steps": 500_000, "optimizer.schedule_steps": 500_000}, 100),
    "dqn-pong": ({"config": "dqn-atari", "steps": 400_000, "optimizer.schedule_steps": 400_000}, 10),
}


def updater(settings: Settings, precision: str) -> Callable[[], object]:
    given = settings | {"workers": 1, "serial": True, "seed": 0, "learning_starts": 0, "precision": precision}
    worker = Worker(Arena(make_plan(given.pop("config", None), given | {"replay": {"capacity": 2000}})), 0)
    for _ in range(8):
        worker.turn()
    agent: Any = worker._agent
    learn: Callable[[], object] = agent.learn
    return learn


def speed() -> None:
    common.header("update", "float32, ms", "bfloat16, ms", "times as fast")
    for name, settings in UPDATES.items():
        timers = {side: timeit.Timer(updater(settings, SIDES[side]), timer=time.thread_time) for side in SIDES}
        calls = 2 * max(1, round(ROUND_SECONDS / timers["float32"].timeit(2)))  # An actor may step every other time.
        times: dict[str, list[float]] = {side: [] for side in SIDES}
        for turn in range(ROUNDS):
            for side in common.in_turn(list(SIDES), turn):
                times[side].append(1e3 * timers[side].timeit(calls) / calls)
        ratios = [exact / rounded for exact, rounded in zip(*times.values(), strict=True)]
        medians = (f"{statistics.median(each):.3g}" for each in times.values())
        common.row(name, *medians, common.median_and_interval(ratios, ".2f"))


def measure(row: str, seed: int, precision: str) -> Record:
    settings, episodes = ROWS[row]
    scores: list[float] = []

    def note(kind: str, data: dict[str, Any]) -> None:
        if kind == "episode":
            scores.append(data["score"])

    last_policy = {"target_score": None, "eval": {"every_steps": None, "episodes": episodes}}
    run = {"workers": 1, "serial": True, "seed": seed, "precision": SIDES[precision], "callback": note}
    summary = common.train(**settings | last_policy | run)
    if (summary["status"], summary["precision"]) != ("finished", precision):
        sys.exit(f"{row} was {summary['status']} in {summary['precision']}, so it is not recorded as {precision}.")
    figures = {"score": summary["eval_score"], "training": statistics.mean(scores), "seconds": summary["seconds"]}
    return {"steps": summary["env_steps"]} | {name: round(value, 2) for name, value in figures.items()}


def _compared(pairs: list[tuple[Record, Record]], key: str) -> tuple[str, str]:
    """Return both means, and their difference with Student's 95% interval."""
    values = np.array([[run[key] for run in pair] for pair in pairs])
    differences, form = values[:, 1] - values[:, 0], _form(pairs)
    low, high = stats.t.interval(0.95, len(pairs) - 1, differences.mean(), stats.sem(differences))
    return common.listed(values.mean(0), form), f"{differences.mean():+{form}} ({low:{form}} to {high:{form}})"


def _form(pairs: list[tuple[Record, Record]]) -> str:
    return ",.0f" if max(abs(run["score"]) for run, _ in pairs) > 50 else ".1f"


def table() -> None:
    runs = {(run["row"], run["seed"], run["precision"]): run for run in LOG.records()}
    seeds = sorted({seed for _, seed, _ in runs})
    paired = {
        row: [
            (runs[row, s, "float32"], runs[row, s, "bfloat16"])
            for s in seeds
            if all((row, s, p) in runs for p in SIDES)
        ]
        for row in ROWS
    }
    paired = {row: pairs for row, pairs in paired.items() if len(pairs) > 1}
    common.header("run", "steps", "seeds", "last policy", "difference", "while training", "difference")
    for row, pairs in paired.items():
        compared = *_compared(pairs, "score"), *_compared(pairs, "training")
        common.row(row, f"{pairs[0][0]['steps']:,}", len(pairs), *compared)
    common.header("run", *(f"last policy in {side}, by seed" for side in SIDES))
    for row, pairs in paired.items():
        common.row(
            row, *(common.listed((run["score"] for run in side), _form(pairs)) for side in zip(*pairs, strict=True))
        )


def main() -> None:
    what, *rest = sys.argv[1:] or [""]
    if what not in ("speed", "learning"):
        sys.exit(__doc__)
    given = command_line(__doc__, ROWS).parse_args(rest)
    if not jit.HAS_BFLOAT16:
        print("Nothing is measured, since that needs an AMD processor with avx512_bf16.", file=sys.stderr)
    if what == "speed":
        if jit.HAS_BFLOAT16:
            common.begin("mujoco", "ale-py")
            speed()
        return
    if jit.HAS_BFLOAT16 and not given.table:
        common.begin("mujoco", "ale-py", "minatar")
        runs = itertools.product(range(given.seeds), common.picked(given), SIDES)
        LOG.complete(({"row": row, "seed": seed, "precision": side} for seed, row, side in runs), measure)
    table()
    LOG.caption()


if __name__ == "__main__":
    main()
