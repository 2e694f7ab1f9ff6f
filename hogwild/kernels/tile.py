"""The innermost steps of a matrix product and of a transposition: a few rows of SIMD vectors, in registers.

LLVM does not find these forms in plain loops, so they are emitted. The IR is portable: LLVM maps the
vectors onto whatever registers the CPU has.
"""

from __future__ import annotations

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

LANES = 16 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 8

_FLOAT, _INT, _INT32 = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR, _MASK = ir.VectorType(_FLOAT, LANES), ir.VectorType(ir.IntType(1), LANES)


class _Simd:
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
    """Build `tile(a, a_row, a_step, b, c, width, depth, start, start_row, floor, columns)`.

    It sets c[i, j] = max(floor, start[i, j] + sum over k < depth of a[i, k] * b[k, j]), and keeps a NaN.
    `a`, `b`, `c` and `start` are addresses. a[i, k] lies `i * a_row + k * a_step` floats after `a`; the rows
    of `b` and `c` are `width` floats apart and those of `start`, `start_row`. A null `start` is zero.
    A `partial` tile is one vector wide and uses its first `columns` lanes.
    """
    cells = [(i, j) for i in range(rows) for j in range(vectors)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_row, a_step, b, c, width, depth, start, start_row, floor, columns = arguments
        simd = _Simd(builder, columns if partial else None)
        at = simd.at

        sums = {cell: cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for cell in cells}
        with builder.if_then(builder.icmp_signed("!=", start, _INT(0))):
            for i, j in cells:
                builder.store(simd.load(at(start, _INT(i), start_row), j), sums[i, j])

        a_rows = [at(a, _INT(i), a_row) for i in range(rows)]
        with cgutils.for_range(builder, depth) as loop:
            right = [simd.load(at(b, loop.index, width), j) for j in range(vectors)]
            offset = builder.mul(loop.index, a_step)
            for i in range(rows):
                left = simd.splat(builder.load(builder.gep(a_rows[i], [offset])))
                for j in range(vectors):
                    total = builder.load(sums[i, j])
                    total = simd.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, left, right[j], total)
                    builder.store(total, sums[i, j])

        floors = simd.splat(floor)
        for i, j in cells:
            total = builder.load(sums[i, j])
            total = builder.select(builder.fcmp_ordered("<", total, floors), floors, total)
            simd.store(total, at(c, _INT(i), width), j)
        return context.get_dummy_value()

    def tile(context, a, a_row, a_step, b, c, width, depth, start, start_row, floor, columns):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 9, types.float32, types.int64), emit

    return intrinsic(tile)


def _type_flip(typing: Any, source: Any, source_row: Any, out: Any, out_row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, source_row, out, out_row = arguments
        simd, half = _Simd(builder, None), LANES // 2
        rows = [simd.load(simd.at(source, _INT(i), source_row), 0) for i in range(LANES)]
        low = [lane for i in range(half) for lane in (i, LANES + i)]
        zips = [ir.Constant(ir.VectorType(_INT32, LANES), [lane + skip for lane in low]) for skip in (0, half)]
        # Zipping row i with row i + half rotates the bits of each number's place by one. Half a turn transposes.
        for _ in range(LANES.bit_length() - 1):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], lanes) for i in range(half) for lanes in zips]
        for i, row in enumerate(rows):
            simd.store(row, simd.at(out, _INT(i), out_row), 0)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 4), emit


# flip(source, source_row, out, out_row) transposes a square of LANES, by address and row length.
flip = intrinsic(_type_flip)
