"""Wolpertinger on hogwild/ChannelScheduling-v0: its score against two rules, and its cost as the actions multiply."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks import common

ENV, SEEDS, STEPS, EPISODES, ROUNDS = "hogwild/ChannelScheduling-v0", range(5), 50_000, 100, 5


def at_random(env: Any, mask: Any) -> Any:
    return env.action_space.sample(mask)


def greedy(env: Any, mask: Any) -> Any:
    """Pair off free channels and messages, by the most requests answered for each step that the channel is busy."""
    action, worth = np.zeros(len(mask), np.int64), env.queues / env.durations * np.array(mask)[:, 1:]
    while worth.max() > 0:
        channel, message = np.unravel_index(worth.argmax(), worth.shape)
        action[channel], worth[channel], worth[:, message] = message + 1, 0, 0
    return action


def play(rule: Callable[[Any, Any], Any], channels: int) -> float:
    env, total = gym.make(ENV, channels=channels), 0.0
    env.action_space.seed(0)
    for episode in range(EPISODES):
        info, over = env.reset(seed=episode)[1], False
        while not over:
            _, reward, _, over, info = env.step(rule(env.unwrapped, info["action_mask"]))
            total += float(reward)
    return total / EPISODES


def train(messages: int, channels: int, **settings: Any) -> dict[str, Any]:
    size = {"messages": messages, "channels": channels}
    return common.train(algo="wolpertinger", env=ENV, env_kwargs=size, **common.NO_EVALUATION | settings)


def scores() -> None:
    common.header("joint actions", "random allowed choice", "greedy", "wolpertinger", "by seed")
    for channels in (2, 4):
        settings = {"workers": 2, "steps": STEPS, "eval": {"every_steps": None, "episodes": EPISODES}}
        found = [train(9, channels, seed=seed, **settings)["eval_score"] for seed in SEEDS]
        figures = play(at_random, channels), play(greedy, channels), statistics.mean(found)
        common.row(f"{10**channels:,}", *(f"{figure:,.0f}" for figure in figures), common.listed(found))


def costs() -> None:
    common.header("messages, channels", "joint actions", "µs a step, each round", "median", "against the first")
    sizes, settings = [(9, 2), (9, 4), (99, 2), (9, 6)], {"workers": 1, "steps": 4000, "learning_starts": 0}
    rounds = [[1e6 / train(*size, seed=s, **settings)["steps_per_second"] for size in sizes] for s in range(ROUNDS)]
    for (messages, channels), found in zip(sizes, zip(*rounds, strict=True), strict=True):
        ratio = statistics.median(cost / each[0] for cost, each in zip(found, rounds, strict=True))
        figures = common.listed(found), f"{statistics.median(found):,.0f}", f"{ratio:.2f}×"
        common.row(f"{messages}, {channels}", f"{(messages + 1) ** channels:,}", *figures)


if __name__ == "__main__":
    common.begin()
    scores()
    costs()
