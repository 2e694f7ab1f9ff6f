"""The innermost steps of a matrix product and of a transposition: a few rows of SIMD vectors, in registers.

LLVM does not find these forms in plain loops, so they are emitted. The IR is portable: LLVM maps the
vectors onto whatever registers the CPU has.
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


class Simd:
    """Emits vector operations. With `columns`, loads and stores touch only that many lanes."""

    def __init__(self, builder: Any, columns: Any) -> None:
        self.builder = builder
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
        summed = self.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, left, right, self.builder.load(total))
        self.builder.store(summed, total)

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
    """Build `tile(a, a_row, a_step, b, b_row, c, width, depth, start, start_row, floor, gate, columns)`.

    It sets c[i, j] = max(floor, start[i, j] + sum over k < depth of a[i, k] * b[k, j]), and keeps a NaN.
    Or with a `gate`, it sets c[i, j] to that sum where gate[i, j] is above zero, and elsewhere to zero.
    The matrices are addresses. a[i, k] lies `i * a_row + k * a_step` floats after `a`. The rows of `b` are `b_row`
    floats apart, those of `start` `start_row`, and those of `c` and `gate` `width`. A null `start` is zero.
    A `partial` tile is one vector wide and uses its first `columns` lanes.
    """
    cells = [(i, j) for i in range(rows) for j in range(vectors)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_row, a_step, b, b_row, c, width, depth, start, start_row, floor, gate, columns = arguments
        simd = Simd(builder, columns if partial else None)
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

    def tile(context, a, a_row, a_step, b, b_row, c, width, depth, start, start_row, floor, gate, n):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 10, types.float32, types.int64, types.int64), emit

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
# The address of room on the caller's stack for STRIP_DEPTH rows of two vectors.
strip = intrinsic(_type_strip)
# An address as floats to index.
floats_at = intrinsic(_type_pointer)
