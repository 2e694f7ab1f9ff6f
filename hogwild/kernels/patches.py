"""A matrix product whose left matrix is never written out: tables say where in an image each of its numbers lies.

A convolution and both its gradients are this product, with different tables.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hogwild.kernels.jit import Ints, helper
from hogwild.kernels.tile import LANES, Simd


def _in_a_register(builder: Any, pointer: Any) -> Any:
    """Hide how a pointer was found. On Intel's cores, an address of two registers doubles a multiply-add's cost."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)


def _make_tile(rows: int, vectors: int, partial: bool = False, unrolled: int = 1, adjacent: bool = False) -> Any:
    """Build the innermost step of `patch_product`, for up to `rows` rows. The tables are given by address.

    A tile of one vector loads a number of `a` for every product, and so needs constant offsets. It has those if it is
    `unrolled` along a run whose numbers are neighbours, or if its rows are `adjacent` and all exist.
    """
    cells = [(i, j) for i in range(rows) for j in range(vectors)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_rows, count, a_runs, runs, run, a_step, b, b_row, c, c_rows, bias, floor, columns, _ = arguments
        simd = Simd(builder, columns if partial else None, paired=signature.args[-1] != types.none)
        integer, one = count.type, count.type(1)

        def entry(table: Any, index: Any) -> Any:
            return builder.load(builder.gep(builder.inttoptr(table, integer.as_pointer()), [index]))

        # A row past the last repeats the first, and is not stored.
        exists = [builder.icmp_signed("<", integer(i), count) for i in range(rows)]
        numbers = [builder.select(exists[i], integer(i), integer(0)) for i in range(rows)]
        starts = [simd.at(a, entry(a_rows, number), one) for number in numbers]
        sums = {cell: cgutils.alloca_once_value(builder, simd.zeros()) for cell in cells}
        with cgutils.for_range(builder, runs) as outer:
            first, skipped = entry(a_runs, outer.index), builder.mul(outer.index, run)
            with cgutils.for_range_slice(builder, integer(0), run, integer(unrolled)) as (k, _):
                offset = builder.add(first, builder.mul(k, a_step))
                lefts = [builder.gep(start, [offset]) for start in (starts[:1] if adjacent else starts)]
                if adjacent or unrolled > 1:
                    lefts = [_in_a_register(builder, left) for left in lefts]
                for n in range(unrolled):
                    below = simd.at(b, builder.add(builder.add(skipped, k), integer(n)), b_row)
                    right = [simd.load(below, j) for j in range(vectors)]
                    for i in range(rows):
                        place = builder.gep(lefts[0], [integer(i)]) if adjacent else builder.gep(lefts[i], [integer(n)])
                        left = simd.splat(builder.load(place))
                        for j in range(vectors):
                            simd.multiply_add(left, right[j], sums[i, j])

        floors, has_bias = simd.splat(floor), builder.icmp_signed("!=", bias, integer(0))
        for i in range(rows):
            with builder.if_then(exists[i], likely=True):
                out = simd.at(c, entry(c_rows, integer(i)), one)
                origin = builder.select(has_bias, simd.at(bias, integer(0), one), out)
                for j in range(vectors):
                    total = builder.fadd(builder.load(sums[i, j]), simd.load(origin, j))
                    simd.store(builder.select(builder.fcmp_ordered("<", total, floors), floors, total), out, j)
        return context.get_dummy_value()

    def tile(context, a, a_rows, count, a_runs, runs, run, a_step, b, b_row, c, c_rows, bias, floor, n, pairs):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 12, types.float32, types.int64, pairs), emit

    return intrinsic(tile)


# The sums, a row of b and a broadcast have to fit the registers: 32 with AVX-512, and otherwise 16.
_HAS_BROAD = LANES == 16
_BROAD_ROWS, _DOUBLE_ROWS, _SINGLE_ROWS = 6, 8 if _HAS_BROAD else 6, 8
_broad, _double = _make_tile(_BROAD_ROWS, 4), _make_tile(_DOUBLE_ROWS, 2)
_UNROLLED = 8
_unrolled, _adjacent = _make_tile(_SINGLE_ROWS, 1, unrolled=_UNROLLED), _make_tile(_SINGLE_ROWS, 1, adjacent=True)
_partial = _make_tile(_SINGLE_ROWS, 1, partial=True)


@helper
def patch_product(
    a: int,
    a_rows: Ints,
    a_runs: Ints,
    run: int,
    a_step: int,
    b: int,
    b_row: int,
    c: int,
    c_rows: Ints,
    width: int,
    bias: int,
    floor: np.float32,
    pairs: int | None,
) -> None:
    """c[i, j] = max(floor, bias[j] + Σ a[i, k] * b[k, j]). With a null `bias`, the sum is added to c[i, j].

    The numbers k come in runs of equal length. Number n of run r is a[i, k], `a_rows[i] + a_runs[r] + n * a_step`
    floats after `a`. Row i of c begins `c_rows[i]` floats after `c`, and rows that are added to may overlap.
    `a_rows` has to ascend. Unless `pairs` is None, `a` and `b` hold pairs of bfloat16, each in place of a number.
    """
    lefts, runs, outs = np.int64(a_rows.ctypes.data), np.int64(a_runs.ctypes.data), np.int64(c_rows.ctypes.data)
    j = 0
    while j < width:
        more = width - j
        if _HAS_BROAD and more >= 4 * LANES:
            n, rows = 4 * LANES, _BROAD_ROWS
        elif more >= 2 * LANES:
            n, rows = 2 * LANES, _DOUBLE_ROWS
        else:
            n, rows = min(LANES, more), _SINGLE_ROWS
        right, out, start = b + 4 * j, c + 4 * j, bias + 4 * j if bias else 0
        for i in range(0, len(a_rows), rows):
            left, place, count = lefts + 8 * i, outs + 8 * i, len(a_rows) - i
            given = a, left, count, runs, len(a_runs), run, a_step, right, b_row, out, place, start, floor, n, pairs
            if _HAS_BROAD and n == 4 * LANES:
                _broad(*given)
            elif n == 2 * LANES:
                _double(*given)
            elif n == LANES and a_step == 1 and run % _UNROLLED == 0:
                _unrolled(*given)
            elif n == LANES and count >= rows and a_rows[i + rows - 1] - a_rows[i] == rows - 1:
                _adjacent(*given)
            else:
                _partial(*given)
        j += n
