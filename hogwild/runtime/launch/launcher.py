"""One run, from its plan to its summary."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hogwild.config.prototypes import Prototype
from hogwild.errors import InputError, StorageError, TrainingError
from hogwild.evaluation import diagnosis
from hogwild.kernels import jit
from hogwild.runs import checkpoints, curve, episode_info, logs
from hogwild.runs.folder import RunFolder, write_atomically, write_json
from hogwild.runtime.launch import child, profiling, signals, starting, switching, viewers
from hogwild.runtime.launch.callbacks import Callback, Relay
from hogwild.runtime.launch.compiling import compile_missing
from hogwild.runtime.launch.faults import Faults, out_of_memory
from hogwild.runtime.launch.multiprocessing_internals import start_resource_tracker
from hogwild.runtime.launch.serial import run_serially
from hogwild.runtime.launch.summary import summarize, versions
from hogwild.runtime.launch.supervisor import Listing, Supervisor
from hogwild.runtime.monitor.display import say
from hogwild.runtime.monitor.scores import WINDOW, ScoreCollector
from hogwild.runtime.plan import explaining, limits, warm_start
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.shared import samples, state
from hogwild.runtime.shared.arena import SCORES, Arena, Flag


class Outcome(NamedTuple):
    folder: RunFolder
    summary: dict[str, Any]
    signal: int | None  # The one that interrupted the run.
    failure: BaseException | None


def launch(
    plan: Plan, out: str | os.PathLike[str] | None, quiet: bool, began: float, callback: Callback | None = None
) -> Outcome:
    """Train from the start."""

    @contextlib.contextmanager
    def new_folder() -> Iterator[RunFolder]:
        folder = plan.create_folder(out)
        with folder.held():
            yield folder

    arena, pickled = prepare(plan)
    warm_start.fill(arena.arrays, plan, plan.brought)
    return run_to_end(arena, pickled, new_folder(), quiet, began, callback)


def prepare(plan: Plan) -> tuple[Arena, Prototype]:
    """The arena, and the plan as the children get it."""
    starting.fill_standard_streams()
    plan.topology.check(plan.settings)
    if plan.settings.simulated_clock and not plan.profile:
        plan = dataclasses.replace(plan, profile=profiling.measure(plan, _run_for_profile))
    alone = plan.settings.serial and not plan.settings.watched
    if not alone:
        limits.check_processes(plan)
        start_resource_tracker()  # Early, so that its interpreter does not take a core from the fork server.
    try:
        pickled = Prototype(None if alone else plan, portable=True)
    except Exception as error:
        raise InputError(
            f"{plan.settings.env} cannot be sent to other processes: {error}. "
            "Create what it needs inside the function, or train with serial=True"
            + (" and no simulated_clock, whose profile takes real workers." if plan.profiling else ".")
        ) from error
    try:
        return Arena(plan), pickled
    except (MemoryError, OSError) as error:
        raise InputError(out_of_memory(error) or f"Cannot make the run's shared memory: {error}.") from error


def _run_for_profile(plan: Plan) -> Arena:
    arena, pickled = prepare(plan)
    with tempfile.TemporaryDirectory(prefix="hogwild-") as out:
        folder = contextlib.nullcontext(plan.create_folder(out))
        outcome = run_to_end(arena, pickled, folder, True, 0.0, None)
    if outcome.signal:
        raise KeyboardInterrupt
    if outcome.failure:
        raise TrainingError(f"The real run that measures the simulated clock's profile failed. {outcome.failure}")
    return arena


def run_to_end(
    arena: Arena,
    pickled: Prototype,
    opening: contextlib.AbstractContextManager[RunFolder],
    quiet: bool,
    began: float,
    callback: Callback | None,
) -> Outcome:
    """Train, and leave a whole run folder however the run ends. No signal interrupts `opening`."""
    training_here, relay, first_step = False, None, None
    skipped: set[str] = set()

    def abort() -> None:
        # A stuck worker can be killed, but a stuck serial run or callback has to be broken out of, by a second signal.
        if (training_here or (relay and relay.calling)) and arena.flags[Flag.ABORT]:
            raise KeyboardInterrupt
        arena.flags[Flag.ABORT] = arena.flags[Flag.STOP] = 1

    def is_called_off() -> bool:
        return bool(received or (relay and relay.error))

    with signals.catching(abort) as received, opening as folder:
        if not quiet:
            say(f"{explaining.headline(arena.plan)}\nRun folder: {folder.path}")
        plan = arena.plan
        faults = Faults(plan.settings.restart, partial(logs.append_fault, folder), plan.given, plan.redacted)
        relay = Relay(callback, arena, folder)
        failure: BaseException | None = None
        error = None
        try:
            logs.start(folder)
            if arena.plan.profile:
                write_atomically(folder.profile, arena.plan.profile.as_bytes())
            state.save(arena, folder)  # So that there is one whenever the run dies.
            while _prepare_kernels(arena, quiet) and not received:
                if not plan.settings.serial:
                    _start_server(arena.plan)
                orders = child.make_orders(pickled, arena, folder, quiet)
                switcher = switching.Switcher(arena, folder, prepare, skipped, quiet)
                surviving = switcher.surviving_a_remedy(is_called_off)
                with surviving, viewers.present(arena, orders) as listed, relay.relaying() as tell:
                    training_here, poll = plan.settings.serial, partial(_poll, arena, tell, switcher)
                    if plan.settings.serial:
                        run_serially(arena, folder, quiet, poll)
                    else:
                        Supervisor(arena, faults, orders, poll, partial(_list_processes, folder, listed)).run()
                training_here, first_step = False, first_step or arena.first_step()
                if not arena.flags[Flag.LEAVING] or arena.flags[Flag.ABORT]:
                    break
                left, (arena, pickled, folder, message) = arena, switcher.switch()
                relay = Relay(callback, arena, folder)
                left.memory.release()
                switching.commit(arena, folder)
                if message and not quiet:
                    say(message)
        except KeyboardInterrupt:
            received.append(signal.SIGINT)
        except (TrainingError, StorageError, InputError) as failed:
            failure, error = TrainingError(str(failed)), str(failed)
        except (Exception, SystemExit) as failed:
            lack = out_of_memory(failed)
            failure, error = (TrainingError(lack), lack) if lack else (failed, traceback.format_exc().rstrip())
        training_here = False
        if relay.error and not failure:
            failure, error = _blame_callback(relay, arena, folder)
        startup = None if (first_step := first_step or arena.first_step()) is None else first_step - began
        summary = _finish(arena, folder, startup, bool(received), error, faults)
    if summary["error"] and not failure:
        failure = TrainingError(summary["error"])
    return Outcome(folder.of_attempt(None), summary, received[0] if received else None, failure)


def _blame_callback(relay: Relay, arena: Arena, folder: RunFolder) -> tuple[BaseException, str | None]:
    """Return what to raise, and the run's error. A run that was solved or complete by then has none."""
    assert relay.error
    solved = checkpoints.solves(checkpoints.best_evaluation(folder), arena.plan.settings.target_score)
    if not (solved or relay.failed_after_the_end):
        return relay.error, "".join(traceback.format_exception(relay.error)).rstrip()
    if isinstance(relay.error, SystemExit):
        return relay.error, None
    verdict = "solved its task" if solved else "finished"
    failure = TrainingError(f"The callback raised {relay.error!r}, after the run in {folder.path} had {verdict}.")
    failure.__cause__ = relay.error
    return failure, None


