"""Running a study: one run at a time, in this process, so that imports and the fork server are paid for once."""

from __future__ import annotations

import collections
import shutil
import statistics
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from hogwild.errors import InputError
from hogwild.kernels import jit
from hogwild.runs.folder import FORMAT, RunFolder, write_json
from hogwild.runtime import machine, starting
from hogwild.runtime.display import as_clock, say
from hogwild.runtime.launcher import launch
from hogwild.runtime.plan import Plan
from hogwild.studies.design import Study
from hogwild.studies.folder import StudyFolder
from hogwild.studies.records import CIRCUMSTANCES, Run


def run(study: Study, out: str, quiet: bool) -> tuple[StudyFolder, int | None]:
    """Do the runs that the folder lacks. Also returns the signal that interrupted them, if one did."""
    plans, folder = study.plans(), StudyFolder(Path(out).expanduser().absolute())
    tell = (lambda text: None) if quiet else say
    with folder.claim(study, plans) as study:
        places = {job: folder.run(job[0], study.conditions[job[0]], job[1]) for job in study.order()}
        took: dict[int, list[float]] = collections.defaultdict(list)
        left = collections.deque[tuple[int, int]]()
        for (index, seed), place in places.items():
            if not (earlier := Run.finished(place)):
                left.append((index, seed))
            elif seconds := earlier.figure("wall_seconds"):
                took[index].append(seconds)
        done = f", of which {len(places) - len(left)} are done" if len(left) < len(places) else ""
        tell(f"{study.title}: conditions × seeds = {len(study.conditions)} × {len(study.seeds)} = {len(places)}{done}")
        if left:
            _warm_up(plans, quiet)
        while left:
            pace = _time_left([index for index, _ in left], took)
            index, seed = left.popleft()
            tell(f"[{len(places) - len(left)}/{len(places)}{pace}] {study.conditions[index].title}, seed {seed}")
            if number := _attempt(plans[index].reseeded(seed), places[index, seed]):
                return folder, number
            finished = Run.finished(places[index, seed])
            assert finished
            took[index].append(finished.figure("wall_seconds") or 0.0)
            if finished.failed:
                say(f"  {study.conditions[index].title}, seed {seed} failed: {finished.last_words}")
    return folder, None


def _time_left(conditions: Sequence[int], took: Mapping[int, Sequence[float]]) -> str:
    means = {index: statistics.fmean(seconds) for index, seconds in took.items() if seconds}
    if not means:
        return ""
    usual = statistics.fmean(means.values())
    return f", {as_clock(sum(means.get(index, usual) for index in conditions))} left"


def _warm_up(plans: Sequence[Plan], quiet: bool) -> None:
    """Load what any condition needs, so that none pays for it in each of its processes."""
    wanted = [plan.blueprint.kernels for plan in plans]
    kernels = None if None in wanted else sorted({name for names in wanted for name in names or ()})
    if not jit.is_cached(kernels):
        if not quiet:
            say("Compiling the kernels.")
        jit.load(kernels)
    if parallel := [plan for plan in plans if not plan.settings.serial]:
        starting.start_server(parallel)


def _attempt(plan: Plan, place: RunFolder) -> int | None:
    """Leave a summary, whatever goes wrong. Returns the signal that interrupted the run, if one did."""
    shutil.rmtree(place.path, ignore_errors=True)  # What an interruption left.
    load, began, number = machine.OtherLoad(), time.perf_counter(), None
    try:
        number = launch(plan, place.path, True, began).signal
    except Exception as error:
        text = str(error) if isinstance(error, InputError) else traceback.format_exc().rstrip()
        place.path.mkdir(parents=True, exist_ok=True)
        write_json(place.summary, {"format": FORMAT, "status": "failed", "seed": plan.settings.seed, "error": text})
    write_json(place.path / CIRCUMSTANCES, {"wall_seconds": time.perf_counter() - began, "other_cores": load.cores()})
    return number
