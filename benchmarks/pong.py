"""DQN on Pong against Stable-Baselines3's, on the same work and all the cores: steps per second, and replay memory.

The work: the Nature network, Adam, batches of 32, one-step returns, an update every 4 steps, a target copy every
1,000 and ε = 0.05. Both get the same preprocessed game. The contenders take turns, so drift favours none.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import psutil

from benchmarks import common
from hogwild.kernels import jit
from hogwild.nets.backends import one_thread
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import Arena, Counter
from hogwild.runtime.worker.learners import Worker

ENV, STEPS, ROUNDS, FILLED = "ALE/Pong-v5", 600, 3, 30_000
WORK: dict[str, Any] = {
    "env": ENV,
    "network": {"convolutions": "nature"},
    "simulator": common.PLAIN,
    "envs_per_worker": 1,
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
    summary = common.train(workers=workers, seed=seed, steps=2 * STEPS * workers, learning_starts=0, **WORK)
    assert summary["updates"] > (2 * STEPS // 4 - 1) * workers - 1
    return float(summary["steps_per_second"])


def unshared(workers: int, seed: int) -> float:
    """The same workers, each with a network of its own: the most that this machine's cores can give."""
    settings = {"workers": workers, "seed": seed, "steps": 2 * STEPS * workers, "learning_starts": 0}
    return float(common.train(sync="independent", **settings, **WORK)["steps_per_second"])


def _peer(seed: int, learning_starts: int, device: str = "cpu") -> Any:
    from stable_baselines3 import DQN

    schedule = {"exploration_initial_eps": 0.05, "exploration_final_eps": 0.05, "target_update_interval": 1000}
    env = make_plan(None, {"env": ENV, "network": WORK["network"]}).make_env()
    return DQN("CnnPolicy", env, 1e-4, FILLED, learning_starts, 32, train_freq=4, seed=seed, device=device, **schedule)


def peer(threads: int, seed: int, device: str = "cpu") -> float:
    import torch

    torch.set_num_threads(threads)
    model = _peer(seed, 0, device).learn(100)
    updates, began = model._n_updates, time.perf_counter()
    model.learn(STEPS, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    assert model._n_updates - updates == STEPS // 4
    return STEPS / seconds


def our_bytes() -> float:
    """For each transition: how much one process grows as its buffer fills, which is how the peer is measured."""
    settings = {**WORK, "workers": 1, "serial": True, "learning_starts": 10**6, "replay": {"capacity": FILLED}}
    with one_thread("torch"):
        arena = Arena(make_plan(None, settings))
        worker, readings = Worker(arena, 0), []
        for steps in (100, FILLED - 100):
            while (taken := arena.counters[0][Counter.STEPS]) < steps:
                worker.turn()
            readings.append((taken, psutil.Process().memory_full_info().pss))
    (few, small), (many, large) = readings
    return float((large - small) / (many - few))


def our_bytes_at_peak() -> float:
    """For each transition: how much more the run's processes hold at their peak, if the buffer is larger."""
    settings = {**WORK, "workers": 2, "seed": 0, "steps": FILLED + 4000, "learning_starts": 10**6}
    small, large = (common.train(replay={"capacity": 1000 + n}, **settings)["memory_mb"] for n in (0, FILLED))
    return float(1e6 * (large - small) / FILLED)


def peers_bytes() -> float:
    model, me = _peer(0, 10**6).learn(100), psutil.Process()
    before = me.memory_full_info().pss
    model.learn(FILLED - 100, reset_num_timesteps=False)
    return float((me.memory_full_info().pss - before) / (FILLED - 100))


def in_a_new_process(measure: Callable[[], float]) -> float:
    """This one has freed memory, which a buffer could fill unseen."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), jit.load) as process:
        return process.submit(measure).result()


def rates() -> None:
    counts = sorted({machine.usable_cores(), 1}, reverse=True)
    contenders = {f"hogwild, {n} worker{'s' * (n > 1)}": functools.partial(ours, n) for n in counts}
    contenders[f"hogwild, {counts[0]} workers that share nothing"] = functools.partial(unshared, counts[0])
    contenders |= {f"Stable-Baselines3, {n} thread{'s' * (n > 1)}": functools.partial(peer, n) for n in counts}
    rounds = [[run(seed) for run in contenders.values()] for seed in range(ROUNDS)]
    common.header("trainer", "steps/s, each round", "median", "the first against it", "minutes for 100,000 steps")
    for name, measured in zip(contenders, zip(*rounds, strict=True), strict=True):
        median = statistics.median(measured)
        ratio = statistics.median(each[0] for each in rounds) / median
        common.row(name, common.listed(measured), f"{median:,.0f}", f"{ratio:.2f}×", f"{100_000 / median / 60:.0f}")


def memory() -> None:
    theirs = in_a_new_process(peers_bytes)
    common.header("trainer", "bytes for each transition", "against the peer")
    for name, size in (
        ("hogwild, as one process fills", in_a_new_process(our_bytes)),
        ("hogwild, between the peaks of two whole runs", our_bytes_at_peak()),
        ("Stable-Baselines3, as one process fills", theirs),
    ):
        common.row(name, f"{size:,.0f}", f"{size / theirs:.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables = {"rates": rates, "memory": memory}
    common.add_names(parser, tables)
    wanted = common.picked(parser.parse_args())
    common.begin("stable-baselines3", "ale-py")
    for name in wanted:
        tables[name]()


if __name__ == "__main__":
    main()
