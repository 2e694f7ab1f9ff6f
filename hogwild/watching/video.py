"""Writing frames as an MP4 or a GIF, one at a time, so that a long video takes no more memory than a short one."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.errors import InputError, require
from hogwild.runs.folder import output_file
from hogwild.watching.stage import Frame

# The codec and the pixel format of each kind of file. These are the ones that every player takes.
_FORMATS = {"mp4": ("h264", "yuv420p"), "gif": ("gif", "pal8")}
# The GIF encoder would leave out a pixel whose index is unchanged, even if its palette has changed.
_OPTIONS = {"mp4": {"preset": "veryfast"}, "gif": {"gifflags": "0", "global_palette": "0"}}
_FASTEST_GIF = 50  # Browsers slow down one with more frames a second.


def check(what: str, path: Path | None = None) -> None:
    if path and path.suffix[1:].lower() not in _FORMATS:
        raise InputError(f"{what} writes an MP4 or a GIF, so its name has to end in .mp4 or .gif, unlike {path.name}.")
    require(what, "video", "av")


def _with_palette(frame: Frame) -> Any:
    """The 256 colours that suit this frame, and not the coarse fixed ones that the encoder would use."""
    import av
    from PIL import Image

    image, palette = Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE), np.full((256, 4), 255, np.uint8)
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    palette[: len(colours), 1:] = colours
    return av.VideoFrame.from_ndarray((np.asarray(image), palette), format="pal8")


def write(path: Path, frames: Iterable[Frame], rate: float) -> None:
    import av

    kind = path.suffix[1:].lower()
    codec, pixels = _FORMATS[kind]
    with output_file(path) as file, av.open(file, "w", kind) as container:
        pace = Fraction(min(rate, _FASTEST_GIF) if kind == "gif" else rate).limit_denominator(1000)
        stream: Any = container.add_stream(codec, pace, _OPTIONS[kind])
        stream.pix_fmt, stream.thread_count = pixels, 1
        for number, frame in enumerate(frames):
            if kind == "mp4" and (frame.shape[0] % 2 or frame.shape[1] % 2):  # H.264 takes only even sides.
                frame = np.pad(frame, ((0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")
            if not number:
                stream.height, stream.width = frame.shape[:2]
            picture = _with_palette(frame) if kind == "gif" else av.VideoFrame.from_ndarray(frame, format="rgb24")
            picture.pts = number
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
