"""Playing a frozen policy, and what its scores say."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild.config.settings import Settings
from hogwild.envs.adapter import Environment
from hogwild.envs.factory import Env
from hogwild.interfaces import Actor, Remembering

_STEPS_PER_PAUSE = 32


@dataclass
class Scores:
    values: list[float] = field(default_factory=list)
    cut_off: int = 0  # Episodes that the evaluation ended, because the environment would not.

    def __len__(self) -> int:
        return len(self.values)

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def std(self) -> float:
        """The sample standard deviation, or 0 for a single episode."""
        return float(np.std(self.values, ddof=1)) if len(self) > 1 else 0.0

    @property
    def lower_bound(self) -> float:
        """The mean, less two standard errors."""
        return self.mean - 2 * self.std / math.sqrt(len(self))

    def meets(self, target: float) -> bool:
        return self.lower_bound >= target

    def may_meet(self, target: float, episodes: int) -> bool:
        """Whether playing on to `episodes` could plausibly end in `meets`, with one standard error of luck."""
        luck = self.std * math.sqrt(max(0.0, 1 / len(self) - 1 / episodes))
        return self.mean + luck - 2 * self.std / math.sqrt(episodes) >= target

    def as_plain(self) -> dict[str, Any]:
        return {
            "episodes": len(self),
            "mean": self.mean,
            "std": self.std,
            "min": min(self.values),
            "max": max(self.values),
            "cut_off": self.cut_off,
        }


class Evaluator:
    """Plays episodes, each with a fresh seed from one stream."""

    def __init__(self, env: Env, settings: Settings, seed: int, on_step: Callable[[], None] = lambda: None) -> None:
        self._on_step = on_step
        self.env = Environment(env, settings)
        self.steps = 0
        self._seeds = np.random.default_rng(seed)
        has_limit = settings.max_episode_steps or (env.spec and env.spec.max_episode_steps)
        self._limit = math.inf if has_limit else settings.eval.max_episode_steps

    def play(self, actor: Actor, scores: Scores, pause_every: int = _STEPS_PER_PAUSE) -> Generator[None, None, None]:
        """Add one episode to `scores`. It yields every so many steps, so that the caller can do other work."""
        observation = self.env.reset(int(self._seeds.integers(2**32)))
        if isinstance(actor, Remembering):
            actor.state.fill(0)
        score, length, over = 0.0, 0, False
        while not over and length < self._limit:
            observation, reward, terminated, truncated = self.env.step(actor.best(observation))
            score, length, over = score + reward, length + 1, terminated or truncated
            self.steps += 1
            self._on_step()
            if self.steps % pause_every == 0:
                yield
        scores.values.append(score)
        scores.cut_off += not over

    def score(self, actor: Actor, episodes: int) -> Scores:
        scores = Scores()
        while len(scores) < episodes:
            for _ in self.play(actor, scores):
                pass
        return scores
