"""A matrix product whose left matrix is never written out: tables say where in an image each of its numbers lies.

A convolution and both its gradients are this product, with different tables.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hogwild.kernels.jit import Ints, helper
from hogwild.kernels.tile import HAS_AVX512, LANES, Simd, loop, pieces

Span = tuple[int, int]  # An address and a number of bytes.
# Which two numbers of `a` a tile loads at once: none, neighbours along a run, or those of neighbouring rows.
_SINGLY, _ALONG, _ACROSS = range(3)
_LINE = 64  # Bytes.
_INT, _INT32 = ir.IntType(64), ir.IntType(32)


def _shuffled(simd: Simd, first: Any, second: Any, order: tuple[int, ...]) -> Any:
    """Fill each four lanes from the same four of two vectors, numbered 0 to 7. These are the cheapest shuffles."""
    lanes = [start + lane % 4 + LANES * (lane // 4) for start in range(0, LANES, 4) for lane in order]
    return simd.shuffled(first, second, lanes)


def _splat_two(builder: Any, pointer: Any) -> Any:
    """Fill a vector with two neighbouring floats in turn."""
    both = builder.load(builder.bitcast(pointer, ir.DoubleType().as_pointer()), align=4)
    first = builder.insert_element(ir.VectorType(ir.DoubleType(), LANES // 2)(None), both, _INT32(0))
    every = builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES // 2)(None))
    return builder.bitcast(every, ir.VectorType(ir.FloatType(), LANES))


def _divided_up(builder: Any, total: Any, part: Any) -> Any:
    return builder.udiv(builder.add(total, builder.sub(part, _INT(1))), part)


def _prefetcher(simd: Simd, ahead: Any, turns: Any) -> Callable[[], None]:
    """Return what emits one of so many turns, which together ask for the spans `ahead`.

    Asking for many lines at once stalls a core as long as reading them would.
    """
    builder = simd.builder
    spans = [cgutils.unpack_tuple(builder, span) for span in cgutils.unpack_tuple(builder, ahead)]
    longest = functools.reduce(functools.partial(simd.call, "llvm.umax.i64", _INT), (size for _, size in spans))
    lines = _divided_up(builder, longest, builder.mul(turns, _INT(_LINE)))
    steps = [_divided_up(builder, size, builder.or_(builder.mul(lines, turns), _INT(1))) for _, size in spans]
    asked = cgutils.alloca_once_value(builder, _INT(0))

    def turn() -> None:
        with builder.if_then(cgutils.is_true(builder, lines)), loop(builder, lines):
            number = builder.load(asked)
            for (start, _), step in zip(spans, steps, strict=True):
                simd.prefetch(builder.add(start, builder.mul(number, step)))
            builder.store(builder.add(number, _INT(1)), asked)

    return turn


class _Tiles:
    """Emits `patch_product` for a strip of so many vectors. Its innermost step has so many `loads` from `a`.

    A strip of one vector would need a load for every multiply-add, which is more than a core can make. So it loads
    `twos` where it can, and each meets two vectors that are shuffled from `b`. The sums are shuffled back at the end.
    """

    def __init__(self, simd: Simd, arguments: Any, loads: int, vectors: int, twos: int) -> None:
        self.simd, self.builder, self.loads, self.vectors, self.twos = simd, simd.builder, loads, vectors, twos
        self.a, self.a_rows, self.rows, self.a_runs, self.runs, self.run, self.a_step = arguments[:7]
        self.b, self.b_row, self.c, self.c_rows, self.bias, self.floor, self.ahead = arguments[7:14]

    def emit(self) -> None:
        builder, simd = self.builder, self.simd
        height = 2 * self.loads if self.twos == _ACROSS else self.loads
        turns = builder.mul(_divided_up(builder, self.rows, _INT(height)), self.runs)
        # A strip of one vector has runs so short that prefetching would cost more than it saves.
        prefetch = _prefetcher(simd, self.ahead, turns) if self.vectors > 1 else lambda: None
        with loop(builder, self.rows, height) as top:
            # A row past the last repeats the first, and is not stored.
            numbers = [builder.add(top, _INT(i)) for i in range(height)]
            exists = [builder.icmp_signed("<", number, self.rows) for number in numbers]
            read = [builder.select(exists[i], numbers[i], top) for i in range(0, height, height // self.loads)]
            lefts = [simd.at(self.a, self._entry(self.a_rows, number), _INT(1)) for number in read]
            columns = range(2 if self.twos else self.vectors)
            sums = [[cgutils.alloca_once_value(builder, simd.zeros()) for _ in columns] for _ in lefts]
            with loop(builder, self.runs) as run:
                prefetch()
                self._add_run(run, lefts, sums)
            found = [row for totals in sums for row in self._rows_of([builder.load(total) for total in totals])]
            for number, is_there, row in zip(numbers, exists, found, strict=True):
                with builder.if_then(is_there, likely=True):
                    self._store(number, row)

    def _entry(self, table: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(self.builder.inttoptr(table, _INT.as_pointer()), [index]))

    def _add_run(self, number: Any, lefts: list[Any], sums: list[list[Any]]) -> None:
        builder, simd, along = self.builder, self.simd, self.twos == _ALONG
        first, skipped = self._entry(self.a_runs, number), builder.mul(number, self.run)

        def step(k: Any, alone: bool) -> None:
            """With no neighbour along the run, a number is loaded `alone`, and both factors have zeros beside it."""
            offset = builder.add(first, k if along else builder.mul(k, self.a_step))
            below = simd.at(self.b, builder.add(skipped, k), self.b_row)
            right = [simd.load(below, j) for j in range(self.vectors)]
            if along:
                after = simd.zeros() if alone else simd.load(builder.gep(below, [self.b_row]), 0)
                right = [_shuffled(simd, right[0], after, order) for order in ((0, 4, 1, 5), (2, 6, 3, 7))]
            elif self.twos == _ACROSS:
                right = [_shuffled(simd, right[0], right[0], order) for order in ((0, 0, 2, 2), (1, 1, 3, 3))]
            for row, totals in zip(lefts, sums, strict=True):
                place = builder.gep(row, [offset])
                left = _splat_two(builder, place) if self.twos and not alone else simd.splat(builder.load(place))
                left = _shuffled(simd, left, simd.zeros(), (0, 5, 2, 7)) if alone else left
                for factor, total in zip(right, totals, strict=True):
                    simd.multiply_add(left, factor, total)

        if along:
            for k, rest in pieces(builder, self.run, 2):
                step(k, alone=rest is not None)
        else:
            with loop(builder, self.run) as k:
                step(k, alone=False)

    def _rows_of(self, sums: list[Any]) -> list[list[Any]]:
        """Return the rows that one load's sums make."""
        if not self.twos:
            return [sums]
        orders = ((0, 2, 4, 6), (1, 3, 5, 7)) if self.twos == _ALONG else ((0, 4, 2, 6), (1, 5, 3, 7))
        first, second = (_shuffled(self.simd, sums[0], sums[1], order) for order in orders)
        return [[self.builder.fadd(first, second)]] if self.twos == _ALONG else [[first], [second]]

    def _store(self, number: Any, row: list[Any]) -> None:
        builder, simd = self.builder, self.simd
        out, floors = simd.at(self.c, self._entry(self.c_rows, number), _INT(1)), simd.splat(self.floor)
        origin = builder.select(cgutils.is_true(builder, self.bias), simd.at(self.bias, _INT(0), _INT(1)), out)
        for j, vector in enumerate(row):
            total = builder.fadd(vector, simd.load(origin, j))
            simd.store(builder.select(builder.fcmp_ordered("<", total, floors), floors, total), out, j)


