"""What `scale`, `study`, `tune` and `report` call and print. Each returns the exit status."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from hogwild.cli.commands import overrides

if TYPE_CHECKING:
    from hogwild.studies.design import Study
    from hogwild.studies.records import Results


def scale(arguments: argparse.Namespace) -> int:
    from hogwild.studies import scaling

    given = overrides(arguments)
    return _sweep(
        scaling.design(arguments.config, given, arguments.counts, arguments.seeds, arguments.controls), arguments
    )


def study(arguments: argparse.Namespace) -> int:
    from hogwild.studies import study_file

    return _sweep(study_file.load(arguments.study, arguments.seeds, overrides(arguments)), arguments)


def tune(arguments: argparse.Namespace) -> int:
    from hogwild.errors import require

    require("tune", "tune", "optuna")
    from hogwild.runtime.display import say
    from hogwild.tuning import problem, search

    posed = problem.pose(arguments.config, overrides(arguments), arguments.objective, arguments.space, arguments.seeds)
    confirm = arguments.seeds if arguments.confirm is None else arguments.confirm
    try:
        verdict = search.run(posed, arguments.out, arguments.trials, confirm, arguments.quiet)
    except search.Interrupted as interruption:
        say("Interrupted. The runs that ended are kept: repeat the command to continue.")
        return 128 + interruption.signal
    if verdict is None:
        say(f"Every trial failed. The reasons are in {Path(arguments.out, 'trials.csv')}.")
        return 1
    print(verdict)
    return 0


def report(arguments: argparse.Namespace) -> int:
    from hogwild.studies import loading

    for results, out in loading.gather(arguments.folders, arguments.out):
        _publish(results, out)
    return 0


def _sweep(study: Study, arguments: argparse.Namespace) -> int:
    from hogwild.runtime.display import say
    from hogwild.studies import loading, spreadsheets, sweep

    folder, signal = sweep.run(study, arguments.out, arguments.quiet)
    results = loading.read_study(folder)
    if signal:
        spreadsheets.write_results(folder.path, results)
        say(f"Interrupted. The {len(results.runs)} runs that ended are kept: repeat the command to continue.")
        return 128 + signal
    _publish(results, folder.path)
    return int(any(run.failed for run in results.runs))


def _publish(results: Results, out: Path) -> None:
    from hogwild.studies import report

    made = report.build(results, out)
    legend = "Figures are interquartile means over runs, and any brackets are 95% intervals."
    text = "\n\n".join([*map(str, made.main), "\n".join([legend, *made.notes, f"Report: {made.path}"])])
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))
