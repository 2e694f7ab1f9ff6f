"""Steps per second on the same work and one core, against Stable-Baselines3 and SBX.

The work: plain one-step DQN with Adam, one environment, a 64×64 network, batches of 64, an update every 4
steps, a target copy every 1,000 and ε = 0.05. The contenders take turns, so drift favours none.
"""

from __future__ import annotations

import functools
import importlib
import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping

import gymnasium as gym

from benchmarks import common

STEPS, ROUNDS = 20_000, 3
LEAST_SECONDS = 8  # In each round, a contender repeats the work until it has been timed for this long.
WARM_UP = 1200  # A peer's untimed steps: enough for it to compile everything, the target copy included.


def ours(backend: str, env: str, seed: int) -> float:
    summary = common.train(
        env=env,
        backend=backend,
        workers=1,
        seed=seed,
        steps=STEPS,
        network={"hidden": [64, 64], "activation": "relu"},
        optimizer={"name": "adam", "lr": 1e-3, "clip_norm": 10, "schedule": "constant"},
        replay={"capacity": 50_000},
        target={"tau": 1, "every": 250},
        exploration={"start": 0.05, "end": 0.05},
        reward={"scale": 1},
        rescale_observations=False,
        gamma=0.99,
        batch_size=64,
        update_every=4,
        learning_starts=0,
        n_step=1,
        double=False,
        dueling=False,
        loss="huber",
        **common.NO_EVALUATION,
    )
    assert summary["updates"] == STEPS // 4
    return float(summary["steps_per_second"])


def peer(library: str, env: str, seed: int) -> float:
    model = importlib.import_module(library).DQN(
        "MlpPolicy",
        gym.make(env, disable_env_checker=True),
        seed=seed,
        policy_kwargs={"net_arch": [64, 64]},
        learning_rate=1e-3,
        buffer_size=50_000,
        target_update_interval=1000,
        exploration_initial_eps=0.05,
        exploration_final_eps=0.05,
        gamma=0.99,
        batch_size=64,
        train_freq=4,
        learning_starts=0,
        device="cpu",
    )
    model.learn(WARM_UP)
    updates, began = model._n_updates, time.perf_counter()
    model.learn(STEPS, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    assert model._n_updates - updates == STEPS // 4
    return STEPS / seconds


def bare(env: str, seed: int) -> float:
    """The ceiling: random actions and nothing else. A step's cost depends a little on the policy."""
    made = gym.make(env, disable_env_checker=True)
    made.reset(seed=seed)
    made.action_space.seed(seed)
    actions = [made.action_space.sample() for _ in range(STEPS)]
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = made.step(action)
        if terminated or truncated:
            made.reset()
    return STEPS / (time.perf_counter() - began)


CONTENDERS: dict[str, Callable[[str, int], float]] = {
    "none: the environment alone": bare,
    "hogwild, compiled": functools.partial(ours, "compiled"),
    "hogwild, torch": functools.partial(ours, "torch"),
    "Stable-Baselines3": functools.partial(peer, "stable_baselines3"),
    "SBX": functools.partial(peer, "sbx"),
}


def steady(run: Callable[[str, int], float], env: str, seed: int) -> float:
    seconds: list[float] = []
    while sum(seconds) < LEAST_SECONDS:
        seconds.append(STEPS / run(env, seed))
    return STEPS / statistics.mean(seconds)


def compare(contenders: Mapping[str, Callable[[str, int], float]], envs: Iterable[str]) -> None:
    # Before torch and JAX load, so that they size their thread pools for one core. Children inherit it.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    common.header("environment", "trainer", "steps/s, each round", "median", "compiled against it")
    for env in envs:
        rounds = [{name: steady(run, env, seed) for name, run in contenders.items()} for seed in range(ROUNDS)]
        medians = {name: statistics.median(rates[name] for rates in rounds) for name in contenders}
        for name, median in medians.items():
            each = common.listed(rates[name] for rates in rounds)
            common.row(env, name, each, f"{median:,.0f}", f"{medians['hogwild, compiled'] / median:.3g}×")


def main() -> None:
    common.begin("stable-baselines3", "sbx-rl", "jax")
    compare(CONTENDERS, ["CartPole-v1", "LunarLander-v3"])


if __name__ == "__main__":
    main()
