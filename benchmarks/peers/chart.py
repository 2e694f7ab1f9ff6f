"""The README's chart of the races."""

from __future__ import annotations

import math
from collections.abc import Mapping

from matplotlib.figure import Figure

from benchmarks import common
from benchmarks.peers.rates import OURS
from benchmarks.peers.rows import REJAX, RLTOOLS, ROWS, SB3, SBX, Row

# Okabe and Ito's colours, which stay distinct with colour blindness.
_COLOURS = {OURS: "#D55E00", RLTOOLS: "#0072B2", REJAX: "#009E73", SBX: "#56B4E9", SB3: "#999999"}
_WIDTH = 0.17


def spelled(number: float) -> str:
    return "–" if number == math.inf else f"{number:.0f}" if number >= 9.95 else f"{number:#.2g}"


def draw(medians: Mapping[Row, Mapping[str, float]]) -> None:
    """Save the chart, unless some rows were left out."""
    if len(medians) < len(ROWS):
        return
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes, bars = figure.subplots(), {}
    for place, (row, seconds) in enumerate(medians.items()):
        for order, (trainer, median) in enumerate(seconds.items()):
            height, x = min(median, row.cap), place + _WIDTH * (order - (len(seconds) - 1) / 2)
            bars[trainer] = axes.bar(x, height, _WIDTH, color=_COLOURS[trainer])
            label = ">" * (median == math.inf) + spelled(height)
            axes.bar_label(bars[trainer], [label], fontsize=7)
    axes.set_xticks(range(len(medians)), [row.title.replace(", ", "\n") for row in medians])
    axes.set(
        yscale="log",
        ylabel="seconds (log scale)",
        title="From the command to its exit, with the task solved (lower is better)",
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.01, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend([bars[name] for name in _COLOURS], _COLOURS, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(common.ROOT / "docs/peers.png", dpi=100)
