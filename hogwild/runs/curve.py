"""curve.png. It is drawn with Pillow, since importing matplotlib takes longer than many runs do."""

from __future__ import annotations

import functools
import importlib.util
import io
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hogwild.interfaces import Doubles
from hogwild.runs import fonts

if TYPE_CHECKING:
    from PIL import ImageFont

_MOST_DOTS = 5000
_WINDOW = 100
_SETTLING = 20  # After a switch, a mean of fewer points would look like a leap in the scores.
_WIDTH, _HEIGHT = 880, 495
_LEFT, _TOP, _RIGHT, _BOTTOM = 97, 40, 854, 396  # The edges of the plot, in pixels.
_LEGEND = 472  # The height of its middle.
_FINER = 2  # Shapes are drawn so many times larger and then reduced, which smooths their edges.
_NOTE, _TEXT, _TITLE = 12, 15, 18  # Font sizes.
_BLUE, _ORANGE, _GRAY, _GRID = "#1f77b4", "#ff7f0e", "#808080", "#ebebeb"
_FAINT_BLUE = f"{_BLUE}4d"


@functools.cache
def _font(size: int, text: str = "") -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return one that the text needs, or the font that matplotlib gives a study's figures, or else Pillow's own."""
    from PIL import ImageFont

    for needed in fonts.covering(text).values():
        return ImageFont.truetype(needed, size)
    spec = importlib.util.find_spec("matplotlib")
    if spec and spec.origin and (path := Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf").is_file():
        return ImageFont.truetype(str(path), size, layout_engine=ImageFont.Layout.BASIC)
    return ImageFont.load_default(size)


@functools.cache
def preload() -> None:
    """Load what drawing needs. Call this when there is time to spare."""
    from PIL import Image

    Image.new("RGB", (1, 1)).save(io.BytesIO(), "png")
    importlib.import_module("PIL.ImageDraw")
    _font(_TEXT)


class _Axis:
    """Spans some values with a margin, between two pixels."""

    def __init__(self, values: Doubles, start: int, end: int, most_ticks: int, digits: int) -> None:
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        size = max(abs(low), abs(high))
        margin = 0.05 * (high - low) if high - low > 10.0 ** (2 - digits) * size else 0.05 * size or 1.0
        self._low = low - margin
        self._high = high + margin
        self._start = start
        self._end = end
        self._most_ticks = most_ticks
        self._format = f",.{digits}g"

    def pixels(self, values: Any) -> Any:
        return self._start + (values - self._low) / (self._high - self._low) * (self._end - self._start)

    def ticks(self) -> list[tuple[int, str]]:
        """Return the pixel and the label of each round value."""
        least = (self._high - self._low) / self._most_ticks
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        values = [step * count for count in range(math.ceil(self._low / step), math.floor(self._high / step) + 1)]
        return [
            (round(self.pixels(value)), format(value, self._format).replace("-", "\N{MINUS SIGN}")) for value in values
        ]


class _Canvas:
    """Takes positions in the finished picture's pixels. Text is written last, and at that size."""

    def __init__(self) -> None:
        from PIL import Image, ImageDraw

        self._image = Image.new("RGB", (_WIDTH * _FINER, _HEIGHT * _FINER), "white")
        self._pen = ImageDraw.Draw(self._image, "RGBA")
        self._texts: list[tuple[tuple[float, float], str, str, int]] = []

    def rule(self, left: int, top: int, right: int, bottom: int, color: str = "black") -> None:
        """Draw a level or upright line that is one sharp pixel wide."""
        self._pen.rectangle((left * _FINER, top * _FINER, (right + 1) * _FINER - 1, (bottom + 1) * _FINER - 1), color)

    def dashes(self, left: int, right: int, y: int) -> None:
        for x in range(left, right, 9):
            self.rule(x, y, min(x + 5, right), y, _GRAY)

    def dots(self, xs: Any, ys: Any, radius: float, color: str) -> None:
        from PIL import ImageColor

        ink = ImageColor.getrgb(color)
        centres = np.column_stack([xs, ys])
        for box in (np.hstack([centres - radius, centres + radius]) * _FINER).tolist():
            self._pen.ellipse(box, ink)

    def line(self, xs: Any, ys: Any) -> None:
        if len(xs) > 1:
            self._pen.line((np.column_stack([xs, ys]) * _FINER).ravel().tolist(), _BLUE, 3 * _FINER)
        self.dots(xs, ys, 1.25, _BLUE)  # These fill the notches at its corners.

    def star(self, x: float, y: float) -> None:
        angles = np.arange(10) * np.pi / 5
        radii = np.tile([12.0, 4.8], 5)
        corners = np.column_stack([x + radii * np.sin(angles), y - radii * np.cos(angles)])
        self._pen.polygon((corners * _FINER).ravel().tolist(), _ORANGE)

    def text(self, x: float, y: float, text: str, anchor: str, size: int = _TEXT) -> None:
        self._texts.append(((x, y), text, anchor, size))

    def png(self, upright_label: str) -> bytes:
        from PIL import Image, ImageDraw

        image = self._image.reduce(_FINER)
        label = Image.new("RGB", (_BOTTOM - _TOP, _TEXT + 5), "white")
        ImageDraw.Draw(label).text((label.width / 2, label.height / 2), upright_label, "black", _font(_TEXT), "mm")
        image.paste(label.rotate(90, expand=True), (12, _TOP))
        pen = ImageDraw.Draw(image)
        for position, text, anchor, size in self._texts:
            pen.text(position, text, "black", _font(size, text if any(c.isalpha() for c in text) else ""), anchor)
        file = io.BytesIO()
        image.save(file, "png", compress_level=1)
        return file.getvalue()


