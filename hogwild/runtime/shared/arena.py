"""The shared memory of a run: networks, optimizer state, counters, channels and flags."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.envs.compiled import catalog
from hogwild.envs.making.factory import Simulator
from hogwild.evaluation import players
from hogwild.evaluation.scores import PLAYED_CELLS
from hogwild.interfaces import Floats, Progress
from hogwild.kernels.atomics import compare_and_swap, fetch_add
from hogwild.nets import layout, optimizers
from hogwild.roles import Queue, Totals
from hogwild.runs import episode_info
from hogwild.runs.logs import STALENESS_BINS as STALENESS_BINS
from hogwild.runs.logs import Episode, Tally
from hogwild.runtime.plan.attempts import Spent
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.profile import MOST_EVENTS, events
from hogwild.runtime.plan.topology import Shapes
from hogwild.runtime.shared import clock, samples
from hogwild.runtime.shared.channels import Ring, Stack
from hogwild.runtime.shared.pacing import Recorder, SimulatedClock
from hogwild.shared_bytes import SharedBytes

SCORES = "scores"  # The queue of finished episodes that every run has.
OUTCOMES = "evaluation outcomes"  # The queue of the episodes that workers have played for the monitor.
_IN_JOURNAL = 1000, 100_000  # The least and the most episodes that it has room for.
_LINE = layout.CACHE_LINE // 8  # In 8-byte numbers.


class Counter(IntEnum):
    """The columns of a process's row of counters, which only that process writes."""

    STEPS = 0
    UPDATES = 1
    DROPPED = 2  # Gradients that were too stale to apply.
    PID = 3  # Set once the process is ready to start.
    FIRST_STEP = 4  # By the run's clock, as is the next.
    LAST_STEP = 5
    CPU = 6  # This and the following are in seconds.
    ENVIRONMENT = 7
    ACTING = 8
    LEARNING = 9
    WAITING = 10
    SCREENING = 11  # The part of the monitor's CPU time that screening took.
    CONFIRMING = 12  # The part of any process's CPU time that other evaluation took.
    DONE = 13  # 1 once a learner has finished.
    PAUSED = 14  # The number of the latest pause that it has stopped for.
    PAUSED_CPU = 15  # What waiting for their ends has cost, which CPU leaves out.
    HEARTBEAT = 16  # Rises whenever it shows a sign of life.
    CLAIMED = 17  # Its steps, and those of the budget that it has yet to take.
    ALIVE = 18  # Its process id, from before it makes its environments until it has closed them.
    RESTARTS = 19  # The launcher writes this one, between the process's lives.
    PLAYED = 20  # Rises with each step that a worker takes for a shared evaluation.
    STANDING_BY = 21  # 1 once a worker that has finished stays only to share in the last evaluation.
    JOURNALLED = 22  # The episodes that the monitor has added to full evaluations.


class Flag(IntEnum):
    """Each goes from 0 to 1 and stays, so any process may raise it."""

    GO = 0  # Every process is ready.
    STOP = 1  # Learners are to stop.
    STOPPED = 2  # They have, and the monitor may finish.
    ABORT = 3  # Finish with no more evaluation.
    WEIGHED = 4  # The learners' memory has been read for the last time, so they may exit.
    EVALUATED = 5  # The monitor has finished evaluating, so the best policy is final.
    CALLED_OFF = 6  # It was the callback that stopped the run.
    LEAVING = 7  # The run goes on after these processes, so they choose a policy but do not report on it.


def _workers_play(plan: Plan) -> bool:
    """Return whether any worker plays episodes for the monitor: to help it, or because it has no environment."""
    return not plan.settings.eval.own_env or (plan.topology.is_local and players.help_at_the_end(plan, plan.make_env))


def _queues(plan: Plan) -> dict[str, Queue]:
    # A record has the numbers of the evaluation and of the episode, and then the episode.
    outcomes = {OUTCOMES: Queue(2 + PLAYED_CELLS, 64)} if _workers_play(plan) else {}
    info = 0 if plan.make_env.simulator is Simulator.COMPILED else episode_info.CELLS  # That one gives no info.
    return {SCORES: Queue(len(Episode._fields) + info, 1024), **outcomes, **plan.blueprint.queues}


