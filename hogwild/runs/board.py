"""TensorBoard's event files: the two logs over again, against the run's steps."""

from __future__ import annotations

import io
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from hogwild.interfaces import Doubles
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder, storing


def _scalars(figures: Mapping[str, Any], group: str) -> Iterator[tuple[str, float]]:
    for name, value in figures.items():
        if isinstance(value, Mapping):
            yield from _scalars(value, name if group == "run" else f"{group}/{name}")
        elif isinstance(value, int | float):
            yield f"{group}/{name}", value


def _event(step: float, scalars: Iterator[tuple[str, float]]) -> Any:
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars]
    return Event(wall_time=time.time(), step=int(step), summary=Summary(value=values))


class Board:
    """Each life of the monitor writes a file of its own. TensorBoard reads them in the order of their names."""

    def __init__(self, folder: RunFolder, steps: int) -> None:
        now, self._last_step = time.time(), steps
        self._path = folder.tensorboard / f"events.out.tfevents.{now:.6f}.hogwild"
        with storing(self._path):
            folder.tensorboard.mkdir(exist_ok=True)
        # The second has TensorBoard forget what an earlier life logged after the checkpoint that this one resumes.
        start = Event(wall_time=now, step=steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._write([Event(wall_time=now, file_version="brain.Event:2"), start])

    def add_episodes(self, table: Doubles) -> None:
        episodes = sorted(map(logs.Episode._make, table.tolist()), key=lambda episode: episode.env_steps)
        scalars = (_scalars({"score": e.score, "length": e.length}, "episode") for e in episodes)
        self._write(list(map(_event, self._own_steps([e.env_steps for e in episodes]), scalars)))

    def _own_steps(self, steps: list[float]) -> list[int]:
        """Make ordered steps rise strictly, since TensorBoard drops every point at or after a new one's step.

        Episodes that ended together take the steps just before, which their batch also took and a resume keeps.
        """
        order = np.arange(len(steps))
        latest = np.minimum.accumulate((steps - order)[::-1])[::-1]
        own: list[int] = (np.maximum(latest, self._last_step + 1) + order).astype(int).tolist()
        self._last_step = own[-1] if own else self._last_step
        return own

    def add_metrics(self, metrics: Mapping[str, Any]) -> None:
        self._write([_event(metrics["env_steps"], _scalars(metrics, "run"))])

    def _write(self, events: list[Any]) -> None:
        records = io.BytesIO()
        writer = RecordWriter(records)
        for event in events:
            writer.write(event.SerializeToString())
        logs.append(self._path, records.getvalue())
