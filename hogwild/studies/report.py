"""report.html, its figures and its spreadsheets, from stored files alone."""

from __future__ import annotations

import base64
import collections
import itertools
import warnings
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib

from hogwild.config import files
from hogwild.config.layers import lookup
from hogwild.errors import InputError
from hogwild.runs import fonts, logs
from hogwild.studies import drawing, figures, outputs, spreadsheets, statistics, tables
from hogwild.studies.folder import StudyFolder, differences
from hogwild.studies.labels import label
from hogwild.studies.outcomes import LABELS
from hogwild.studies.records import BUSY, Results, outcome_key

_FEWEST_TO_TRUST, _FEWEST_LINES = 10, 5


class Report(NamedTuple):
    path: Path
    main: list[tables.Table]
    notes: list[str]
    rest: list[tables.Table]


def _notes(results: Results) -> Iterator[str]:
    """What a reader has to know before trusting the figures."""
    runs, arms = results.runs, results.arms
    if (planned := len(arms) * len(results.study.seeds)) > len(runs):
        yield f"Only {len(runs)} of the {planned} runs have ended. Repeat the sweep's command to continue it."
    if failed := sum(run.failed for run in runs):
        yield f"† {failed} of the {len(runs)} runs failed. They count as missing the target, and toward nothing else."
    if idle := sum(run.figure("updates") == 0 for run in runs if not run.failed):
        yield f"{idle} of the {len(runs)} runs ended before their first update: untrained, and quick for that reason."
    planning = [run for arm in arms if lookup(arm.settings, "planning.ratio") != 0 for run in arm.runs]
    if unplanned := sum(
        run.figure("planning.updates") == 0 < (run.figure("planning.produced") or 0) for run in planning
    ):
        yield f"{unplanned} of the {len(runs)} runs offered items to a planner that made no update."
    if any(arm.oversubscribed for arm in arms):
        yield "* Oversubscribed: more workers and helpers than usable cores. Such times say nothing about more cores."
    if any(arm.simulated for arm in arms):
        yield (
            "Simulated: the learning is real, but the times are projected for a core to each worker, from those "
            "measured on this machine. A larger one shares memory more slowly, so expect lower rates there."
        )
    if any(arm.adapted for arm in arms):
        yield "Runs with many workers adapted some settings to them. The method lists how each condition differs."
    if switched := sum(len(run.figure("attempts") or ()) > 1 for run in runs):
        yield (
            f"{switched} of the {len(runs)} runs stalled and started afresh with other settings, so their curves dip. "
            "Each saved its best attempt's policy, and its curve.png marks the attempts."
        )
    if missed := sum(not run.reached for arm in arms if arm.has_target for run in arm.runs):
        yield f"{missed} of the {len(runs)} runs missed the target and are censored there. ≥ and ≤ mark bounds."
    if len({(arm.settings["env"], arm.settings["target_score"]) for arm in arms if arm.has_target}) > 1:
        yield "The conditions differ in their environment or target. Ways to different targets get no ratio."
    if len({lookup(arm.settings, "eval.stop_clock") or False for arm in arms}) > 1:
        yield "Only some conditions stopped the clock for evaluation, so their times are not measured alike."
    if any(run.figure("staleness.p99") == logs.STALENESS_BINS - 1 for run in runs):
        yield f"A staleness of {logs.STALENESS_BINS - 1:,} stands for that or more."
    if any(0 < len(arm.runs) < _FEWEST_TO_TRUST for arm in arms):
        yield f"With fewer than {_FEWEST_TO_TRUST} runs to a condition, intervals are missing or tend to be too narrow."
    if restarted := sum(bool(run.figure("restarts")) for run in runs if not run.failed):
        yield f"In {restarted} of the {len(runs)} runs a process failed and was restarted, which cost them time."
    if lost := sum(bool(run.figure("losses")) for run in runs):
        yield f"{lost} of the {len(runs)} runs were lost with their node or process, and made again from the start."
    if busy := sum(run.busy for run in runs):
        yield f"Other programs used over {BUSY} cores during {busy} of the {len(runs)} runs, whose times are in doubt."
    yield from _notes_on_outcomes(results)
    if len({str(run.figure("hardware")) for run in runs if run.figure("hardware")}) > 1:
        yield "The runs were not all made on the same hardware, so their times cannot be compared."


