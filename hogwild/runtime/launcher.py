"""One run, from its plan to its summary."""

from __future__ import annotations

import os
import signal
import traceback
from typing import Any, NamedTuple

import cloudpickle

from hogwild.errors import InputError, TrainingError
from hogwild.kernels import jit
from hogwild.runs import checkpoints, curve, logs
from hogwild.runs.folder import RunFolder, write_atomically, write_json
from hogwild.runtime import signals
from hogwild.runtime.arena import Arena, Flag
from hogwild.runtime.display import say
from hogwild.runtime.plan import Plan
from hogwild.runtime.scores import ScoreCollector
from hogwild.runtime.serial import run_serially
from hogwild.runtime.summary import summarize
from hogwild.runtime.supervisor import Supervisor


class Outcome(NamedTuple):
    folder: RunFolder
    summary: dict[str, Any]
    signal: int | None  # The one that interrupted the run.
    failure: Exception | None


def launch(plan: Plan, out: str | os.PathLike[str] | None, quiet: bool, began: float) -> Outcome:
    """Train, and leave a whole run folder however the run ends."""
    settings = plan.settings
    pickled = b"" if settings.serial else _pickle(plan)
    arena = Arena(plan)
    training_here = False

    def abort() -> None:
        # A stuck worker can be killed, but a stuck serial run has to be broken out of, by a second signal.
        if training_here and arena.flags[Flag.ABORT]:
            raise KeyboardInterrupt
        arena.flags[Flag.ABORT] = arena.flags[Flag.STOP] = 1

    with signals.catching(abort) as received:
        folder = RunFolder.create(out, settings)
        logs.start(folder)
        if not quiet:
            say(_announcement(plan, folder))
        failure: Exception | None = None
        error = None
        try:
            _prepare_kernels(arena, quiet)
            if not received and settings.serial:
                training_here = True
                run_serially(arena, folder, quiet)
            elif not received:
                Supervisor(arena, folder).run(pickled, quiet)
        except KeyboardInterrupt:
            received.append(signal.SIGINT)
        except TrainingError as failed:
            failure, error = failed, str(failed)
        except Exception as failed:
            failure, error = failed, traceback.format_exc().rstrip()
        training_here = False
        summary = _finish(arena, folder, began, bool(received), error)
    return Outcome(folder, summary, received[0] if received else None, failure)


def _pickle(plan: Plan) -> bytes:
    try:
        return bytes(cloudpickle.dumps(plan))
    except Exception as error:
        raise InputError(
            f"{plan.settings.env} cannot be sent to other processes: {error}. "
            "Create what it needs inside the function, or train with serial=True."
        ) from error


def _announcement(plan: Plan, folder: RunFolder) -> str:
    settings = plan.settings
    workers = f"{settings.workers} {'serial ' * settings.serial}worker{'s' * (settings.workers > 1)}"
    helpers = (f", {role.count} {name}{'s' * (role.count > 1)}" for name, role in plan.blueprint.roles.items())
    target = "no target" if settings.target_score is None else f"target {settings.target_score:g}"
    return (
        f"{settings.algo} on {settings.env}: {workers}{''.join(helpers)}, {settings.backend} back end, {target}, "
        f"seed {settings.seed}\nRun folder: {folder.path}"
    )


def _prepare_kernels(arena: Arena, quiet: bool) -> None:
    """Compile here, once, rather than in every child. Once they are cached, only serial mode needs them."""
    kernels = arena.plan.blueprint.kernels
    cached = jit.is_cached(kernels)
    if not cached and not quiet:
        say("Compiling the kernels. Later runs reuse them." if jit.cache_folder() else "Compiling the kernels.")
    if not cached or arena.plan.settings.serial:
        for _ in jit.load_stepwise(kernels):
            if arena.flags[Flag.ABORT]:
                break


def _finish(arena: Arena, folder: RunFolder, began: float, interrupted: bool, error: str | None) -> dict[str, Any]:
    arena.flags[Flag.STOPPED] = 1
    checkpoints.save_state(folder, arena.state())
    write_json(folder.processes, [])
    leftovers = ScoreCollector(arena, folder)
    if leftovers.unread:  # The monitor died.
        jit.load(())
        leftovers.flush()
    episodes = logs.read_episodes(folder)
    summary = summarize(arena, folder, episodes["score"], began, interrupted, error)
    try:
        write_atomically(folder.curve, curve.draw(episodes, summary))
    finally:
        write_json(folder.summary, summary)  # Last, so that a folder that has it is whole.
    return summary
