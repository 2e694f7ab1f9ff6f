"""The tasks, by kind, with their budgets and best scores. The defaults are tuned on `TUNING`, and never on `HELD_OUT`.

A best score is a rule's, or a number. The numbers follow from the task's definition, unless a source is named. RL Zoo's
are the best in its table of trained agents (Raffin 2020), and the Control Suite's are D4PG's (Tassa et al. 2018).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from benchmarks.defaults import outside, problems, rules, structured
from benchmarks.defaults.rules import Rule, own_rule


class Task(NamedTuple):
    kind: str
    env: str | Callable[..., gym.Env[Any, Any]]  # A function gets no preset and no target.
    steps: int
    best: Rule | float = own_rule
    episodes: int = 100  # That a policy is scored on.
    algo: str | None = None  # The one setting beside the budget, for the tasks that test an algorithm's own defaults.
    scored_with: dict[str, Any] | None = None  # Arguments that take away a noise which would only blur the score.

    def make(self, **kwargs: Any) -> gym.Env[Any, Any]:
        return self.env(**kwargs) if callable(self.env) else gym.make(self.env, disable_env_checker=True, **kwargs)


def _gym(name: str, **kwargs: Any) -> Callable[..., gym.Env[Any, Any]]:
    return functools.partial(gym.make, name, disable_env_checker=True, **kwargs)


def _bsuite(name: str, **kwargs: Any) -> Callable[..., gym.Env[Any, Any]]:
    return functools.partial(outside.bsuite, name, **kwargs)


def _control(domain: str, task: str) -> Callable[..., gym.Env[Any, Any]]:
    return functools.partial(outside.control, domain, task)


gym.register("Flappy-v0", outside.flappy_bird, max_episode_steps=1000)

RARE, HORIZON, MEMORY, NOISE, SCALE, PPO, STRUCTURE = KINDS = (
    "rare rewards",
    "long horizons",
    "memory",
    "noise",
    "scale",
    "PPO",
    "structure",
)
_QUIET = {"noise": 0.0}

TUNING = {
    "door-key": Task(RARE, "minigrid:MiniGrid-DoorKey-5x5-v0", 60_000, rules.shortest_path),
    "mountain-car-continuous": Task(RARE, "MountainCarContinuous-v0", 50_000, 96.7),  # RL Zoo
    "chain": Task(RARE, _bsuite("deep_sea.DeepSea", size=20, randomize_actions=False), 50_000, 0.99, 2),
    "deep-sea": Task(RARE, _bsuite("deep_sea.DeepSea", size=14, mapping_seed=42), 100_000, 0.99, 2),
    "swimmer": Task(HORIZON, "Swimmer-v5", 1_000_000, 359.1, 10),  # RL Zoo
    "discounting-chain": Task(HORIZON, _bsuite("discounting_chain.DiscountingChain", mapping_seed=4), 200_000, 1.1),
    "savings": Task(HORIZON, problems.Savings, 300_000, episodes=20),
    "memory-chain": Task(MEMORY, _bsuite("memory_chain.MemoryChain", memory_length=10), 200_000, 1.0, 200),
    "position-cartpole": Task(MEMORY, "popgym:popgym-PositionOnlyCartPoleEasy-v0", 300_000, 1.0),
    "position-pendulum": Task(MEMORY, "popgym:popgym-PositionOnlyPendulumEasy-v0", 300_000, 0.907),  # RL Zoo, rescaled
    "currency": Task(NOISE, problems.Currency, 30_000, episodes=200),
    "umbrella": Task(
        NOISE,
        _bsuite("umbrella_chain.UmbrellaChain", chain_length=20, n_distractor=20),
        200_000,
        rules.take_umbrella_if_needed,
        1000,
    ),
    "queue": Task(NOISE, problems.Queue, 60_000),
    "frozen-lake": Task(NOISE, _gym("FrozenLake-v1"), 100_000, rules.value_iteration, 1000),
    "battery": Task(SCALE, problems.Battery, 15_000),
    "reservoir": Task(SCALE, problems.Reservoir, 15_000),
    "alarm": Task(SCALE, problems.Alarm, 30_000, episodes=300),
    "sensor": Task(SCALE, problems.Sensor, 30_000),
    "valve": Task(SCALE, problems.Valve, 30_000),
    "ppo-pong": Task(PPO, structured.Pong, 300_000, algo="ppo"),
    "ppo-acrobot": Task(PPO, _gym("Acrobot-v1"), 100_000, -69.1, algo="ppo"),  # RL Zoo
    "ppo-valve": Task(PPO, problems.Valve, 100_000, algo="ppo"),
    "camera": Task(STRUCTURE, structured.Camera, 6_000),
    "job-shop": Task(STRUCTURE, structured.JobShop, 150_000, episodes=300),
    "flappy-bird": Task(STRUCTURE, f"{__name__}:Flappy-v0", 100_000, rules.flap_when_low),
}
HELD_OUT = {
    "lava-gap": Task(RARE, "minigrid:MiniGrid-LavaGapS6-v0", 60_000, rules.shortest_path),
    "mountain-car": Task(RARE, _gym("MountainCar-v0"), 200_000, -100.8),  # RL Zoo
    "ball-in-cup": Task(RARE, _control("ball_in_cup", "catch"), 100_000, 981.2, 10),  # Control Suite
    "treasure": Task(RARE, outside.deep_sea_treasure, 100_000, 105.0),
    "taxi": Task(RARE, _gym("Taxi-v4"), 100_000, rules.value_iteration, 300),
    "frozen-lake-8x8": Task(HORIZON, _gym("FrozenLake8x8-v1"), 200_000, rules.value_iteration, 500),
    "fishery": Task(HORIZON, problems.Fishery, 200_000, episodes=20),
    "kiln": Task(HORIZON, problems.Kiln, 300_000, episodes=20),
    "repeat-previous": Task(MEMORY, "popgym:popgym-RepeatPreviousEasy-v0", 500_000, 1.0),
    "repeat-first": Task(MEMORY, "popgym:popgym-RepeatFirstEasy-v0", 500_000, 1.0),
    "position-pole": Task(MEMORY, outside.pole_without_velocities, 300_000, 1000.0, 20),
    "higher-lower": Task(MEMORY, "popgym:popgym-HigherLowerEasy-v0", 30_000, rules.guess_toward_the_middle),
    "noisy-catch": Task(NOISE, _bsuite("catch.Catch", noise=1.0), 100_000, 1.0, 200, scored_with=_QUIET),
    "noisy-bandit": Task(
        NOISE, _bsuite("bandit.SimpleBandit", noise=1.0, mapping_seed=0), 10_000, 1.0, 1000, scored_with=_QUIET
    ),
    "blackjack": Task(NOISE, _gym("Blackjack-v1"), 100_000, rules.basic_strategy, 10_000),
    "price": Task(SCALE, problems.Price, 15_000),
    "warehouse": Task(SCALE, problems.Warehouse, 60_000),
    "parabola": Task(SCALE, "seals:seals/Parabola-v0", 30_000, rules.follow_parabola),
    "far-goal": Task(SCALE, "seals:seals/ProcGoal-v0", 100_000, rules.walk_to_goal),
    "ppo-lander": Task(PPO, _gym("LunarLander-v3"), 300_000, 242.1, 50, algo="ppo"),  # RL Zoo's PPO
    "ppo-catch": Task(PPO, _bsuite("catch.Catch"), 50_000, 1.0, 200, algo="ppo"),
    "highway": Task(STRUCTURE, "highway_env:highway-fast-v0", 4_000, rules.drive_slowly, 30),
    "sort": Task(STRUCTURE, "seals:seals/Sort-v0", 100_000, rules.swap_into_place, 300),
    "pixel-catch": Task(STRUCTURE, outside.catch_from_pixels, 20_000, 1.0, 200),
}
TASKS = TUNING | HELD_OUT
