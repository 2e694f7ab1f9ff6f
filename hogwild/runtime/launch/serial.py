"""Serial mode: every role takes its turn in this process, so a debugger works and a seed repeats a run."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from functools import partial

from hogwild.envs.making.randomness import seeded_globals
from hogwild.nets.backends import one_thread
from hogwild.runs.folder import RunFolder
from hogwild.runtime.monitor.monitor import Monitor
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.pacing import SimulatedClock
from hogwild.runtime.worker.learners import Worker
from hogwild.runtime.worker.roles import HelperRunner


def _live(worker: Worker) -> None:
    while not worker.done:
        worker.turn()


def run_serially(arena: Arena, folder: RunFolder, quiet: bool, poll: Callable[[], None]) -> None:
    """`poll` is called after each round of turns."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(one_thread(arena.plan.settings.backend))
        stack.enter_context(seeded_globals(arena.plan.seed("launcher", 0, "globals")))
        monitor = stack.enter_context(contextlib.closing(Monitor(arena, folder, quiet)))
        helpers = [HelperRunner(arena, index) for index in range(len(arena.workers), len(arena.plan.learners))]

        def run_helpers() -> None:
            for helper in helpers:
                helper.turn()
            if arena.seconds_left() <= 0:
                arena.flags[Flag.STOP] = 1

        def do_chores() -> None:
            arena.counters[-1, Counter.CPU] = time.process_time() - began
            # Until it has nothing more to do, so that what it does depends on the steps and not on the clock.
            while monitor.turn() and (arena.seconds_left() > 0 or arena.clock.stopped):
                pass
            poll()

        simulated = arena.clock if isinstance(arena.clock, SimulatedClock) else None
        workers = [
            stack.enter_context(contextlib.closing(Worker(arena, index, pause=do_chores if simulated else run_helpers)))
            for index in range(len(arena.workers))
        ]
        arena.counters[-1, Counter.PID] = os.getpid()
        began = time.process_time() - arena.counters[-1, Counter.CPU]

        if simulated:
            simulated.run([partial(_live, worker) for worker in workers], do_chores)
        while not all(worker.done for worker in workers):
            for worker in workers:
                worker.turn()
                run_helpers()
            do_chores()

        arena.flags[Flag.STOP] = 1
        while not all(helper.done for helper in helpers):
            run_helpers()
        arena.flags[Flag.STOPPED] = 1
        while not monitor.done:
            monitor.turn()
            if workers[0].env_player:
                workers[0].env_player.turn()
        arena.counters[-1, Counter.CPU] = time.process_time() - began
