"""A worker's environments, with all that a run adds around their steps."""

from __future__ import annotations

import contextlib
import itertools
import time
from typing import Any, cast

import numpy as np

from hogwild.envs.simulators import building
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.evaluation.training.training_env import TrainingEnvPlayer
from hogwild.kernels.columns import copy_columns
from hogwild.runtime.plan.profile import STEP
from hogwild.runtime.shared.arena import Arena
from hogwild.runtime.worker.context import ArenaContext
from hogwild.tape import in_python

_LONGEST_UNCHECKED = 0.02  # Seconds of `step_cost`, after which a run that is stopping pays no more.


class Environments:
    """Vector environments of `width` rows, which take their steps in turn. There is one unless the width is 1."""

    def __init__(self, arena: Arena, learner: int, context: ArenaContext, width: int) -> None:
        settings = arena.plan.settings
        seeds = [context.seed(f"environment{index or ''}") for index in range(settings.envs_per_worker)]
        with contextlib.ExitStack() as opened:
            envs = []
            for first in range(0, len(seeds), width):
                make_env = arena.plan.for_worker(learner).shifted(first)
                envs.append(opened.enter_context(contextlib.closing(building.for_training(make_env, width))))
                envs[-1].reset(seeds[first : first + width])
                context.scales.gather_from(envs[-1])
            self.close = opened.pop_all().close  # Of every environment, even if one raises.
        self.first, self.next = envs[0], itertools.cycle(envs).__next__
        lends = learner == 0 and not settings.eval.own_env
        self.env_player = TrainingEnvPlayer(arena, cast(GymnasiumLoop, envs[0]).envs[0]) if lends else None
        self._rows_to_restart: list[int] = []  # While the first of them is lent.
        self._world = arena.arrays.get("world") if learner == 0 else None
        self._announce, self._should_stop = context.announce, context.should_stop
        self._cost = 0.0 if settings.simulated_clock else settings.step_cost * width  # There, the profile has it.

    def step(self, env: VectorEnv) -> tuple[int, int]:
        """Return what `VectorEnv.step` does."""
        if self._world is not None:
            self._show_world(self._world)
        if self._announce:
            self._announce(STEP)
        if self._cost:
            self._spend(self._cost)
        return env.step()

    def _show_world(self, world: Any) -> None:
        """Let a planner's true simulator know of a compiled environment's state. Each float64 goes as two float32."""
        state, shown = cast(Any, self.first).states[:1].view(np.float32), world[None].view(np.float32)
        copy_columns(state, 0, shown, 0, shown.size)

    @in_python
    def _spend(self, seconds: float) -> None:
        """Use so much CPU time. A process that has no core meanwhile pays none of it."""
        began = time.thread_time()
        while (spent := time.thread_time() - began) < seconds:
            if spent > _LONGEST_UNCHECKED and self._should_stop():
                return

    def restart(self, env: VectorEnv, rows: list[int]) -> bool:
        """Follow ended episodes with new ones, or return False if evaluation wants the environment first."""
        if self.env_player and env is self.first and rows[0] == 0 and self.env_player.wanted:
            self._rows_to_restart = rows
            return False
        env.restart(rows)
        return True

    def play_for_evaluation(self) -> bool:
        """If the first environment is lent, play in it for a moment or take it back, and return True."""
        if not (self._rows_to_restart and self.env_player):
            return False
        if not self.env_player.turn():
            self.first.restart(self._rows_to_restart)
            self._rows_to_restart = []
        return True
