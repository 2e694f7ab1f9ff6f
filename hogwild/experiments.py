"""Studies and scaling sweeps from Python. The commands `study` and `scale` run through these too."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from hogwild.errors import InputError
from hogwild.runtime.launch.starting import as_found
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.plan import Plan
from hogwild.studies import loading, outputs, scaling, spreadsheets, study_file, sweep
from hogwild.studies.attempts import Executor, Interrupted, LocalExecutor
from hogwild.studies.design import Study
from hogwild.studies.folder import StudyFolder
from hogwild.studies.result import StudyResult

Folder = str | os.PathLike[str]


def open_executor(ray: str | None, quiet: bool, plans: Sequence[Plan], timed: bool) -> AbstractContextManager[Executor]:
    if ray is None:
        return contextlib.nullcontext(LocalExecutor(quiet))
    from hogwild.cluster import executor

    return executor.opened(ray, quiet, timed, plans)


def _planned(design: Study, out: str | None, overrides: Mapping[str, Any]) -> tuple[Study, list[Plan]]:
    return StudyFolder.at(out).continuation(design, overrides) if out else (design, design.plans())


def _sweep(design: Study, plans: Sequence[Plan], executor: Executor, out: str | None, quiet: bool) -> StudyResult:
    if out is None:
        Path("runs").mkdir(exist_ok=True)
        out = tempfile.mkdtemp(prefix=time.strftime(f"{design.kind}-%Y%m%d-%H%M%S-"), dir="runs")
    folder = StudyFolder.at(out)
    number = sweep.run(design, plans, executor, folder, quiet)
    results = loading.read_study(folder)
    if number:
        outputs.write(folder.path, spreadsheets.results_file(folder.path, results), reserved=True)
        say(f"Interrupted. The runs that ended ({len(results.runs)}) are kept: repeat the command to continue.")
        say(f"They are in {folder.path}.")
        raise Interrupted(number)
    return StudyResult(results, folder.path)


def run_study(
    source: Folder | Mapping[str, Any],
    seeds: int | Sequence[int] | None,
    out: str | None,
    quiet: bool,
    ray: str | None,
    settings: Mapping[str, Any],
) -> StudyResult:
    """As `study`, except that a signal raises Interrupted."""
    design, plans = _planned(study_file.load(source, seeds, settings), out, settings)
    with open_executor(ray, quiet, plans, timed=False) as executor:
        return _sweep(design, plans, executor, out, quiet)


def run_scale(asked: scaling.Sweep, out: str | None, quiet: bool, ray: str | None) -> StudyResult:
    """As `scale`, except that a signal raises Interrupted."""
    design, plans = _planned(asked.design(here := machine.usable_cores(), out), out, {})
    with open_executor(ray, quiet, plans, timed=True) as executor:
        if executor.cores != here:
            design, plans = _planned(asked.design(executor.cores, out), out, {})
        return _sweep(design, plans, executor, out, quiet)


@contextlib.contextmanager
def _passing_signals_on() -> Iterator[None]:
    try:
        yield
    except Interrupted as interruption:
        signal.raise_signal(interruption.signal)
        raise KeyboardInterrupt from None  # Its handler has let the program go on, but there is no result.


def study(
    file_or_dict: Folder | Mapping[str, Any],
    *,
    seeds: int | Sequence[int] | None = None,
    out: Folder | None = None,
    quiet: bool = False,
    ray: str | None = None,
    **settings: Any,
) -> StudyResult:
    """Run every condition of a study on every seed, and write its report.

    It takes a shipped study's name, a YAML file, or a dict with such a file's keys. `seeds` is a count or a list. `out`
    is its folder (a new one under runs/ by default), and a study that is begun there is continued. Other keywords are
    settings that go on top of its base.

    Raises InputError before anything starts. A run that fails is counted in the result's `failed`.
    """
    if not isinstance(file_or_dict, str | os.PathLike | Mapping):
        raise InputError(f"A study is a name, a file or a dict, and not {file_or_dict!r}.")
    with _passing_signals_on(), as_found():
        return run_study(file_or_dict, seeds, None if out is None else os.fspath(out), quiet, ray, settings)


def scale(
    *,
    config: Folder | None = None,
    workers: Sequence[int] = (),
    controls: Sequence[str] | None = None,
    seeds: int = 5,
    probe: bool = False,
    oversubscribe: bool = False,
    out: Folder | None = None,
    quiet: bool = False,
    ray: str | None = None,
    **settings: Any,
) -> StudyResult:
    """Measure how the rate and the time to the target scale with the `workers`, and write a report.

    The arguments are the flags of `hogwild scale`, and other keywords are settings, as in `train`. With no `workers`
    the counts double up to the cores. `controls` is by default all that suit the algorithm, and may be empty.
    """
    if not isinstance(workers, list | tuple | range) or not all(isinstance(count, int) for count in workers):
        raise InputError(f"workers cannot be {workers!r}. Give the counts to compare, as in [1, 2, 4].")
    if not isinstance(seeds, int) or seeds < 1:
        raise InputError(f"seeds cannot be {seeds!r}. Give how many, and the first of them as seed.")
    controls = [controls] * (controls != "none") if isinstance(controls, str) else controls
    asked = scaling.Sweep(
        None if config is None else os.fspath(config), settings, workers, seeds, controls, probe, oversubscribe
    )
    with _passing_signals_on(), as_found():
        return run_scale(asked, None if out is None else os.fspath(out), quiet, ray)
