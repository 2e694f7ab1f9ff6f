"""DQN on Pong against Stable-Baselines3's, on the same work and all the cores: steps per second, and replay memory.

The work: the Nature network, Adam, batches of 32, one-step returns, an update every 4 steps, a target copy every
1,000 and ε = 0.05. Both get the same preprocessed game. The contenders take turns, so drift favours none.
"""

from __future__ import annotations

import functools
import statistics
import time
from typing import Any

import psutil

from benchmarks import common
from hogwild.runtime import machine
from hogwild.runtime.plan import make_plan

ENV, STEPS, ROUNDS, FILLED = "ALE/Pong-v5", 1200, 3, 30_000
WORK: dict[str, Any] = {
    "env": ENV,
    "batch_size": 32,
    "update_every": 4,
    "n_step": 1,
    "double": False,
    "dueling": False,
    "target": {"tau": 1, "every": 250},
    "exploration": {"start": 0.05, "end": 0.05},
    "target_score": None,
    "eval": {"every_steps": None, "episodes": 2, "max_episode_steps": 5},
}


def ours(workers: int, seed: int) -> float:
    summary = common.train(workers=workers, seed=seed, steps=2 * STEPS, learning_starts=0, **WORK)
    assert summary["updates"] > 2 * STEPS // 4 - workers
    return float(summary["steps_per_second"])


def _peer(seed: int, learning_starts: int) -> Any:
    from stable_baselines3 import DQN

    schedule = {"exploration_initial_eps": 0.05, "exploration_final_eps": 0.05, "target_update_interval": 1000}
    env = make_plan(None, {"env": ENV}).make_env()
    return DQN("CnnPolicy", env, 1e-4, FILLED, learning_starts, 32, train_freq=4, seed=seed, device="cpu", **schedule)


def peer(threads: int, seed: int) -> float:
    import torch

    torch.set_num_threads(threads)
    model = _peer(seed, 0).learn(100)
    updates, began = model._n_updates, time.perf_counter()
    model.learn(STEPS, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    assert model._n_updates - updates == STEPS // 4
    return STEPS / seconds


def our_bytes() -> float:
    """For each transition: how much more the run's processes hold at their peak, if the buffer is larger."""
    settings = {**WORK, "workers": 2, "seed": 0, "steps": FILLED + 4000, "learning_starts": 10**6}
    small, large = (common.train(replay={"capacity": 1000 + n}, **settings)["memory_mb"] for n in (0, FILLED))
    return float(1e6 * (large - small) / FILLED)


def peers_bytes() -> float:
    model, me = _peer(0, 10**6).learn(100), psutil.Process()
    before = me.memory_full_info().pss
    model.learn(FILLED - 100, reset_num_timesteps=False)
    return float((me.memory_full_info().pss - before) / (FILLED - 100))


def main() -> None:
    common.begin("stable-baselines3", "ale-py")
    counts = sorted({machine.usable_cores(), 1}, reverse=True)
    contenders = {f"hogwild, {n} worker{'s' * (n > 1)}": functools.partial(ours, n) for n in counts}
    contenders |= {f"Stable-Baselines3, {n} thread{'s' * (n > 1)}": functools.partial(peer, n) for n in counts}
    rounds = [[run(seed) for run in contenders.values()] for seed in range(ROUNDS)]
    common.header("trainer", "steps/s, each round", "median", "the first against it")
    for name, rates in zip(contenders, zip(*rounds, strict=True), strict=True):
        ratio = statistics.median(each[0] for each in rounds) / statistics.median(rates)
        common.row(name, common.listed(rates), f"{statistics.median(rates):,.0f}", f"{ratio:.2f}×")

    mine, theirs = our_bytes(), peers_bytes()
    common.header("bytes for each transition", "Stable-Baselines3's", "ratio")
    common.row(f"{mine:,.0f}", f"{theirs:,.0f}", f"{mine / theirs:.3f}×")


if __name__ == "__main__":
    main()
