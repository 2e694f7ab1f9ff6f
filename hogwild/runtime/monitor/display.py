"""Progress on stderr: live on a terminal, and as plain lines anywhere else."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hogwild.config.settings import Settings
from hogwild.evaluation.scores import Scores, spelled
from hogwild.runs.episode_info import PRESENT

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_PLAIN_EVERY = 2.0  # Seconds, at first. Lines grow rarer as the run grows longer.
_EVALUATION_EVERY = 5.0


def say(text: str) -> None:
    """Print to stderr. A reader that has gone away is no reason to end a run."""
    try:
        if sys.stderr:
            print(text, file=sys.stderr, flush=True)
    except (OSError, ValueError):
        # Otherwise Python tries again as it exits, and makes the exit status 120.
        with contextlib.suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def share_done(metrics: Mapping[str, Any], settings: Settings) -> float | None:
    """How much of the nearest limit is used, or None if there is no limit."""
    limits = {"env_steps": settings.steps, "episodes": settings.episodes, "seconds": settings.seconds}
    return max((min(1.0, metrics[name] / limit) for name, limit in limits.items() if limit), default=None)


def as_clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def describe(metrics: Mapping[str, Any], settings: Settings, note: str) -> tuple[str, str]:
    """How far the run is, and how well it does."""
    done, seconds = share_done(metrics, settings), metrics["seconds"]
    pace = [
        f"{metrics['env_steps']:,} steps",
        f"{metrics['steps_per_second']:,.0f}/s",
        f"{as_clock(seconds)} elapsed",
    ]
    if done:
        pace.append(f"{as_clock(seconds * (1 - done) / done)} left")
    scores = {
        f"mean of {min(100, metrics['episodes'])}:": metrics["mean_score"],
        "of the last 10:": metrics.get("recent_score") if metrics["episodes"] > 10 else None,
        "frozen": metrics.get("frozen_score"),
        "best frozen": metrics.get("best_frozen_score"),
    }
    quality = [f"{name} {spelled(value)}" for name, value in scores.items() if value is not None]
    info = metrics.get("info") or {}
    if name := next((name for name in ("is_success", "success") if 0 <= info.get(name, -1) <= 1), None):
        quality.append(f"success {info[name] * info.get(name + PRESENT, 1):.0%}")  # Some report only their successes.
    if metrics.get("exploration") is not None:
        quality.append(f"exploration {metrics['exploration']:.2f}")
    return " | ".join(pace), " | ".join([*quality, note] if note else quality)


def describe_evaluation(scores: Scores) -> str:
    mean = f", mean {spelled(scores.mean)}" if scores else ""
    return f"Training is over. Evaluating a frozen policy: {len(scores)} episodes so far{mean}"


class PlainDisplay:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shown = self._evaluation_shown = -math.inf

    def show(self, metrics: Mapping[str, Any], note: str) -> None:
        seconds = metrics["seconds"]
        if seconds - self._shown >= min(60.0, max(_PLAIN_EVERY, seconds / 20)):
            self._shown = seconds
            say(" | ".join(filter(None, describe(metrics, self._settings, note))))

    def show_evaluation(self, scores: Scores) -> None:
        if time.monotonic() - self._evaluation_shown >= _EVALUATION_EVERY:
            self._evaluation_shown = time.monotonic()
            say(describe_evaluation(scores))

    def close(self) -> None:
        pass


class LiveDisplay:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._live: Live | None = None

    def _update(self, content: RenderableType) -> None:
        """The first call imports rich, which the run's first step would otherwise wait for."""
        from rich.console import Console
        from rich.live import Live

        with contextlib.suppress(OSError):
            if not self._live:
                console = Console(stderr=True, highlight=False)
                self._live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
                self._live.start()
                console.show_cursor()  # A monitor that is killed could not bring it back.
            self._live.update(content, refresh=True)

    def show(self, metrics: Mapping[str, Any], note: str) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        done = share_done(metrics, self._settings)
        pace, quality = describe(metrics, self._settings, note)
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(None if done is None else 1.0, done or 0.0, width=16), pace)
        self._update(Group(line, quality))

    def show_evaluation(self, scores: Scores) -> None:
        self._update(describe_evaluation(scores))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._live:
                self._live.stop()


def make_display(settings: Settings) -> PlainDisplay | LiveDisplay:
    return LiveDisplay(settings) if sys.stderr and sys.stderr.isatty() else PlainDisplay(settings)