def _running_means(scores: Doubles) -> Doubles:
    sums = np.concatenate([[0], np.cumsum(scores)])
    upper = np.arange(1, len(scores) + 1)
    lower = np.maximum(upper - _WINDOW, 0)
    means: Doubles = (sums[upper] - sums[lower]) / (upper - lower)
    return means


def _spans(summary: Mapping[str, Any]) -> list[tuple[int, int, str]]:
    """Return the steps at which each stretch of an attempt began and ended, with its label, if there were several."""
    spans = sorted(
        (start, end, f"{number}: {each['remedy'] or 'first settings'}")
        for number, each in enumerate(summary.get("attempts", ()), 1)
        for start, end in each["spans"]
    )
    return spans if len(spans) > 1 else []


def _draw_attempts(canvas: _Canvas, across: _Axis, spans: list[tuple[int, int, str]]) -> None:
    for start, end, label in spans:
        left, right = round(across.pixels(start)), round(across.pixels(end))
        if start:
            canvas.rule(left, _TOP, left, _BOTTOM, _GRAY)
        fits = _font(_NOTE).getlength(label) + 6 < right - left
        canvas.text((left + right) / 2, _TOP + 4, label if fits else label.partition(":")[0], "ma", _NOTE)


def _draw_axes(canvas: _Canvas, across: _Axis, up: _Axis) -> None:
    for x, label in across.ticks():
        canvas.rule(x, _TOP, x, _BOTTOM, _GRID)
        canvas.rule(x, _BOTTOM, x, _BOTTOM + 5)
        canvas.text(x, _BOTTOM + 9, label, "ma")
    for y, label in up.ticks():
        canvas.rule(_LEFT, y, _RIGHT, y, _GRID)
        canvas.rule(_LEFT - 5, y, _LEFT, y)
        canvas.text(_LEFT - 10, y, label, "rm")
    for y in (_TOP, _BOTTOM):
        canvas.rule(_LEFT, y, _RIGHT, y)
    for x in (_LEFT, _RIGHT):
        canvas.rule(x, _TOP, x, _BOTTOM)
    canvas.text((_LEFT + _RIGHT) / 2, _BOTTOM + 30, "environment steps, all workers", "ma")


