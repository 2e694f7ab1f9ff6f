"""Recurrent PPO on POPGym's memory tasks: its scores with and without an LSTM, and its rate against sb3-contrib's."""

from __future__ import annotations

import functools
import statistics
import time
from typing import Any

import gymnasium as gym

from benchmarks import common
from benchmarks.run_log import train_and_score
from hogwild.runtime.plan.resolve import make_plan

TASKS = "RepeatPreviousEasy", "PositionOnlyCartPoleEasy", "RepeatFirstEasy"
STEPS, SEEDS, WIDTH, ROUNDS = 500_000, 3, 64, 3


def settings_for(task: str, lstm: int | None) -> dict[str, Any]:
    env = f"popgym:popgym-{task}-v0"
    return {"algo": "ppo", "env": env, "network": {"lstm": lstm}, "steps": STEPS, "workers": 2, **common.NO_EVALUATION}


def peer_rate(same_work: bool, threads: int) -> float:
    """With `same_work` it has our settings and one LSTM of our width, and otherwise its own defaults."""
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(threads)
    ours: Any = make_plan(None, settings_for(TASKS[0], WIDTH)).settings
    policy = {"lstm_hidden_size": WIDTH, "shared_lstm": True, "enable_critic_lstm": False, "net_arch": []}
    options = {"n_steps": ours.rollout_steps, "batch_size": ours.batch_size, "n_epochs": ours.epochs}
    envs = DummyVecEnv([functools.partial(gym.make, ours.env)] * (ours.envs_per_worker if same_work else 1))
    model = RecurrentPPO("MlpLstmPolicy", envs, seed=0, **(options | {"policy_kwargs": policy} if same_work else {}))
    model.learn(1)
    began, before = time.perf_counter(), model.num_timesteps
    model.learn(4096 if same_work else 256, reset_num_timesteps=False)
    return float(model.num_timesteps - before) / (time.perf_counter() - began)


def own_rate(workers: int) -> float:
    settings = settings_for(TASKS[0], WIDTH) | {"workers": workers, "steps": 50_000 * workers}
    return float(common.train(**settings)["steps_per_second"])


def main() -> None:
    common.begin("popgym", "sb3-contrib")
    common.header("task", "score, by seed", "seconds", "with no LSTM, seed 0")
    for task in TASKS:
        runs = [train_and_score(task, 100, seed, **settings_for(task, WIDTH))[0] for seed in range(SEEDS)]
        plain = train_and_score(task, 100, 0, **settings_for(task, None))[0]["scores"]["mean"]
        scores, seconds = [run["scores"]["mean"] for run in runs], [run["seconds"] for run in runs]
        common.row(task, common.listed(scores, ".2f"), f"{statistics.median(seconds):.0f}", f"{plain:.2f}")

    trainers = {
        "hogwild, 1 worker": functools.partial(own_rate, 1),
        "hogwild, 2 workers": functools.partial(own_rate, 2),
        "sb3-contrib, our settings, 1 thread": functools.partial(peer_rate, True, 1),
        "sb3-contrib, our settings, 2 threads": functools.partial(peer_rate, True, 2),
        "sb3-contrib, its defaults, 2 threads": functools.partial(peer_rate, False, 2),
    }
    rates: dict[str, list[float]] = {name: [] for name in trainers}
    for turn in range(ROUNDS):
        for name in common.in_turn(list(trainers), turn):
            rates[name].append(trainers[name]())
    common.header("trainer", "steps/s, each round", "one worker against it")
    for name, found in rates.items():
        lead = statistics.median(rates["hogwild, 1 worker"]) / statistics.median(found)
        common.row(name, common.listed(found), f"{lead:.3g}×")


if __name__ == "__main__":
    main()
