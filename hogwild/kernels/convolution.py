"""A convolution and its gradients, with channels last. Images pass through in groups that fit in the cache.

`places` has rows of offsets, in floats, for one group. `nets/compiled_layers.py` makes it.

Unless `pairs` is None, the products are rounded to bfloat16, and it is the address of room for half the kernel, and
for half a group's images and outputs. The group, the filters and all the offsets of a patch's rows must then be even.
"""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.activations import LINEAR, RELU, through
from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.matmul import NO_FLOOR, address, pair_rows, transpose
from hogwild.kernels.patches import Span, patch_product
from hogwild.kernels.scaling import compress
from hogwild.kernels.tile import LANES, floats_at, move, pair_across, pair_along, widest_vectors

Bytes = NDArray[np.uint8]
# The rows of `places`: where each patch begins, where each row of patches begins, where each number of a patch lies
# within it, where that number's sums for the kernel's gradient go, the multiples of the number of filters, and where
# each row of a patch begins.
PATCHES, PATCH_ROWS, WITHIN_PATCH, SUMS, BY_FILTERS, KERNEL_ROWS = range(6)
HALVED = 6  # So many rows further on, the same offsets are counted in pairs.
# The numbers in `shape`. SIZE is an image's, TALL and RUN are a patch's rows and the numbers in each, and STEP is how
# far apart two neighbouring patches begin. LISTED counts the entries of WITHIN_PATCH, which may repeat some numbers.
# TAIL is as `scaling` describes it.
GROUP, SIZE, TALL, RUN, STEP, OUT_HEIGHT, OUT_WIDTH, FILTERS, ACTIVATION, LISTED, TAIL = range(11)
PADDING = LANES  # After each row of a copy of the kernel, so that the rows do not all share a few sets of the cache.
_PIECE = 1024  # So many floats of two images stay in the first cache between being scaled and being rounded.
_ZERO = np.float32(0)
_0, _1 = cast(int, np.int64(0)), cast(int, np.int64(1))
_NO_SPANS = ((_0, _0),) * 3


@helper
def _scale(
    image: NDArray[np.generic], scaling: Floats, tail: int, gain: np.float32, start: int, size: int, place: int
) -> None:
    """Write so many of the image's numbers, from `start` on."""
    widest_vectors()
    values, out = image[start:], floats_at(place)
    if not scaling.size:
        for i in range(size):
            out[i] = np.float32(values[i]) * gain
        return
    means, gains = scaling[0, start:], scaling[1, start:]
    for i in range(size):
        out[i] = (np.float32(values[i]) - means[i]) * gains[i]
    compress(place, size, tail)
    for i in range(size if gain != 1 else 0):
        out[i] *= gain


@helper
def _images(
    x: Floats,
    frames: Bytes,
    scaling: Floats,
    tail: int,
    gain: np.float32,
    first: int,
    count: int,
    size: int,
    room: Floats,
    pairs: int | None,
    across: int,
) -> int:
    """Return the address of a group's images as scaled floats, one after another.

    Or else it is `pairs`, into which they are rounded. A pair is of neighbouring numbers, or `across` two images.
    """
    ready = not len(frames) and not scaling.size and gain == 1 and x.shape[1] == size
    images = address(x) + 4 * first * size if ready else address(room)
    piece = size if pairs is None or ready else _PIECE
    for start in range(0, size, piece):
        some, before = min(piece, size - start), _0
        for n in range(count):
            # Pieces are rounded at once, so they take turns in two places.
            place = images + 4 * (n * size if piece >= size else n % 2 * piece)
            if len(frames):
                _scale(frames[first + n], scaling, tail, gain, start, some, place)
            elif not ready:
                _scale(x[first + n], scaling, tail, gain, start, some, place)
            if pairs is not None:
                if not across:
                    pair_along(place, some, pairs + 2 * (n * size + start))
                elif n % 2 or n == count - 1:
                    even, odd = (before, place) if n % 2 else (place, _0)
                    pair_across(even, odd, some, pairs + 4 * (n // 2 * size + start))
            before = place
    if pairs is not None:
        return pairs
    return images


@helper
def _spans(x: Floats, frames: Bytes, one: Floats, other: Floats, first: int, count: int) -> tuple[Span, Span, Span]:
    """Return where a group lies, in the images and in two arrays of outputs. After the last, the spans are empty."""
    images, size = (address(frames), frames.strides[0]) if len(frames) else (address(x), x.strides[0])  # type: ignore[arg-type]
    count, row = min(count, len(one) - first), one.strides[0]
    return (
        (images + first * size, count * size),
        (address(one) + first * row, count * row),
        (address(other) + first * row, count * row),
    )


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
        images = _images(x, frames, scaling, shape[TAIL], gain, first, count, shape[SIZE], room, pairs, _0)
        patches, out = tables[PATCHES, : count * pixels], address(y[first])
        ahead = _spans(x, frames, y, y, first + count, count)
        patch_product(images, patches, runs, run, _1, right, filters, out, outs, filters, bias, floor, ahead, pairs)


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
    _clear(sums, (depth + 1) * filters)  # The last row is for numbers that are listed twice.
    _clear(bias, filters)
    tables, steps = places, filters  # Of the product that gives dx, in which neighbouring filters are paired.
    if pairs is not None:
        tables, steps = places[HALVED:], filters // 2
    for row in range(tall if len(dx) else 0):
        source, copy = address(weights) + 4 * row * run, by_rows + 4 * row * steps * padded
        if pairs is not None:
            pair_rows(source, depth, filters, run, copy, padded)
        else:
            move(source, depth, filters, run, copy, padded)
    within, by_number = places[WITHIN_PATCH, : shape[LISTED]], places[SUMS]
    wide, step, outputs = shape[OUT_WIDTH], shape[STEP], pixels * filters
    for first in range(0, len(y), shape[GROUP]):
        count, delta = min(shape[GROUP], len(y) - first), address(dy[first])
        through(shape[ACTIVATION], address(y[first]), delta, count * outputs)
        _add_columns(delta, count * pixels, filters, address(spare[2]), bias)
        left = _images(x, frames, scaling, shape[TAIL], gain, first, count, size, room, pairs, _1)
        right, images = delta, count
        if pairs is not None:  # This sum is over the images, so each is paired with the next.
            images, right = (count + 1) // 2, pairs + 2 * shape[GROUP] * size
            pair_rows(delta, outputs, count, outputs, right, outputs)
        runs = places[PATCH_ROWS, : images * shape[OUT_HEIGHT]]
        ahead = _spans(x, frames, dy, y if shape[ACTIVATION] != LINEAR else dy, first + count, count)
        patch_product(
            left, within, runs, wide, step, right, filters, sums, by_number, filters, _0, NO_FLOOR, ahead, pairs
        )
        if not len(dx):
            continue
        _clear(address(dx[first]), count * size)
        if pairs is not None:
            pair_along(delta, count * outputs, pairs)
            delta = pairs
        deltas, one_run, patches = tables[BY_FILTERS, : count * pixels], places[BY_FILTERS, :1], places[PATCHES]
        for row in range(tall):  # Each row of the kernel adds to that row of every patch.
            part, out = by_rows + 4 * row * steps * padded, address(dx[first]) + 4 * places[KERNEL_ROWS, row]
            patch_product(
                delta, deltas, one_run, steps, _1, part, padded, out, patches, run, _0, NO_FLOOR, _NO_SPANS, pairs
            )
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
