"""Running a study."""

from __future__ import annotations

import collections
import functools
import statistics
from collections.abc import Mapping, Sequence

from hogwild.runs.folder import RunFolder
from hogwild.runtime.monitor.display import as_clock, say
from hogwild.runtime.plan.plan import Plan
from hogwild.studies.attempts import Executor, Interrupted, make_run
from hogwild.studies.design import Study
from hogwild.studies.folder import StudyFolder
from hogwild.studies.records import BUSY, Run


def run(study: Study, plans: Sequence[Plan], executor: Executor, folder: StudyFolder, quiet: bool) -> int | None:
    """Do the runs that the folder lacks. Returns the signal that interrupted them, if one did."""
    tell = (lambda text: None) if quiet else say
    with folder.claim(study, plans):
        places = {job: folder.run(job[0], study.conditions[job[0]], job[1]) for job in study.order()}
        took: dict[int, list[float]] = collections.defaultdict(list)
        earlier = {job: run for job, place in places.items() if (run := Run.finished(place))}
        for (index, _), run in earlier.items():
            took[index] += filter(None, [run.figure("wall_seconds")])
        left = collections.deque(job for job in places if job not in earlier)
        done = f", of which {len(earlier)} are done" if earlier else ""
        tell(f"{study.title}: conditions × seeds = {len(study.conditions)} × {len(study.seeds)} = {len(places)}{done}")

        warned: list[RunFolder] = []

        def make(index: int, seed: int, place: RunFolder) -> None:
            pace, title = _time_left([index for index, _ in left], took, executor.width), study.conditions[index].title
            left.popleft()
            tell(f"[{len(places) - len(left)}/{len(places)}{pace}] {title}, seed {seed}")
            finished = make_run(executor, plans[index].reseeded(seed), place)
            took[index].append(finished.figure("wall_seconds") or 0.0)
            if finished.busy and not warned:
                warned.append(place)
                tell(
                    f"  Other programs used {finished.cores_taken:.1f} cores during that run. The times of runs with "
                    f"over {BUSY} are in doubt, and the report marks them."
                )
            if finished.failed:
                say(f"  {title}, seed {seed} failed: {finished.last_words}")

        try:
            if left:
                executor.prepare(plans, list(earlier.values()))
                executor.perform([functools.partial(make, *job, places[job]) for job in left])
        except Interrupted as interruption:
            return interruption.signal
    return None


def _time_left(conditions: Sequence[int], took: Mapping[int, Sequence[float]], at_once: int) -> str:
    means = {index: statistics.fmean(seconds) for index, seconds in took.items() if seconds}
    if not means:
        return ""
    usual = statistics.fmean(means.values())
    return f", {as_clock(sum(means.get(index, usual) for index in conditions) / min(at_once, len(conditions)))} left"
