"""A saved policy's episodes, in a window or in a video."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from hogwild.interfaces import Actor
from hogwild.watching import video
from hogwild.watching.stage import Frame, Stage
from hogwild.watching.window import Window

Tell = Callable[[int, float], None]  # Gets each episode's number and score.


def show(stage: Stage, actor: Actor, title: str, episodes: int, tell: Tell) -> None:
    with contextlib.closing(Window(stage)) as window:
        for number in range(1, episodes + 1):
            if not window.show(actor, f"{title}, episode {number}"):
                return
            tell(number, stage.scores.values[-1])


def film(stage: Stage, actor: Actor, path: Path, episodes: int, tell: Tell, most_frames: int | None = None) -> None:
    def frames() -> Iterator[Frame]:
        for number in range(1, episodes + 1):
            yield from (stage.frame() for _ in stage.play(actor))
            tell(number, stage.scores.values[-1])

    video.write(path, itertools.islice(frames(), most_frames), stage.rate)
