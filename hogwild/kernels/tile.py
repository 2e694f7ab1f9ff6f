"""The innermost steps of a matrix product and of a transposition: a few rows of SIMD vectors, in registers.

LLVM does not find these forms in plain loops, so they are emitted. The IR is portable: LLVM maps the
vectors onto whatever registers the CPU has. Only bfloat16 needs particular instructions. They work on pairs: two
numbers in the room of one float, which are neighbours along a product's depth. So a matrix of pairs is laid out, moved
and transposed as one of floats that is half as deep.
"""

from __future__ import annotations

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import CPointer
from numba.extending import intrinsic

LANES = 16 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 8
DOTS = 8  # Rows, whose dot products are found together.
STRIP_DEPTH = 256  # So many rows of two vectors fit in the first cache.

_FLOAT, _INT, _INT32 = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class _Bfloat16(ir.Type):  # type: ignore[misc]
    def __str__(self) -> str:
        return "bfloat"


_PAIRS = ir.VectorType(_Bfloat16(), 2 * LANES)


class Simd:
    """Emits vector operations. With `columns`, loads and stores touch only that many lanes.

    If it is `paired`, the factors of its products are pairs.
    """

    def __init__(self, builder: Any, columns: Any, paired: bool = False) -> None:
        self.builder, self.paired = builder, paired
        self.mask = None
        if columns is not None:
            lanes = ir.Constant(ir.VectorType(_INT32, LANES), list(range(LANES)))
            self.mask = builder.icmp_signed("<", lanes, self.splat(builder.trunc(columns, _INT32)))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def at(self, address: Any, index: Any, stride: Any) -> Any:
        floats = self.builder.inttoptr(address, _FLOAT.as_pointer())
        return self.builder.gep(floats, [self.builder.mul(index, stride)])

    def splat(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
        first = self.builder.insert_element(empty, scalar, _INT32(0))
        return self.builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, LANES), None))

    def zeros(self) -> Any:
        return ir.Constant(_VECTOR, None)

    def multiply_add(self, left: Any, right: Any, total: Any) -> None:
        """Add the product of two vectors to the one that `total` points at."""
        if self.paired:
            factors = (self.builder.bitcast(factor, _PAIRS) for factor in (right, left))
            summed = self.call("llvm.x86.avx512bf16.dpbf16ps.512", _VECTOR, self.builder.load(total), *factors)
        else:
            summed = self.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, left, right, self.builder.load(total))
        self.builder.store(summed, total)

    def rounded(self, first: Any, second: Any, zipped: bool) -> Any:
        """Round two vectors to the nearest even bfloat16. The pairs are neighbours, or if `zipped`, one from each."""
        both = self.call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", _PAIRS, second, first)
        if zipped:
            both = self.builder.bitcast(both, ir.VectorType(ir.IntType(16), 2 * LANES))
            order = [lane for i in range(LANES) for lane in (i, LANES + i)]
            both = self.builder.shuffle_vector(both, both, ir.Constant(ir.VectorType(_INT32, 2 * LANES), order))
        return self.builder.bitcast(both, _VECTOR)

    def zipped(self, first: Any, second: Any) -> list[Any]:
        """Interleave two vectors' lower halves, and their upper halves."""
        half = LANES // 2
        low = [lane for i in range(half) for lane in (i, LANES + i)]
        orders = (ir.Constant(ir.VectorType(_INT32, LANES), [lane + skip for lane in low]) for skip in (0, half))
        return [self.builder.shuffle_vector(first, second, order) for order in orders]

    def load(self, row: Any, index: int) -> Any:
        pointer = self._vector_at(row, index)
        if self.mask is None:
            return self.builder.load(pointer, align=4, typ=_VECTOR)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        return self.call(name, _VECTOR, pointer, _INT32(4), self.mask, ir.Constant(_VECTOR, None))

    def store(self, value: Any, row: Any, index: int) -> None:
        pointer = self._vector_at(row, index)
        if self.mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            self.call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), value, pointer, _INT32(4), self.mask)

    def _vector_at(self, row: Any, index: int) -> Any:
        return self.builder.bitcast(self.builder.gep(row, [_INT(index * LANES)]), _VECTOR.as_pointer())


