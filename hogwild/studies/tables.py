"""A report's tables, as figures and as text."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hogwild.studies import statistics
from hogwild.studies.outcomes import Outcome
from hogwild.studies.records import Arm, Results, outcome_key
from hogwild.studies.statistics import Estimate

Cell = Estimate | str | None


class Column(NamedTuple):
    heading: str
    cell: Callable[[Arm], Cell]
    form: str = "number"  # Or "ratio", "difference" or "share". "plain" and "plain share" show no interval.
    note: str = ""  # For the table's caption, if the column is shown.


class Table(NamedTuple):
    title: str
    note: str
    columns: Sequence[Column]
    rows: list[tuple[Arm, list[Cell]]]

    @property
    def headings(self) -> list[str]:
        return ["condition", *(column.heading for column in self.columns)]

    @property
    def texts(self) -> list[list[str]]:
        forms = [column.form for column in self.columns]
        return [[arm.title, *map(as_text, cells, forms)] for arm, cells in self.rows]

    def __str__(self) -> str:
        """As Markdown, with the columns lined up."""
        lines = [[text.replace("|", r"\|") for text in line] for line in [self.headings, *self.texts]]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        rows = ("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
        return "\n".join([self.title, "", *rows, "", self.note]).rstrip()


def _number(value: float, form: str) -> str:
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if form.endswith("share"):
        return f"{value:.0%}" if value == 0 or value >= 0.095 else f"{100 * value:.2g}%"
    if form == "ratio":
        return f"{value:,.2f}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def as_text(cell: Cell, form: str) -> str:
    if not isinstance(cell, Estimate):
        return cell or "–"
    least, most = (_number(value, form) + "×" * (form == "ratio") for value in cell[:2])
    no_floor = cell.least == (-math.inf if form == "difference" else 0)
    if no_floor and math.isinf(cell.most):
        return "unknown"
    if not cell.exact:
        least = f"≥ {least}" if math.isinf(cell.most) else f"≤ {most}" if no_floor else f"{least} to {most}"
    if cell.low is None or cell.high is None or form.startswith("plain"):
        return least
    return f"{least} [{_number(cell.low, form)}, {_number(cell.high, form)}]"


def _table(title: str, note: str, arms: Sequence[Arm], columns: Sequence[Column]) -> list[Table]:
    """Without the columns that are empty, and not at all if all are."""
    cells = [[column.cell(arm) for arm in arms] for column in columns]
    kept = [index for index, column in enumerate(cells) if any(column)]
    rows = [(arm, [cells[index][row] for index in kept]) for row, arm in enumerate(arms)]
    note = " ".join(dict.fromkeys(filter(None, [note, *(columns[index].note for index in kept)])))
    return [Table(title, note, [columns[index] for index in kept], rows)] if kept else []


def _figure(heading: str, key: str, form: str = "number", note: str = "") -> Column:
    return Column(heading, lambda arm: arm.estimate(key), form, note)


def _runs(arm: Arm) -> str:
    failed = sum(run.failed for run in arm.runs)
    return f"{len(arm.runs)} ({failed} failed)" if failed else str(len(arm.runs))


def _reached(arm: Arm) -> str | None:
    return f"{sum(run.reached for run in arm.runs)} of {len(arm.runs)}" if arm.has_target else None


_RUNS, _REACHED = Column("runs", _runs), Column("reached the target", _reached)
_RATE = _figure("steps/s", "steps_per_second")
_TO_TARGET = _figure("steps to target", "steps_to_target"), _figure("seconds to target", "seconds_to_target")


def rate_speed_up(arm: Arm, base: Arm) -> Estimate | None:
    return arm.over(base, "steps_per_second")


def time_speed_up(arm: Arm, base: Arm) -> Estimate | None:
    return base.over(arm, "seconds_to_target")


def _speed_up(what: str, base: Arm, speed_up: Callable[[Arm, Arm], Estimate | None]) -> list[Column]:
    def ratio(arm: Arm) -> Estimate | None:
        return None if arm is base else speed_up(arm, base)

    def efficiency(arm: Arm) -> Estimate | None:
        found = ratio(arm)
        return found.scaled(base.settings["workers"] / arm.settings["workers"]) if found else None

    note = f"Speed-ups are against {base.condition.title}. Efficiency divides them by the factor of more workers."
    return [Column(f"{what} speed-up", ratio, "ratio", note), Column(f"{what} efficiency", efficiency, "share")]


def scaling(results: Results) -> list[Table]:
    arms, base = results.arms, results.arms[0]
    ceilings = {arm.settings["workers"]: arm for arm in arms if arm.settings["sync"] == "independent"}

    def of_ceiling(arm: Arm) -> Estimate | None:
        ceiling = ceilings.get(arm.settings["workers"], arm)
        return None if ceiling is arm else rate_speed_up(arm, ceiling)

    alone = "Under independent, one worker is evaluated, with only its share of the warm-up, buffer and budget."
    rate = [_RUNS, _RATE, _figure("updates/s", "updates_per_second", "plain"), *_speed_up("rate", base, rate_speed_up)]
    rate += [Column("of independent's rate", of_ceiling, "share"), _figure("cache line crossing, ns", "crossing_ns")]
    needed = Column(
        "steps needed",
        lambda arm: None if arm is base else arm.over(base, "steps_to_target"),
        "ratio",
        f"Steps needed are against {base.condition.title}.",
    )
    time = [_REACHED, *_TO_TARGET, needed, *_speed_up("time", base, time_speed_up)]
    return [
        *_table("Rate", "", arms, rate),
        *_table("Time to the target", alone if ceilings else "", arms, time),
    ]


def probes(results: Results) -> list[Table]:
    columns = [
        _figure("updates sampled", "probes.samples", "plain"),
        _figure(
            "writes lost", "probes.lost_writes", "share", "A serial or simulated run has no races to lose writes to."
        ),
        _figure("distance from read to write", "probes.distance", note="The distance is a mean over sampled updates."),
        _figure(
            "cosine of stale and fresh gradient", "probes.cosine", note="The cosine is a mean over sampled updates."
        ),
    ]
    return _table("What sharing did to the updates", "", results.arms, columns)


def _saved_policy(arm: Arm) -> Estimate | None:
    found, runs = arm.estimate("eval_score"), arm.runs_with("eval_score")
    if found and len(runs) == 1 and (error := runs[0].figure("eval_standard_error")) is not None:
        return found._replace(low=found.least - 2 * error, high=found.least + 2 * error)
    return found


def outcomes(results: Results) -> list[Table]:
    saved = "The saved policy is the frozen one that first met the target, or else the best."
    if any(len(arm.runs) == 1 for arm in results.arms):
        saved += " For a single run, the interval is two standard errors over episodes, and not over seeds."
    scores = [
        _figure("last 100 episodes", "mean_score", note="The last 100 episodes' score is from training."),
        Column("saved policy", _saved_policy, note=saved),
    ]
    amounts = [] if results.has("steps_to_target") else [_figure("steps", "env_steps"), _figure("episodes", "episodes")]
    return _table("Outcomes", "", results.arms, [_RUNS, _REACHED, *_TO_TARGET, *amounts, _RATE, *scores])


def _bases(panels: Mapping[str, Sequence[Arm]]) -> dict[Arm, Arm]:
    """What each arm is compared with: the first of its panel."""
    return {arm: arms[0] for arms in reversed(list(panels.values())) for arm in arms[1:]}


def _chosen(results: Results, name: str, outcome: Outcome) -> list[Table]:
    key, arms, bases = outcome_key(name), results.arms_in(outcome.groups), _bases(results.panels_of(outcome.groups))
    bases = {arm: base for arm, base in bases.items() if arm.runs_with(key) and base.runs_with(key)}
    # A ratio says nothing of values that can be negative, or against 0.
    by_ratio = all((arm.sample(key).least >= 0).all() for arm in arms)
    by_ratio &= all(statistics.iqm(base.sample(key).least) > 0 for base in bases.values())
    compare, form = (Arm.over, "ratio") if by_ratio else (Arm.less, "difference")

    def recovered(arm: Arm) -> str | None:
        runs = arm.runs_with(key) if outcome.take == "recovery" else []
        return f"{sum(not run.outcomes[key].censored for run in runs)} of {len(runs)}" if runs else None

    meaning = outcome.describe(arm.levels[name] for arm in arms if name in arm.levels)
    columns = [
        Column("recovered", recovered, note="A run that did not recover is censored, and ≥ and ≤ mark bounds."),
        _figure(name, key),
        Column("against", lambda arm: bases[arm].condition.name if arm in bases else None),
        Column(f"{name}, {form}", lambda arm: compare(arm, bases[arm], key) if arm in bases else None, form),
    ]
    return _table(name, f"This is {meaning}.", arms, columns)


def chosen(results: Results) -> list[Table]:
    return [table for name, outcome in results.study.chosen().items() for table in _chosen(results, name, outcome)]


def comparisons(results: Results) -> list[Table]:
    bases, to_target = _bases(results.panels()), "The time speed-up and the steps needed are of the way to the target."
    columns = [
        Column("against", lambda arm: bases[arm].condition.name),
        Column("rate speed-up", lambda arm: rate_speed_up(arm, bases[arm]), "ratio"),
        Column("time speed-up", lambda arm: time_speed_up(arm, bases[arm]), "ratio", to_target),
        Column("steps needed", lambda arm: arm.over(bases[arm], "steps_to_target"), "ratio", to_target),
    ]
    note = "Each condition is compared with the first of its group."
    return _table("Comparisons", note, [arm for arm in results.arms if arm in bases], columns)


def planning(results: Results) -> list[Table]:
    wait, age = "An item's wait in its queue is in global updates.", "Its age when planned from is in global updates."
    fresh = "The fresh error is the model's, in the next observation, on the newest real transitions."
    columns = [
        _figure("planned per real update", "planning.ratio", "plain"),
        _figure("items dropped", "planning.dropped_share", "plain share"),
        _figure("median wait", "planning.wait.updates.median", "plain", wait),
        _figure("median age", "planning.age.updates.median", "plain", age),
        _figure("99% age", "planning.age.updates.p99", "plain", age),
        _figure("model age", "planning.model_age", "plain", "The model's age is in real steps."),
        _figure("fresh error", "planning.fresh_model_error.observation", note=fresh),
        _figure("value error", "planning.value_error", note="The value error is at the end, against value iteration."),
    ]
    if not results.has("planning.fresh_model_error.observation"):  # A run may have logged only this one.
        queued = "The model error is on items as they left the queue, which flatters a model that lags."
        columns.append(_figure("model error", "planning.model_error.observation", note=queued))
    return _table("Planning", "", [arm for arm in results.arms if arm.runs_with("planning.ratio")], columns)


PHASES = "environment", "acting", "learning", "waiting"


def resources(results: Results) -> list[Table]:
    columns = [
        _figure("CPU, cores", "cpu_cores", "plain", "CPU leaves evaluation out."),
        _figure("peak PSS, MB", "memory_mb", "plain"),
        *(
            _figure(phase, f"time_split.{phase}", "plain share", "The shares are of the workers' wall time.")
            for phase in PHASES
        ),
        _figure("median staleness", "staleness.median", "plain", "Staleness is in updates."),
        _figure("99% staleness", "staleness.p99", "plain"),
    ]
    return _table("Resources", "", results.arms, columns)
