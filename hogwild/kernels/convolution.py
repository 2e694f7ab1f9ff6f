"""A convolution and its gradients, with channels last. Images pass through in groups that fit in the cache.

`places` has rows of offsets, in floats, for one group. `nets/compiled_layers.py` makes it.

Unless `pairs` is None, the products are rounded to bfloat16, and it is the address of room for half the kernel, and
for half a group's images and outputs. The group, the filters and all the offsets of a patch's rows must then be even.
"""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.activations import RELU, through
from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.matmul import NO_FLOOR, address, pair_rows, transpose
from hogwild.kernels.patches import patch_product
from hogwild.kernels.scaling import LIMIT
from hogwild.kernels.tile import LANES, floats_at, pair_along, widest_vectors

Bytes = NDArray[np.uint8]
# The rows of `places`: where each patch begins, where each row of patches begins, where each number of a patch lies
# within it, and the multiples of the number of filters. The last row is where each row of a patch begins.
PATCHES, PATCH_ROWS, WITHIN_PATCH, BY_FILTERS, KERNEL_ROWS = range(5)
HALVED = 5  # So many rows further on, the same offsets are counted in pairs.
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


@helper
def forward_pass(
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
    pairs: int | None,
) -> None:
    """Convolve the images at the start of each row of `frames`, or if that is empty, of `x`.

    They are first standardized, unless `scaling` is empty, and multiplied by `gain`. `weights` is the kernel and then
    the bias. `room` holds a group of images, and `spare` a copy of the kernel.
    """
    filters, depth, pixels = shape[FILTERS], shape[TALL] * shape[RUN], shape[OUT_HEIGHT] * shape[OUT_WIDTH]
    kernel_at, tables, run = address(weights), places, shape[RUN]
    if pairs is not None:  # Neighbours in a row of a patch are paired.
        pair_along(kernel_at, filters * depth, pairs)
        kernel_at, tables, run = pairs, places[HALVED:], run // 2
    right, runs, outs = address(spare), tables[KERNEL_ROWS, : shape[TALL]], places[BY_FILTERS]
    transpose(kernel_at, filters, shape[TALL] * run, right)
    bias, floor = address(weights) + 4 * filters * depth, _ZERO if shape[ACTIVATION] == RELU else NO_FLOOR
    for first in range(0, len(y), shape[GROUP]):
        count = min(shape[GROUP], len(y) - first)
        images = _images(x, frames, scaling, gain, first, count, shape[SIZE], room)
        if pairs is not None:
            pair_along(images, count * shape[SIZE], pairs)
            images = pairs
        patches, out = tables[PATCHES, : count * pixels], address(y[first])
        patch_product(images, patches, runs, run, _1, right, filters, out, outs, filters, bias, floor, pairs)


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
    forward_pass(weights, shape, places, x, frames, scaling, gain, room, spare, y, None)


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


@helper
def backward_pass(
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
    pairs: int | None,
) -> None:
    """Fill the weights' `gradient`, and unless it is empty, the scaled images' `dx`. It overwrites `dy`.

    `spare` has three rows, each with room for the kernel and its padding, and for eight rows of filters.
    """
    filters, tall, run, size = shape[FILTERS], shape[TALL], shape[RUN], shape[SIZE]
    depth, pixels, padded = tall * run, shape[OUT_HEIGHT] * shape[OUT_WIDTH], run + PADDING
    sums, by_rows, bias = address(spare[0]), address(spare[1]), address(gradient) + 4 * filters * depth
    _clear(sums, depth * filters)
    _clear(bias, filters)
    tables, steps = places, filters  # Of the product that gives dx, in which neighbouring filters are paired.
    if pairs is not None:
        tables, steps = places[HALVED:], filters // 2
    for row in range(tall if len(dx) else 0):
        if pairs is not None:
            pair_rows(address(weights) + 4 * row * run, depth, filters, run, by_rows + 4 * row * steps * padded, padded)
            continue
        for f in range(filters):
            source, copy = weights[f * depth + row * run :], spare[1, (row * filters + f) * padded :]
            for i in range(run):
                copy[i] = source[i]
    outs, within, wide, outputs = places[BY_FILTERS], places[WITHIN_PATCH, :depth], shape[OUT_WIDTH], pixels * filters
    for first in range(0, len(y), shape[GROUP]):
        count, delta = min(shape[GROUP], len(y) - first), address(dy[first])
        through(shape[ACTIVATION], address(y[first]), delta, count * outputs)
        _add_columns(delta, count * pixels, filters, address(spare[2]), bias)
        left, right, images = _images(x, frames, scaling, gain, first, count, size, room), delta, count
        if pairs is not None:  # This sum is over the images, so each is paired with the next.
            images, right = (count + 1) // 2, pairs + 2 * shape[GROUP] * size
            pair_rows(left, size, count, size, pairs, size)
            pair_rows(delta, outputs, count, outputs, right, outputs)
            left = pairs
        runs = places[PATCH_ROWS, : images * shape[OUT_HEIGHT]]
        patch_product(left, within, runs, wide, shape[STEP], right, filters, sums, outs, filters, _0, NO_FLOOR, pairs)
        if not len(dx):
            continue
        _clear(address(dx[first]), count * size)
        if pairs is not None:
            pair_along(delta, count * outputs, pairs)
            delta = pairs
        deltas, one_run, patches = tables[BY_FILTERS, : count * pixels], outs[:1], places[PATCHES]
        for row in range(tall):  # Each row of the kernel adds to that row of every patch.
            part, out = by_rows + 4 * row * steps * padded, address(dx[first]) + 4 * places[KERNEL_ROWS, row]
            patch_product(delta, deltas, one_run, steps, _1, part, padded, out, patches, run, _0, NO_FLOOR, pairs)
    transpose(sums, depth, filters, address(gradient))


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
    backward_pass(weights, shape, places, x, frames, scaling, gain, room, spare, y, dy, gradient, dx, None)
