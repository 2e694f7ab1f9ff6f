"""Splitting and joining matrices by their columns, which a tape cannot leave to NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.jit import Floats, helper, kernel


@helper
def _copy(source: NDArray[Any], start: int, out: Floats, out_start: int, count: int) -> None:
    fits = start + count <= source.shape[1] and out_start + count <= out.shape[1]
    if len(source) != len(out) or min(start, out_start) < 0 or not fits:
        raise ValueError("An array's shape does not have the rows or the columns to be copied.")
    for row in range(len(out)):
        values, copy = source[row, start:], out[row, out_start:]
        for i in range(count):
            copy[i] = values[i]


@kernel("matrix int matrix int int")
def copy_columns(source: Floats, start: int, out: Floats, out_start: int, count: int) -> None:
    """Copy `count` columns, which begin at `start` in the source and at `out_start` in `out`."""
    _copy(source, start, out, out_start, count)


@kernel("uint8[:,::1] int matrix int int")
def copy_byte_columns(source: NDArray[np.uint8], start: int, out: Floats, out_start: int, count: int) -> None:
    _copy(source, start, out, out_start, count)