def _make_tiles(loads: int, vectors: int, partial: bool = False, twos: int = _SINGLY) -> Any:
    """Build an intrinsic of `_Tiles`, which takes the tables by address. If `partial`, it uses only n lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        simd = Simd(builder, arguments[-2] if partial else None, paired=signature.args[-1] != types.none)
        _Tiles(simd, arguments, loads, vectors, twos).emit()
        return context.get_dummy_value()

    def tiles(context, a, a_rows, rows, a_runs, runs, run, a_step, b, b_row, c, c_rows, bias, floor, ahead, n, pairs):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 12, types.float32, ahead, types.int64, pairs), emit

    return intrinsic(tiles)


# The sums, a row of b and a broadcast have to fit the registers: 32 with AVX-512, and otherwise 16.
_LOADS = 8 if HAS_AVX512 else 6
_broad, _double, _partial = _make_tiles(6, 4), _make_tiles(_LOADS, 2), _make_tiles(8, 1, partial=True)
# Only AVX-512 masks lanes at no cost. Without it, a strip that does not fill its vector loads singly.
_along, _across = _make_tiles(_LOADS, 1, HAS_AVX512, _ALONG), _make_tiles(6, 1, HAS_AVX512, _ACROSS)
_LEAST_FOR_TWOS = 1 if HAS_AVX512 else LANES  # Columns.


def prefers_twos(width: int) -> bool:
    """Return whether `patch_product` is quicker at this width if its rows of `a` are neighbours, two by two."""
    return width % (2 * LANES) >= _LEAST_FOR_TWOS


@helper
def _in_twos(offsets: Ints) -> bool:
    for i in range(1, len(offsets), 2):
        if offsets[i] != offsets[i - 1] + 1:
            return False
    return len(offsets) % 2 == 0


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
    ahead: tuple[Span, Span, Span],
    pairs: int | None,
) -> None:
    """c[i, j] = max(floor, bias[j] + Σ a[i, k] * b[k, j]). With a null `bias`, the sum is added to c[i, j].

    The numbers k come in runs of equal length. Number n of run r is a[i, k], `a_rows[i] + a_runs[r] + n * a_step`
    floats after `a`. Row i of c begins `c_rows[i]` floats after `c`, and rows that are added to may overlap.
    Unless `pairs` is None, `a` and `b` hold pairs of bfloat16, each in place of a number.
    Meanwhile it may bring the spans `ahead` into the cache. No table may be empty.
    """
    lefts, runs, outs = np.int64(a_rows.ctypes.data), np.int64(a_runs.ctypes.data), np.int64(c_rows.ctypes.data)
    j = 0
    while j < width:
        more = width - j
        n = 4 * LANES if HAS_AVX512 and more >= 4 * LANES else 2 * LANES if more >= 2 * LANES else min(LANES, more)
        right, out, start = b + 4 * j, c + 4 * j, bias + 4 * j if bias else 0
        left = a, lefts, len(a_rows), runs, len(a_runs), run, a_step
        given = *left, right, b_row, out, outs, start, floor, ahead, n, pairs
        if HAS_AVX512 and n == 4 * LANES:
            _broad(*given)
        elif n == 2 * LANES:
            _double(*given)
        elif n >= _LEAST_FOR_TWOS and a_step == 1:
            _along(*given)
        elif n >= _LEAST_FOR_TWOS and _in_twos(a_rows):
            _across(*given)
        else:
            _partial(*given)
        j += n
