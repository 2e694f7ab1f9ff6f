"""Matrix products on flat float32 arrays, by address, with the bias and the ReLU or its gradient folded in."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from hogwild.kernels.jit import Floats, helper
from hogwild.kernels.tile import (
    DOTS,
    LANES,
    STRIP_DEPTH,
    dots,
    flip,
    floats_at,
    make_tile,
    move,
    pair_across,
    pair_along,
    prefetch,
    strip,
)

# Twelve sums, two operands and a broadcast fill AVX2's sixteen registers.
_six_rows, _five_rows, _four_rows, _one_row = (make_tile(rows, 2) for rows in (6, 5, 4, 1))
_eight_narrow, _one_narrow = make_tile(8, 1, partial=True), make_tile(1, 1, partial=True)
_one_wide = make_tile(1, 8)
# AVX-512 has twice the registers, which fit tiles of four vectors. Those need fewer loads for each product.
_six_broad, _four_broad, _one_broad = (make_tile(rows, 4) for rows in (6, 4, 1))
_HAS_BROAD = LANES == 16

FEW = 3  # Rows, which would leave most of a tile idle.
NARROW = LANES // 2  # Columns, which would leave half of each vector idle.
NO_FLOOR = np.float32(-np.inf)
_STRIP, _BROAD = 2 * LANES, 4 * LANES
# Rows that are this many floats apart share a few sets of the cache, and so evict each other.
_FAR_APART = 128
CACHED = 2**17  # The floats of a matrix that stays in the second cache.
_DEEPEST = STRIP_DEPTH // 2 if _HAS_BROAD else STRIP_DEPTH  # The rows of the widest strip that fit in its room.
_STREAMED_DEPTH, _STREAMED_ROWS = 32, 128
_SPARE = LANES * _DEEPEST  # The floats at the start of `pairs` through which a transpose passes.
_1 = cast(int, np.int64(1))  # Numba would compile a further copy of a helper for a literal 1.
_SPARE_ROW = cast(int, np.int64(_DEEPEST))


@helper
def address(array: Floats) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@helper
def _pack(b: int, b_row: int, b_step: int, depth: int, columns: int, out: int, out_row: int) -> None:
    """Copy b[depth, columns] into a strip, whose rows are `out_row` floats apart."""
    source, packed, done = floats_at(b), floats_at(out), 0
    if columns % _STRIP == 0 and b_step == 1:
        for j in range(0, columns, _STRIP):
            for k in range(depth):
                move(b + 4 * (k * b_row + j), out + 4 * (k * out_row + j))
        return
    if columns % LANES == 0 and b_row == 1:
        done = depth - depth % LANES
        for j in range(0, columns, LANES):
            for k in range(0, done, LANES):
                flip(b + 4 * (j * b_step + k), b_step, out + 4 * (k * out_row + j), out_row)
    for k in range(done, depth):
        for j in range(columns):
            packed[k * out_row + j] = source[k * b_row + j * b_step]


@helper
def transpose(source: int, rows: int, columns: int, out: int) -> None:
    """out[columns, rows] = the transpose of source[rows, columns]."""
    _pack(source, _1, columns, columns, rows, out, rows)


@helper
def pair_rows(source: int, source_row: int, rows: int, columns: int, out: int, out_row: int) -> None:
    """Round each two rows of source[rows, columns] into one row of pairs. An odd row is paired with zeros."""
    for k in range(0, rows, 2):
        first = source + 4 * k * source_row
        pair_across(first, first + 4 * source_row if k + 1 < rows else 0, columns, out + 2 * k * out_row)


@helper
def _pair_columns(source: int, source_row: int, rows: int, columns: int, out: int, out_row: int) -> None:
    for i in range(rows):
        pair_along(source + 4 * i * source_row, columns, out + 4 * i * out_row)


@helper
def _pair_left(a: int, a_row: int, a_step: int, rows: int, depth: int, out: int) -> tuple[int, int]:
    """Round a[rows, depth] into pairs, and return their `a_row` and `a_step`."""
    length = (depth + 1) // 2 if a_step == 1 else rows
    apart = LANES * ((length + LANES - 1) // LANES | 1)  # An odd number of lines, to use all the sets of the cache.
    if a_step == 1:
        _pair_columns(a, a_row, rows, depth, out, apart)
        return apart, _1
    pair_rows(a, a_step, depth, rows, out, apart)
    return _1, apart


@helper
def _pack_pairs(b: int, b_row: int, b_step: int, depth: int, columns: int, out: int, out_row: int, spare: int) -> None:
    """As `_pack`, into pairs. `spare` has room for LANES columns of them."""
    if b_step == 1:
        pair_rows(b, b_row, depth, columns, out, out_row)
        return
    for j in range(0, columns, LANES):
        some = min(LANES, columns - j)
        _pair_columns(b + 4 * j * b_step, b_step, some, depth, spare, _SPARE_ROW)
        _pack(spare, _1, _SPARE_ROW, (depth + 1) // 2, some, out + 4 * j, out_row)


def room_for_pairs(rows: int, depth: int) -> int:
    """Return the floats that `product` needs at `pairs`, for a left matrix of that shape or its transpose."""
    return _SPARE + (rows + 4 * LANES) * (depth + 4 * LANES) // 2


@helper
def _column(a: int, a_row: int, b: int, c: int, rows: int, depth: int, width: int, start: np.float32) -> None:
    """A column of c, as dot products. `b` is that column's own and adjacent, with room for a vector after it."""
    room, out = b + 4 * depth, floats_at(c)
    for first in range(0, rows, DOTS):
        dots(a + 4 * first * a_row, a_row, rows - first, b, depth, room)
        for i in range(min(DOTS, rows - first)):
            out[(first + i) * width] = start + floats_at(room)[i]


