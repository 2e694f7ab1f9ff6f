"""The processes that learn: workers, and the helpers that `roles.py` runs.

Each does its work in short turns. A process takes turns in a loop, and serial mode deals them out in order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from hogwild.envs.simulators.vector import VectorEnv
from hogwild.interfaces import Updating
from hogwild.kernels.cells import accumulate
from hogwild.kernels.turns import begin_batch
from hogwild.runs import episode_info
from hogwild.runs.logs import Episode
from hogwild.runtime.shared.arena import SCORES, Arena, Counter, Flag
from hogwild.runtime.worker.adapter import InPython, SingleTransitions, takes_single_transitions
from hogwild.runtime.worker.environments import Environments
from hogwild.runtime.worker.roles import HelperRunner, make_context
from hogwild.runtime.worker.stopwatch import Stopwatch
from hogwild.runtime.worker.updates import Updates
from hogwild.tape import Tape, cell, cell_at, in_python, is_recordable, repeat_while, when

STEPS_PER_TURN = 64
_FEWEST_BATCHES = 16  # In a turn, whose own cost is that of a few batches of a compiled simulator.
_STEPS, _CLAIMED, _LAST_STEP, _STOP = int(Counter.STEPS), int(Counter.CLAIMED), int(Counter.LAST_STEP), int(Flag.STOP)
_FIELDS = len(Episode._fields)


class Worker:
    """Acts, steps its environments, observes and learns. It plays each turn from a tape."""

    def __init__(self, arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> None:
        plan, settings = arena.plan, arena.plan.settings
        self.done = False
        self._arena, self._counters = arena, arena.counters[learner].data
        self._context = context = make_context(arena, learner, pause)
        self._scores = arena.channel(SCORES, context.rank)
        self._record = np.zeros((1, arena.arrays[f"slots/{SCORES}"].shape[2]))
        agent: Any = plan.algorithm.agent(settings, context)
        # An agent for single transitions gets one environment after another, each as a batch of one row.
        single = takes_single_transitions(agent, settings.algo)
        self._agent: Updating = cast(Updating, SingleTransitions(agent, plan.task)) if single else agent
        records = settings.backend == "compiled" and is_recordable(agent, made_by=plan.algorithm.agent)
        self._taped = self._agent if records else InPython(self._agent)
        self._width = width = 1 if single else settings.envs_per_worker
        self._envs = Environments(arena, learner, context, width)
        self.close, self.env_player, context.first_env = self._envs.close, self._envs.env_player, self._envs.first
        self._stopwatch = Stopwatch(arena, learner)

        # Single steps and updates interleave serial workers as real ones are interleaved.
        self._in_step = settings.serial and context.mode.in_step
        self._steps_per_turn = width * (1 if self._in_step else max(STEPS_PER_TURN // width, _FEWEST_BATCHES))
        # Schedules move as often as a real worker's do, except at a barrier, whose result `advance` collects.
        imitates = self._in_step and not context.mode.has_barrier
        self._turns_per_advance, self._turns_to_advance = _FEWEST_BATCHES if imitates else 1, 0
        self._leaves_updates = hasattr(self._agent, "updates_due")
        self._updates = Updates(arena, context, self._taped, self._stopwatch, self._in_step)

        self._batches_left, self._steps = cell(0), cell_at(arena.counters, learner, _STEPS)
        self._ends = cell_at(arena.arrays["flags"], _STOP), arena.arrays["clock"], self._stopwatch.watch
        self._play: Callable[[], None] = self._take_batches
        self._make_update: Callable[[], None] = self._updates.make_one
        if width == settings.envs_per_worker:  # Otherwise each batch is in other arrays.
            self._play = Tape(self._play)
            if self._in_step and self._leaves_updates:
                self._make_update = Tape(self._make_update)

    def turn(self) -> bool:
        self._context.waiter.wait_while_paused()
        stopping = self._arena.flags[_STOP]
        if not stopping and self._envs.play_for_evaluation():
            return True
        owes = self._in_step and self._updates.owed and not stopping
        steps = 0 if owes else self._claim_steps()
        if not steps and not owes:
            if steps is not None:
                self._finish()
            elif self._counters[Counter.FIRST_STEP]:
                return self._context.waiter.wait()
            return False
        if not self._turns_to_advance:
            self._agent.advance(self._context.advance())
            self._turns_to_advance = self._turns_per_advance
        self._turns_to_advance -= 1
        self._stopwatch.begin_turn()
        if steps:
            self._take_steps(steps)
        else:
            self._make_update()
            self._stopwatch.lap(Counter.LEARNING)
        self._stopwatch.end_turn()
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

    def _take_steps(self, steps: int) -> None:
        last = steps < self._width
        if last:
            self._envs.first.live[steps:] = False
        self._batches_left[()] = 1 if self._in_step else max(1, steps // self._width)
        self._play()
        spent = last and self._counters[_STEPS] == self._counters[_CLAIMED]
        if spent and self._in_step and self._leaves_updates and not self._updates.due:
            self._finish()  # At once, since the others may owe updates that a barrier would hold up.

    def _take_batches(self) -> None:
        repeat_while(lambda: begin_batch(self._batches_left, *self._ends), self._take_batch)

    def _take_batch(self) -> None:
        env, lap = self._envs.next(), self._stopwatch.lap
        self._taped.act(env.observation, env.transitions.action)
        lap(Counter.ACTING)
        taken, ended = self._envs.step(env)
        accumulate(self._steps, taken)
        lap(Counter.ENVIRONMENT)
        self._taped.observe(env.transitions)
        if self._leaves_updates:
            self._updates.after_step()
        lap(Counter.LEARNING)
        when(ended, self._end_episodes, env, ended)

    @in_python
    def _end_episodes(self, env: VectorEnv, count: int) -> None:
        rows = env.ended(count)
        for row in rows:
            self._report(env, row)
        self._stopwatch.lap(None)
        if not self._envs.restart(env, rows):
            self._batches_left[()] = 0
        self._stopwatch.lap(Counter.ENVIRONMENT)

    def _report(self, env: VectorEnv, row: int) -> None:
        arena, record = self._arena, self._record
        self._counters[_LAST_STEP] = moment = arena.clock.read()
        steps = arena.steps()
        if number := arena.number_episode():
            self._agent.end_episode(number)
            record.fill(0)
            record[0, :_FIELDS] = moment, steps, self._context.rank, *env.episode(row)
            if (info := env.final_info(row)) and (numbers := episode_info.pick(info)):
                episode_info.pack(numbers, record[0, _FIELDS:])
            while not self._scores.offer_all(record, "block") and self._context.waiter.wait(Flag.ABORT):
                pass

    def _finish(self) -> None:
        while self._context.finishers:
            self._context.finishers.pop()()
        self.done, self._counters[Counter.DONE] = True, 1


def make_learner(arena: Arena, learner: int) -> Worker | HelperRunner:
    return (Worker if learner < len(arena.workers) else HelperRunner)(arena, learner)
