"""Telling which parts of an observation are images, and putting their axes in one order."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from hogwild.config.settings import Settings
from hogwild.envs import spaces
from hogwild.errors import InputError
from hogwild.interfaces import Image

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
    by_bounds = spaces.is_bounded(space) and not settings.standardizes
    extent = np.abs(np.array([space.low, space.high], np.float64)).max() if by_bounds else 1
    stack = space.shape[0] if len(space.shape) == 4 else settings.frame_stack
    is_bytes = space.dtype in (np.uint8, np.bool_)
    return Image(height, width, space.low.size // (height * width), 1 / max(1.0, float(extent)), is_bytes, stack)


def recognize(space: Space[Any], settings: Settings) -> Image | None:
    """The image that the space surely is. A single plane has to be of bytes."""
    image, axes = describe(space, settings), len(space.shape or ()) - (settings.frame_stack > 1)
    if not image or settings.rescaling or min(image.height, image.width) < _SMALLEST_SIDE:
        return None
    return image if axes > 2 or (axes == 2 and image.is_bytes) else None


def largest(space: Space[Any], settings: Settings, sure: bool = True) -> tuple[Image, list[spaces.Leaf]] | None:
    """Return the largest image among the parts, with all others of its height and width as further channels."""
    read = recognize if sure else describe
    found = [(image, leaf) for leaf in spaces.leaves(space) if (image := read(leaf.space, settings))]
    if not found:
        return None
    first = max((image for image, _ in found), key=lambda image: image.size)
    alike = [(image, leaf) for image, leaf in found if (image.height, image.width) == (first.height, first.width)]
    whole = dataclasses.replace(
        first,
        channels=sum(image.channels for image, _ in alike),
        gain=min(image.gain for image, _ in alike),
        is_bytes=all(image.is_bytes for image, _ in alike),
    )
    return whole, [leaf for _, leaf in alike]


def as_seen(space: Space[Any], settings: Settings) -> tuple[Image, list[spaces.Leaf]] | None:
    """Return the image that the run's networks take, if they take one, and the parts that make it up."""
    if not settings.network.convolutions:
        return largest(space, settings) if settings.network.module and isinstance(space, Box) else None
    if found := largest(space, settings) or largest(space, settings, sure=False):
        return found
    raise InputError(f"network.convolutions needs a Box with 2 to 4 axes, but {settings.env} shows {space}.")
