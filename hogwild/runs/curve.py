"""curve.png."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_POINTS = 5000
_WINDOW = 100


def draw(episodes: Mapping[str, NDArray[np.float64]], summary: Mapping[str, Any]) -> bytes:
    """Training scores against steps, with the target and the saved policy's own score."""
    from matplotlib.figure import Figure  # Slow to import, and needed only once the run is over.

    steps, scores = episodes["env_steps"], episodes["score"]
    sums, upper = np.concatenate([[0], np.cumsum(scores)]), np.arange(1, len(scores) + 1)
    lower = np.maximum(upper - _WINDOW, 0)
    means = (sums[upper] - sums[lower]) / (upper - lower)
    shown = slice(None, None, len(scores) // _MOST_POINTS + 1)

    figure = Figure(figsize=(8, 4.5), dpi=110)
    figure.subplots_adjust(left=0.11, right=0.97, top=0.92, bottom=0.2)
    axes = figure.add_subplot()
    axes.plot(steps[shown], scores[shown], ".", color="C0", alpha=0.3, markersize=4, label="training episode")
    axes.plot(steps[shown], means[shown], color="C0", linewidth=2, label=f"mean of {_WINDOW}")
    if summary["target_score"] is not None:
        axes.axhline(summary["target_score"], color="gray", linestyle="--", linewidth=1, label="target")
    if best := summary["evaluation"]:
        axes.plot(best["env_steps"], best["mean"], "*", color="C1", markersize=14, label="saved policy, frozen")
    workers = f"{summary['workers']} worker{'s' * (summary['workers'] > 1)}"
    title = f"{summary['algo']} on {summary['env']}, {workers}: {summary['status']}"
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="environment steps, all workers", ylabel="score")
    axes.grid(alpha=0.25)
    figure.legend(loc="lower center", ncols=4, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
