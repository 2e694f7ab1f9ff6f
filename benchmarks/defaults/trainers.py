"""One run of a trainer on its defaults, and the score of what it learned on episodes that all trainers share."""

from __future__ import annotations

import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import spaces

from benchmarks.defaults.tasks import Task

_FIRST_EPISODE = 1_000_000  # A seed that no training run uses.
# From an observation, the policy's memory and any mask, to an action and the next memory.
Act = Callable[[Any, Any, Any], tuple[Any, Any]]


class Outcome(NamedTuple):
    algo: str
    score: float
    cpu_seconds: float = 0.0
    diagnosis: tuple[str, ...] = ()
    attempts: tuple[tuple[str | None, int, bool], ...] = ()  # Each one's remedy, its steps, and whether it won.


def score(task: Task, env: gym.Env[Any, Any], act: Act, episodes: int = 0) -> float:
    totals, masks = [], getattr(env.unwrapped, "action_masks", None)
    is_number = isinstance(env.action_space, spaces.Discrete)
    for episode in range(episodes or task.episodes):
        (observation, info), total, over, memory = env.reset(seed=_FIRST_EPISODE + episode), 0.0, False, None
        while not over:
            action, memory = act(observation, memory, masks() if masks else info.get("action_mask"))
            observation, reward, terminated, truncated, info = env.step(int(action) if is_number else action)
            total += float(reward)
            over = terminated or truncated
        totals.append(total)
    return statistics.fmean(totals)


def _for_scoring(task: Task) -> gym.Env[Any, Any]:
    return task.make(**task.scored_with or {})


def best(task: Task, seed: int) -> Outcome:
    env, rule = _for_scoring(task), task.best
    if not callable(rule):
        return Outcome("best", rule)
    return Outcome("best", score(task, env, lambda seen, *_: (rule(env.unwrapped, seen), None)))


def random(task: Task, seed: int) -> Outcome:
    env = _for_scoring(task)
    env.action_space.seed(seed)

    def act(observation: Any, memory: None, mask: Any) -> tuple[Any, None]:
        return env.action_space.sample(None if mask is None else mask.astype("int8")), None

    return Outcome("random", score(task, env, act, max(task.episodes, 30)))


def ours(task: Task, seed: int, **settings: Any) -> Outcome:
    """Two serial workers, so that a seed repeats. The CPU time includes all of the run's own evaluation."""
    import hogwild

    env = _for_scoring(task)
    given = {"env": task.env, "steps": task.steps, "seed": seed, "workers": 2, "serial": True}
    given |= {"algo": task.algo} if task.algo else {}
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        began = time.process_time()
        summary = hogwild.train(**given | settings, out=out, quiet=True).summary
        seconds, policy = time.process_time() - began, hogwild.load(out)
    found = score(task, env, lambda seen, memory, mask: policy.predict(seen, memory, memory is None, action_masks=mask))
    attempts = tuple((each["remedy"], each["steps"], each["saved"]) for each in summary.get("attempts", ()))
    return Outcome(summary["algo"], found, seconds, tuple(summary["diagnosis"]), attempts)


def _for_sb3(task: Task, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """It refuses tuples and MiniGrid's text, and would take that grid for a photograph. So it gets the rest, flat."""
    if str(task.env).startswith("minigrid:"):
        return gym.wrappers.FlattenObservation(gym.wrappers.FilterObservation(env, ["image", "direction"]))
    return gym.wrappers.FlattenObservation(env) if isinstance(env.observation_space, spaces.Tuple) else env


class _Combinations(gym.ActionWrapper[Any, Any, Any]):
    """Its DQN takes no MultiDiscrete action."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.action_space = spaces.Discrete(int(env.action_space.nvec.prod()))

    def action(self, action: Any) -> Any:
        return divmod(int(action), int(self.env.action_space.nvec[1]))


def sb3(task: Task, seed: int, on_policy: bool) -> Outcome:
    """PPO, or else the algorithm that hogwild chooses. It does no evaluation while it trains."""
    import stable_baselines3
    import torch
    from stable_baselines3.common.preprocessing import is_image_space

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # Or a run that diverges would end all the rest.
    envs = [_for_sb3(task, env) for env in (task.make(), _for_scoring(task))]
    algo = "PPO" if on_policy else "SAC" if isinstance(envs[0].action_space, spaces.Box) else "DQN"
    if algo == "DQN" and isinstance(envs[0].action_space, spaces.MultiDiscrete):
        envs = [_Combinations(env) for env in envs]
    seen = envs[0].observation_space
    kind = "MultiInputPolicy" if isinstance(seen, spaces.Dict) else "CnnPolicy" if is_image_space(seen) else "MlpPolicy"
    began = time.process_time()
    model = getattr(stable_baselines3, algo)(kind, envs[0], seed=seed).learn(task.steps)
    seconds = time.process_time() - began
    found = score(task, envs[1], lambda seen, *_: model.predict(seen, deterministic=True))
    return Outcome(algo.lower(), found, seconds)
