"""A report's figures."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hogwild.studies import curves, drawing, tables
from hogwild.studies.outcomes import FROZEN, LABELS, Outcome
from hogwild.studies.records import Arm, Results, outcome_key
from hogwild.studies.statistics import Estimate

Panels = Mapping[str, Sequence[Arm]]
_SYNCS = ("hogwild", "locked", "synchronous", "independent")
_BOUNDS = "A triangle is a bound from runs that missed the target, and dots that trail off are an open interval."


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


@functools.lru_cache(1)
def _looks_of(panels: tuple[tuple[Arm, ...], ...]) -> dict[Arm, int]:
    given: dict[Arm, int] = {}
    by_name: dict[str, int] = {}
    every = dict.fromkeys(arm for arms in panels for arm in arms)
    if len(names := dict.fromkeys(arm.condition.name for arm in every)) <= len(drawing.COLOURS):
        by_name = {name: look for look, name in enumerate(names)}
    for arm in every:
        taken = {given.get(other) for arms in panels if arm in arms for other in arms}
        free = next(look for look in itertools.count() if look not in taken)
        usual = by_name.setdefault(arm.condition.name, free)
        given[arm] = free if usual in taken else usual
    return given


def looks(results: Results, arms: Sequence[Arm]) -> list[int]:
    """Each condition's, for every figure. Those in one panel differ, and those of one name agree where they can."""
    given = _looks_of(tuple(map(tuple, results.panels().values())))
    return [given[arm] for arm in arms]


def _busy_mark(arm: Arm, timed: bool) -> str:
    return " ‡" * (timed and arm.busy)


def _warn_if_busy(figure: Figure, arms: Iterable[Arm], marked: bool = True) -> None:
    """On the figure itself, so that the warning goes wherever the file does."""
    if any(arm.busy for arm in arms):
        text = "Other programs were using the machine during some runs, so their times are in doubt."
        figure.supxlabel("‡ " * marked + text, fontsize=8, color="firebrick")


def _lines(
    axes: Axes, results: Results, arms: Sequence[Arm], of: str, x: str, level: tuple[float, str] | None = None
) -> None:
    names = [arm.condition.name + arm.marks + _busy_mark(arm, _is_timed(of, x)) for arm in arms]
    drawn = [curves.of_runs(arm.runs, of, x) for arm in arms]
    drawing.lines(axes, zip(names, looks(results, arms), drawn, strict=True), level)
    axes.set(xlabel=curves.AXES[x] if results.has("planning.updates") else x, ylabel=drawing.short(LABELS.get(of, of)))


def _is_timed(*keys: str) -> bool:
    return any(word in key for key in keys for word in ("second", "time_split", "cpu_cores"))


def _height(panels: Panels) -> float:
    return 3.3 + 0.18 * max(map(len, panels.values()))


def _curves(results: Results, panels: Panels, figures: Sequence[str], x: str = "steps") -> Figure:
    """A panel for each group. Several `figures` of a group stand side by side."""
    figure, every = drawing.panels(len(panels) * len(figures), _height(panels), len(figures) if figures[1:] else None)
    for axes, ((group, arms), of) in zip(every, itertools.product(panels.items(), figures), strict=True):
        targets = {arm.settings.get("target_score") if of in ("score", FROZEN) else None for arm in arms}
        target = targets.pop() if len(targets) == 1 else None
        _lines(axes, results, arms, of, x, None if target is None else (target, "frozen policy's target"))
        axes.set_title(drawing.short(group))
    if _is_timed(x, *figures):
        _warn_if_busy(figure, itertools.chain(*panels.values()))
    return figure


