"""Matrix products on flat float32 arrays, by address, with the bias and the ReLU, or their gradients, folded in."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from hogwild.kernels.jit import Floats, helper
from hogwild.kernels.tile import (
    BROAD,
    FLOOR,
    HAS_AVX512,
    LANES,
    NARROW,
    PLAIN,
    RELU_GATE,
    STRIP_FLOATS,
    TALL,
    TANH_GATE,
    WIDE,
    WIDEST,
    dots,
    flip,
    floats_at,
    move,
    pair_across,
    pair_along,
    prefetch,
    strip,
    tiles,
)

NO_FLOOR = np.float32(-np.inf)
_FEW = 1 if HAS_AVX512 else 3  # Rows, which would leave most of a broad tile idle.
# Rows that are this many floats apart share a few sets of the first cache, and so evict each other.
_FAR_APART = 128
# Packing such rows pays only if more rows than this use them. Cores with AVX-512 can feed a tile from the second cache.
_UNPACKED_ROWS = 128 if HAS_AVX512 else 8
CACHED = 2**17  # The floats of a matrix that stays in the second cache.
_DEEPEST = STRIP_FLOATS // BROAD  # The rows of the widest strip that fit in its room.
_UNPACKED_DEPTH = 256  # With more, a transposed a would not stay in the cache.
STREAMED_DEPTH, STREAMED_ROWS = 32, 128
_SPARE = LANES * _DEEPEST  # The floats at the start of `pairs` through which a transpose passes.
# Numba would compile a further copy of a helper for each literal passed to it.
_0, _1, _SPARE_ROW = (cast(int, np.int64(number)) for number in (0, 1, _DEEPEST))
_PREFETCHING_ROWS = 16  # With fewer, there is too little arithmetic to hide a prefetch behind.


@helper
def address(array: Floats) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@helper
def _pack(b: int, b_row: int, b_step: int, depth: int, columns: int, out: int, out_row: int) -> None:
    """Copy b[depth, columns] into a strip, whose rows are `out_row` floats apart. The depth must be above zero."""
    if b_step == 1:
        move(b, b_row, depth, columns, out, out_row)
    elif b_row == 1 and min(depth, columns) > 2:  # A thinner matrix is quicker one number at a time.
        for j in range(0, columns, LANES):
            for k in range(0, depth, LANES):
                flip(b + 4 * (j * b_step + k), b_step, columns - j, depth - k, out + 4 * (k * out_row + j), out_row)
    else:
        source, packed = floats_at(b), floats_at(out)
        for k in range(depth):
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
    gate: int | None,
    is_tanh: int,
    pairs: int | None,
) -> None:
    """c[rows, width] = max(floor, a[rows, depth] @ b[depth, width] + bias). With a null `bias` it is the bare product.

    That is if `gate` is None. Otherwise the product is a gradient, and has no floor. Unless the gate is null, it is
    taken back through the ReLU or the tanh whose outputs are the gate. Then `bias`, unless it is null, is set to the
    sum of c's rows, which is the gradient of the bias before that activation.

    a[i, k] lies `i * a_row + k * a_step` floats after `a`, and likewise in b, so either may be another's transpose.
    Unless `pairs` is None, both are rounded to bfloat16, and it is the address of `room_for_pairs`. Sums are float32.
    """
    if not rows or not width:
        return
    room, ending = strip(), FLOOR if bias else PLAIN
    if gate is not None:
        ending = (TANH_GATE if is_tanh else RELU_GATE) if gate else PLAIN
        for j in range(width if bias else 0):
            floats_at(bias)[j] = 0
    if pairs is None and width <= NARROW and a_step == 1 and floor == NO_FLOOR and ending <= FLOOR:
        in_order = b_row == width and (b_step == 1 or width == 1)
        if in_order or 0 < depth * width <= STRIP_FLOATS:
            if not in_order:
                _pack(b, b_row, b_step, depth, width, room, width)
            dots(a, a_row, b if in_order else room, c, rows, depth, width, bias)
            return
    packs = pairs is not None or b_step != 1 or (b_row >= _FAR_APART and rows > _UNPACKED_ROWS)
    # The cache fetches ahead in only a few pages at once, so a matrix that it cannot hold is read a few rows at a time.
    streamed = b_step == 1 and rows <= STREAMED_ROWS and depth * width > CACHED
    deepest = 2 * _DEEPEST if pairs is not None else _DEEPEST if packs else _UNPACKED_DEPTH
    deepest = STREAMED_DEPTH if streamed else deepest
    k = 0
    while k < depth:
        part = min(deepest, depth - k)
        end = ending if k + part == depth else PLAIN
        left, left_row, left_step, steps = a + 4 * k * a_step, a_row, a_step, part
        if pairs is not None:
            left_row, left_step = _pair_left(left, a_row, a_step, rows, part, pairs + 4 * _SPARE)
            left, steps = pairs + 4 * _SPARE, (part + 1) // 2
        j, ahead = 0, b + 4 * (k + part) * b_row
        while j < width:
            n = min(BROAD, width - j)
            if rows <= _FEW and not packs and width - j >= WIDE:
                n = WIDEST if width - j >= WIDEST else WIDE
            elif (BROAD - LANES if pairs is None else BROAD // 2) < n < BROAD:  # No tile has this width.
                n = BROAD // 2
            right, step = b + 4 * (k * b_row + j * b_step), BROAD if packs else b_row
            if pairs is not None:
                _pack_pairs(right, b_row, b_step, part, n, room, step, pairs)
            elif packs:
                _pack(right, b_row, b_step, part, n, room, step)
            right, own = room if packs else right, bias + 4 * j if bias else 0
            i = 0
            while i < rows:
                some = rows - i
                if streamed and rows >= _PREFETCHING_ROWS:
                    # The memory is slower than the products, so each tile asks for its share of b's next rows.
                    some = TALL if some >= 2 * TALL - 2 else some  # So that the last tile is not nearly empty.
                    for _ in range(some * n * part // (LANES * rows)):
                        prefetch(ahead)
                        ahead += 4 * LANES
                place = 4 * (i * width + j)
                given = left + 4 * i * left_row, left_row, left_step, right, step, c + place, width, some, steps, n
                if gate is None:
                    tiles(*given, k, end, own, None, floor, pairs)
                else:
                    tiles(*given, k, end, own, gate + place, floor, pairs)
                i += some
            j += n
        k += part


@helper
def matmul(*given: Any) -> None:
    """`product` in float32. It takes all the arguments up to `gate`, which must be null."""
    product(*given[:-1], None, _0, None)  # type: ignore[call-arg]
