"""The kinds of plot that reports are made of."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from hogwild.studies.curves import Curve
from hogwild.studies.statistics import Estimate

STYLE: Any = {
    "text.parse_math": False,  # Users' text stays text.
    "font.size": 9,
    "axes.titlesize": 10,
    "legend.fontsize": 8,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # TrueType, which journals ask for in place of Type 3.
    "svg.hashsalt": "hogwild",  # So that a rebuilt figure is the same file.
}
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_SHAPES, _LOG = "os", ", log scale"
MOST_LINES = len(COLOURS) * len(_DASHES)


def short(text: str, width: int = 44) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder=" …"))


def _tick(value: float, position: Any = None) -> str:
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.7g}{letter}"
    return f"{value:.7g}"


def plain_ticks(axis: Any, log: bool = False) -> None:
    if log:
        low, high = axis.get_view_interval()
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if 0 < high < 200 * low else (1,)))
    axis.set_major_formatter(ticker.FuncFormatter(_tick))
    axis.set_minor_formatter(ticker.NullFormatter())


def colour_of(look: int) -> str:
    """A look is a number that stands for a colour and a kind of dashes."""
    return COLOURS[look % len(COLOURS)]


def panels(count: int, height: float = 3.3, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    columns = columns or min(count, 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    figure = Figure(
        figsize=({1: 6.5, 2: 10, 3: 12}[columns], height * rows),
        layout=ConstrainedLayoutEngine(hspace=0.08 / max(1, rows - 1), wspace=0.04),
    )
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def share_heights(every: Sequence[Axes]) -> None:
    limits = [axes.get_ylim() for axes in every if axes.lines]
    for axes in every if limits else ():
        axes.set_ylim(min(low for low, _ in limits), max(high for _, high in limits))


def log_heights(every: Sequence[Axes]) -> None:
    """Where the values are positive and far apart."""
    for axes in every:
        low, high = axes.dataLim.intervaly
        if high > 20 * low > 0:
            axes.set_yscale("log")
            axes.set_ylabel(f"{axes.get_ylabel()}{_LOG}")
            plain_ticks(axes.yaxis, log=True)


def legend(axes: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """Below the panel, where it hides nothing."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    columns = 2 if max(map(len, labels)) <= 26 else 1
    # The space keeps a label that begins with an underscore, which Matplotlib would take as a wish to hide it.
    texts = [f" {short(label)}" for label in labels]
    below = matplotlib.transforms.offset_copy(axes.transAxes, axes.get_figure(root=True), y=-32, units="points")
    axes.legend(
        handles, texts, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, ncols=columns, frameon=False
    )


def lines(axes: Axes, curves: Iterable[tuple[str, int, Curve | None]], level: tuple[float, str] | None = None) -> None:
    """Each curve comes with its label and its look, and a `level` with its label."""
    entries = []
    for label, look, curve in curves:
        if curve:
            colour, dashes = colour_of(look), _DASHES[look // len(COLOURS) % len(_DASHES)]
            live = max(1, int(np.count_nonzero(curve.x <= curve.held_from)))
            (line,) = axes.plot(curve.x[:live], curve.y[:live], dashes, color=colour, marker="o" if live < 3 else "")
            if live < len(curve.x):
                axes.plot(curve.x[live - 1 :], curve.y[live - 1 :], dashes, color=colour, alpha=0.4, linewidth=0.8)
            axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.13, linewidth=0)
            entries.append((line, label))
    if not entries:
        axes.text(0.5, 0.5, "too little was recorded", ha="center", color="gray", transform=axes.transAxes)
    elif level:
        entries.append((axes.axhline(level[0], color="gray", linestyle="--", linewidth=1), level[1]))
    axes.set_xlim(left=0)
    plain_ticks(axes.xaxis)
    plain_ticks(axes.yaxis)
    legend(axes, entries)


def mark(axes: Axes, place: float, found: Estimate | None, colour: str, upright: bool, shape: str = "o") -> float:
    """An estimate and its interval. A bound is a triangle that points to where the figure may be. Returns its value."""
    if not found or math.isinf(found.least) or (found.least == 0 and math.isinf(found.most)):
        return math.nan
    at_most = not found.exact and found.least == 0
    value = found.most if at_most else found.least
    marker = shape if found.exact else ("v<" if at_most else "^>")[not upright]

    def draw(values: Sequence[float], style: str, **options: Any) -> None:
        places = [place] * len(values)
        axes.plot(*((places, values) if upright else (values, places)), style, color=colour, **options)

    if found.low is not None and found.high is not None:
        open_low, open_high = found.low == 0 and found.least > 0, math.isinf(found.high)
        draw([value if open_low or at_most else found.low, value if open_high else found.high], "-", linewidth=1.2)
        for far in [value / 1.4] * (open_low or at_most) + [value * 1.4] * open_high:
            draw([value, far], ":", linewidth=1.2)
    draw([value], marker, markersize=5.5, markerfacecolor=colour if found.exact else "white")
    return value


def name_rows(axes: Axes, names: Sequence[str], shown: bool = True) -> None:
    axes.set_yticks(range(len(names)), [short(name) for name in names] if shown else [""] * len(names))
    axes.set_ylim(len(names) - 0.4, -0.6)


def rows_height(names: Sequence[str]) -> float:
    return 1.3 + len(names) * (0.13 + 0.13 * max(short(name).count("\n") + 1 for name in names))


def dots(axes: Axes, series: Mapping[str, Sequence[Estimate | None]], looks: Sequence[int]) -> None:
    """A row for each condition, in its colour, and a shape for each series. Values far apart get a log scale."""
    entries, values = [], []
    for index, (label, estimates) in enumerate(series.items()):
        shift = 0.25 * (index - (len(series) - 1) / 2)
        values += [
            mark(axes, row + shift, found, colour_of(looks[row]), False, _SHAPES[index])
            for row, found in enumerate(estimates)
        ]
        entries.append((axes.plot([], [], _SHAPES[index], color="gray")[0], label))
    positive = [value for value in values if value > 0]
    signed = any(value < 0 for value in values)
    wide = bool(positive) and not signed and max(positive) > 50 * min(positive)
    if wide and 0 in values:
        axes.set_xscale("symlog", linthresh=max(1, min(positive)))
    elif wide:
        axes.set_xscale("log")
    axes.set_xlabel(_LOG * wide)  # The caller puts the rest of the label before it.
    if not signed and (not wide or 0 in values):
        axes.set_xlim(left=-0.03 * (1 if wide else max(positive, default=1)), right=None if positive else 1)
    plain_ticks(axes.xaxis, log=wide and 0 not in values)
    legend(axes, entries if len(entries) > 1 else [])


def stacks(axes: Axes, series: Mapping[str, Sequence[float]]) -> None:
    """In grays, since colours stand for conditions."""
    left: Any = 0
    entries = []
    for colour, (label, shares) in zip(("#252525", "#6b6b6b", "#a8a8a8", "#dddddd"), series.items(), strict=False):
        entries.append((axes.barh(range(len(shares)), shares, 0.7, left, color=colour), label))
        left = left + np.array(shares)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    legend(axes, entries)


def render(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    figure.savefig(image, format=kind, dpi=160, metadata=undated.get(kind))
    figure.set_layout_engine("none")  # The first format's layout serves the others, and finding it is half the time.
    return image.getvalue()
