"""Matrix products on flat float32 arrays, by address, with the bias and the ReLU or its gradient folded in."""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.kernels.jit import Floats, helper
from hogwild.kernels.tile import DOTS, LANES, STRIP_DEPTH, dots, flip, floats_at, make_tile, move, strip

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
_1 = cast(int, np.int64(1))  # Numba would compile a further copy of a helper for a literal 1.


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
def _column(a: int, a_row: int, b: int, c: int, rows: int, depth: int, width: int, start: np.float32) -> None:
    """A column of c, as dot products. `b` is that column's own and adjacent, with room for a vector after it."""
    room, out = b + 4 * depth, floats_at(c)
    for first in range(0, rows, DOTS):
        dots(a + 4 * first * a_row, a_row, rows - first, b, depth, room)
        for i in range(min(DOTS, rows - first)):
            out[(first + i) * width] = start + floats_at(room)[i]


@helper
def matmul(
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
) -> None:
    """c[rows, width] = a[rows, depth] @ b[depth, width] + bias, with a floor or a gate as in `make_tile`.

    b[k, j] lies `k * b_row + j * b_step` floats after `b`, so either matrix may be another's transpose.
    """
    room = strip()
    if width <= NARROW and a_step == 1 and floor == NO_FLOOR and not gate and depth < (STRIP_DEPTH - 1) * _STRIP:
        for j in range(width):
            for k in range(depth):
                floats_at(room)[k] = floats_at(b)[k * b_row + j * b_step]
            _column(a, a_row, room, c + 4 * j, rows, depth, width, floats_at(bias)[j] if bias else np.float32(0))
        return
    packs = b_step != 1 or (b_row >= _FAR_APART and rows > 8)
    # The cache fetches ahead in only a few pages at once, so a matrix that it cannot hold is read a few rows at a time.
    deepest = _STREAMED_DEPTH if b_step == 1 and rows <= _STREAMED_ROWS and depth * width > CACHED else _DEEPEST
    for k in range(0, depth, deepest):
        part = min(deepest, depth - k)
        low, shut = (floor, gate) if k + part == depth else (NO_FLOOR, 0)
        # The first pass starts from the bias, and later ones from the sums so far.
        origin, skip = (bias, 0) if k == 0 else (c, width)
        j = 0
        while j < width:
            if rows <= FEW and not packs and width - j >= 8 * LANES:
                n = 8 * LANES
            elif _HAS_BROAD and width - j >= _BROAD:
                n = _BROAD
            else:
                n = _STRIP if width - j >= _STRIP else min(LANES, width - j)
            right = b + 4 * (k * b_row + j * b_step)
            step = max(n, _STRIP) if packs else b_row
            if packs:
                _pack(right, b_row, b_step, part, n, room, step)
                right = room
            i = 0
            while i < rows:
                left, place, more = a + 4 * (i * a_row + k * a_step), 4 * (i * width + j), rows - i
                start, at = origin + 4 * (i * skip + j) if origin else 0, shut + place if shut else 0
                given = left, a_row, a_step, right, step, c + place, width, part, start, skip, low, at, n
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
