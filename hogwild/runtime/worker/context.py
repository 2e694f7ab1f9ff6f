"""One process's hold on the arena: the `Context` that algorithms are given."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, cast

from numpy.typing import NDArray

from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.envs.wrappers.goals import GoalRecorder
from hogwild.interfaces import GoalHistory, Parameters, Progress
from hogwild.kernels.cells import accumulate, add_to_mean
from hogwild.kernels.turns import PAUSE
from hogwild.nets.backends import Standardizing
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.waiting import Waiter
from hogwild.runtime.sync.modes import mode_of
from hogwild.runtime.sync.parameters import PacedParameters, SharedParameters, SharedTarget
from hogwild.runtime.worker.scales import Scales
from hogwild.runtime.worker.schedule_start import ScheduleStart
from hogwild.tape import cell_at, in_python

_HEARTBEAT, _STOP = int(Counter.HEARTBEAT), int(Flag.STOP)


class ArenaContext:
    def __init__(self, arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> None:
        self.finishers: list[Callable[[], None]] = []
        self.first_env: VectorEnv | None = None  # A worker sets it.
        self.waiter = Waiter(arena, learner, pause)
        self._counters = arena.counters[learner].data
        self._updates = cell_at(arena.counters, learner, Counter.UPDATES)
        self.role, self.rank = arena.plan.learners[learner]
        self.task = arena.plan.task
        self._arena, self._learner = arena, learner
        settings = arena.plan.settings
        self._flags = arena.flags
        self._keeps_time = settings.serial  # In serial mode there is no launcher to keep an eye on the time.
        self.mode = mode_of(settings)
        self.announce = in_python(pacer) if (pacer := arena.pacer(learner)) else None
        self._arrays = self.mode.arrays(arena, learner)
        self.scales = Scales(arena.plan, self._arrays, self.rank if self.role == "worker" else None)
        self.reward_scaling, self.observation_scaling = self.scales.rewards, self.scales.observations
        self.on_finish(self.scales.refresh)
        self._start = ScheduleStart(arena, self.mode.shares_learning)
        self._parameters: dict[str, SharedParameters] = {}
        self._targets: dict[str, SharedTarget] = {}
        sums = arena.arrays["gauges"][learner].reshape(-1, 2)
        self._gauges = dict(zip(arena.plan.blueprint.gauges, sums, strict=False))

    def seed(self, purpose: str) -> int:
        return self._arena.seed(self._learner, purpose)

    def parameters(self, block: str) -> SharedParameters:
        if block not in self._parameters:
            made: SharedParameters
            if self.announce:
                made = PacedParameters(self._arena, block, self._learner, self.announce)
            else:
                made = self.mode.parameters(self._arena, self._arrays, block, self._learner, self.waiter)
            self._parameters[block] = made
            self._standardize(block, made.network)
            self.on_finish(made.leave)
        return self._parameters[block]

    def exclusive(self, *refresh: Parameters) -> contextlib.AbstractContextManager[None]:
        return self.mode.exclusive(self._arena, self._learner, self.waiter, refresh)

    def target(self, block: str) -> SharedTarget:
        if block not in self._targets:
            self._targets[block] = SharedTarget(self._arena, self._arrays, block)
            self._standardize(block, self._targets[block].network)
        return self._targets[block]

    def _standardize(self, block: str, network: Standardizing) -> None:
        if self._arena.plan.blueprint.blocks[block].shape.standardized:
            network.scaling = self.scales.observations

    def array(self, name: str) -> NDArray[Any]:
        return self._arrays[f"arrays/{name}"]

    def record(self, gauge: str, value: float) -> None:
        add_to_mean(self._gauges[gauge], value)

    def goal_history(self, row: int) -> GoalHistory:
        return cast(GoalRecorder, cast(GymnasiumLoop, self.first_env).envs[row])

    def count_update(self, count: int = 1) -> None:
        accumulate(self._updates, count)

    def steps(self) -> int:
        return self._arena.attempt_steps()

    def budget_used(self) -> float:
        return self._start.budget_used()

    def pause_requested(self) -> bool:
        return bool(self._arena.clock.cells[PAUSE])

    def should_stop(self) -> bool:
        self._counters[_HEARTBEAT] += 1
        return bool(self._flags[_STOP]) or (self._keeps_time and self._arena.seconds_left() <= 0)

    def on_finish(self, callback: Callable[[], None]) -> None:
        self.finishers.append(callback)

    def advance(self) -> Progress:
        """Read how far the schedules are, and bring the learning rates and the scales up to that."""
        progress = self.mode.progress(self._arena, self._learner)
        self.scales.advance(progress.steps - self._arena.elsewhere.steps)
        progress = self._start.since(progress)
        used = self.budget_used()
        for parameters in self._parameters.values():
            parameters.advance(progress.steps, used)
        return progress
