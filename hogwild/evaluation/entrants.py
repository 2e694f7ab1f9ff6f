"""Playing a saved policy, or any function of an observation, outside a run."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hogwild.envs import spaces
from hogwild.envs.making.factory import Env, EnvFactory
from hogwild.envs.making.randomness import seeded_globals
from hogwild.envs.simulators import building
from hogwild.envs.wrappers import step_limits
from hogwild.errors import InputError
from hogwild.evaluation import task
from hogwild.evaluation.playing import TRIAL, Evaluator, as_played, seeds_from, step_limit
from hogwild.evaluation.results import Evaluation
from hogwild.evaluation.scores import Played, Scores
from hogwild.interfaces import Actor
from hogwild.kernels import jit
from hogwild.nets.backends import one_thread
from hogwild.runs import episode_info
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.policy import require_arguments
from hogwild.runs.recipe import Recipe


class Saved:
    """A saved policy, in an environment that is known to have its spaces."""

    def __init__(
        self, checkpoint: Checkpoint, module: Any, env: Any, changes: Mapping[str, Any], deterministic: bool | None
    ) -> None:
        self._arrays, self._recipe = checkpoint.arrays, Recipe.from_plain(checkpoint.about, module)
        self.deterministic: bool = checkpoint.about["deterministic"] if deterministic is None else deterministic
        # On another task, training says nothing of how long an episode is.
        self.longest: int = checkpoint.about["longest_episode"] if env is None and not changes else 0
        make_env = task.for_playing(self._recipe.settings, env, changes)
        require_arguments(make_env, "Name the run's folder, or give them as env_kwargs or --set env_kwargs.NAME=VALUE.")
        with make_env.checked() as made:
            self.make_env, self.limited = make_env.having_made(made), bool(step_limits.of(made))
            self.task = task.described(make_env, made)
            for name in ("observation_space", "action_space"):
                if spaces.describe(getattr(made, name)) != checkpoint.about[name]:
                    raise InputError(
                        f"{make_env.settings.env} has the {name} {getattr(made, name)}, "
                        f"but the policy was trained with {getattr(self._recipe, name)}. "
                        "If an argument would make it fit, give that as env_kwargs or --set env_kwargs.NAME=VALUE."
                    )
        jit.load(self._recipe.blueprint.kernels)

    def actor(self) -> Actor:
        return as_played(self._recipe.actor(self._arrays), self.deterministic)

    def play(self, seeds: Sequence[int], limit: int) -> Scores:
        return play_actor(self.make_env, self.actor(), seeds, limit)


def play_actor(make_env: EnvFactory, actor: Actor, seeds: Sequence[int], limit: int) -> Scores:
    settings = make_env.settings
    settings = settings.model_copy(update={"eval": settings.eval.model_copy(update={step_limits.KEY: limit})})
    with one_thread(settings.backend), contextlib.closing(building.for_scoring(make_env)) as env:
        return Evaluator(env, settings, 0).score(actor, seeds)


class Function:
    """A function from an observation to an action, both as the environment has them."""

    deterministic, longest = None, 0

    def __init__(self, function: Callable[[Any], Any], make_env: EnvFactory) -> None:
        # A stack of frames is there for a network, and is no part of the task.
        unstacked = make_env.settings.model_copy(update={"frame_stack": 1})
        self._function, self.make_env = function, dataclasses.replace(make_env, settings=unstacked)
        with self.make_env.checked() as made:
            self.limited, self.task = bool(step_limits.of(made)), task.described(make_env, made)

    def play(self, seeds: Sequence[int], limit: int) -> Scores:
        with contextlib.closing(self.make_env.checked()) as env:
            return Scores([self._episode(env, seed, math.inf if self.limited else limit) for seed in seeds])

    def _episode(self, env: Env, seed: int, limit: float) -> Played:
        env.action_space.seed(seed)
        observation, _ = env.reset(seed=seed)
        score, length = 0.0, 0
        while length < limit:
            given = self._function(observation)
            try:
                action = _in_space(given, env.action_space)
            except (LookupError, TypeError, ValueError):
                raise InputError(f"The policy has to return an action in {env.action_space}, not {given!r}.") from None
            observation, reward, terminated, truncated, info = env.step(action)
            score, length = score + float(np.asarray(reward).item()), length + 1
            if not math.isfinite(score):
                raise FloatingPointError(f"{self.make_env.settings.env} returned a reward of {reward}.")
            if terminated or truncated:
                return Played(seed, score, length, False, episode_info.pick(info or {}))
        return Played(seed, score, length, True, {})


def _in_space(action: Any, space: gym.Space[Any]) -> Any:
    """Return it in the space's own types. Numbers are clipped to a Box's bounds, as a learned policy's are."""
    if isinstance(space, gym.spaces.Dict):
        return {name: _in_space(action[name], part) for name, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_in_space(*pair) for pair in zip(action, space.spaces, strict=True))
    if space.shape is not None:
        numbers = np.asarray(action, np.float64).reshape(space.shape)
        if isinstance(space, gym.spaces.Box):
            numbers = numbers.clip(space.low, space.high)
        if not np.isfinite(numbers).all() or (np.dtype(space.dtype).kind != "f" and (numbers % 1).any()):
            raise ValueError
        action = numbers.astype(space.dtype)[() if isinstance(space, gym.spaces.Discrete) else ...]
    if not space.contains(action):
        raise ValueError
    return action


def evaluate(entrants: Sequence[Saved | Function], episodes: int, seed: int) -> list[Evaluation]:
    """Play each on the same seeds, and cut their episodes off at the same length."""
    seeds = list(itertools.islice(seeds_from(seed), episodes))
    with seeded_globals(seed):
        limit = max(step_limit(each.make_env.settings, _longest(each, seeds[0])) for each in entrants)
    results = []
    for each in entrants:
        with seeded_globals(seed):
            scores = each.play(seeds, limit)
        if scores.cut_off:
            warnings.warn(
                f"{scores.cut_off} of {episodes} episodes had not ended after {limit:,} steps, and were cut off. Their "
                "scores are of those steps alone. To choose the length, give the task a max_episode_steps.",
                stacklevel=4,
            )
        results.append(Evaluation(scores, seed, each.deterministic, each.make_env.settings.target_score, each.task))
    return results


def _longest(entrant: Saved | Function, seed: int) -> int:
    """Return the length of its longest training episode, or failing that of a trial, and 0 if none ended."""
    if entrant.limited or entrant.longest:
        return entrant.longest
    (trial,) = entrant.play([seed], TRIAL * entrant.make_env.settings.eval.max_episode_steps).episodes
    return 0 if trial.cut_off else trial.length
