"""A convolution and its gradients, with channels last. Images pass through in groups that fit in the cache.

`places` has rows of offsets, in floats, for one group. `nets/compiled_layers.py` makes it.
"""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.activations import RELU, through
from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.matmul import NO_FLOOR, address, transpose
from hogwild.kernels.patches import patch_product
from hogwild.kernels.scaling import LIMIT
from hogwild.kernels.tile import LANES, floats_at, widest_vectors

Bytes = NDArray[np.uint8]
# The rows of `places`: where each patch begins, where each row of patches begins, where each number of a patch lies
# within it, and the multiples of the number of filters. The last row is where each row of a patch begins.
PATCHES, PATCH_ROWS, WITHIN_PATCH, BY_FILTERS, KERNEL_ROWS = range(5)
# The numbers in `shape`. SIZE is an image's, TALL and RUN are a patch's rows and the numbers in each, and STEP is how
# far apart two neighbouring patches begin.
GROUP, SIZE, TALL, RUN, STEP, OUT_HEIGHT, OUT_WIDTH, FILTERS, ACTIVATION = range(9)
PADDING = LANES  # After each row of a copy of the kernel, so that the rows do not all share a few sets of the cache.
_ZERO, _LIMIT = np.float32(0), np.float32(LIMIT)
_0, _1 = cast(int, np.int64(0)), cast(int, np.int64(1))


@helper
def _scale(image: NDArray[np.generic], scaling: Floats, gain: np.float32, size: int, place: int) -> None:
    widest_vectors()
    out = floats_at(place)
    if not scaling.size:
        for i in range(size):
            out[i] = np.float32(image[i]) * gain
        return
    means, gains = scaling[0], scaling[1]
    for i in range(size):
        value = (np.float32(image[i]) - means[i]) * gains[i]
        value = _LIMIT if value > _LIMIT else value
        out[i] = gain * (-_LIMIT if value < -_LIMIT else value)


@helper
def _images(
    x: Floats, frames: Bytes, scaling: Floats, gain: np.float32, first: int, count: int, size: int, room: Floats
) -> int:
    """Return the address of a group's images as scaled floats, one after another."""
    if not len(frames) and not scaling.size and gain == 1 and x.shape[1] == size:
        return address(x) + 4 * first * size
    for n in range(count):
        if len(frames):
            _scale(frames[first + n], scaling, gain, size, address(room) + 4 * n * size)
        else:
            _scale(x[first + n], scaling, gain, size, address(room) + 4 * n * size)
    return address(room)


@kernel("vector ints table matrix uint8[:,::1] matrix real vector vector matrix")
def forward(
    weights: Floats,
    shape: Ints,
    places: Ints,
    x: Floats,
    frames: Bytes,
    scaling: Floats,
    gain: np.float32,
    room: Floats,
    spare: Floats,
    y: Floats,
) -> None:
    """Convolve the images at the start of each row of `frames`, or if that is empty, of `x`.

    They are first standardized, unless `scaling` is empty, and multiplied by `gain`. `weights` is the kernel and then
    the bias. `room` holds a group of images, and `spare` a copy of the kernel.
    """
    filters, depth, pixels = shape[FILTERS], shape[TALL] * shape[RUN], shape[OUT_HEIGHT] * shape[OUT_WIDTH]
    transpose(address(weights), filters, depth, address(spare))
    bias, floor = address(weights) + 4 * filters * depth, _ZERO if shape[ACTIVATION] == RELU else NO_FLOOR
    runs = places[KERNEL_ROWS, : shape[TALL]]
    for first in range(0, len(y), shape[GROUP]):
        count = min(shape[GROUP], len(y) - first)
        images = _images(x, frames, scaling, gain, first, count, shape[SIZE], room)
        patches, out = places[PATCHES, : count * pixels], address(y[first])
        patch_product(
            images,
            patches,
            runs,
            shape[RUN],
            _1,
            address(spare),
            filters,
            out,
            places[BY_FILTERS],
            filters,
            bias,
            floor,
        )


@helper
def _clear(start: int, count: int) -> None:
    values = floats_at(start)
    for i in range(count):
        values[i] = 0


@helper
def _add_columns(delta: int, rows: int, filters: int, spare: int, total: int) -> None:
    """Add each column's sum to `total`. Eight rows at a time, each a sum of its own, fill the widest vectors."""
    widest_vectors()
    sums, width = floats_at(spare), 8 * filters
    _clear(spare, width)
    for first in range(0, rows * filters, width):
        values = floats_at(delta + 4 * first)
        for j in range(min(width, rows * filters - first)):
            sums[j] += values[j]
    for first in range(0, width, filters):
        for j in range(filters):
            floats_at(total)[j] += sums[first + j]


@kernel("vector ints table matrix uint8[:,::1] matrix real vector matrix matrix matrix vector matrix")
def backward(
    weights: Floats,
    shape: Ints,
    places: Ints,
    x: Floats,
    frames: Bytes,
    scaling: Floats,
    gain: np.float32,
    room: Floats,
    spare: Floats,
    y: Floats,
    dy: Floats,
    gradient: Floats,
    dx: Floats,
) -> None:
    """Fill the weights' `gradient`, and unless it is empty, the scaled images' `dx`. It overwrites `dy`.

    `spare` has three rows, each with room for the kernel and its padding, and for eight rows of filters.
    """
    filters, tall, run, size = shape[FILTERS], shape[TALL], shape[RUN], shape[SIZE]
    depth, pixels, padded = tall * run, shape[OUT_HEIGHT] * shape[OUT_WIDTH], run + PADDING
    sums, by_rows, bias = address(spare[0]), address(spare[1]), address(gradient) + 4 * filters * depth
    _clear(sums, depth * filters)
    _clear(bias, filters)
    for row in range(tall if len(dx) else 0):
        for f in range(filters):
            source, copy = weights[f * depth + row * run :], spare[1, (row * filters + f) * padded :]
            for i in range(run):
                copy[i] = source[i]
    by_filters, within = places[BY_FILTERS], places[WITHIN_PATCH, :depth]
    for first in range(0, len(y), shape[GROUP]):
        count, delta = min(shape[GROUP], len(y) - first), address(dy[first])
        through(shape[ACTIVATION], address(y[first]), delta, count * pixels * filters)
        _add_columns(delta, count * pixels, filters, address(spare[2]), bias)
        images = _images(x, frames, scaling, gain, first, count, size, room)
        runs, wide = places[PATCH_ROWS, : count * shape[OUT_HEIGHT]], shape[OUT_WIDTH]
        patch_product(images, within, runs, wide, shape[STEP], delta, filters, sums, by_filters, filters, _0, NO_FLOOR)
        if not len(dx):
            continue
        _clear(address(dx[first]), count * size)
        for row in range(tall):  # Each row of the kernel adds to that row of every patch.
            part, out = by_rows + 4 * row * filters * padded, address(dx[first]) + 4 * places[KERNEL_ROWS, row]
            deltas, one_run = by_filters[: count * pixels], by_filters[:1]
            patch_product(delta, deltas, one_run, filters, _1, part, padded, out, places[PATCHES], run, _0, NO_FLOOR)
    transpose(sums, depth, filters, address(gradient))