def _learning(results: Results, name: str, panels: Panels) -> Plot:
    y, x = name.split(" by ")
    lines = (curves.of_runs(arm.runs, FROZEN, x) for arms in panels.values() for arm in arms)
    frozen = y == "score" and x in ("steps", "seconds") and any(line and len(line.x) > 1 for line in lines)
    figure = _curves(results, panels, [y, FROZEN] if frozen else [y], x)
    if y == "length":
        drawing.log_heights(figure.axes)
    elif len({arm.settings["env"] for arms in panels.values() for arm in arms}) == 1:
        drawing.share_heights(figure.axes)
    caption = f"{LABELS[y].capitalize()} by {figure.axes[0].get_xlabel()}."
    if y != "total" and x != "episodes":
        caption += f" A run's value is its mean over the last {curves.WINDOW} episodes, or all since the point before."
    if frozen:
        caption += (
            f" Beside it is the score of frozen snapshots, with at least {curves.FROZEN_EPISODES} episodes behind each"
            " point. That line ends where a run went on learning with no further snapshot."
        )
        if any(arm.settings["eval"].get("env_kwargs") for arms in panels.values() for arm in arms):
            caption += " Snapshots all play in the world that eval.env_kwargs sets."
    elif y == "score" and results.has("steps_to_target"):
        caption += " Training scores lag the frozen policy's, so a run can meet its target while they are far below it."
    caption += " A run that has ended keeps its last value, and a line is faint where over a quarter have."
    return Plot(name.replace(" ", "-"), caption, figure)


def _in_parts(panels: Panels) -> Panels:
    """With no more lines in a panel than can be told apart."""
    most = drawing.MOST_LINES
    return {
        f"{group} (part {start // most + 1})" if len(arms) > most else group: arms[start : start + most]
        for group, arms in panels.items()
        for start in range(0, len(arms), most)
    }


def learning(results: Results) -> Iterator[Plot]:
    planned, asked = results.has("planning.updates"), results.study.curves
    # Where every episode scores the same, as in a maze, it is their length that shows learning.
    scores = {run.figure("mean_score") for run in results.runs} - {None}
    y = "length" if len(scores) == 1 and results.has("planning.value_error") else "score"
    usual = asked.get("") or [f"{y} by {x}" for x in ("steps", "updates", "seconds") if planned or x != "updates"]
    for name in dict.fromkeys([*usual, *(name for names in asked.values() for name in names)]):
        if panels := {group: arms for group, arms in results.panels().items() if name in (asked.get(group) or usual)}:
            yield _learning(results, name, _in_parts(panels))


def _dots(results: Results, arms: Sequence[Arm], panels: Mapping[str, Mapping[str, str]]) -> Figure:
    """Each panel has a label for its axis, and series that each have a label and a figure's key."""
    timed = _is_timed(*(key for series in panels.values() for key in series.values()))
    names = [arm.title + _busy_mark(arm, timed) for arm in arms]
    figure, every = drawing.panels(len(panels), drawing.rows_height(names))
    for axes, (label, series) in zip(every, panels.items(), strict=True):
        estimates = {name: [arm.estimate(key) for arm in arms] for name, key in series.items()}
        drawing.dots(axes, estimates, looks(results, arms))
        drawing.name_rows(axes, names, shown=axes is every[0])
        axes.set_xlabel(label + axes.get_xlabel())
    _warn_if_busy(figure, arms if timed else ())
    return figure


def outcomes(results: Results) -> Iterator[Plot]:
    if results.has("steps_to_target"):
        panels = {f"{unit} to the target": {"": f"{unit}_to_target"} for unit in ("steps", "seconds")}
        figure = _dots(results, results.arms, panels | {"steps per second": {"": "steps_per_second"}})
        missed = any(not run.reached for arm in results.arms if arm.has_target for run in arm.runs)
        yield Plot("outcomes", "The way to the target, and the rate." + f" {_BOUNDS}" * missed, figure)


def _chosen(results: Results, name: str, outcome: Outcome, panels: Panels) -> Figure:
    """For each group, the curve and beside it what was taken from that."""
    figure, every = drawing.panels(2 * len(panels), _height(panels), columns=2)
    timed = _is_timed(outcome.of)
    for left, right, (group, arms) in zip(every[::2], every[1::2], panels.items(), strict=True):
        levels = {arm.levels[name] for arm in arms if name in arm.levels}
        _lines(left, results, arms, outcome.of, "steps", (levels.pop(), "recovered") if len(levels) == 1 else None)
        for step in filter(None, (outcome.after, outcome.until)):
            left.axvline(step, color="gray", linestyle=":", linewidth=1)
        left.set_title(drawing.short(group))
        estimates = [arm.estimate(outcome_key(name)) for arm in arms]
        drawing.dots(right, {"": estimates}, looks(results, arms))
        drawing.name_rows(right, [arm.condition.name + arm.marks + _busy_mark(arm, timed) for arm in arms])
        right.set(title=drawing.short(group), xlabel=drawing.short(outcome.axis_label(name)) + right.get_xlabel())
    if outcome.sign < 0:
        drawing.log_heights(every[::2])
    _warn_if_busy(figure, itertools.chain(*panels.values()) if timed else ())
    return figure


