"""One process's hold on the arena: the `Context`, `Parameters` and `Target` that algorithms are given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from hogwild.interfaces import Channel, Floats, Parameters, Progress
from hogwild.kernels.atomics import fetch_add
from hogwild.kernels.optimizers import blend
from hogwild.nets.backends import make_network
from hogwild.nets.layout import aligned
from hogwild.nets.optimizers import Optimizer
from hogwild.runtime.arena import STALENESS_BINS, Arena, Counter, Flag, now
from hogwild.runtime.naps import Napper

_UPDATES, _DROPPED = int(Counter.UPDATES), int(Counter.DROPPED)


class SharedParameters:
    """Hogwild (Niu et al. 2011): read the shared weights, compute, and add the step, all with no lock.

    The gradient is computed on a private copy. Weights that changed between the forward and the backward
    pass would give the gradient of no function at all.
    """

    def __init__(self, arena: Arena, name: str, learner: int) -> None:
        block, settings, arrays = arena.plan.blueprint.blocks[name], arena.plan.settings, arena.arrays
        assert block.optimizer, f"the block {name} declares no optimizer"
        self.shared = arrays[f"weights/{name}"]
        self._private = aligned(len(self.shared))
        self.network = make_network(settings.backend, block.shape, self._private)
        self.optimizer = Optimizer(block.optimizer, self.shared, arrays[f"optimizer/{name}"], learner)
        self._own_steps = arrays[f"optimizer_steps/{name}"][learner].data
        self._version_cell = arrays[f"version/{name}"]
        self._version = self._version_cell.data
        self._counters, self._staleness = arena.counters[learner].data, arrays["staleness"][learner].data
        self._counted = block.counted
        self._max_staleness = math.inf if settings.max_staleness is None else settings.max_staleness
        self.pull()

    @property
    def version(self) -> int:
        return self._version[0]

    def pull(self) -> None:
        self._pulled = self._version[0]
        blend(self._private, self.shared, 1.0)

    def apply(self, gradient: Floats, counted: bool = True) -> int | None:
        staleness, counted = self._version[0] - self._pulled, counted and self._counted
        self._staleness[staleness if staleness < STALENESS_BINS else -1] += counted
        if staleness > self._max_staleness:
            self._counters[_DROPPED] += counted
            return None
        count = self._own_steps[0] + 1
        self.optimizer.step(gradient, count)
        self._own_steps[0] = count
        self._counters[_UPDATES] += counted
        self._pulled += 1  # Staleness counts only the updates of others.
        return fetch_add(self._version_cell, 1) + 1


class SharedTarget:
    def __init__(self, arena: Arena, name: str) -> None:
        self._shared = arena.arrays[f"weights/{name}"]
        shape = arena.plan.blueprint.blocks[name].shape
        self.network = make_network(arena.plan.settings.backend, shape, self._shared)

    def track(self, parameters: Parameters, tau: float) -> None:
        blend(self._shared, parameters.shared, tau)


class ArenaContext:
    def __init__(self, arena: Arena, learner: int, pause: Callable[[], object] | None = None) -> None:
        """`pause` is what waiting does. In serial mode, where a nap would change nothing, it runs the helpers."""
        self.finishers: list[Callable[[], None]] = []
        self._pause = pause or Napper().nap
        self._counters = arena.counters[learner].data
        self.role, self.rank = arena.plan.learners[learner]
        self.task = arena.plan.task
        self._arena, self._learner = arena, learner
        settings = arena.plan.settings
        self._retry_every = None if settings.target_score is None else settings.retry_every
        self._attempt = self._earlier_episodes = 0
        self._parameters: dict[str, SharedParameters] = {}
        self._gauges = arena.arrays["gauges"][learner].data  # A sum and a count for each.
        self._gauge_index = {name: 2 * i for i, name in enumerate(arena.plan.blueprint.gauges)}

    def seed(self, purpose: str) -> int:
        return self._arena.plan.seed(self.role, self.rank, purpose)

    def parameters(self, block: str) -> SharedParameters:
        if block not in self._parameters:
            self._parameters[block] = SharedParameters(self._arena, block, self._learner)
        return self._parameters[block]

    def target(self, block: str) -> SharedTarget:
        return SharedTarget(self._arena, block)

    def array(self, name: str) -> NDArray[Any]:
        return self._arena.array(name)

    def channel(self, queue: str, worker: int) -> Channel:
        return self._arena.channel(queue, worker)

    def record(self, gauge: str, value: float) -> None:
        index = self._gauge_index[gauge]
        self._gauges[index] += value
        self._gauges[index + 1] += 1

    def count_update(self) -> None:
        self._counters[_UPDATES] += 1

    def steps(self) -> int:
        return self._arena.steps()

    def mean_score(self) -> float:
        return float(self._arena.arrays["mean_score"][0])

    def wait(self) -> bool:
        if self._arena.flags[Flag.STOP]:
            return False
        began = now()
        self._pause()
        self._counters[Counter.WAITING] += now() - began
        return True

    def on_finish(self, callback: Callable[[], None]) -> None:
        self.finishers.append(callback)

    def advance(self) -> Progress:
        """Read how far the schedules are, and bring the learning rates up to that."""
        progress = self._arena.progress()
        if self._retry_every:
            attempt, steps = divmod(progress.steps, self._retry_every)
            if attempt > self._attempt:
                self._attempt, self._earlier_episodes = attempt, progress.episodes
            progress = Progress(steps, progress.episodes - self._earlier_episodes)
        for parameters in self._parameters.values():
            parameters.optimizer.advance(progress.steps)
        return progress