def _notes_on_outcomes(results: Results) -> Iterator[str]:
    chosen, ended = results.study.chosen(), [run for run in results.runs if not run.failed]
    for name, outcome in chosen.items():
        runs = [run for arm in results.arms_in(outcome.groups) for run in arm.runs if not run.failed]
        if lacking := sum(outcome_key(name) not in run.outcomes for run in runs):
            yield f'{lacking} of {len(runs)} runs logged no {outcome.of} for "{name}", and are left out of it.'
        found = [run.outcomes[outcome_key(name)] for run in runs if outcome_key(name) in run.outcomes]
        for doubt, count in collections.Counter(each.doubt for each in found if each.doubt).items():
            yield f'For "{name}", {count} of {len(runs)} runs {doubt}.'
        if outcome.take != "recovery" and (stuck := sum(each.censored for each in found)):
            yield f'For "{name}", {stuck} of {len(runs)} runs ended in a long unfinished episode, and are censored.'
    if results.has("planning.ratio") or any(outcome.of not in LABELS for outcome in chosen.values()):
        short = sum(len(logs.last_metrics(run.folder)) < _FEWEST_LINES for run in ended)
        if short > len(ended) / 2:
            yield f"Most runs logged under {_FEWEST_LINES} lines of metrics, too few for curves. Set log.every_steps."


def _places(results: Results) -> dict[str, list[str]]:
    """The runs of each node, if any was on a cluster."""
    places: dict[str, list[str]] = collections.defaultdict(list)
    for arm in results.arms if any(run.figure("node") for run in results.runs) else ():
        for where in dict.fromkeys(run.where for run in arm.runs):
            seeds = [str(run.figure("seed")) for run in arm.runs if run.where == where]
            places[where].append(f"{arm.condition.title} (seed{'s' * (len(seeds) > 1)} {', '.join(seeds)})")
    return places


def _changes(settings: dict[str, Any], first: dict[str, Any]) -> str:
    return label({key: value for key, value, _ in differences(settings, first)})


def _method(results: Results) -> dict[str, Any]:
    first, runs = results.arms[0].settings, results.runs
    return {
        "machines": list(dict.fromkeys(label(run.figure("hardware")) for run in runs if run.figure("hardware"))),
        "places": _places(results),
        "versions": list(dict.fromkeys(label(run.figure("versions")) for run in runs if run.figure("versions"))),
        "seeds": ", ".join(map(str, sorted({run.figure("seed") for run in runs}))),
        "stop_clock": all(lookup(arm.settings, "eval.stop_clock") for arm in results.arms),
        "settings": files.dump({key: value for key, value in first.items() if key != "seed"}),
        "conditions": [(arm.condition.title, _changes(arm.settings, first)) for arm in results.arms],
        "resamples": statistics.RESAMPLES,
    }


def _draw(results: Results) -> list[dict[str, Any]]:
    lead = (
        (figures.speed_up, figures.steps_needed)
        if results.study.kind == "scale"
        else (figures.chosen, figures.outcomes)
    )
    kinds = (*lead, figures.learning, figures.planning, figures.value_error, figures.resources) if results.runs else ()
    drawn = []
    study = results.study
    names = [study.title, *study.outcomes, *(each.title for each in study.conditions)]
    families = [fonts.USUAL, *fonts.covering("".join([*names, *(arm.settings["env"] for arm in results.arms)]))]
    with matplotlib.rc_context(drawing.STYLE | {"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `covering` has said so, and the way out.
        for plot in itertools.chain.from_iterable(kind(results) for kind in kinds):
            images = {kind: drawing.render(plot.figure, kind) for kind in ("png", "svg", "pdf")}
            svg = base64.b64encode(images["svg"]).decode()
            drawn.append({"name": plot.name, "caption": plot.caption, "svg": svg, "images": images})
    return drawn


def build(results: Results, out: Path) -> Report:
    if results.study.kind == "scale":
        main, rest = tables.scaling(results) + tables.probes(results), []
    else:
        main, rest = tables.chosen(results), tables.comparisons(results) + tables.probes(results)
        (rest if main else main).insert(0, *tables.outcomes(results))
    rest += tables.planning(results) + tables.resources(results)
    notes = list(_notes(results))
    failures = [(arm.condition.title, run) for arm in results.arms for run in arm.runs if run.failed]
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    try:
        plots, made = (
            _draw(results),
            spreadsheets.results_file(out, results) | spreadsheets.statistics_file(main + rest),
        )
        for plot in plots:
            made |= {f"{outputs.FIGURES}/{plot['name']}.{kind}": image for kind, image in plot["images"].items()}
        parts = {"study": results.study, "notes": notes, "main": main, "rest": rest, "failures": failures}
        made["report.html"] = template.render(plots=plots, method=_method(results), **parts).encode()
        place = outputs.write(out, made, reserved=StudyFolder(out).manifest.exists())
    except OSError as error:
        raise InputError(f"Cannot make the report in {out}: {error}.") from None
    if place != out:
        notes.append(f"The report is in {place.name}/, since it would have replaced a file that you made or edited.")
    return Report(place / "report.html", main, notes, rest)
