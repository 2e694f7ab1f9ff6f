"""An environment's observations as the flat vectors that agents take."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, flatdim, flatten_space
from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.envs import spaces
from hogwild.envs.spaces import images
from hogwild.errors import InputError
from hogwild.interfaces import Floats

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"  # The parts of a goal environment's observation.
AS_IT_IS = -1  # The group of a column that is never standardized.
_PRECISE_UP_TO = 2**20  # Above this, float32 no longer tells eighths apart.
_CHECKED_AT_ONCE = 2**18  # Numbers. A check of a whole batch would take memory in proportion to it.


class Part(NamedTuple):
    leaf: spaces.Leaf
    place: slice  # Its columns, or if it has `axes`, its channels of the image.
    axes: tuple[int, ...] | None = None


def part_of(space: Space[Any], leaf: spaces.Leaf, observation: Any) -> Any:
    try:
        return leaf.of(observation)
    except (LookupError, TypeError):
        keys = f" with the keys {list(observation)}" if isinstance(observation, Mapping) else ""
        raise InputError(
            f"An observation of {space} has the part {'.'.join(map(str, leaf.path))}, "
            f"but this {type(observation).__name__}{keys} does not."
        ) from None


def has_goals(space: Space[Any]) -> bool:
    if not (isinstance(space, Dict) and {ACHIEVED, DESIRED} <= set(space.keys())):
        return False
    achieved, desired = (
        [(leaf.path, leaf.space.shape, flatdim(leaf.space)) for leaf in spaces.leaves(space[key])]
        for key in (ACHIEVED, DESIRED)
    )
    return bool(achieved) and achieved == desired


def _naming(leaf: spaces.Leaf) -> str:
    return f" in the part {'.'.join(map(str, leaf.path))}" if leaf.path else ""


def _is_finite(array: NDArray[Any]) -> bool:
    if array.dtype.kind in "biu":
        return True
    if array.size <= _CHECKED_AT_ONCE or len(array) == 1:
        return bool(np.isfinite(array).all())
    return _is_finite(array[: len(array) // 2]) and _is_finite(array[len(array) // 2 :])


class Layout:
    """The image that convolutions take comes first, with channels last. The other parts follow in Gymnasium's order.

    Discrete parts become one-hot, and text is left out.
    """

    def __init__(self, space: Space[Any], settings: Settings) -> None:
        self.space, self._settings = space, settings
        seen = images.as_seen(space, settings)
        self.image = seen[0] if seen else None
        pictured = [leaf.path for leaf in seen[1]] if seen else []
        self.parts: list[Part] = []
        self.size, channels = self.image.size if self.image else 0, 0
        for leaf in spaces.leaves(space):
            size = flatdim(leaf.space)
            if self.image and leaf.path in pictured:
                first, channels = channels, channels + size // (self.image.height * self.image.width)
                self.parts.append(
                    Part(leaf, slice(first, channels), images.axis_order(leaf.space.shape or (), settings))
                )
            else:
                self.parts.append(Part(leaf, slice(self.size, self.size + size)))
                self.size += size

        self.offsets = np.zeros(self.size)  # Subtracted before the numbers are rounded to float32.
        for column, offset in settings.column_offsets:
            self.offsets[column] = offset
        self.rescaling: Floats | None = None  # A row of middles and a row of gains.
        if settings.rescale_observations and not settings.standardizes_by_kind:
            boxes: list[Any] = [flatten_space(part.leaf.space) for part in self.parts]
            middle, half_width = np.hstack([spaces.middle_and_half_width(box) for box in boxes])
            self.rescaling = np.array([middle, 1 / half_width], np.float32)
        plain = (
            isinstance(space, Box) and len(space.shape) == 1 and self.rescaling is None and not settings.column_offsets
        )
        # An array of this shape needs no encoding.
        self.ready_shape = space.shape if plain else None
        self._writers = [_Writer(part, self) for part in self.parts]

    def encode(self, observation: Any) -> Floats:
        """Return a new vector. It is new because some environments reuse a buffer."""
        out = np.zeros(self.size, np.float32)
        for writer in self._writers:
            writer.write(part_of(self.space, writer.part.leaf, observation), out)
        return out if self.rescaling is None else (out - self.rescaling[0]) * self.rescaling[1]

    def encode_batch(self, batch: Any, out: Floats) -> None:
        """Write a vector environment's observations, whose shapes have been checked."""
        self.encode_parts([np.asarray(part.leaf.of(batch)) for part in self.parts], out)

    def encode_parts(self, batches: Iterable[NDArray[Any]], out: Floats) -> None:
        """Write observations that are given as a batch for each of `parts`."""
        for writer, batch in zip(self._writers, batches, strict=True):
            writer.write_batch(batch, out)
        if self.rescaling is not None:
            out -= self.rescaling[0]
            out *= self.rescaling[1]

    def split(self, observation: Any) -> tuple[list[NDArray[Any]], int | None]:
        """Check a user's observation or batch. Returns an array for each of `parts`, and the size of any batch."""
        arrays, batches = [], set()
        for part in self.parts:
            given, space = part_of(self.space, part.leaf, observation), part.leaf.space
            try:
                array = np.asarray(given)
                finite = _is_finite(array)
            except (TypeError, ValueError):
                raise InputError(f"The policy takes an observation from {space}, but got {given!r}.") from None
            if not finite:
                raise InputError(f"The observation {given} is not finite.")
            if space.shape not in (array.shape, array.shape[1:]):
                raise InputError(
                    f"The policy takes an observation of shape {space.shape} or a batch of them, but got {array.shape}"
                    f"{_naming(part.leaf)}."
                )
            arrays.append(array)
            batches.add(None if array.shape == space.shape else len(array))
        if len(batches) > 1:
            raise InputError("The parts of the observation are not batches of the same size.")
        return arrays, batches.pop()

    def columns(self, key: str) -> NDArray[np.int64]:
        """Return those of one part of a Dict."""
        found, every = [], np.arange(self.size)
        for leaf, place, axes in self.parts:
            if leaf.path[0] == key:
                pixels = every[: self.image.size].reshape(-1, self.image.channels) if axes and self.image else None
                found.append(every[place] if pixels is None else pixels[:, place].ravel())
        return np.concatenate(found)

    def groups(self) -> NDArray[np.int64]:
        """Number the columns so that those which are standardized together share a number.

        Those are the pixels in one channel of an image of bytes. Under convolutions their number is below `AS_IT_IS`,
        and each keeps its own mean and adds its own variance, so that the background is taken away. An array of other
        numbers may be a table in mixed units, whatever its axes. One-hot columns and bits are on a good scale already,
        and get `AS_IT_IS`. A desired goal goes together with the achieved one.
        """
        groups = np.arange(self.size)
        for leaf, place, axes in self.parts:
            if axes and self.image:
                pixels = groups[: self.image.size].reshape(-1, self.image.channels)[:, place]
                if leaf.space.dtype in (np.uint8, np.bool_):
                    pixels[...] = AS_IT_IS - 1 - pixels[0]
            elif not isinstance(leaf.space, Box) or leaf.space.dtype == np.bool_:
                groups[place] = AS_IT_IS
            elif leaf.space.dtype == np.uint8 and images.recognize(leaf.space, self._settings):
                order = images.axis_order(leaf.space.shape, self._settings)
                pixels = groups[place].reshape(leaf.space.shape).transpose(order)
                pixels[...] = pixels[0, 0].copy()
        # Hindsight desires goals that were achieved, which the desired ones' own scale could clip or hide.
        if has_goals(self.space):
            groups[self.columns(DESIRED)] = groups[self.columns(ACHIEVED)]
        return groups

    def large_numbers(self, observation: Any) -> list[tuple[int, float]]:
        """Return the column and value of each number, such as a timestamp, whose changes float32 would round away."""
        found = []
        for leaf, place, axes in self.parts:
            if isinstance(leaf.space, Box) and not axes and leaf.space.dtype != np.float32:
                values = np.asarray(leaf.of(observation), np.float64).ravel()[: place.stop - place.start]
                large = np.flatnonzero(np.isfinite(values) & (np.abs(values) > _PRECISE_UP_TO))
                found += [(place.start + int(column), float(values[column])) for column in large]
        return found


