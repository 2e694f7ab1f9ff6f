"""One peer's race, as a command: it prints the seconds until the solving snapshot, and its steps and score.

Snapshots face hogwild's test, with the clock stopped.
"""

from __future__ import annotations

import json
import math
import os
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.peers.trainers import TRAINERS


def _play(trainer: Any, envs: list[gym.Env[Any, Any]], rng: np.random.Generator) -> Any:
    """An episode in each, side by side."""
    seen = {index: env.reset(seed=int(rng.integers(2**32)))[0] for index, env in enumerate(envs)}
    scores = np.zeros(len(envs))
    while seen:
        # Always as many rows, or JAX would compile for each number of them.
        actions = trainer.act(np.array([seen.get(index, next(iter(seen.values()))) for index in range(len(envs))]))
        for index in list(seen):
            seen[index], reward, terminated, truncated, _ = envs[index].step(actions[index])
            scores[index] += reward
            if terminated or truncated:
                del seen[index]
    return scores


def race(launched: float, library: str, settings: Any, seed: int, target: float, every: int, cap: float) -> Any:
    trainer, rng, envs = TRAINERS[library](library, settings, seed), np.random.default_rng(seed), []
    steps = 0
    while True:
        steps += trainer.train(every)
        if (seconds := time.time() - launched) > cap:
            return math.inf, steps, None
        envs = envs or [gym.make(settings["env"], disable_env_checker=True) for _ in range(100)]
        if _play(trainer, envs[:5], rng).mean() >= target:
            scores = _play(trainer, envs, rng)
            if scores.mean() - 2 * scores.std(ddof=1) / 10 >= target:
                return seconds, steps, scores.mean()
        launched = time.time() - seconds


if __name__ == "__main__":
    with open(os.dup(1), "w") as result:
        os.dup2(2, 1)  # What a peer prints must not be taken for the result.
        json.dump(race(*json.loads(sys.argv[1])), result)
