"""The processes that show and record the policy as it trains. They only read the arena, and the run needs neither."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import multiprocessing
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from hogwild.envs.making.randomness import seeded_globals
from hogwild.evaluation.playing import as_played
from hogwild.interfaces import Actor
from hogwild.nets.backends import one_thread
from hogwild.runs import checkpoints, logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.launch import child, starting
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import machine
from hogwild.runtime.shared.arena import Arena, Flag
from hogwild.runtime.shared.clock import now
from hogwild.watching import video
from hogwild.watching.stage import Frame, Stage
from hogwild.watching.window import Window

_SLEEP = 0.02
_PATIENCE = 60.0  # Seconds for which the launcher waits for the next frame.
Job = Callable[[Arena, RunFolder, Stage, Any], None]


def _view(arena: Arena, folder: RunFolder, stage: Stage, frames: Any) -> None:
    """Each episode has the weights of the moment when it begins."""
    with contextlib.closing(Window(stage)) as window:
        while True:
            frames.value += 1
            last = f", last score {stage.scores.values[-1]:.1f}" if stage.scores else ""
            title = f"{arena.plan.settings.env} after {arena.steps():,} steps{last}"
            if not window.show(arena.plan.actor(arena.policy_weights()), title):
                return


def _record(arena: Arena, folder: RunFolder, stage: Stage, frames: Any) -> None:
    settings = arena.plan.settings.video
    assert settings.every_steps

    def film(actor: Actor) -> Iterator[Frame]:
        for _ in itertools.islice(stage.play(actor), settings.max_steps):
            frames.value += 1
            yield stage.frame()

    recorded = arena.plan.attempts.switched_at // settings.every_steps
    while not arena.flags[Flag.EVALUATED]:
        if not arena.flags[Flag.STOP] and arena.steps() // settings.every_steps > recorded:
            actor, steps = arena.plan.actor(arena.policy_weights()), arena.steps()
            video.write(folder.videos / f"step-{steps:012d}.{settings.format}", film(actor), stage.rate)
            recorded = steps // settings.every_steps
        time.sleep(_SLEEP)
    if arena.flags[Flag.LEAVING]:
        return
    saved = checkpoints.read_policy(folder)
    best = as_played(arena.plan.actor(saved.arrays), saved.about["deterministic"])
    video.write(folder.videos / f"best.{settings.format}", film(best), stage.rate)


def _die_with_launcher() -> None:
    launcher: Any = multiprocessing.parent_process()
    launcher.join()
    os._exit(1)


def _main(role: str, job: Job, orders: child.Orders, frames: Any) -> None:
    """Signals stay blocked, as they were at its start: it is the launcher that ends it."""
    threading.Thread(target=_die_with_launcher, daemon=True).start()
    plan = None
    try:
        arena = child.settle(orders)
        plan, seed = arena.plan, arena.plan.seed(role, 0, "environment")
        with (
            one_thread(plan.settings.backend),
            seeded_globals(seed),
            contextlib.closing(Stage(plan.for_viewer(int(job is _record)), seed, frames_only=job is _record)) as stage,
        ):
            for _ in range(1 + (len(plan.learners) > machine.usable_cores())):  # Behind workers that stepped back.
                child.step_back()
            job(arena, orders.folder, stage, frames)
    except Exception as error:
        say(f"The {role} has failed, which does the run no harm: {error}")
        with contextlib.suppress(OSError):
            text = f"The {role} failed:\n{traceback.format_exc().rstrip()}"
            logs.append_fault(orders.folder, plan.redacted(text) if plan else text)


def _start(role: str, job: Job, orders: child.Orders, context: Any) -> tuple[Any, Any]:
    """The process, and its count of frames."""
    frames = context.RawValue("q")
    process = context.Process(target=_main, args=(role, job, orders, frames), name=role)
    process.start()
    return process, frames


def _wait(arena: Arena, process: Any, frames: Any, until: float = math.inf) -> None:
    """For it to end, or to count so many frames."""
    seen, deadline = -1, math.inf
    while process.is_alive() and frames.value < until and not arena.flags[Flag.ABORT]:
        if frames.value != seen:
            seen, deadline = frames.value, now() + _PATIENCE
        elif now() > deadline:
            return say(f"The {process.name} has drawn nothing for {_PATIENCE:g} s, so the run is not waiting for it.")
        process.join(_SLEEP)


@contextlib.contextmanager
def present(arena: Arena, orders: child.Orders) -> Iterator[dict[str, int]]:
    """Gives the ids of those that the settings ask for, by role. At the end, it waits for the last video."""
    settings, started, frames = arena.plan.settings, {}, {}
    wanted = {"viewer": (_view, settings.render), "recorder": (_record, settings.video.every_steps)}
    try:
        for role, (job, asked) in wanted.items():
            if asked:
                started[role], frames[role] = starting.started(arena.plan, functools.partial(_start, role, job, orders))
        if "viewer" in started:  # Or a short run would be over before there was anything to see.
            _wait(arena, started["viewer"], frames["viewer"], until=1)
        yield {role: process.pid for role, process in started.items()}
        arena.flags[Flag.EVALUATED] = 1
        if "recorder" in started:
            _wait(arena, started["recorder"], frames["recorder"])
    finally:
        for process in started.values():
            process.kill()
            process.join()
