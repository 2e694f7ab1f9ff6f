"""What a planning queue costs a worker, and how fast a tabular planner is."""

from __future__ import annotations

import random
import time

import gymnasium as gym

from benchmarks import common

ROUNDS = 10
MAZE = "hogwild/DynaMaze-v0"
BUDGETS = {"CartPole-v1": 20_000, "LunarLander-v3": 15_000, MAZE: 200_000}
# One worker, so that the planner has a core of its own. With a ratio of 0 it only takes items and fits its model.
PLANNING = {"off": {"mode": "off"}, "offering": {"ratio": 0}, "free-running planner": {"ratio": None}}
RUN = {"algo": "dyna-q", "workers": 1, "learning_starts": 0, **common.NO_EVALUATION}


def python_dyna(seed: int, planning_steps: int = 1000, steps: int = 1000) -> float:
    """Planning updates a second of the textbook's loop, on lists and a dict."""
    env, rng = gym.make(MAZE).unwrapped, random.Random(seed)
    q, model, pairs = [[0.0] * 4 for _ in range(54)], {}, []
    state, _ = env.reset()
    began = time.perf_counter()
    for _ in range(steps):
        action = rng.randrange(4)
        following, reward, over, _, _ = env.step(action)
        if (state, action) not in model:
            pairs.append((state, action))
        model[state, action] = reward, following, 0.0 if over else 0.95
        q[state][action] += 0.1 * (reward + model[state, action][2] * max(q[following]) - q[state][action])
        state = env.reset()[0] if over else following
        for _ in range(planning_steps):
            start, taken = pair = rng.choice(pairs)
            reward, following, discount = model[pair]
            q[start][taken] += 0.1 * (reward + discount * max(q[following]) - q[start][taken])
    return planning_steps * steps / (time.perf_counter() - began)


def main() -> None:
    common.begin()
    common.header("environment", "planning", "a worker's steps/s", "against off, round by round")
    planned, plain = [], []
    for env, steps in BUDGETS.items():
        rates: dict[str, list[float]] = {name: [] for name in PLANNING}
        for seed in range(ROUNDS):
            for name, planning in PLANNING.items():
                # Random actions, so that every side's environment does the same work.
                settings = {"env": env, "steps": steps, "seed": seed, "exploration": {"start": 1, "end": 1}}
                summary = common.train(**RUN, **settings, planning=planning)
                rates[name].append(summary["steps_per_second"])
            if env == MAZE:
                planned.append(summary["planning"]["updates"] / summary["seconds"])
                plain.append(python_dyna(seed))
        for name, each in rates.items():
            shares = [rate / off for rate, off in zip(each, rates["off"], strict=True)]
            against = "" if name == "off" else common.median_and_interval(shares, ".2f")
            common.row(env, name, common.median_and_interval(each), against)

    common.header("tabular planner", "planning updates/s", "against plain Python, round by round")
    gains = [ours / theirs for ours, theirs in zip(planned, plain, strict=True)]
    common.row(
        "hogwild, beside a worker", common.median_and_interval(planned), common.median_and_interval(gains, ".1f")
    )
    common.row("plain Python", common.median_and_interval(plain), "")


if __name__ == "__main__":
    main()