def make_tile(rows: int, vectors: int, partial: bool = False) -> Any:
    """Build `tile(a, a_row, a_step, b, b_row, c, width, depth, start, start_row, floor, gate, columns, pairs)`.

    It sets c[i, j] = max(floor, start[i, j] + sum over k < depth of a[i, k] * b[k, j]), and keeps a NaN.
    Or with a `gate`, it sets c[i, j] to that sum where gate[i, j] is above zero, and elsewhere to zero.
    The matrices are addresses. a[i, k] lies `i * a_row + k * a_step` floats after `a`. The rows of `b` are `b_row`
    floats apart, those of `start` `start_row`, and those of `c` and `gate` `width`. A null `start` is zero.
    A `partial` tile is one vector wide and uses its first `columns` lanes.
    Unless `pairs` is None, `a` and `b` hold pairs, and `depth` counts those. Its type decides that when it is compiled.
    """
    cells = [(i, j) for i in range(rows) for j in range(vectors)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_row, a_step, b, b_row, c, width, depth, start, start_row, floor, gate, columns, _ = arguments
        simd = Simd(builder, columns if partial else None, paired=signature.args[-1] != types.none)
        at = simd.at

        sums = {cell: cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for cell in cells}
        with builder.if_then(builder.icmp_signed("!=", start, _INT(0))):
            for i, j in cells:
                builder.store(simd.load(at(start, _INT(i), start_row), j), sums[i, j])

        a_rows = [at(a, _INT(i), a_row) for i in range(rows)]
        with cgutils.for_range(builder, depth) as loop:
            right = [simd.load(at(b, loop.index, b_row), j) for j in range(vectors)]
            offset = builder.mul(loop.index, a_step)
            for i in range(rows):
                left = simd.splat(builder.load(builder.gep(a_rows[i], [offset])))
                for j in range(vectors):
                    simd.multiply_add(left, right[j], sums[i, j])

        def finish(gated: bool) -> None:
            floors = ir.Constant(_VECTOR, None) if gated else simd.splat(floor)
            for i, j in cells:
                total = builder.load(sums[i, j])
                tested = simd.load(at(gate, _INT(i), width), j) if gated else total
                shut = builder.fcmp_ordered("<=" if gated else "<", tested, floors)
                simd.store(builder.select(shut, floors, total), at(c, _INT(i), width), j)

        with builder.if_else(builder.icmp_signed("!=", gate, _INT(0))) as branches:
            for branch, gated in zip(branches, (True, False), strict=True):
                with branch:
                    finish(gated)
        return context.get_dummy_value()

    def tile(context, a, a_row, a_step, b, b_row, c, width, depth, start, start_row, floor, gate, n, pairs):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 10, types.float32, types.int64, types.int64, pairs), emit

    return intrinsic(tile)


def _type_flip(typing: Any, source: Any, source_row: Any, out: Any, out_row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, source_row, out, out_row = arguments
        simd, half = Simd(builder, None), LANES // 2
        rows = [simd.load(simd.at(source, _INT(i), source_row), 0) for i in range(LANES)]
        # Zipping row i with row i + half rotates the bits of each number's place by one. Half a turn transposes.
        for _ in range(LANES.bit_length() - 1):
            rows = [row for i in range(half) for row in simd.zipped(rows[i], rows[i + half])]
        for i, row in enumerate(rows):
            simd.store(row, simd.at(out, _INT(i), out_row), 0)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 4), emit


# flip(source, source_row, out, out_row) transposes a square of LANES, by address and row length.
flip = intrinsic(_type_flip)


