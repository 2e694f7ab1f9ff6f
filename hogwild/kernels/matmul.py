"""Matrix products on flat float32 arrays, with the bias and the ReLU folded in."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, helper
from hogwild.kernels.tile import LANES, flip, make_tile

# Twelve sums, two operands and a broadcast fill AVX2's sixteen registers.
_six_rows, _four_rows, _one_row = make_tile(6, 2), make_tile(4, 2), make_tile(1, 2)
_eight_narrow, _one_narrow = make_tile(8, 1, partial=True), make_tile(1, 1, partial=True)
_one_wide = make_tile(1, 8)

# A strip of b this deep stays in cache while all the rows of a pass over it.
_DEPTH = 128
NO_FLOOR = np.float32(-np.inf)


@helper
def address(array: Floats) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@helper
def matmul(
    a: int,
    a_row: int,
    a_step: int,
    b: int,
    c: int,
    rows: int,
    depth: int,
    width: int,
    bias: int,
    floor: np.float32,
) -> None:
    """c[rows, width] = max(floor, a[rows, depth] @ b[depth, width] + bias), by address; see `make_tile`."""
    for k in range(0, depth, _DEPTH):
        part = min(_DEPTH, depth - k)
        lowest = floor if k + part == depth else NO_FLOOR
        # The first pass starts from the bias, and later ones from the sums so far.
        origin, start_row = (bias, 0) if k == 0 else (c, width)
        j = 0
        while j < width:
            if rows == 1 and width - j >= 8 * LANES:
                columns = 8 * LANES
            else:
                columns = 2 * LANES if width - j >= 2 * LANES else min(LANES, width - j)
            right = b + 4 * (k * width + j)
            i = 0
            while i < rows:
                left, out = a + 4 * (i * a_row + k * a_step), c + 4 * (i * width + j)
                start = origin + 4 * (i * start_row + j) if origin else 0
                if columns > 2 * LANES:
                    _one_wide(left, a_row, a_step, right, out, width, part, start, start_row, lowest, 0)
                    i += 1
                elif columns <= LANES and rows - i >= 8:
                    _eight_narrow(left, a_row, a_step, right, out, width, part, start, start_row, lowest, columns)
                    i += 8
                elif columns <= LANES:
                    _one_narrow(left, a_row, a_step, right, out, width, part, start, start_row, lowest, columns)
                    i += 1
                elif rows - i >= 6 and rows - i != 8:
                    _six_rows(left, a_row, a_step, right, out, width, part, start, start_row, lowest, 0)
                    i += 6
                elif rows - i >= 4:
                    _four_rows(left, a_row, a_step, right, out, width, part, start, start_row, lowest, 0)
                    i += 4
                else:
                    _one_row(left, a_row, a_step, right, out, width, part, start, start_row, lowest, 0)
                    i += 1
            j += columns


@helper
def transpose(source: Floats, rows: int, columns: int, out: Floats) -> None:
    """out[columns, rows] = source[rows, columns].T"""
    square_rows, square_columns = rows - rows % LANES, columns - columns % LANES
    for j in range(0, square_columns, LANES):
        for i in range(0, square_rows, LANES):
            flip(address(source) + 4 * (i * columns + j), columns, address(out) + 4 * (j * rows + i), rows)
    for j in range(columns):
        for i in range(square_rows if j < square_columns else 0, rows):
            out[j * rows + i] = source[i * columns + j]
