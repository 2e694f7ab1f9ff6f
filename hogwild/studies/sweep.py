"""Running a study, one run at a time."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from hogwild.runtime.display import as_clock, say
from hogwild.studies.attempts import attempt, warm_up
from hogwild.studies.design import Study
from hogwild.studies.folder import StudyFolder
from hogwild.studies.records import Run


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
            warm_up(plans, quiet)
        while left:
            pace = _time_left([index for index, _ in left], took)
            index, seed = left.popleft()
            tell(f"[{len(places) - len(left)}/{len(places)}{pace}] {study.conditions[index].title}, seed {seed}")
            if number := attempt(plans[index].reseeded(seed), places[index, seed]):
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
