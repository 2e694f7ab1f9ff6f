"""results.csv, with a row for each run, and statistics.csv, with one for each figure of the tables."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hogwild.config.layers import lookup
from hogwild.studies.labels import spelled
from hogwild.studies.records import Results, outcome_key
from hogwild.studies.statistics import Estimate
from hogwild.studies.tables import Table

_LEFT_OUT = ("format", "error", "faults", "evaluation", "versions", "hardware", "worker_steps", "worker_updates")
_ECHOED = ("algo", "env", "backend", "workers", "target_score")  # Settings that a summary repeats.


def _cell(value: Any) -> Any:
    if value is None or (isinstance(value, int | float) and not isinstance(value, bool)):
        return value
    text = spelled(value)
    # A spreadsheet would run such text as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def _as_csv(rows: Sequence[Mapping[str, Any]], first: Iterable[str]) -> bytes:
    keys = list(dict.fromkeys([*first, *(key for row in rows for key in row)]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([map(_cell, keys), *([_cell(row.get(key)) for key in keys] for row in rows)])
    return text.getvalue().encode()


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None or key.endswith("_to_target"):
            yield prefix + key, value


def result_rows(folder: Path, results: Results) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a row for each run, and the columns that come first."""
    varied = list(dict.fromkeys(key for arm in results.arms for key in arm.condition.varied))
    chosen = {outcome_key(name): outcome for name, outcome in results.study.chosen().items()}
    rows, censorable = [], [key for key, each in chosen.items() if each.take == "recovery" or each.of == "length"]
    # Runs that are elsewhere are named from the folder that holds them all, which keeps this machine's paths out.
    places = [run.folder.path for run in results.runs]
    inside = all(place.is_relative_to(folder) for place in places)
    top = folder if inside else Path(os.path.commonpath([place.parent for place in places]))
    for arm in results.arms:
        settings = {
            key: lookup(arm.settings, key) if key != "config" else arm.condition.varied.get(key) for key in varied
        }
        for run in arm.runs:
            figures = dict(_flat({key: value for key, value in run.summary.items() if key not in _LEFT_OUT}))
            # The ratio that was asked for, say, and the one that was measured.
            twins = {key: figures.pop(key) for key in varied if key in figures and key not in _ECHOED}
            rows.append(
                {"condition": arm.condition.name, "group": arm.condition.group}
                | figures
                | {key: found.value for key, found in run.outcomes.items()}
                | {f"{key}.censored": run.outcomes[key].censored for key in censorable if key in run.outcomes}
                | settings
                | {f"measured.{key}": value for key, value in twins.items()}
                | {"oversubscribed": arm.oversubscribed, "error": run.last_words if run.failed else None}
                | {"folder": run.folder.path.relative_to(top).as_posix()}
            )
    return rows, ["condition", "group", *varied, "seed", "status", *chosen]


def results_file(folder: Path, results: Results) -> dict[str, bytes]:
    return {"results.csv": _as_csv(*result_rows(folder, results))}


def statistics_rows(tables: Iterable[Table]) -> list[dict[str, Any]]:
    return [
        {"condition": arm.condition.name, "group": arm.condition.group, "figure": column.heading, **cell._asdict()}
        for table in tables
        for arm, cells in table.rows
        for column, cell in zip(table.columns, cells, strict=True)
        if isinstance(cell, Estimate)
    ]


def statistics_file(tables: Iterable[Table]) -> dict[str, bytes]:
    return {"statistics.csv": _as_csv(statistics_rows(tables), ["condition", "group", "figure", *Estimate._fields])}
