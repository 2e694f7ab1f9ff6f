"""The processes that learn: workers, and the helpers that an algorithm declares.

Each does its work in short turns. A process takes turns in a loop, and serial mode deals them out in order.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable

import numpy as np

from hogwild.envs.adapter import Environment, reward_shaper
from hogwild.runs.logs import Episode
from hogwild.runtime.arena import SCORES, Arena, Counter, Flag, now
from hogwild.runtime.context import ArenaContext

STEPS_PER_TURN = 64
_LONGEST_TURN = 0.02  # Seconds, so that schedules and measurements keep up with a slow environment.
_NAP = 0.001
_OVERTIME = 5.0  # Seconds past a budget of time that a helper may take to finish.
_STEPS, _LAST_STEP, _STOP = int(Counter.STEPS), int(Counter.LAST_STEP), int(Flag.STOP)


class _Game:
    """One of a worker's environments, and its episode so far."""

    following: _Game

    def __init__(self, env: Environment, seed: int) -> None:
        self.env, self.step = env, env.step
        self.observation = env.reset(seed)
        self.score, self.length = 0.0, 0


class Worker:
    """Steps its own environments in turn, with its own agent."""

    def __init__(self, arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> None:
        plan = arena.plan
        self.done = False
        self._arena = arena
        self._counters = arena.counters[learner].data
        self._context = ArenaContext(arena, learner, pause)
        self._scores = arena.channel(SCORES, self._context.rank)
        self._shape_reward = reward_shaper(plan.settings.reward)
        self._agent = plan.algorithm.agent(plan.settings, self._context)
        seeds = [self._context.seed(f"environment{index or ''}") for index in range(plan.settings.envs_per_worker)]
        self._games = [_Game(Environment(plan.make_env(), plan.settings), seed) for seed in seeds]
        for game, following in itertools.pairwise([*self._games, self._games[0]]):
            game.following = following
        self._game = self._games[0]
        self._claimed = 0  # Steps of the budget that the last turn left over.
        repeatable = plan.settings.serial and plan.settings.seconds is None
        self._longest_turn = math.inf if repeatable else _LONGEST_TURN

    def turn(self) -> bool:
        arena, counters, flags = self._arena, self._counters, self._arena.flags
        steps = 0 if flags[_STOP] else self._claimed or arena.claim_steps(STEPS_PER_TURN)
        if not steps:
            self._finish()
            return False
        self._agent.advance(self._context.advance())
        act, observe, shape, game = self._agent.act, self._agent.observe, self._shape_reward, self._game
        acting = stepping = learning = 0.0
        waited, began = counters[Counter.WAITING], now()
        if not counters[Counter.FIRST_STEP]:
            counters[Counter.FIRST_STEP] = began

        deadline = began + self._longest_turn
        while steps and began < deadline and not flags[_STOP]:
            steps -= 1
            observation = game.observation
            action = act(observation)
            acted = now()
            next_observation, reward, terminated, truncated = game.step(action)
            stepped = now()
            counters[_STEPS] += 1
            game.score += reward
            game.length += 1
            if shape:
                reward = shape(reward, terminated)
            observe(observation, action, reward, next_observation, terminated, truncated)
            counters[_LAST_STEP] = learned = now()
            acting += acted - began
            stepping += stepped - acted
            learning += learned - stepped
            game.observation, began = next_observation, learned
            if terminated or truncated:
                waited += self._end_episode(game, learned)
                ended = now()
                game.observation = game.env.reset()
                began = now()
                stepping += began - ended
            game = game.following

        self._game, self._claimed = game, steps
        counters[Counter.ACTING] += acting
        counters[Counter.ENVIRONMENT] += stepping
        counters[Counter.LEARNING] += learning - (counters[Counter.WAITING] - waited)
        return True

    def _finish(self) -> None:
        while self._context.finishers:
            self._context.finishers.pop()()
        self.done, self._counters[Counter.DONE] = True, 1

    def _end_episode(self, game: _Game, moment: float) -> float:
        """Report the episode, and return the seconds that this had to wait."""
        arena, steps, waited = self._arena, self._arena.steps(), self._counters[Counter.WAITING]
        if number := arena.number_episode():
            self._agent.end_episode(number)
            record = np.array(Episode(moment, steps, self._context.rank, game.score, game.length))
            while not self._scores.offer(record) and not arena.flags[Flag.ABORT]:
                asleep = now()
                time.sleep(_NAP)
                self._counters[Counter.WAITING] += now() - asleep
        game.score, game.length = 0.0, 0
        return float(self._counters[Counter.WAITING] - waited)

    def close(self) -> None:
        for game in self._games:
            game.env.close()


class HelperRunner:
    """Runs one process of a role that the algorithm declared."""

    def __init__(self, arena: Arena, learner: int) -> None:
        self.done = False
        self._flags, self._seconds_left = arena.flags, arena.seconds_left
        self._context = ArenaContext(arena, learner)
        self._workers_done = arena.workers[:, Counter.DONE]
        role = arena.plan.blueprint.roles[self._context.role]
        self._helper, self._finishes = role.make(self._context), role.finishes

    def turn(self) -> bool:
        stopping = self._flags[_STOP]
        if self._flags[Flag.ABORT] or (stopping and (not self._finishes or self._seconds_left() < -_OVERTIME)):
            self.done = True
            return False
        last_call = stopping and self._workers_done.all()  # Read first: a worker may yet leave it work.
        busy = self._helper.work(self._context.advance())
        self.done = bool(last_call and not busy)
        return busy

    def close(self) -> None:
        pass


def make_learner(arena: Arena, learner: int) -> Worker | HelperRunner:
    return (Worker if learner < len(arena.workers) else HelperRunner)(arena, learner)
