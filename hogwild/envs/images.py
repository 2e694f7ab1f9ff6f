"""Telling that an observation is an image, and putting its axes in one order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from hogwild.config.settings import Settings
from hogwild.envs import spaces
from hogwild.errors import InputError
from hogwild.interfaces import Floats, Image

_SMALLEST_SIDE = 5  # Anything narrower is more likely a table of numbers.


def axis_order(shape: tuple[int, ...], settings: Settings) -> tuple[int, ...]:
    """Height's and width's, and then those that make up the channels: a stack's, if any, before a frame's own."""
    stacked = len(shape) == 4 or (len(shape) == 3 and settings.frame_stack > 1)
    frame, order = list(range(stacked, len(shape))), settings.network.channels
    if len(frame) == 3 and order == "auto":
        first, middle, last = (shape[axis] for axis in frame)
        order = "last" if first == middle else "first" if middle == last or first < last else "last"
    if len(frame) == 3 and order == "first":
        frame = [*frame[1:], frame[0]]
    return (*frame[:2], *[0] * stacked, *frame[2:])


def describe(space: Space[Any], settings: Settings) -> Image | None:
    """The space read as an image, if it has the axes for one."""
    if not isinstance(space, Box) or not 2 <= len(space.shape) <= 4:
        return None
    height, width = (space.shape[axis] for axis in axis_order(space.shape, settings)[:2])
    extent = np.abs(np.array([space.low, space.high], np.float64)).max() if spaces.is_bounded(space) else 1
    stack = space.shape[0] if len(space.shape) == 4 else settings.frame_stack
    is_bytes = space.dtype in (np.uint8, np.bool_)
    return Image(height, width, space.low.size // (height * width), 1 / max(1.0, float(extent)), is_bytes, stack)


def recognize(space: Space[Any], settings: Settings) -> Image | None:
    """The image that the space surely is. A single plane has to be of bytes."""
    image, axes = describe(space, settings), len(space.shape or ()) - (settings.frame_stack > 1)
    if not image or settings.rescaling or min(image.height, image.width) < _SMALLEST_SIDE:
        return None
    return image if axes > 2 or (axes == 2 and image.is_bytes) else None


def as_seen(space: Space[Any], settings: Settings) -> Image | None:
    """The image that the run's networks take, if they take one."""
    if not settings.network.convolutions:
        return recognize(space, settings) if settings.network.module else None
    if image := describe(space, settings):
        return image
    raise InputError(f"network.convolutions needs a Box with 2 to 4 axes, but {settings.env} shows {space}.")


def encoder(space: Space[Any], settings: Settings) -> Callable[[Any], Floats]:
    """A function from an observation to the new flat vector that the run's agents take."""
    if not as_seen(space, settings):
        return spaces.observation_encoder(space, settings.rescale_observations)
    axes = axis_order(space.shape or (), settings)

    def encode(observation: Any) -> Floats:
        if np.shape(observation) != space.shape:
            raise InputError(f"An observation of shape {np.shape(observation)} does not fit {space}.")
        return np.transpose(observation, axes).astype(np.float32, order="C").ravel()

    return encode