@helper
def product(
    a: int,
    a_row: int,
    a_step: int,
    b: int,
    b_row: int,
    b_step: int,
    c: int,
    rows: int,
    depth: int,
    width: int,
    bias: int,
    floor: np.float32,
    gate: int,
    pairs: int | None,
) -> None:
    """c[rows, width] = a[rows, depth] @ b[depth, width] + bias, with a floor or a gate as in `make_tile`.

    b[k, j] lies `k * b_row + j * b_step` floats after `b`, so either matrix may be another's transpose.
    Unless `pairs` is None, both are rounded to bfloat16, and it is the address of `room_for_pairs`. Sums are float32.
    """
    room = strip()
    narrow = pairs is None and width <= NARROW
    if narrow and a_step == 1 and floor == NO_FLOOR and not gate and depth < (STRIP_DEPTH - 1) * _STRIP:
        for j in range(width):
            for k in range(depth):
                floats_at(room)[k] = floats_at(b)[k * b_row + j * b_step]
            _column(a, a_row, room, c + 4 * j, rows, depth, width, floats_at(bias)[j] if bias else np.float32(0))
        return
    packs = pairs is not None or b_step != 1 or (b_row >= _FAR_APART and rows > 8)
    # The cache fetches ahead in only a few pages at once, so a matrix that it cannot hold is read a few rows at a time.
    deepest = _STREAMED_DEPTH if b_step == 1 and rows <= _STREAMED_ROWS and depth * width > CACHED else _DEEPEST
    if pairs is not None and deepest == _DEEPEST:  # A strip of pairs holds twice the rows.
        deepest *= 2
    for k in range(0, depth, deepest):
        part = min(deepest, depth - k)
        low, shut = (floor, gate) if k + part == depth else (NO_FLOOR, 0)
        # The first pass starts from the bias, and later ones from the sums so far.
        origin, skip = (bias, 0) if k == 0 else (c, width)
        lefts, left_row, left_step, steps = a + 4 * k * a_step, a_row, a_step, part
        if pairs is not None:
            left_row, left_step = _pair_left(lefts, a_row, a_step, rows, part, pairs + 4 * _SPARE)
            lefts, steps = pairs + 4 * _SPARE, (part + 1) // 2
        j, ahead = 0, b + 4 * (k + part) * b_row
        while j < width:
            if rows <= FEW and not packs and width - j >= 8 * LANES:
                n = 8 * LANES
            elif _HAS_BROAD and width - j >= _BROAD:
                n = _BROAD
            else:
                n = _STRIP if width - j >= _STRIP else min(LANES, width - j)
            right = b + 4 * (k * b_row + j * b_step)
            step = max(n, _STRIP) if packs else b_row
            if pairs is not None:
                _pack_pairs(right, b_row, b_step, part, n, room, step, pairs)
            elif packs:
                _pack(right, b_row, b_step, part, n, room, step)
            right = room if packs else right
            i = 0
            while i < rows:
                left, place, more = lefts + 4 * i * left_row, 4 * (i * width + j), rows - i
                start, at = origin + 4 * (i * skip + j) if origin else 0, shut + place if shut else 0
                given = left, left_row, left_step, right, step, c + place, width, steps, start, skip, low, at, n, pairs
                if pairs is not None and deepest == _STREAMED_DEPTH:
                    # These tiles are too quick for the memory, so each asks for its share of the next rows.
                    for _ in range(6 * n * part // (LANES * rows)):
                        prefetch(ahead)
                        ahead += 4 * LANES
                if n > _BROAD:
                    _one_wide(*given)
                    i += 1
                elif _HAS_BROAD and n == _BROAD and more >= 6 and more not in (8, 9):
                    _six_broad(*given)
                    i += 6
                elif _HAS_BROAD and n == _BROAD and more >= 4:
                    _four_broad(*given)
                    i += 4
                elif _HAS_BROAD and n == _BROAD:
                    _one_broad(*given)
                    i += 1
                elif n <= LANES and more >= 8:
                    _eight_narrow(*given)
                    i += 8
                elif n <= LANES:
                    _one_narrow(*given)
                    i += 1
                elif more in (5, 9):
                    _five_rows(*given)
                    i += 5
                elif more in (4, 8):
                    _four_rows(*given)
                    i += 4
                elif more >= 6:
                    _six_rows(*given)
                    i += 6
                else:
                    _one_row(*given)
                    i += 1
            j += n


@helper
def matmul(*given: Any) -> None:
    """`product` in float32. It takes all the arguments before `pairs`."""
    product(*given, None)  # type: ignore[call-arg]