class _Writer:
    """Writes one part into its place. Kernels check no bounds, so no other size may get past it."""

    def __init__(self, part: Part, layout: Layout) -> None:
        self.part, self._image = part, layout.image
        self._space = space = part.leaf.space
        self._count = math.prod(space.shape or ())
        offsets = layout.offsets[part.place]
        self._offsets = offsets if not part.axes and offsets.any() else None
        self._sizes = None
        if isinstance(space, Discrete | MultiDiscrete):
            self._sizes, self._starts = np.array(spaces.discrete_parts(space)), np.ravel(space.start)
            self._firsts = part.place.start + np.cumsum(self._sizes) - self._sizes
        self._range = (int(space.start), int(space.n)) if isinstance(space, Discrete) else None

    def write(self, value: Any, out: Floats) -> None:
        """`out` is a vector of zeros."""
        if self._range:
            index = int(value.item() if type(value) is np.ndarray else value) - self._range[0]
            if not 0 <= index < self._range[1]:
                raise InputError(f"The observation {value} is outside {self._space}.")
            out[self.part.place.start + index] = 1
            return
        array = np.asarray(value)
        exact = self.part.axes or (not self.part.leaf.path and len(self._space.shape or ()) == 1)
        if array.shape != self._space.shape and (exact or array.size != self._count):
            raise InputError(
                f"An observation of shape {array.shape} does not fit {self._space}{_naming(self.part.leaf)}."
            )
        if self.part.axes or self._sizes is not None or self._offsets is not None:
            self.write_batch(array[None], out[None])
        else:
            out[self.part.place] = array.ravel()

    def write_batch(self, values: NDArray[Any], out: Floats) -> None:
        _, place, axes = self.part
        if axes and (image := self._image):
            ordered = values.transpose(0, *(axis + 1 for axis in axes))
            # Splitting the last axis never copies.
            channels = out[:, : image.size].reshape(len(out), image.height, image.width, image.channels)[..., place]
            channels.reshape(ordered.shape)[...] = ordered
            return
        rows = values.reshape(len(out), self._count)
        if self._sizes is None:
            out[:, place] = rows if self._offsets is None else rows - self._offsets
            return
        indices = rows.astype(np.int64) - self._starts
        if (outside := ((indices < 0) | (indices >= self._sizes)).any(axis=1)).any():
            raise InputError(f"The observation {values[outside.argmax()]} is outside {self._space}.")
        out[:, place] = 0
        np.put_along_axis(out, indices + self._firsts, 1, axis=1)
