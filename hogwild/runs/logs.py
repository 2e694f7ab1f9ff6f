"""episodes.csv and metrics.jsonl."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild.runs.folder import RunFolder


class Episode(NamedTuple):
    seconds: float
    env_steps: int
    worker: int
    score: float
    length: int


def _append(path: Path, text: str) -> None:
    # One write of whole lines, so that a reader does not meet half of one.
    with path.open("ab") as file:
        file.write(text.encode())


def start(folder: RunFolder) -> None:
    _append(folder.episodes, ",".join(Episode._fields) + "\n")
    _append(folder.metrics, "")


def append_episodes(folder: RunFolder, episodes: Iterable[Episode]) -> None:
    rows = (f"{e.seconds:.6f},{e.env_steps},{e.worker},{e.score!r},{e.length}\n" for e in episodes)
    _append(folder.episodes, "".join(rows))


def append_metrics(folder: RunFolder, metrics: Mapping[str, Any]) -> None:
    _append(folder.metrics, json.dumps(metrics, allow_nan=False) + "\n")


def read_episodes(folder: RunFolder) -> dict[str, NDArray[np.float64]]:
    """The columns of episodes.csv, less any line that a crash cut short."""
    with folder.episodes.open() as file:
        values = (float(cell) for line in file if line[0].isdigit() and line[-1] == "\n" for cell in line.split(","))
        table = np.fromiter(values, np.float64).reshape(-1, len(Episode._fields))
    return dict(zip(Episode._fields, table.T, strict=True))


def read_metrics(folder: RunFolder) -> list[dict[str, Any]]:
    """The lines of metrics.jsonl, less any that a crash cut short."""
    with folder.metrics.open() as file:
        return [json.loads(line) for line in file if line[-1] == "\n"]