def _type_dots(typing: Any, a: Any, a_row: Any, rows: Any, b: Any, depth: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_row, rows, b, depth, out = arguments
        simd, one = Simd(builder, None), _INT(1)
        # Rows that are missing repeat the first, so that a row's result is the same in a batch of any size.
        numbers = [builder.select(builder.icmp_signed("<", _INT(i), rows), _INT(i), _INT(0)) for i in range(DOTS)]
        starts = [builder.ptrtoint(simd.at(a, number, a_row), _INT) for number in numbers]
        sums = [cgutils.alloca_once_value(builder, simd.zeros()) for _ in starts]

        def add_products(some: Simd, k: Any) -> None:
            right = some.load(some.at(b, k, _INT(LANES)), 0)
            for start, total in zip(starts, sums, strict=True):
                some.multiply_add(some.load(some.at(start, k, _INT(LANES)), 0), right, total)

        whole, rest = builder.udiv(depth, _INT(LANES)), builder.urem(depth, _INT(LANES))
        with cgutils.for_range(builder, whole) as loop:
            add_products(simd, loop.index)
        with builder.if_then(cgutils.is_true(builder, rest)):
            add_products(Simd(builder, rest), whole)

        # Each round halves the lanes that a row's sum is spread over, and packs twice as many rows into a vector.
        vectors = [builder.load(total) for total in sums]
        while half := len(vectors) // 2:
            vectors = [builder.fadd(*simd.zipped(vectors[i], vectors[i + half])) for i in range(half)]
        (total,) = vectors
        for step in (DOTS << n for n in range((LANES // DOTS).bit_length() - 1)):
            across = ir.Constant(ir.VectorType(_INT32, LANES), [lane ^ step for lane in range(LANES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, across))
        simd.store(total, simd.at(out, _INT(0), one), 0)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 6), emit


# dots(a, a_row, rows, b, depth, out) begins a vector at `out` with the products of b and up to DOTS rows of a.
dots = intrinsic(_type_dots)


def _type_move(typing: Any, source: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        simd = Simd(builder, None)
        source, out = (simd.at(address, _INT(0), _INT(0)) for address in arguments)
        for index in range(2):
            simd.store(simd.load(source, index), out, index)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), emit


def _type_pair_along(typing: Any, source: Any, count: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, count, out = arguments

        def round_two(k: Any, low: Simd, high: Simd, stored: Simd) -> None:
            floats = low.at(source, k, _INT(2 * LANES))
            pairs = low.rounded(low.load(floats, 0), high.load(floats, 1), zipped=False)
            stored.store(pairs, stored.at(out, k, _INT(LANES)), 0)

        whole, rest = builder.udiv(count, _INT(2 * LANES)), builder.urem(count, _INT(2 * LANES))
        with cgutils.for_range(builder, whole) as loop:
            round_two(loop.index, *[Simd(builder, None)] * 3)
        with builder.if_then(cgutils.is_true(builder, rest)):
            lanes = rest, builder.sub(rest, _INT(LANES)), builder.udiv(builder.add(rest, _INT(1)), _INT(2))
            round_two(whole, *(Simd(builder, each) for each in lanes))
        return context.get_dummy_value()

    return types.void(*[types.int64] * 3), emit


def _type_pair_across(typing: Any, first: Any, second: Any, count: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second, count, out = arguments
        whole, rest = builder.udiv(count, _INT(LANES)), builder.urem(count, _INT(LANES))

        def round_two(simd: Simd, k: Any, has_second: bool) -> None:
            low = simd.load(simd.at(first, k, _INT(LANES)), 0)
            high = simd.load(simd.at(second, k, _INT(LANES)), 0) if has_second else simd.zeros()
            simd.store(simd.rounded(low, high, zipped=True), simd.at(out, k, _INT(LANES)), 0)

        with builder.if_else(cgutils.is_true(builder, second)) as branches:
            for branch, has_second in zip(branches, (True, False), strict=True):
                with branch:
                    with cgutils.for_range(builder, whole) as loop:
                        round_two(Simd(builder, None), loop.index, has_second)
                    with builder.if_then(cgutils.is_true(builder, rest)):
                        round_two(Simd(builder, rest), whole, has_second)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 4), emit


# pair_along(source, count, out) rounds so many floats into pairs of neighbours. An odd one is paired with zero.
pair_along = intrinsic(_type_pair_along)
# pair_across(first, second, count, out) rounds two rows into so many pairs. A null `second` is zeros.
pair_across = intrinsic(_type_pair_across)


def _type_prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        simd = Simd(builder, None)
        place = simd.at(arguments[0], _INT(0), _INT(0))
        simd.call("llvm.prefetch.p0", ir.VoidType(), place, _INT32(0), _INT32(2), _INT32(1))
        return context.get_dummy_value()

    return types.void(types.int64), emit


def _type_strip(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(_VECTOR, 2 * STRIP_DEPTH))
        return builder.ptrtoint(room, _INT)

    return types.int64(), emit


def _type_pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _FLOAT.as_pointer())

    return CPointer(types.float32)(types.int64), emit


def _type_widest(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` takes only the attributes that it has a list of.
        set.add(builder.function.attributes, f'"prefer-vector-width"="{32 * LANES}"')
        builder.function.attributes.add("noinline")  # Inlined, its loops would have the width of its caller's.
        return context.get_dummy_value()

    return types.void(), emit


# widest_vectors() lets LLVM vectorize the caller's loops at full width. By itself it stops at 256 bits.
widest_vectors = intrinsic(_type_widest)
# move(source, out) copies two vectors, by address.
move = intrinsic(_type_move)
# prefetch(address) asks for a line to be brought to the second cache. Any address will do.
prefetch = intrinsic(_type_prefetch)
# The address of room on the caller's stack for STRIP_DEPTH rows of two vectors.
strip = intrinsic(_type_strip)
# An address as floats to index.
floats_at = intrinsic(_type_pointer)
