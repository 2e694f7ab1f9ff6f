"""The processes that learn: workers, and the helpers that an algorithm declares.

Each does its work in short turns. A process takes turns in a loop, and serial mode deals them out in order.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from hogwild.config.settings import Settings
from hogwild.envs.simulators import building
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.errors import InputError
from hogwild.evaluation.training.lender import Lender
from hogwild.interfaces import Doubles, Updating
from hogwild.runs import episode_info
from hogwild.runs.logs import Episode
from hogwild.runtime.plan.profile import STEP
from hogwild.runtime.shared.arena import SCORES, Arena, Counter, Flag
from hogwild.runtime.shared.clock import PAUSE
from hogwild.runtime.worker.adapter import SingleTransitions, takes_single_transitions
from hogwild.runtime.worker.context import ArenaContext

STEPS_PER_TURN = 64
_FEWEST_BATCHES = 16  # In a turn, whose own cost is that of a few batches of a compiled simulator.
_LONGEST_TURN = 0.02  # Seconds, so that schedules and measurements keep up with a slow environment.
_OVERTIME = 5.0  # Seconds past a budget of time that a helper may take to finish.
_STEPS, _LAST_STEP, _STOP = int(Counter.STEPS), int(Counter.LAST_STEP), int(Flag.STOP)
_CLAIMED, _WAITING, _FIRST_STEP = int(Counter.CLAIMED), int(Counter.WAITING), int(Counter.FIRST_STEP)
_FIELDS = len(Episode._fields)
_PHASES = int(Counter.ACTING), int(Counter.ENVIRONMENT), int(Counter.LEARNING)
# Timing every step of a quick environment would cost it up to a tenth of its rate. So only one turn in so many is
# timed, a prime so as not to fall in with the updates, unless a step takes so many seconds.
_TIMED_EVERY, _SLOW_STEP = 13, 3e-4
_MEMORY = 0.8  # How much of their weight the earlier timed turns keep.


class Worker:
    """Steps its own vector environment with its own agent."""

    def __init__(self, arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> None:
        plan, settings = arena.plan, arena.plan.settings
        self.done = False
        self._arena = arena
        self._counters = arena.counters[learner].data
        self._context = ArenaContext(arena, learner, pause)
        self._scores = arena.channel(SCORES, self._context.rank)
        agent: Any = plan.algorithm.agent(settings, self._context)
        # An agent for single transitions gets one environment after another, each as a batch of one row.
        single = takes_single_transitions(agent, settings.algo)
        self._agent: Updating = cast(Updating, SingleTransitions(agent, plan.task)) if single else agent
        self._updates_due: Callable[[], int] | None = getattr(self._agent, "updates_due", None)
        self._width = width = 1 if single else settings.envs_per_worker
        seeds = [self._context.seed(f"environment{index or ''}") for index in range(settings.envs_per_worker)]
        with contextlib.ExitStack() as opened:
            envs = []
            for first in range(0, len(seeds), width):
                make_env = plan.for_worker(learner).shifted(first)
                envs.append(opened.enter_context(contextlib.closing(building.for_training(make_env, width))))
                envs[-1].reset(seeds[first : first + width])
                self._context.scales.gather_from(envs[-1])
            self.close = opened.pop_all().close  # Of every environment, even if one raises.
        self._first_env = self._context.first_env = envs[0]
        lends = learner == 0 and not settings.eval.own_env
        self.lender = Lender(arena, cast(GymnasiumLoop, envs[0]).envs[0]) if lends else None
        self._rows_to_restart: list[int] = []  # While the first of them is lent.
        self._record_width = arena.arrays[f"slots/{SCORES}"].shape[2]
        self._envs, self._before_step = itertools.cycle(envs), _before_step(settings, width, self._context)
        if learner == 0 and "world" in arena.arrays:
            self._before_step = partial(
                _show_world, arena.arrays["world"], cast(Any, envs[0]).states[0], self._before_step
            )
        self._splits_time = not settings.simulated_clock  # That clock moves only at events, so it has no phases.
        self._clock, self._turns, self._slow, self._phases = arena.clock.read, 0, False, [0.0] * len(_PHASES)
        # Single steps and updates interleave serial workers as real ones are interleaved.
        self._in_step = settings.serial and self._context.mode.in_step
        self._steps_per_turn = width * (1 if self._in_step else max(STEPS_PER_TURN // width, _FEWEST_BATCHES))
        # Schedules move as often as a real worker's do, except at a barrier, whose result `advance` collects.
        stands_in = self._in_step and not self._context.mode.has_barrier
        self._turns_per_advance, self._turns_to_advance = _FEWEST_BATCHES if stands_in else 1, 0
        self._updates_owed = 0
        repeatable = settings.serial and settings.seconds is None
        self._longest_turn = math.inf if repeatable else _LONGEST_TURN

    def turn(self) -> bool:
        counters = self._counters
        self._context.waiter.wait_while_paused()
        if self._rows_to_restart and self.lender and not self._arena.flags[_STOP]:
            if not self.lender.turn():
                self._first_env.restart(self._rows_to_restart)
                self._rows_to_restart = []
            return True
        owes = self._updates_owed and not self._arena.flags[_STOP]
        steps = 0 if owes else self._claim_steps()
        if not steps and not owes:
            if steps is not None:
                self._finish()
            elif counters[_FIRST_STEP]:
                return self._context.wait()
            return False
        if not self._turns_to_advance:
            self._agent.advance(self._context.advance())
            self._turns_to_advance = self._turns_per_advance
        self._turns_to_advance -= 1
        waited, taken, began = counters[_WAITING], counters[_STEPS], self._clock()
        if not counters[_FIRST_STEP]:
            counters[_FIRST_STEP] = began
        if owes:
            self._learn(self._updates_owed)
            counters[_LAST_STEP] = self._clock()
            counters[Counter.LEARNING] += counters[_LAST_STEP] - began
            return True
        timed = self._splits_time and (self._slow or self._turns % _TIMED_EVERY == 0)
        self._turns += 1
        self._play(steps or 0, timed, began)
        counters[_LAST_STEP] = ended = self._clock()
        self._slow = (ended - began) * self._width > _SLOW_STEP * (counters[_STEPS] - taken)

        # The whole turn is shared out as the timed ones went.
        share = (ended - began - (counters[_WAITING] - waited)) / (sum(self._phases) or 1)
        for phase, seconds in zip(_PHASES, self._phases, strict=True):
            counters[phase] += share * seconds
        return True

    def _claim_steps(self) -> int | None:
        """Return how many steps it may take, or None if it must wait. Only a budget's end is less than a batch."""
        arena, counters = self._arena, self._counters
        if arena.flags[_STOP]:
            return 0
        # Its claim is in the arena, so that if it dies, its successor takes what is left of it.
        while (steps := int(counters[_CLAIMED] - counters[_STEPS])) < self._width:
            if not (claimed := arena.claim_steps(self._steps_per_turn, self._width)):
                return None if arena.may_gain_steps() else steps
            counters[_CLAIMED] += claimed
        return steps

    def _play(self, steps: int, timed: bool, began: float) -> None:
        act: Callable[..., object] = self._agent.act
        observe, width, before_step = self._agent.observe, self._width, self._before_step
        counters, flags, cells, clock = self._counters, self._arena.flags, self._arena.clock.cells, self._clock
        updates_due, due = self._updates_due, 0
        acting = stepping = learning = acted = stepped = 0.0
        waited, deadline = counters[_WAITING], began + self._longest_turn
        for _ in range(1 if self._in_step else max(1, steps // width)):
            if flags[_STOP] or cells[PAUSE] or began > deadline:
                break
            env = next(self._envs)
            if steps < width:
                env.live[steps:] = False
            transitions = env.transitions
            returned = act(env.observation, transitions.action)
            if returned is not None and returned is not transitions.action:
                raise InputError("A BatchAgent's act must write its actions into `out`, and not return them.")
            if timed:
                acted = clock()
            if before_step:
                before_step()
            taken, ended = env.step()
            if timed:
                stepped = clock()
            counters[_STEPS] += taken
            observe(transitions)
            if updates_due and (due := updates_due()):
                self._learn(due)
            if timed:
                counters[_LAST_STEP] = learned = clock()
                acting += acted - began
                stepping += stepped - acted
                learning += learned - stepped
                began = learned
            if ended:
                rows = env.ended(ended)
                waited += sum([self._end_episode(env, row) for row in rows])
                if self.lender and env is self._first_env and rows[0] == 0 and self.lender.wanted:
                    self._rows_to_restart = rows
                    break
                reported = clock() if timed else 0.0
                env.restart(rows)
                if timed:
                    began = clock()
                    stepping += began - reported
        if self._in_step and updates_due and not due and counters[_STEPS] == counters[_CLAIMED] and steps < width:
            self._finish()  # At once, since the others may owe updates that a barrier would hold up.
        if timed and stepping:
            latest = acting, stepping, max(0.0, learning - (counters[_WAITING] - waited))
            self._phases = [_MEMORY * old + new for old, new in zip(self._phases, latest, strict=True)]

    def _learn(self, due: int) -> None:
        """Make the updates that are due. A worker that is in step with others makes one, and owes the rest."""
        self._agent.learn()
        if self._in_step:
            self._updates_owed = due - 1
            return
        while due > 1 and not self._context.should_stop():
            self._agent.learn()
            due -= 1

    def _finish(self) -> None:
        while self._context.finishers:
            self._context.finishers.pop()()
        self.done, self._counters[Counter.DONE] = True, 1

    def _end_episode(self, env: VectorEnv, row: int) -> float:
        """Report the episode, and return the seconds that this had to wait."""
        arena, counters = self._arena, self._counters
        counters[_LAST_STEP] = moment = self._clock()
        steps, waited = arena.steps(), counters[_WAITING]
        if number := arena.number_episode():
            self._agent.end_episode(number)
            record = np.zeros(self._record_width)
            record[:_FIELDS] = moment, steps, self._context.rank, *env.episode(row)
            if (info := env.final_info(row)) and (numbers := episode_info.pick(info)):
                episode_info.pack(numbers, record[_FIELDS:])
            while not self._scores.offer(record) and self._context.waiter.wait(Flag.ABORT):
                pass
        return float(counters[_WAITING] - waited)


def _before_step(settings: Settings, width: int, context: ArenaContext) -> Callable[[], None] | None:
    """Return what a worker is to call before each batch of steps, if anything."""
    cost = 0.0 if settings.simulated_clock else settings.step_cost * width  # There, the profile has it.
    spend, reach = partial(_spend, cost, context.should_stop), context.reach
    if not reach:
        return spend if cost else None
    if not cost:
        return partial(reach, STEP)

    def both() -> None:
        reach(STEP)
        spend()

    return both


def _show_world(world: Doubles, state: Doubles, then: Callable[[], None] | None) -> None:
    """Let `Context.simulator` know of a compiled environment's state."""
    world[:] = state
    if then:
        then()


def _spend(seconds: float, should_stop: Callable[[], bool]) -> None:
    """Use so much CPU time. A process that has no core meanwhile pays none of it."""
    began = time.thread_time()
    while (spent := time.thread_time() - began) < seconds and not (spent > _LONGEST_TURN and should_stop()):
        pass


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
        self._context.waiter.wait_while_paused()
        stopping = self._flags[_STOP]
        over = self._seconds_left() < -_OVERTIME if stopping and self._finishes else stopping
        if self._flags[Flag.ABORT] or over or (not self._finishes and self._workers_done.all()):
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
