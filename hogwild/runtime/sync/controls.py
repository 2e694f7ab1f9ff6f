"""What lock-free updates are compared with: a lock, a barrier, no sharing, and a set delay."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hogwild.interfaces import Floats, Parameters
from hogwild.kernels.atomics import compare_and_swap, fetch_add
from hogwild.nets.layout import aligned
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.waiting import Waiter
from hogwild.runtime.sync.parameters import Arrays, SharedParameters
from hogwild.tape import in_python, unless

_LEFT = 1 << 32  # A barrier's cell counts those who have left in its high half, and arrivals in its low one.


class Lock:
    """One for the whole run. Its cell names the holder, and a run that is cut short waits for it no longer."""

    def __init__(self, arena: Arena, learner: int, waiter: Waiter, refresh: Sequence[Parameters]) -> None:
        self._cell, self._holder = arena.arrays["lock"], arena.arrays["lock"].data
        self._me, self._waiter, self._refresh = learner + 1, waiter, refresh

    def _take(self) -> bool:
        return not self._holder[0] and compare_and_swap(self._cell, 0, self._me)

    @in_python
    def _wait(self) -> None:
        self._waiter.spin_until(self._take, Flag.ABORT)

    def __enter__(self) -> None:
        unless(compare_and_swap(self._cell, 0, self._me), self._wait)
        for parameters in self._refresh:
            parameters.pull()

    def __exit__(self, *error: object) -> None:
        compare_and_swap(self._cell, self._me, 0)


class AveragedParameters(SharedParameters):
    """Each worker posts its gradient and waits. The last to arrive takes one step with their mean."""

    def __init__(self, arena: Arena, name: str, learner: int, waiter: Waiter) -> None:
        super().__init__(arena, arena.arrays, name, learner, owner=0)  # Averaged gradients go to one optimizer.
        self._gradients, self._barrier = arena.arrays[f"gradients/{name}"], arena.arrays[f"barrier/{name}"]
        self._rounds = arena.arrays[f"rounds/{name}"][:, 0]  # The step that each worker's gradient is for.
        self._mean = aligned(len(self.shared))
        self._rank, self._flags, self._waiter = learner, arena.flags, waiter
        self._serial = arena.plan.settings.serial

    def advance(self, steps: int, budget_used: float = 0.0) -> None:
        super().advance(steps, budget_used)
        # In serial mode no worker can wait. They take a step each, and then collect the result here.
        if self._serial and self._pulled != self.version:
            self.pull()

    @in_python
    def apply(self, gradient: Floats, counted: bool = True) -> int:
        if self._flags[Flag.STOP]:
            return 0
        version = self.version
        assert self._rounds[self._rank] <= version, "a worker posted two gradients for one step"
        self._admit(version, self._pulled, math.inf, counted)
        self._gradients[self._rank, : len(gradient)], self._rounds[self._rank] = gradient, version + 1
        number = self._arrive(1)
        if not number and not self._serial:
            self._waiter.spin_until(lambda: fetch_add(self._version[None], 0) > version, Flag.STOP)
        self.pull()
        return number

    def leave(self) -> None:
        """Let the others go on without this worker, whose share of the budget is spent."""
        if not self._flags[Flag.STOP]:
            self._arrive(_LEFT)

    def _arrive(self, amount: int) -> int:
        left, arrived = divmod(fetch_add(self._barrier, amount) + amount, _LEFT)
        if not arrived or left + arrived < len(self._rounds):
            return 0
        posted = self._gradients[:, : len(self._mean)]
        np.add.reduce(posted[self._rounds > self.version] if left else posted, out=self._mean)
        self._mean /= arrived
        fetch_add(self._barrier, -arrived)
        self._step(self._mean)
        return int(self._number)


class DelayedParameters(SharedParameters):
    """For serial mode. A gradient lands only when `gradient_delay` later ones have been computed."""

    def __init__(self, arena: Arena, name: str, learner: int) -> None:
        super().__init__(arena, arena.arrays, name, learner)
        self._delay, self._waiting = arena.plan.settings.gradient_delay or 0, arena.in_flight[name]

    @in_python
    def apply(self, gradient: Floats, counted: bool = True) -> int:
        """What it returns, and `dropped`, are of the gradient that lands now."""
        update = self._in_flight(gradient.copy(), counted)
        if self._rule or update.sample:  # The next pull overwrites what it read.
            update = update._replace(read=update.read.copy())
        self._waiting.append((self, update))
        if len(self._waiting) <= self._delay:
            return 0
        owner, update = self._waiting.popleft()
        owner._land(update)
        self.dropped[()] = owner.dropped
        return int(owner._number)


def release_lock(arena: Arena, learner: int) -> None:
    """Free the lock if this learner died with it."""
    lock = arena.arrays["lock"]
    if lock[0] == learner + 1:
        lock[0] = 0


def reset_barriers(arena: Arena, learner: int) -> None:
    """Begin every barrier anew, if this learner died with work left. No worker may be at one."""
    if arena.flags[Flag.STOP] or arena.counters[learner, Counter.DONE]:
        return
    for name, array in arena.arrays.items():
        if name.startswith("rounds/"):
            array[:] = 0
        elif name.startswith("barrier/"):
            array[:] = int(arena.total(Counter.DONE)) * _LEFT


def private_arrays(arena: Arena, learner: int) -> Arrays:
    """The arena with a copy in place of all that is learned. Worker 0 keeps the originals, which are evaluated."""
    arrays = dict(arena.arrays)
    for name, array in arena.learned().items() if learner else ():
        if name.startswith("optimizer/"):
            array = array[learner % len(array)][None]
        arrays[name] = aligned(*array.shape) if array.dtype == np.float32 else np.empty_like(array)
        arrays[name][:] = array
    return arrays
