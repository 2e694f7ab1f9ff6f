"""SAC's, DDPG's and PPO's steps per second on the same work and one core, against Stable-Baselines3 and SBX.

The work: 64×64 networks, Adam and one environment. SAC and DDPG make an update on a batch of 100 at every step.
PPO makes 4 epochs of batches of 64 over each rollout of 1,024, with no KL limit. The contenders take turns.
"""

from __future__ import annotations

import functools
import importlib
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks import common, throughput

ENVS = {"sac": "Pendulum-v1", "ddpg": "Pendulum-v1", "ppo": "CartPole-v1"}
ROLLOUT, EPOCHS, LR = 1024, 4, 3e-4
OURS: dict[str, dict[str, Any]] = {
    "sac": {"batch_size": 100, "learning_starts": 0, "temperature": {"initial": 1}},
    "ddpg": {"batch_size": 100, "learning_starts": 0, "exploration": {"start": 0.1, "end": 0.1}},
    "ppo": {"batch_size": 64, "rollout_steps": ROLLOUT, "epochs": EPOCHS, "target_kl": None},
}


def ours(algo: str, backend: str, env: str, seed: int) -> float:
    steps = ROLLOUT * {"compiled": 16, "torch": 2}[backend] * (8 if algo == "ppo" else 1)
    settings = {"workers": 1, "seed": seed, "steps": steps, "optimizer": {"lr": LR}, **common.NO_EVALUATION}
    summary = common.train(algo=algo, env=common.without_preset(env), backend=backend, **settings, **OURS[algo])
    assert summary["updates"] == (steps * EPOCHS // 64 if algo == "ppo" else steps)
    return float(summary["steps_per_second"])


@functools.cache
def _warm_peer(algo: str, library: str, env: str) -> Any:
    """Made once, and trained until it has compiled everything."""
    from stable_baselines3.common.noise import NormalActionNoise

    settings: dict[str, Any] = {"batch_size": 100, "learning_starts": 0, "train_freq": 1, "buffer_size": 100_000}
    if algo == "ddpg":
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
    if algo == "ppo":
        settings = {"batch_size": 64, "n_steps": ROLLOUT, "n_epochs": EPOCHS}
    made, kind = gym.make(env, disable_env_checker=True), getattr(importlib.import_module(library), algo.upper())
    model = kind("MlpPolicy", made, LR, policy_kwargs={"net_arch": [64, 64]}, seed=0, device="cpu", **settings)
    return model.learn(2 * ROLLOUT if algo == "ppo" else 200)


def peer(algo: str, library: str, env: str, seed: int) -> float:
    model, steps = _warm_peer(algo, library, env), 4 * ROLLOUT if algo == "ppo" else 500
    updates, began = model._n_updates, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    assert model._n_updates - updates == (4 * EPOCHS if algo == "ppo" else steps)  # Its PPO counts epochs.
    return float(steps / seconds)


def main() -> None:
    common.begin("stable-baselines3", "sbx-rl", "jax")
    for algo in sys.argv[1:] or ENVS:
        print(f"\n{algo}")
        contenders = {
            "hogwild, compiled": functools.partial(ours, algo, "compiled"),
            "hogwild, torch": functools.partial(ours, algo, "torch"),
            "Stable-Baselines3": functools.partial(peer, algo, "stable_baselines3"),
            "SBX": functools.partial(peer, algo, "sbx"),
        }
        throughput.compare(contenders, [ENVS[algo]])


if __name__ == "__main__":
    main()