def _shapes(plan: Plan) -> Shapes:
    blueprint, learners = plan.blueprint, len(plan.learners)
    # Rows are whole cache lines, so that one process's writes do not slow down another's.
    shapes = {
        "flags": ((_LINE,), "int64"),
        "claimed_steps": ((1,), "int64"),
        "episodes": ((1,), "int64"),
        "mean_score": ((1,), "float64"),
        "longest_episode": ((1,), "int64"),  # Of those that have ended in training.
        "failed_confirmations": ((1,), "int64"),
        "recent_scores": ((2,), "float64"),  # The means of the latest episodes in training, and in screening.
        "prefers_sampling": ((1,), "int64"),  # 1 while the latest weights do better when their actions are drawn.
        "solved_at": ((1,), "int64"),  # The steps of the snapshot that solved the task, and 0 until one has.
        "logged": ((len(Tally._fields),), "int64"),  # How far episodes.csv has been counted.
        "peak_memory": ((1,), "int64"),
        "clock": ((clock.CELLS,), "float64"),
        "saved_at": ((1,), "float64"),
        "lock": ((1,), "int64"),
        "counters": ((learners + len(plan.topology.roles) + 1, 2 * _LINE), "float64"),
        "gauges": ((learners, _LINE * math.ceil(2 * len(blueprint.gauges) / _LINE)), "float64"),
        "staleness": ((learners, STALENESS_BINS), "int64"),
    }
    for name, block in blueprint.blocks.items():
        size = layout.size(block.shape)
        shapes[f"weights/{name}"] = ((size,), "float32")
        if block.copy_of:
            shapes[f"moves/{name}"] = ((1,), "int64")
        if block.optimizer and block.counted and plan.settings.probe_every:
            shapes |= {"probes": ((learners, _LINE), "float64"), f"tally/{name}": ((size,), "uint32")}
        if block.optimizer:
            shapes[f"optimizer/{name}"] = (optimizers.state_shape(block.optimizer, size, learners), "float32")
            shapes[f"optimizer_steps/{name}"] = ((learners, _LINE), "int64")
            shapes[f"version/{name}"] = ((1,), "int64")
            if plan.settings.at_barrier:
                shapes[f"gradients/{name}"] = ((learners, _padded_bytes((size,), "float32") // 4), "float32")
                shapes[f"rounds/{name}"] = ((learners, _LINE), "int64")
                shapes[f"barrier/{name}"] = ((1,), "int64")
    for name, queue in _queues(plan).items():
        shapes[f"slots/{name}"] = ((plan.channels(queue), queue.capacity, queue.width), "float64")
        shapes[f"cursors/{name}"] = ((plan.channels(queue), 2, _LINE), "int64")
    for name, array in blueprint.arrays.items():
        shapes[f"arrays/{name}"] = (array.shape, array.dtype)
    if blueprint.simulates:
        shapes["world"] = ((catalog.state_size(plan.make_env),), "float64")  # The first environment's state.
    if plan.profiling:
        shapes["timings"] = ((learners, MOST_EVENTS, 2), "float64")
    if plan.settings.remedies:
        shapes |= dict.fromkeys((samples.EPISODES, samples.SCREENINGS), (samples.SHAPE, "float64"))
    shapes |= plan.topology.shapes(blueprint)
    shapes["journal"] = ((2 * _LINE,), "float64")
    journalled = int(np.clip(plan.settings.eval.episodes, *_IN_JOURNAL))
    shapes["journal/episodes"] = ((journalled, PLAYED_CELLS), "float64")
    shapes |= {f"journal/{name}": shapes[name] for name in plan.policy_names}
    if _workers_play(plan):
        shapes["evaluation"] = ((_LINE,), "int64")
        shapes |= {f"snapshot/{name}": shapes[name] for name in plan.policy_names}
    return shapes


def _padded_bytes(shape: tuple[int, ...], dtype: str) -> int:
    return layout.CACHE_LINE * math.ceil(math.prod(shape) * np.dtype(dtype).itemsize / layout.CACHE_LINE)


class Arena:
    """Named arrays in one mapping. It has no name in the file system, so it cannot outlive its users."""

    def __init__(self, plan: Plan, memory: Any = None) -> None:
        """Allocate and initialize an arena, or with `memory`, open another process's."""
        self.plan, self.elsewhere = plan, plan.attempts.elsewhere
        shapes = _shapes(plan)
        self.memory = SharedBytes(self.size(plan)) if memory is None else memory
        raw = np.frombuffer(self.memory.view, np.uint8)
        offset = -raw.ctypes.data % layout.CACHE_LINE
        self.arrays: dict[str, NDArray[Any]] = {}
        for name, (shape, dtype) in shapes.items():
            self.arrays[name] = np.frombuffer(raw, dtype, math.prod(shape), offset).reshape(shape)
            offset += _padded_bytes(shape, dtype)
        self.flags = self.arrays["flags"].data  # A memoryview reads one number faster than an array does.
        self.counters = self.arrays["counters"]  # A row per learner, then the topology's roles', then the monitor's.
        self.workers = self.counters[: plan.settings.workers]
        self.others = plan.topology.other_machines(plan.settings, self.arrays)
        self._steps = self.workers[:, Counter.STEPS]
        blueprint = plan.blueprint
        self.in_process: dict[str, Any] = {}  # Nothing in it is shared with other processes.
        self._reports = blueprint.reports
        self._stacks = {name for name, queue in blueprint.queues.items() if queue.newest_first}
        self.clock = clock.Clock(self.arrays["clock"])
        if plan.profile:
            seed = plan.seed("launcher", 0, "clock")
            self.clock = SimulatedClock(self.arrays["clock"], plan.profile, seed, plan.settings.workers)
        # Each block's delayed gradients. Only serial mode has any, so they need not be in the mapping.
        self.in_flight: dict[str, collections.deque[Any]] = collections.defaultdict(collections.deque)
        if memory is None:
            self._initialize()

    @staticmethod
    def size(plan: Plan) -> int:
        return sum(_padded_bytes(*entry) for entry in _shapes(plan).values()) + layout.CACHE_LINE

    def _initialize(self) -> None:
        self.arrays["mean_score"][0] = self.arrays["recent_scores"][:] = math.nan
        self.arrays["saved_at"][0] = self.plan.earlier.seconds
        blocks = self.plan.blueprint.blocks
        for name, block in blocks.items():
            # The same seed gives a copy the same weights.
            seed = self.plan.seed("launcher", 0, f"weights/{block.copy_of or name}")
            if block.fill is None:
                layout.initialize(block.shape, self.arrays[f"weights/{name}"], seed)
            else:
                self.arrays[f"weights/{name}"][:] = block.fill
        if not self.plan.sitting and self.plan.brought is None:
            self.fill_initial_arrays()

    def fill_initial_arrays(self) -> None:
        for name, array in self.plan.blueprint.arrays.items():
            if array.initial:
                self.array(name)[:] = array.initial()

    def seed(self, index: int, purpose: str) -> int:
        """For this life of the process that has this row of counters."""
        return self.plan.seed(*self.plan.identity(index), purpose, int(self.counters[index, Counter.RESTARTS]))

    def pacer(self, learner: int) -> Callable[[str], None] | None:
        """Return what this learner is to call at each of a profile's events, if the run records or follows one."""
        if self.plan.profiling:
            return Recorder(self.arrays["timings"][learner], events(self.plan.blueprint)).announce
        return self.clock.announce if isinstance(self.clock, SimulatedClock) else None

    def restarts(self) -> int:
        return self.plan.earlier.restarts + int(self.counters[:, Counter.RESTARTS].sum())

    def report_totals(self, name: str) -> Totals:
        """Over the run's whole life."""
        earlier = self.plan.earlier.reports.get(name, {})
        return {
            key: total + earlier.get(key, 0) + self.arrays.get(f"reports/{name}/{key}", 0)
            for key, total in self._reports[name].totals(self).items()
        }

    def array(self, name: str) -> NDArray[Any]:
        return self.arrays[f"arrays/{name}"]

    def depth(self, queue: str) -> int:
        """The records that wait in all of a queue's channels."""
        return sum(len(self.channel(queue, index)) for index in range(len(self.arrays[f"slots/{queue}"])))

    def channel(self, queue: str, worker: int) -> Ring:
        kind = Stack if queue in self._stacks else Ring
        return kind(self.arrays[f"slots/{queue}"][worker], self.arrays[f"cursors/{queue}"][worker])

    def claim_steps(self, most: int, batch: int = 1) -> int:
        """Take up to `most` steps out of the run's budget, or a node's allowance. The claims add up to it exactly.

        Each claim but the last is of whole batches.
        """
        budget = self.others.allowance()
        if budget is None:
            return most
        cell = self.arrays["claimed_steps"]
        while (claimed := int(cell[0])) < budget:
            # Smaller claims near the end keep all the workers busy to the last.
            batches = max(1, min(most, (budget - claimed) // (2 * len(self.workers))) // batch)
            wanted = min(batches * batch, budget - claimed)
            if compare_and_swap(cell, claimed, claimed + wanted):
                return wanted
        return 0

    def may_gain_steps(self) -> bool:
        """Whether a worker that could claim none should wait for its node's allowance to rise."""
        return not self.flags[Flag.STOP] and self.others.may_allow_more(int(self.arrays["claimed_steps"][0]))

    def number_episode(self) -> int | None:
        """The number of an episode that has just ended, from 1, or None if it is past the run's budget."""
        number = fetch_add(self.arrays["episodes"], 1) + 1 + self.others.episodes()
        budget = self.plan.settings.episodes or math.inf
        if number >= budget:
            self.flags[Flag.STOP] = 1
        return number if number <= budget else None

    def steps(self) -> int:
        return int(sum(self._steps.tolist())) + self.others.steps()

    def progress(self) -> Progress:
        episodes = int(self.arrays["episodes"][0]) + self.others.episodes()
        return Progress(self.steps(), min(episodes, self.plan.settings.episodes or episodes))

    def attempt_steps(self) -> int:
        """The steps that these weights have had."""
        return self.steps() - self.elsewhere.steps

    def spent(self) -> Spent:
        return Spent(*self.progress(), self.seconds())

    def staleness(self) -> NDArray[np.int64]:
        """How many of the workers' gradients were 0, 1, 2 and more updates old."""
        histogram: NDArray[np.int64] = self.arrays["staleness"][: len(self.workers)].sum(axis=0)
        return histogram

    def total(self, counter: Counter) -> float:
        """A counter's sum over the workers."""
        return float(self.workers[:, counter].sum())

    def longest_episode(self) -> int:
        return int(self.arrays["longest_episode"][0])

    def first_step(self) -> float | None:
        return min(filter(None, self.workers[:, Counter.FIRST_STEP].tolist()), default=None)

    def seconds_trained(self) -> float:
        """Time from the first step to the latest."""
        return self.since_first_step(float(self.workers[:, Counter.LAST_STEP].max()))

    def seconds(self) -> float:
        """The run's clock: time since the first step, which stands still once the workers have stopped."""
        return self.seconds_trained() if self.flags[Flag.STOPPED] else self.since_first_step(self.clock.read())

    def since_first_step(self, moment: float) -> float:
        first = self.first_step()
        return self.plan.earlier.seconds + (0.0 if first is None else max(0.0, moment - first))

    def seconds_left(self) -> float:
        limit = self.plan.settings.seconds
        return math.inf if limit is None else limit - self.seconds()

    def policy_weights(self) -> dict[str, Floats]:
        """A private copy of the blocks and arrays that acting needs."""
        return {name: self.arrays[name].copy() for name in self.plan.policy_names}

    def learned(self) -> dict[str, NDArray[Any]]:
        """The arrays that hold what learning has built up."""
        saved = {f"arrays/{name}" for name, array in self.plan.blueprint.arrays.items() if array.saved}
        kinds = "weights/", "optimizer/", "optimizer_steps/", "version/", "samples/"
        return {name: array for name, array in self.arrays.items() if name in saved or name.startswith(kinds)}
