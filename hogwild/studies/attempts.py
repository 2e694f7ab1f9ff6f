"""The runs of a sweep or a search, and the place where they are made."""

from __future__ import annotations

import errno
import signal as signals
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from hogwild.errors import InputError, StorageError, TrainingError
from hogwild.runs import saved_replay
from hogwild.runs.folder import FORMAT, RunFolder, write_json
from hogwild.runtime.launch import starting
from hogwild.runtime.launch.callbacks import Callback
from hogwild.runtime.launch.compiling import compile_missing
from hogwild.runtime.launch.launcher import launch
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.plan import Plan
from hogwild.studies import crossing
from hogwild.studies.records import CIRCUMSTANCES, Run

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Interrupted(Exception):
    def __init__(self, signal: int) -> None:
        self.signal = signal


class Executor(Protocol):
    @property
    def width(self) -> int:
        """How many runs it makes at once."""

    @property
    def cores(self) -> int:
        """Of the machines on which it times runs."""

    def prepare(self, plans: Sequence[Plan], earlier: Sequence[Run]) -> None:
        """For runs of these plans, which are to be compared with the `earlier` ones."""

    def perform(self, jobs: Iterable[Callable[[], object]], most: int | None = None) -> None:
        """Do them all. Up to `most` may be under way, but one gives way to another only inside `attempt`."""

    def attempt(self, plan: Plan, place: RunFolder, callback: Callback | None = None) -> None:
        """For a job to call. It leaves a summary whatever goes wrong, or raises Interrupted."""


class LocalExecutor:
    """One run at a time, in this process, so that imports and the fork server are paid for once."""

    width = 1

    def __init__(self, quiet: bool) -> None:
        self._quiet, self.cores = quiet, machine.usable_cores()

    def prepare(self, plans: Sequence[Plan], earlier: Sequence[Run]) -> None:
        """Load what any condition needs, so that none pays for it in each of its processes."""
        wanted = [plan.blueprint.kernels for plan in plans]
        kernels = None if None in wanted else sorted({name for names in wanted for name in names or ()})
        compile_missing(kernels, [plan.make_env for plan in plans], self._quiet)
        if parallel := [plan for plan in plans if not plan.settings.serial or plan.settings.simulated_clock]:
            starting.start_server(parallel)

    def perform(self, jobs: Iterable[Callable[[], object]], most: int | None = None) -> None:
        for job in jobs:
            job()

    def attempt(self, plan: Plan, place: RunFolder, callback: Callback | None = None) -> None:
        place.clear(CIRCUMSTANCES)  # What an interruption left.
        crossing_ns = None if plan.settings.serial else crossing.nanoseconds(len(plan.learners))
        load, began, signal = machine.OtherLoad(), time.perf_counter(), None
        try:
            outcome = launch(plan, place.path, True, began, callback)
            signal = outcome.signal
        except KeyboardInterrupt:  # While a simulated clock's profile was being measured.
            raise Interrupted(signals.SIGINT) from None
        except Exception as error:
            if isinstance(error.__context__, OSError) and error.__context__.errno in _NO_ROOM:
                raise StorageError(error.__context__.errno, error.__context__.strerror, str(place.path)) from None
            note_failure(plan, place, str(error) if isinstance(error, InputError) else traceback.format_exc().rstrip())
        else:
            if cause := StorageError.cause_in(str(outcome.summary["error"])):
                raise _cut_short(place, cause)
        seconds = time.perf_counter() - began
        if "checkpoint.replay" not in plan.given:  # A sweep resumes none of its runs, and they may be hundreds.
            saved_replay.remove(place)
        circumstances = {"wall_seconds": seconds, "other_cores": load.cores(), "crossing_ns": crossing_ns}
        write_json(place.path / CIRCUMSTANCES, circumstances)
        if signal:
            raise Interrupted(signal)


def _cut_short(place: RunFolder, cause: str) -> TrainingError:
    place.clear(CIRCUMSTANCES)
    return TrainingError(f"{cause}. The runs that ended are kept: mend that, and repeat the command to continue.")


def make_run(executor: Executor, plan: Plan, place: RunFolder, callback: Callback | None = None) -> Run:
    """A run whose files cannot be written ends the sweep, and is not kept: it says nothing about its settings."""
    try:
        executor.attempt(plan, place, callback)
    except OSError as error:
        raise _cut_short(place, f"Cannot write {error.filename or place.path}: {error.strerror}") from None
    run = Run.read(place)
    assert run
    if run.storage_failure:
        raise _cut_short(place, run.storage_failure)
    return run


def note_failure(plan: Plan, place: RunFolder, error: str) -> None:
    place.path.mkdir(parents=True, exist_ok=True)
    error = plan.redacted(error)
    write_json(place.summary, {"format": FORMAT, "status": "failed", "seed": plan.settings.seed, "error": error})
