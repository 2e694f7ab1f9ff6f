"""Playing a frozen policy, and what its scores say."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from hogwild.config.settings import Settings
from hogwild.envs import actions
from hogwild.envs.spaces import middle_and_half_width
from hogwild.envs.vector import VectorEnv
from hogwild.interfaces import Actor, BatchActor, Remembering
from hogwild.runs import episode_info
from hogwild.runs.episode_info import Numbers

SEEDS = 2**32
_STEPS_PER_PAUSE, _SECONDS_PER_PAUSE = 32, 0.2
_SAME_ACTION = 0.01  # Of half a Box's width. Actions that differ by less count as the same.


def spelled(score: float) -> str:
    """Write a score with four significant digits, or whole if it has more than that before the point."""
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"


class Outcome(NamedTuple):
    score: float
    cut_off: bool
    info: Numbers | None = None


@dataclass
class Scores:
    values: list[float] = field(default_factory=list)
    cut_off: int = 0  # Episodes that the evaluation ended, because the environment would not.
    infos: list[Numbers] = field(default_factory=list)
    replaced: int = 0  # Episodes that crashed twice, and gave way to others.

    def __len__(self) -> int:
        return len(self.values)

    def add(self, outcome: Outcome) -> None:
        self.values.append(outcome.score)
        self.infos.append(outcome.info or {})
        if outcome.cut_off:
            self.cut_off += 1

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
            **({"replaced": self.replaced} if self.replaced else {}),
            **({"info": episode_info.means(self.infos)} if any(self.infos) else {}),
        }


def _takes_batches(actor: Actor) -> TypeGuard[BatchActor]:
    """An outside algorithm may have replaced only a built-in actor's `best`, and then that is the policy to score."""
    if not isinstance(actor, BatchActor):
        return False
    namespaces = [getattr(owner, "__dict__", {}) for owner in (actor, *type(actor).__mro__)]
    nearest = next((names for names in namespaces if "best" in names or "best_actions" in names), {})
    return "best_actions" in nearest


class ActionWatch:
    """Tells whether a policy has only ever taken one action. It stops looking once it has seen two."""

    def __init__(self, env: VectorEnv) -> None:
        self.varied = False
        self._first: Any = None
        self._tolerance = np.zeros(1)
        if (box := actions.continuous_part(env.action_space)) is not None:
            self._tolerance = np.append(np.zeros(len(env.action_parts)), _SAME_ACTION * middle_and_half_width(box)[1])

    def see(self, taken: Any) -> None:
        if self._first is None:
            self._first = taken[0].copy()
        self.varied = bool((np.abs(taken - self._first) > self._tolerance).any())

    def reset(self) -> None:
        self.varied, self._first = False, None

    @property
    def only_action(self) -> list[float] | None:
        return None if self.varied or self._first is None else np.ravel(self._first).tolist()


class Evaluator:
    """Plays episodes side by side, each with a fresh seed from one stream."""

    def __init__(
        self, env: VectorEnv, settings: Settings, seed: int, on_step: Callable[[], None] = lambda: None
    ) -> None:
        self.env, self._on_step = env, on_step
        self.steps = 0
        self.watch = ActionWatch(env)
        self._pause_due = math.inf if settings.serial else 0.0  # A serial run must not depend on the clock.
        self.batches = 0  # Calls of the environment's `step`.
        self._seeds = np.random.default_rng(seed)
        self._limit = math.inf if env.limited else settings.eval.max_episode_steps

    def fresh_seed(self) -> int:
        return int(self._seeds.integers(SEEDS))

    def rows(self, actor: Actor) -> int:
        """Return how many episodes the actor can play at once."""
        return len(self.env) if _takes_batches(actor) else 1

    def play(
        self, actor: Actor, scores: Scores, most: int = 1, pause_every: int = _STEPS_PER_PAUSE
    ) -> Generator[None, None, None]:
        """Add up to `most` episodes to `scores`, yielding every so many steps so that the caller can do other work."""
        seeds = [self.fresh_seed() for _ in range(min(most, self.rows(actor)))]
        for outcome in (yield from self.play_seeds(actor, seeds, pause_every)):
            scores.add(outcome)

    def play_seeds(
        self, actor: Actor, seeds: Sequence[int], pause_every: int = _STEPS_PER_PAUSE
    ) -> Generator[None, None, list[Outcome]]:
        """Play one episode for each seed, of which there are at most `rows`.

        Every episode that begins is played to its end, or short ones would be counted more often than long ones.
        """
        env, batched = self.env, actor if _takes_batches(actor) else None
        count = playing = len(seeds)
        env.reset(seeds)
        observation, action = env.observation[:count], env.transitions.action[:count]
        if batched:
            batched.begin(count)
        elif isinstance(actor, Remembering):
            actor.state.fill(0)
        infos: dict[int, Numbers] = {}
        length, pause_at = 0, self.steps + pause_every
        while playing and length < self._limit:
            if batched:
                batched.best_actions(observation, action)
            else:
                actions.write_action(actor.best(observation[0].copy()), env.action_parts, action)
            if not self.watch.varied:
                self.watch.see(action[env.live[:count]])
            taken, ended = env.step()
            if ended:
                rows = env.ended(ended)
                infos.update((row, episode_info.pick(env.final_info(row))) for row in rows)
                env.live[rows] = False
                playing -= ended
            length += 1
            self.steps += taken
            self.batches += 1
            self._on_step()
            if self.steps >= pause_at or time.monotonic() >= self._pause_due:
                pause_at = self.steps + pause_every
                self._pause_due = max(self._pause_due, time.monotonic() + _SECONDS_PER_PAUSE)
                yield
        return [Outcome(env.episode(row)[0], bool(env.live[row]), infos.get(row)) for row in range(count)]

    def score(self, actor: Actor, episodes: int) -> Scores:
        scores = Scores()
        while len(scores) < episodes:
            for _ in self.play(actor, scores, episodes - len(scores)):
                pass
        return scores
