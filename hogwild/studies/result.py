"""What a sweep or a report gives its caller."""

from __future__ import annotations

import html
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hogwild.errors import InputError, require
from hogwild.studies import curves, spreadsheets
from hogwild.studies.outcomes import FROZEN, OF_EPISODES
from hogwild.studies.records import Results
from hogwild.studies.statistics import Estimate

if TYPE_CHECKING:
    import pandas as pd


def _table(rows: Any, columns: Sequence[str]) -> pd.DataFrame:
    require("A study's DataFrames", "pandas", "pandas")
    import pandas as pd

    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*columns, *table.columns])))


class StudyResult:
    """A sweep that has ended. Making one writes its report."""

    def __init__(self, results: Results, path: Path) -> None:
        from hogwild.studies import report

        self._results, self._report = results, report.build(results, path)
        self.path = path
        """Its folder."""
        self.report = self._report.path
        """Its report.html."""
        self.notes = self._report.notes
        """What a reader has to know before trusting the figures."""
        self.failed = sum(run.failed for run in results.runs)
        """How many of its runs failed."""

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each run, with the columns of results.csv."""
        return _table(*spreadsheets.result_rows(self.path, self._results))

    def statistics(self) -> pd.DataFrame:
        """Return each figure of the report's tables with its interval, as statistics.csv has them."""
        rows = spreadsheets.statistics_rows(self._report.main + self._report.rest)
        return _table(rows, ["condition", "group", "figure", *Estimate._fields])

    def curves(self, of: str = "score", by: str = "steps") -> pd.DataFrame:
        """Return a row for each value that each run logged, unsmoothed.

        `of` is what an outcome can be of, or an outcome's name. What comes from episodes can also be `by` updates,
        seconds or episodes, and the frozen score by seconds.
        """
        chosen, rows = self._results.study.chosen(), []
        figure = chosen[of].of if of in chosen else of
        axes = curves.AXES if figure in OF_EPISODES else ("steps", "seconds") if figure == FROZEN else ("steps",)
        if by not in axes:
            raise InputError(f"{figure} cannot be given by {by}, but only by {' or '.join(axes)}.")
        for arm in self._results.arms:
            for run in (run for run in arm.runs if not run.failed):
                history = curves.history(run, figure, by)
                values = history.y.cumsum() if figure == "total" else history.y
                names = {"condition": arm.condition.name, "group": arm.condition.group, "seed": run.figure("seed")}
                rows += [names | {by: x, of: y} for x, y in zip(history.x.tolist(), values.tolist(), strict=True)]
        if not rows and figure == FROZEN:
            raise InputError("No run screened a snapshot. Set eval.every_steps, and eval.screen_share to null.")
        if not rows:
            raise InputError(f"No run logged {figure}. Name score, length, total, {FROZEN} or a key of metrics.jsonl.")
        return _table(rows, ["condition", "group", "seed", by, of])

    def _closing_lines(self) -> list[str]:
        legend = "Figures are interquartile means over runs, and any brackets are 95% intervals."
        return [legend, *self.notes, f"Report: {self.report}"]

    def __repr__(self) -> str:
        return "\n\n".join([*map(str, self._report.main), "\n".join(self._closing_lines())])

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        parts: list[str] = []
        for table in self._report.main:
            rows = [tagged("th", table.headings), *(tagged("td", row) for row in table.texts)]
            body = "".join(f"<tr>{row}</tr>" for row in rows)
            parts += tagged("h4", [table.title]), f"<table>{body}</table>", tagged("p", [table.note])
        return "".join([*parts, tagged("p", self._closing_lines())])