def _draw_legend(canvas: _Canvas, with_target: bool, with_policy: bool) -> None:
    """Each entry's mark takes 30 pixels from its `x`."""
    entries: dict[str, Callable[[int], None]] = {
        "training episode": lambda x: canvas.dots([x + 15], [_LEGEND], 2, _FAINT_BLUE),
        f"mean of {_WINDOW}": lambda x: canvas.line([x, x + 30], [_LEGEND, _LEGEND]),
    }
    if with_target:
        entries["target"] = lambda x: canvas.dashes(x, x + 32, _LEGEND)
    if with_policy:
        entries["saved policy, frozen"] = lambda x: canvas.star(x + 15, _LEGEND)
    widths = [round(_font(_TEXT).getlength(label)) + 72 for label in entries]
    x = (_WIDTH - sum(widths) + 30) // 2
    for (label, mark), width in zip(entries.items(), widths, strict=True):
        mark(x)
        canvas.text(x + 42, _LEGEND, label, "lm")
        x += width


def draw(episodes: Mapping[str, Doubles], summary: Mapping[str, Any]) -> bytes:
    """Plot training scores against steps, with the target and the saved policy's score ± two standard errors."""
    shown = slice(None, None, len(episodes["score"]) // _MOST_DOTS + 1)
    steps = episodes["env_steps"][shown]
    scores = episodes["score"][shown]
    spans = _spans(summary)
    switches = [start for start, _, _ in spans[1:]]
    parts = np.split(episodes["score"], episodes["env_steps"].searchsorted(switches, "right"))
    means = np.concatenate([_running_means(part) for part in parts])[shown]
    target, best = summary["target_score"], summary["evaluation"]
    interval = best["mean"] + np.array([2, -2]) * (best.get("standard_error") or 0) if best else np.zeros(0)
    heights = np.concatenate([scores, means, [] if target is None else [target], interval])
    across = _Axis(
        np.concatenate([[0, 1], steps, [best["env_steps"]] if best else []]), _LEFT, _RIGHT, most_ticks=7, digits=9
    )
    up = _Axis(heights[np.isfinite(heights)], _BOTTOM, _TOP + _NOTE * bool(spans), most_ticks=9, digits=6)

    canvas = _Canvas()
    _draw_axes(canvas, across, up)
    finite = np.isfinite(scores) & np.isfinite(means)
    canvas.dots(across.pixels(steps[finite]), up.pixels(scores[finite]), 2, _FAINT_BLUE)
    for number, whole in enumerate(np.split(np.flatnonzero(finite), steps[finite].searchsorted(switches, "right"))):
        part = whole[min(_SETTLING, len(whole) // 2) if number else 0 :]
        canvas.line(across.pixels(steps[part]), up.pixels(means[part]))
    _draw_attempts(canvas, across, spans)
    if target is not None:
        canvas.dashes(_LEFT, _RIGHT, round(up.pixels(target)))
    if best:
        x, (top, bottom) = round(across.pixels(best["env_steps"])), map(round, up.pixels(interval))
        canvas.rule(x, top, x, bottom, _ORANGE)
        canvas.star(x, up.pixels(best["mean"]))
    workers = f"{summary['workers']} worker{'s' if summary['workers'] > 1 else ''}"
    title = f"{summary['algo']} on {summary['env']}, {workers}: {summary['status']}"
    fitting = int(_TITLE * (_RIGHT - _LEFT) / _font(_TITLE, title).getlength(title))
    canvas.text((_LEFT + _RIGHT) / 2, _TOP - 10, title, "ms", max(_TITLE // 2, min(_TITLE, fitting)))
    _draw_legend(canvas, target is not None, bool(best))
    return canvas.png("score")