def chosen(results: Results) -> Iterator[Plot]:
    for number, (name, outcome) in enumerate(results.study.chosen().items(), 1):
        if results.has(key := outcome_key(name)):
            meaning = outcome.describe(arm.levels[name] for arm in results.arms if name in arm.levels)
            caption = f'The {outcome.label} by real steps, and beside it "{name}": {meaning}.'
            caption += " A curve begins where every run has a value."
            caption += " An upright dotted line marks where it is taken from or to." * bool(
                outcome.after or outcome.until
            )
            if any(run.outcomes[key].censored for run in results.runs if key in run.outcomes):
                caption += f" {_BOUNDS.replace('missed the target', 'are censored')}"
            slug = "-".join(["outcome", str(number), *re.findall("[a-z0-9]+", name.lower())])[:48]
            yield Plot(slug, caption, _chosen(results, name, outcome, _in_parts(results.panels_of(outcome.groups))))


def _by_workers(axes: Axes, results: Results, ratio: Callable[[Arm, Arm], Estimate | None], ideal_power: int) -> None:
    """Each arm against the first. Ideally the `ratio` is this power of the factor of more workers."""
    base, counts = results.arms[0], sorted({arm.settings["workers"] for arm in results.arms})
    ideal = axes.plot(counts, [(count / counts[0]) ** ideal_power for count in counts], "--", color="gray", linewidth=1)
    entries: list[tuple[Any, str]] = [(ideal[0], "ideal")]
    for arms in results.panels().values():
        sync = arms[-1].settings["sync"]
        index = _SYNCS.index(sync)
        colour, nudge = (
            drawing.COLOURS[index],
            1.012 ** (0, -1, -2, 1)[index],
        )  # So that intervals do not hide each other.
        points = [(counts[0], 1.0)] if arms[0] is base else []
        for arm in arms:
            if arm is not base:
                place = arm.settings["workers"] * nudge
                points.append((place, drawing.mark(axes, place, ratio(arm, base), colour, upright=True)))
        entries.append((axes.plot(*zip(*points, strict=True), color=colour, linewidth=1.4)[0], sync))
    axes.plot(counts[0], 1, "o", color=drawing.COLOURS[0], markersize=5.5)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    for mark, colour in (("oversubscribed", "gray"), ("simulated", "goldenrod")):
        if marked := [arm.settings["workers"] for arm in results.arms if getattr(arm, mark)]:
            (left, right), plain = axes.get_xlim(), [count for count in counts if count < min(marked)]
            edge = math.sqrt(plain[-1] * min(marked)) if plain else left
            entries.append((axes.axvspan(edge, right, color=colour, alpha=0.12, linewidth=0), mark))
            axes.set_xlim(left, right)
    low, high = axes.get_ylim()
    fine = [tick for tick in (0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6) if low <= tick <= high]
    axes.yaxis.set_major_locator(ticker.FixedLocator(fine) if high < 6 * low else ticker.LogLocator(2))
    axes.set_xticks(counts)
    drawing.plain_ticks(axes.xaxis)
    drawing.plain_ticks(axes.yaxis)
    drawing.legend(axes, entries)


def speed_up(results: Results) -> Iterator[Plot]:
    kinds = {"Rate: steps per second": tables.rate_speed_up}
    if any(run.reached for run in results.runs):
        kinds["Time to the target"] = tables.time_speed_up
    figure, every = drawing.panels(len(kinds), 4.4)
    for axes, (title, ratio) in zip(every, kinds.items(), strict=True):
        _by_workers(axes, results, ratio, ideal_power=1)
        axes.set(title=title, xlabel="workers", ylabel=f"speed-up over {results.arms[0].condition.title}")
    _warn_if_busy(figure, results.arms, marked=False)
    caption = "Speed-up, against the ideal and the controls."
    if len(kinds) > 1:
        caption += f" More steps a second help only as far as the time to the target falls. {_BOUNDS}"
    yield Plot("speed-up", caption, figure)


