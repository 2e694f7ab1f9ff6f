"""Playing a frozen policy's episodes."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from hogwild.config.settings import Settings
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.envs.spaces import actions, middle_and_half_width
from hogwild.evaluation.scores import Played, Scores
from hogwild.interfaces import Actor, Floats, Remembering
from hogwild.runs import episode_info
from hogwild.runs.acting import takes_batches
from hogwild.runs.episode_info import Numbers

SEEDS = 2**32
# An episode that is to show whether episodes end may be so many times the usual limit of 10,000 steps.
TRIAL = 20  # A year in steps of five minutes is 105,120.
_STEPS_PER_PAUSE, _SECONDS_PER_PAUSE = 32, 0.2
_SAME_ACTION = 0.01  # Of half a Box's width. Actions that differ by less count as the same.


def step_limit(settings: Settings, longest: float) -> int:
    """Return where to cut an episode off if the task has no limit, given the longest that is known to have ended."""
    return max(settings.eval.max_episode_steps, 2 * int(longest))


def seeds_from(seed: int) -> Iterator[int]:
    """Yield a seed for each episode. Every policy that is evaluated with this `seed` gets the same ones."""
    stream = np.random.default_rng(seed)
    while True:
        yield int(stream.integers(SEEDS))


class Sampling:
    """A policy that is played by drawing its actions. The episode's seed decides the draws too."""

    def __init__(self, actor: Actor) -> None:
        self._actor, self._draws = actor, random.Random(0)

    def begin_episode(self, seed: int) -> None:
        self._draws.seed(f"actions {seed}")  # The environment may seed a generator of this kind with the number.
        _forget(self._actor)

    def best(self, observation: Floats) -> Any:
        return self.sample(observation, self._draws)

    def sample(self, observation: Floats, rng: random.Random) -> Any:
        return self._actor.sample(observation, rng)


def as_played(actor: Actor, deterministic: bool) -> Actor:
    return actor if deterministic else Sampling(actor)


def _forget(actor: Actor) -> None:
    if isinstance(actor, Remembering):
        actor.state.fill(0)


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
        self,
        env: VectorEnv,
        settings: Settings,
        seed: int,
        longest: Callable[[], float] = lambda: 0,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        """`longest` gives the length of the longest training episode so far."""
        self.env, self._settings, self._longest, self._on_step = env, settings, longest, on_step
        self.steps = 0
        self.watch = ActionWatch(env)
        self._pause_due = math.inf if settings.serial else 0.0  # A serial run must not depend on the clock.
        self.batches = 0  # Calls of the environment's `step`.
        self._seeds = seeds_from(seed)

    def fresh_seed(self) -> int:
        return next(self._seeds)

    def rows(self, actor: Actor) -> int:
        """Return how many episodes the actor can play at once."""
        return len(self.env) if takes_batches(actor) else 1

    def play(
        self, actor: Actor, scores: Scores, most: int = 1, pause_every: int = _STEPS_PER_PAUSE
    ) -> Generator[None, None, None]:
        """Add up to `most` episodes to `scores`, yielding every so many steps so that the caller can do other work."""
        seeds = [self.fresh_seed() for _ in range(min(most, self.rows(actor)))]
        scores.episodes += yield from self.play_seeds(actor, seeds, pause_every)

    def play_seeds(
        self, actor: Actor, seeds: Sequence[int], pause_every: int = _STEPS_PER_PAUSE
    ) -> Generator[None, None, list[Played]]:
        """Play one episode for each seed, of which there are at most `rows`.

        Every episode that begins is played to its end, or short ones would be counted more often than long ones.
        """
        env, batched = self.env, actor if takes_batches(actor) else None
        count = playing = len(seeds)
        env.reset(seeds)
        observation, action = env.observation[:count], env.transitions.action[:count]
        if batched:
            batched.begin(count)
        elif isinstance(actor, Sampling):
            actor.begin_episode(seeds[0])
        else:
            _forget(actor)
        limit = math.inf if env.limited else step_limit(self._settings, self._longest())
        infos: dict[int, Numbers] = {}
        length, pause_at = 0, self.steps + pause_every
        while playing and length < limit:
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
        totals = map(env.episode, range(count))
        return [
            Played(seeds[row], score, int(steps), bool(env.live[row]), infos.get(row, {}))
            for row, (score, steps) in enumerate(totals)
        ]

    def score(self, actor: Actor, seeds: Sequence[int]) -> Scores:
        """Play an episode for each seed, with no pause."""
        scores, rows = Scores(), self.rows(actor)

        def play_all() -> Iterator[None]:
            for first in range(0, len(seeds), rows):
                scores.episodes += yield from self.play_seeds(actor, seeds[first : first + rows])

        for _ in play_all():
            pass
        return scores
