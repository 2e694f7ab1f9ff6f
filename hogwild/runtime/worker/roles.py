"""What only an algorithm with a `RoleBlueprint` gets: a wider context, and processes for its helpers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from hogwild.envs.compiled import catalog
from hogwild.interfaces import Progress, Transitions
from hogwild.kernels.cells import assign, increase
from hogwild.roles import Channel
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.worker.context import ArenaContext
from hogwild.tape import Cell, cell, cell_at

_OVERTIME = 5.0  # Seconds past a budget of time that a helper may take to finish.
_STOP = int(Flag.STOP)


class ArenaRoleContext(ArenaContext):
    def __init__(self, arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> None:
        super().__init__(arena, learner, pause)
        self.wait, self.clock = self.waiter.wait, arena.clock.read
        self.clock_cells = arena.arrays["clock"]
        self._workers_steps = [cell_at(row, Counter.STEPS) for row in arena.workers]
        self._steps_elsewhere = cell(arena.others.steps() - arena.elsewhere.steps)

    def advance(self) -> Progress:
        self._steps_elsewhere[()] = self._arena.others.steps() - self._arena.elsewhere.steps
        return super().advance()

    def version(self, block: str) -> Cell:
        return cell_at(self._arrays[f"version/{block}"], 0)

    def read_steps(self, out: Cell) -> None:
        assign(out, self._steps_elsewhere)
        for steps in self._workers_steps:
            increase(out, steps)

    def channel(self, queue: str, worker: int) -> Channel:
        return self._arena.channel(queue, worker)

    def plug_in(self, setting: str) -> type:
        return self._arena.plan.classes[setting]

    def simulator(self, rows: int) -> Callable[[Transitions], None]:
        env = catalog.make(self._arena.plan.make_env, rows)
        env.reset([self.seed(f"simulator{row}") for row in range(rows)])
        return functools.partial(env.simulate, self._arena.arrays["world"])

    def environment(self) -> gym.Env[Any, Any] | None:
        return self.first_env.first() if self.first_env else None

    def in_process(self) -> dict[str, Any]:
        return self._arena.in_process

    def mean_score(self) -> float:
        return float(self._arena.arrays["mean_score"][0])


def make_context(arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> ArenaContext:
    return (ArenaRoleContext if arena.plan.declares_roles else ArenaContext)(arena, learner, pause)


class HelperRunner:
    """Runs one process of a role that the algorithm declared."""

    def __init__(self, arena: Arena, learner: int) -> None:
        self.done = False
        self._flags, self._seconds_left = arena.flags, arena.seconds_left
        self._context = ArenaRoleContext(arena, learner)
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
