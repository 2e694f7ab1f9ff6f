"""What `scale`, `study`, `tune` and `report` call and print. Each returns the exit status."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hogwild.cli.commands import overrides

if TYPE_CHECKING:
    from hogwild.studies.result import StudyResult


def scale(arguments: argparse.Namespace) -> int:
    from hogwild import experiments
    from hogwild.studies.scaling import Sweep

    flags = arguments.counts, arguments.seeds, arguments.controls, arguments.probe, arguments.oversubscribe
    asked = Sweep(arguments.config, overrides(arguments), *flags)
    return _sweep(lambda: experiments.run_scale(asked, arguments.out, arguments.quiet, arguments.ray))


def study(arguments: argparse.Namespace) -> int:
    from hogwild import experiments

    flags = arguments.seeds, arguments.out, arguments.quiet, arguments.ray
    return _sweep(lambda: experiments.run_study(arguments.study, *flags, overrides(arguments)))


def tune(arguments: argparse.Namespace) -> int:
    from hogwild.errors import require

    require("tune", "tune", "optuna")
    from hogwild.experiments import open_executor
    from hogwild.runtime.monitor.display import say
    from hogwild.studies.attempts import Interrupted
    from hogwild.tuning import problem, search

    asked = arguments.config, overrides(arguments), arguments.objective, arguments.space, arguments.seeds
    posed = problem.pose(*asked, arguments.out)
    confirm = arguments.seeds if arguments.confirm is None else arguments.confirm
    try:
        with open_executor(arguments.ray, arguments.quiet, [posed.plan({})], posed.objective == "time") as executor:
            verdict = search.run(posed, executor, arguments.out, arguments.trials, confirm, arguments.quiet)
    except Interrupted as interruption:
        say("Interrupted. The runs that ended are kept: repeat the command to continue.")
        return 128 + interruption.signal
    if verdict is None:
        say(f"Every trial failed. The reasons are in {Path(arguments.out, 'trials.csv')}.")
        return 1
    print(verdict)
    return 0


def report(arguments: argparse.Namespace) -> int:
    from hogwild.studies import loading
    from hogwild.studies.result import StudyResult

    for results, out in loading.gather(arguments.folders, arguments.out):
        _show(StudyResult(results, out))
    return 0


def _sweep(run: Callable[[], StudyResult]) -> int:
    from hogwild.studies.attempts import Interrupted

    try:
        _show(result := run())
    except Interrupted as interruption:
        return 128 + interruption.signal
    return int(result.failed > 0)


def _show(result: StudyResult) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(str(result).encode(encoding, "replace").decode(encoding))