def _list_processes(folder: RunFolder, others: Mapping[str, int], supervised: Listing) -> None:
    listed = ({"role": role, "rank": 0, "pid": pid} for role, pid in others.items())
    write_json(folder.processes, [*supervised, *listed])


def _prepare_kernels(arena: Arena, quiet: bool) -> bool:
    """Compile here, once, rather than in every child, and return False if that was cut short.

    Once they are cached, only serial mode needs them.
    """
    plan = arena.plan
    compile_missing(plan.blueprint.kernels, [plan.make_env], quiet, lambda: arena.flags[Flag.ABORT])
    if plan.settings.serial and not arena.flags[Flag.ABORT]:
        jit.load(plan.blueprint.kernels)
    return not arena.flags[Flag.ABORT]


def _start_server(plan: Plan) -> None:
    """Start the fork server. While it loads the kernels on one core, look up the versions on another."""
    starting.start_server([plan])
    versions()


def _poll(arena: Arena, relay: Callable[[], None], switcher: switching.Switcher) -> None:
    relay()
    switcher.poll()
    if arena.flags[Flag.STOPPED] and not arena.flags[Flag.ABORT]:
        curve.preload()  # The workers have left their cores, and the monitor has yet to finish.


def _finish(
    arena: Arena, folder: RunFolder, startup: float | None, interrupted: bool, error: str | None, faults: Faults
) -> dict[str, Any]:
    """Each file is tried, since a disk with no room for one may have it for the next."""
    problems: list[str] = []

    @contextlib.contextmanager
    def trying() -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            problems.append(str(problem))

    arena.flags[Flag.STOPPED] = 1
    with trying():
        if arena.depth(SCORES):  # The monitor died.
            jit.load(())
        ScoreCollector(arena, folder).flush()
    with trying():
        state.save(arena, folder)
    with trying():
        folder.remove_partial_files()
        write_json(folder.processes, [])
    episodes, count = dict.fromkeys(logs.Episode._fields, np.zeros(0)), 0
    with trying():
        episodes, count = logs.sample_episodes(folder), state.count_episodes(arena, folder).rows
    summary = summarize(
        arena, folder, episodes["score"], count, startup, interrupted, error or next(iter(problems), None)
    )
    for node in logs.read_nodes(folder):
        faults.causes.update(node["faults"] if node["resumes"] == summary["resumes"] else {})
    summary["faults"] = dict(faults.causes)
    with trying(), contextlib.suppress(ValueError):  # A power cut can leave a line that is no JSON.
        if info := episode_info.means(logs.recent_infos(folder, WINDOW)):
            summary["info"] = info
        metrics = [line for line in logs.last_metrics(folder) if line.get("attempt", 1) == (folder.attempt or 1)]
        own = samples.ScoreSample(arena.arrays, samples.EPISODES).rows() if arena.plan.attempts.made else None
        summary["diagnosis"] = diagnosis.diagnose(arena.plan, summary, episodes, metrics, own)
    with trying():
        write_atomically(folder.curve, curve.draw(episodes, summary))
    with trying():
        told = {"error": summary["error"] and arena.plan.redacted(summary["error"])}
        write_json(folder.summary, summary | told)  # Last, so that a folder that has it is whole.
    return summary | {"status": "failed", "error": error or problems[0]} if problems else summary