def steps_needed(results: Results) -> Iterator[Plot]:
    if any(run.reached for run in results.runs):
        figure, (axes,) = drawing.panels(1, 4.4)
        _by_workers(axes, results, lambda arm, base: arm.over(base, "steps_to_target"), ideal_power=0)
        axes.set(title="Steps to the target", xlabel="workers", ylabel=f"× those of {results.arms[0].condition.title}")
        yield Plot("steps-needed", f"How many more steps the target takes as workers are added. {_BOUNDS}", figure)


def resources(results: Results) -> Iterator[Plot]:
    if arms := [arm for arm in results.arms if arm.runs_with("time_split.acting")]:
        names = [arm.title + _busy_mark(arm, True) for arm in arms]
        figure, (axes,) = drawing.panels(1, drawing.rows_height(names) + 0.4)
        shares = {p: [float(np.mean(arm.sample(f"time_split.{p}").least)) for arm in arms] for p in tables.PHASES}
        drawing.stacks(axes, shares)
        drawing.name_rows(axes, names)
        axes.set_xlabel("share of the workers' wall time")
        _warn_if_busy(figure, arms)
        yield Plot("time-split", "Where the time went. These are plain means over runs, so that they add up.", figure)
    arms = [arm for arm in results.arms if arm.runs_with("staleness.median")]
    if any(run.figure("staleness.p99") or not arm.settings["serial"] for arm in arms for run in arm.runs):
        figure = _dots(
            results, arms, {"staleness, in updates": {"median": "staleness.median", "99th percentile": "staleness.p99"}}
        )
        yield Plot("staleness", "How many updates of others landed between a worker's read and its write.", figure)


def planning(results: Results) -> Iterator[Plot]:
    arms = [arm for arm in results.arms if any(run.figure("planning.produced") for run in arm.runs)]
    if not arms:
        return
    panels = _in_parts({group: own for group, own in results.panels().items() if any(arm in arms for arm in own)})

    def history(key: str, label: str) -> Figure:
        figure = _curves(results, {group: [arm for arm in own if arm in arms] for group, own in panels.items()}, [key])
        for axes in figure.axes:
            axes.set_ylabel(label)
        return figure

    if any(arm.settings["planning"]["mode"] == "queue" for arm in arms):
        figure = history("planning.remaining", "items")
        for axes in figure.axes:
            axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])
        yield Plot("queue-depth", "The items waiting in all the queues.", figure)
        shares = {"share of items dropped": {"": "planning.dropped_share"}}
        shares |= {"share of the workers' time spent waiting": {"": "time_split.waiting"}}
        shares |= {"planned per real update": {"": "planning.ratio"}}
        caption = "What a planner that lags costs: items, the workers' time, or planning."
        caption += " In a serial run a worker also waits whenever a planner works." * any(
            a.settings["serial"] for a in arms
        )
        yield Plot(
            "drops",
            caption,
            _dots(results, arms, shares),
        )
    ages = {
        f"{label}, in updates": {
            "median": f"planning.{key}.updates.median",
            "99th percentile": f"planning.{key}.updates.p99",
        }
        for key, label in (("wait", "age on leaving the queue"), ("age", "age when planned from"))
        if results.has(f"planning.{key}.updates.median")
    }
    if ages:
        yield Plot(
            "item-age", "An item's age, in global updates since a worker offered it.", _dots(results, arms, ages)
        )
    fresh = "The model's error in the next observation, on the newest real transitions."
    queued = (
        "The model's error in the next observation, on items as they left the queue. It flatters a model that lags."
    )
    # A run may have logged only the second.
    for key, caption in (("fresh_model_error", fresh), ("model_error", queued)):
        if results.has(f"planning.{key}.observation"):
            figure = history(f"planning.{key}.observation", "error in the next observation")
            drawing.log_heights(figure.axes)
            yield Plot("model-error", caption, figure)
            break
    if any(run.figure("planning.model_age") for run in results.runs):
        caption = "How many real steps before the newest transitions the model's newest item was offered."
        yield Plot("model-age", caption, history("planning.model_age", "model's age, in real steps"))


def value_error(results: Results) -> Iterator[Plot]:
    key = "planning.value_error"
    if panels := {group: arms for group, arms in results.panels().items() if any(arm.runs_with(key) for arm in arms)}:
        figure = _curves(results, _in_parts(panels), [key])
        for axes in figure.axes:
            axes.set_ylabel("value error")
        caption = (
            "The root mean square error of the table's values, against value iteration on the world as it then was."
        )
        yield Plot("value-error", caption, figure)
