"""The inner loops of matrix products and transpositions, on a few rows of SIMD vectors that stay in registers.

LLVM does not find these forms in plain loops, so they are emitted. The IR is portable: LLVM maps the
vectors onto whatever registers the CPU has. Only bfloat16 needs particular instructions. They work on pairs: two
numbers in the room of one float, which are neighbours along a product's depth. So a matrix of pairs is laid out, moved
and transposed as one of floats that is half as deep.

Matrices are given by address, and their sizes must be above zero.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import StarArgTuple
from numba.core.types.misc import CPointer
from numba.extending import intrinsic

from hogwild.kernels.numba_internals import target_features

HAS_AVX512, _HAS_AVX2 = (feature in target_features() for feature in ("+avx512f", "+avx2"))
LANES = 16 if HAS_AVX512 else 8
_IN_FLIGHT = 8  # A core needs so many independent sums to be busy.
NARROW = LANES // 2  # Columns, which would leave half of each vector idle.
# The columns of the widest tile with several rows. Its sums, a row of b and a broadcast fill the registers, of which
# AVX-512 has 32 and AVX2 16. A wider tile needs fewer loads for each product.
BROAD = LANES * (4 if HAS_AVX512 else 2)
WIDE = LANES * _IN_FLIGHT  # The columns that keep a core busy with a single row.
WIDEST = 2 * WIDE if HAS_AVX512 else WIDE  # Longer runs of b come faster from the second cache.
# The heights of tiles, by their width in vectors.
_HEIGHTS = {4: (6, 4, 3, 2, 1), 3: (6, 3, 1), 2: (6, 4, 1)} if HAS_AVX512 else {2: (6, 5, 4, 1)}
_HEIGHTS |= {1: (_IN_FLIGHT, 1), WIDE // LANES: (1,), WIDEST // LANES: (1,)}
# Only large layers are rounded, and further tiles for their edges would not repay the time to compile them.
_PAIRED_HEIGHTS = {4: (6, 4, 1), 2: (6, 4, 1), 1: (_IN_FLIGHT, 1)}
TALL = _HEIGHTS[BROAD // LANES][0]
_SHALLOW = 4  # So many rows of a broad strip fit in the registers.
STRIP_FLOATS = 512 * LANES  # So many fit in the first cache.
# What `tiles` does with its sums before it stores them. The gates come last.
PLAIN, FLOOR, RELU_GATE, TANH_GATE = range(4)

_FLOAT, _INT, _INT32 = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def _lanes(numbers: Iterable[int]) -> Any:
    listed = list(numbers)
    return ir.Constant(ir.VectorType(_INT32, len(listed)), listed)


class _Bfloat16(ir.Type):  # type: ignore[misc]
    def __str__(self) -> str:
        return "bfloat"


class _LoopName(ir.MDValue):  # type: ignore[misc]
    __hash__ = object.__hash__  # It holds itself, so a hash of its contents would never end.


_PAIRS = ir.VectorType(_Bfloat16(), 2 * LANES)


class Simd:
    """Emits vector operations. With `columns`, loads and stores touch only that many lanes.

    If it is `paired`, the factors of its products are pairs.
    """

    def __init__(self, builder: Any, columns: Any, paired: bool = False) -> None:
        self.builder, self.paired = builder, paired
        self.mask = None
        if columns is not None:
            self.mask = builder.icmp_signed("<", _lanes(range(LANES)), self.splat(builder.trunc(columns, _INT32)))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def at(self, address: Any, index: Any, stride: Any) -> Any:
        floats = self.builder.inttoptr(address, _FLOAT.as_pointer())
        return self.builder.gep(floats, [self.builder.mul(index, stride)])

    def rows(self, address: Any, first: Any, apart: Any, count: int, end: Any = None) -> list[Any]:
        """Point at so many rows of a matrix. If it has only `end` rows, the missing ones repeat the last."""
        builder, found = self.builder, [self.at(address, first, apart)]
        while len(found) < count:
            found.append(builder.gep(found[-1], [apart]))
        if end is None:
            return found
        last = self.at(address, builder.sub(end, _INT(1)), apart)
        return [builder.select(builder.icmp_unsigned("<", row, last), row, last) for row in found]

    def splat(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
        first = self.builder.insert_element(empty, scalar, _INT32(0))
        return self.builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, LANES), None))

    def zeros(self) -> Any:
        return ir.Constant(_VECTOR, None)

    def fused(self, left: Any, right: Any, added: Any) -> Any:
        return self.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, left, right, added)

    def add(self, vector: Any, total: Any) -> None:
        """Add a vector to the one that `total` points at."""
        self.builder.store(self.builder.fadd(self.builder.load(total), vector), total)

    def plus_product(self, left: Any, right: Any, added: Any) -> Any:
        if not self.paired:
            return self.fused(left, right, added)
        factors = (self.builder.bitcast(factor, _PAIRS) for factor in (right, left))
        return self.call("llvm.x86.avx512bf16.dpbf16ps.512", _VECTOR, added, *factors)

    def multiply_add(self, left: Any, right: Any, total: Any) -> None:
        """Add the product of two vectors to the one that `total` points at."""
        self.builder.store(self.plus_product(left, right, self.builder.load(total)), total)

    def rounded(self, first: Any, second: Any, zipped: bool) -> Any:
        """Round two vectors to the nearest even bfloat16. The pairs are neighbours, or if `zipped`, one from each."""
        both = self.call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", _PAIRS, second, first)
        if zipped:
            both = self.builder.bitcast(both, ir.VectorType(ir.IntType(16), 2 * LANES))
            order = [lane for i in range(LANES) for lane in (i, LANES + i)]
            both = self.builder.shuffle_vector(both, both, _lanes(order))
        return self.builder.bitcast(both, _VECTOR)

    def shuffled(self, first: Any, second: Any, order: Iterable[int]) -> Any:
        return self.builder.shuffle_vector(first, second, _lanes(order))

    def permuted(self, vector: Any, order: Any) -> Any:
        """Shuffle by an order that is known only when the code runs."""
        if _HAS_AVX2:
            name = "llvm.x86.avx512.permvar.sf.512" if HAS_AVX512 else "llvm.x86.avx2.permps"
            return self.call(name, _VECTOR, vector, order)
        builder, result = self.builder, self.zeros()
        for lane in map(_INT32, range(LANES)):
            picked = builder.extract_element(vector, builder.extract_element(order, lane))
            result = builder.insert_element(result, picked, lane)
        return result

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

    def prefetch(self, address: Any) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), self.at(address, _INT(0), _INT(0)), *map(_INT32, (0, 2, 1)))

    def _vector_at(self, row: Any, index: int) -> Any:
        place = self.builder.gep(row, [_INT(index * LANES)]) if index else row
        return self.builder.bitcast(place, _VECTOR.as_pointer())


def on_integers(emit: Callable[..., None]) -> Any:
    """Declare an intrinsic that takes integers and returns nothing. `emit` takes the builder before them."""

    def declare(typing: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            emit(builder, *cgutils.unpack_tuple(builder, arguments[0]))
            return context.get_dummy_value()

        return types.void(StarArgTuple.from_types([types.int64] * len(given))), generate

    declare.__name__ = emit.__name__
    return intrinsic(declare)


def _switch(builder: Any, value: Any, cases: Iterable[int]) -> Iterator[int]:
    """Yield each case while the builder is in its branch. The value must be one of them."""
    impossible, end = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(value, impossible)
    builder.position_at_end(impossible)
    builder.unreachable()
    for case in cases:
        switch.add_case(_INT(case), block := builder.append_basic_block())
        builder.position_at_end(block)
        yield case
        builder.branch(end)
    builder.position_at_end(end)


def _either(builder: Any, condition: Any) -> Iterator[bool]:
    """Yield True and then False, each while the builder is in that branch."""
    return map(bool, _switch(builder, builder.zext(condition, _INT), (1, 0)))


def _least(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed("<", first, second), first, second)


@contextlib.contextmanager
def loop(builder: Any, end: Any, step: Any = 1) -> Iterator[Any]:
    """Count from 0 in steps of a constant, or of what `step` points at. There is always a first turn.

    LLVM is told not to unroll the loop, since that gains nothing here and takes long to compile.
    """
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(_INT)
    yield index
    following = builder.add(index, _INT(step) if isinstance(step, int) else builder.load(step), flags=["nsw"])
    index.add_incoming(_INT(0), before)
    index.add_incoming(following, builder.block)
    module = builder.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    name = _LoopName(module, [], name=str(len(module.metadata)))
    name.operands = name, hint  # A loop's metadata begins with itself.
    builder.cbranch(builder.icmp_signed("<", following, end), body, after).set_metadata("llvm.loop", name)
    builder.position_at_end(after)


def pieces(builder: Any, count: Any, size: int) -> Iterator[tuple[Any, Any]]:
    """Yield a piece's start and None, in a loop over the whole pieces. Then yield the start and size of any rest."""
    rest = builder.urem(count, _INT(size))
    end = builder.sub(count, rest)
    with builder.if_then(cgutils.is_true(builder, end)), loop(builder, end, size) as first:
        yield first, None
    with builder.if_then(cgutils.is_true(builder, rest)):
        yield end, rest


def _load(parts: list[Simd], row: Any) -> list[Any]:
    return [part.load(row, j) for j, part in enumerate(parts)]


def _variables(builder: Any, values: Iterable[Any]) -> list[Any]:
    variables = []
    for value in values:
        variables.append(cgutils.alloca_once(builder, value.type))
        builder.store(value, variables[-1])
    return variables


@functools.cache
def _quickest(heights: tuple[int, ...], vectors: int, rows: int) -> tuple[float, int]:
    """Return the least cost of so many rows, in multiply-adds for each step, and the height to begin them with."""
    # Each tile loads b again, which counts as half a row.
    costs = {height: max(height * vectors, _IN_FLIGHT) + vectors / 2 for height in heights if height <= rows}
    plans = ((cost + _quickest(heights, vectors, rows - height)[0], height) for height, cost in costs.items())
    return min(plans, key=lambda plan: plan[0], default=(0, 0))


class _Tiles:
    """Emits `tiles`. A row's `parts` emit its vectors, of which the last may be masked."""

    def __init__(self, simd: Simd, endings: tuple[int, ...], arguments: Any) -> None:
        self.simd, self.builder, self.endings = simd, simd.builder, endings
        self.a, self.a_row, self.a_step, self.b, self.b_row, self.c, self.width = arguments[:7]
        self.rows, self.depth, self.columns, self.adds, self.ending, bias, self.gate, self.floor, _ = arguments[7:]
        self.bias, self.has_bias = simd.at(bias, _INT(0), _INT(0)), cgutils.is_true(self.builder, bias)

    def emit(self) -> None:
        builder, shallow = self.builder, 0 if self.simd.paired else _SHALLOW
        is_broad = builder.icmp_signed("==", self.columns, _INT(BROAD))
        is_shallow = builder.and_(builder.icmp_signed("<=", self.depth, _INT(shallow)), builder.not_(self._adds()))
        vectors = builder.udiv(builder.add(self.columns, _INT(LANES - 1)), _INT(LANES))
        # A negative case is the depth of a shallow strip.
        chosen = builder.select(builder.and_(is_broad, is_shallow), builder.neg(self.depth), vectors)
        heights = _PAIRED_HEIGHTS if self.simd.paired else _HEIGHTS
        for case in _switch(builder, chosen, (*heights, *range(-shallow, 0))):
            if case < 0:
                self._row_by_row(-case)
            else:
                self._tile_by_tile(heights[case], case)

    def _adds(self) -> Any:
        return cgutils.is_true(self.builder, self.adds)

    def _endings(self) -> Iterator[int]:
        return _switch(self.builder, self.ending, self.endings)

    def _row_by_row(self, depth: int) -> None:
        """All of a shallow b stays in registers. A tile would spend more on starting and ending than on products."""
        builder, simd, parts = self.builder, self.simd, [self.simd] * (BROAD // LANES)
        rights = [_load(parts, row) for row in simd.rows(self.b, _INT(0), self.b_row, depth)]
        for ending in self._endings():
            with self._storing(ending, parts) as store, loop(builder, self.rows) as i:
                sums = [simd.zeros()] * len(parts)
                row = builder.ptrtoint(simd.at(self.a, i, self.a_row), _INT)
                for left, right in zip(simd.rows(row, _INT(0), self.a_step, depth), rights, strict=True):
                    sums = self._step(left, right, sums)
                store(i, [sums])

    def _tile_by_tile(self, heights: tuple[int, ...], vectors: int) -> None:
        builder, simd = self.builder, self.simd
        rest = builder.sub(self.columns, _INT(LANES * (vectors - 1)))
        # A masked load from beyond the caches is slow, so the tiles that do most of the work have none.
        parts = [*[simd] * (vectors - 1), Simd(builder, rest) if vectors < BROAD // LANES else simd]
        # Each four bits of the plan are the height of the next tile, for 1 to 16 rows to go. More count as 16.
        choices = [*(_quickest(heights, vectors, more)[1] for more in range(1, 16)), heights[0]]
        plan = _INT(sum(height << 4 * n for n, height in enumerate(choices)))
        step = cgutils.alloca_once(builder, _INT)
        with loop(builder, self.rows, step) as first:
            place = builder.sub(_least(builder, builder.sub(self.rows, first), _INT(16)), _INT(1))
            chosen = builder.and_(builder.lshr(plan, builder.mul(place, _INT(4))), _INT(15))
            builder.store(chosen, step)
            for height in _switch(builder, chosen, heights):
                self._tile(first, height, parts)

    def _tile(self, first: Any, height: int, parts: list[Simd]) -> None:
        # The sums are values and not variables, which would take much longer to compile.
        builder, simd, fresh = self.builder, self.simd, self.builder.block
        lefts = simd.rows(self.a, first, self.a_row, height)
        with builder.if_then(self._adds()):
            so_far, loaded = [_load(parts, row) for row in simd.rows(self.c, first, self.width, height)], builder.block
        starts, before = self._arriving(so_far, loaded), builder.block
        for start in itertools.chain(*starts):
            start.add_incoming(simd.zeros(), fresh)
        with loop(builder, self.depth) as k:
            olds = self._arriving(starts, before)
            right, offset = _load(parts, simd.at(self.b, k, self.b_row)), builder.mul(k, self.a_step)
            sums = [self._step(builder.gep(left, [offset]), right, row) for left, row in zip(lefts, olds, strict=True)]
            for old, new in zip(itertools.chain(*olds), itertools.chain(*sums), strict=True):
                old.add_incoming(new, builder.block)
        for ending in self._endings():
            with self._storing(ending, parts) as store:
                store(first, sums)

    def _arriving(self, rows: list[list[Any]], block: Any) -> list[list[Any]]:
        """Return a phi for each vector, which has that value on the way from the block."""
        phis = [[self.builder.phi(_VECTOR) for _ in row] for row in rows]
        for phi, vector in zip(itertools.chain(*phis), itertools.chain(*rows), strict=True):
            phi.add_incoming(vector, block)
        return phis

    def _step(self, left: Any, right: list[Any], sums: list[Any]) -> list[Any]:
        factor = self.simd.splat(self.builder.load(left))
        return [self.simd.plus_product(factor, vector, total) for vector, total in zip(right, sums, strict=True)]

    @contextlib.contextmanager
    def _storing(self, ending: int, parts: list[Simd]) -> Iterator[Callable[[Any, list[list[Any]]], None]]:
        """Yield a function that ends and stores some rows of sums, given the number of the first."""
        builder, simd, gated = self.builder, self.simd, ending in (RELU_GATE, TANH_GATE)
        biases = _load(parts, self.bias) if ending == FLOOR else []
        floors, ones = simd.splat(self.floor), ir.Constant(_VECTOR, 1.0)
        totals = _variables(builder, (simd.zeros() for _ in parts if gated))

        def ended(total: Any, j: int, gate: Any) -> Any:
            if ending == FLOOR:
                total = builder.fadd(total, biases[j])
                return builder.select(builder.fcmp_ordered("<", total, floors), floors, total)
            if gated:
                y = parts[j].load(gate, j)
                if ending == RELU_GATE:
                    total = builder.select(builder.fcmp_ordered("<=", y, simd.zeros()), simd.zeros(), total)
                else:
                    total = builder.fmul(total, simd.fused(builder.fneg(y), y, ones))
            return total

        def store(first: Any, sums: list[list[Any]]) -> None:
            outs = simd.rows(self.c, first, self.width, len(sums))
            gates = simd.rows(self.gate, first, self.width, len(sums)) if gated else outs
            columns: list[list[Any]] = [[] for _ in parts]
            for row, out, gate in zip(sums, outs, gates, strict=True):
                for j, part in enumerate(parts):
                    columns[j].append(ended(row[j], j, gate))
                    part.store(columns[j][-1], out, j)
            for j, total in enumerate(totals):
                simd.add(functools.reduce(builder.fadd, columns[j]), total)

        yield store
        if gated:
            with builder.if_then(self.has_bias):
                for j, part in enumerate(parts):
                    part.store(builder.fadd(part.load(self.bias, j), builder.load(totals[j])), self.bias, j)


@intrinsic
def tiles(typing, a, a_row, a_step, b, b_row, c, width, rows, depth, columns, adds, ending, bias, gate, floor, pairs):  # type: ignore[no-untyped-def]
    """c[rows, columns] = a[rows, depth] @ b[depth, columns], plus what c held if it `adds`. Then comes the `ending`.

    If `gate` is None, the ending may be FLOOR, which adds `bias` to each row, raises the results to `floor`, and keeps
    a NaN. Otherwise it may be a gate, which takes a gradient back through the activation whose outputs are `gate`, and
    adds each row of c to `bias`, unless that is null.

    a[i, k] lies `i * a_row + k * a_step` floats after `a`. The rows of b are `b_row` floats apart, and those of c and
    `gate` `width`. The columns are BROAD or at most half that, or in float32, WIDE, WIDEST or up to BROAD - LANES.
    Unless `pairs` is None, `a` and `b` hold pairs, and `depth` counts those. Each None is decided when it is compiled.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        endings = (PLAIN, FLOOR) if gate == types.none else (PLAIN, RELU_GATE, TANH_GATE)
        _Tiles(Simd(builder, None, paired=pairs != types.none), endings, arguments).emit()
        return context.get_dummy_value()

    return types.void(*[types.int64] * 13, gate, types.float32, pairs), emit


@on_integers
def dots(builder: Any, a: Any, a_row: Any, b: Any, c: Any, rows: Any, depth: Any, width: Any, bias: Any) -> None:
    """c[rows, width] = a[rows, depth] @ b[depth, width] + bias, for a width up to NARROW. A null `bias` is zero.

    The rows of `a` are `a_row` floats apart. The width is padded to a power of two, and each column has an equal share
    of a vector's lanes. So a multiply-add takes several steps along the depth, and the lanes are added up at the end.
    """
    simd, lanes = Simd(builder, None), _lanes(range(LANES))
    widths = simd.splat(builder.trunc(width, _INT32))
    (biases,) = _variables(builder, [simd.zeros()])
    with builder.if_then(cgutils.is_true(builder, bias)):
        builder.store(Simd(builder, width).load(simd.at(bias, _INT(0), _INT(0)), 0), biases)

    def emit(padded: int) -> None:
        steps, is_padded = LANES // padded, padded > 2
        column_of, step_of = zip(*(divmod(lane, steps) for lane in range(LANES)), strict=True)
        firsts = (LANES if lane % steps else lane // steps for lane in range(LANES))
        start = simd.shuffled(builder.load(biases), simd.zeros(), firsts)
        by_columns = builder.add(builder.mul(_lanes(step_of), widths), _lanes(column_of))
        # This order closes the gaps that the padding leaves between the rows of results.
        row_of = builder.fptosi(builder.fdiv(*(builder.sitofp(each, _VECTOR) for each in (lanes, widths))), lanes.type)
        skipped = builder.mul(row_of, builder.sub(_lanes([padded] * LANES), widths))
        closed = builder.and_(builder.add(lanes, skipped), _lanes([LANES - 1] * LANES))

        def right_at(k: Any, rest: Any) -> Any:
            count = builder.mul(rest or _INT(steps), width) if rest or is_padded else None
            right = Simd(builder, count).load(simd.at(b, k, width), 0)
            if is_padded:
                return simd.permuted(right, by_columns)
            return simd.shuffled(right, right, (lane % steps * padded + lane // steps for lane in range(LANES)))

        with loop(builder, rows, _IN_FLIGHT) as first:
            # Missing rows repeat the last, so that a row's result is the same in a batch of any size.
            lefts = simd.rows(a, first, a_row, _IN_FLIGHT, rows)
            sums = _variables(builder, [start] * _IN_FLIGHT)
            for k, rest in pieces(builder, depth, steps):
                right, some = right_at(k, rest), Simd(builder, rest)
                for left, total in zip(lefts, sums, strict=True):
                    place = builder.bitcast(builder.gep(left, [k]), ir.VectorType(_FLOAT, steps).as_pointer())
                    few = some.load(builder.gep(left, [k]), 0) if rest else builder.load(place, align=4)
                    simd.multiply_add(simd.shuffled(few, few, step_of), right, total)
            for n, results in enumerate(_folded(simd, [builder.load(total) for total in sums], steps)):
                row = builder.add(first, _INT(n * steps))
                count = builder.mul(_least(builder, builder.sub(rows, row), _INT(min(steps, _IN_FLIGHT))), width)
                results = simd.permuted(results, closed) if is_padded else results
                Simd(builder, count).store(results, simd.at(c, row, width), 0)

    doublings = builder.sub(_INT(64), builder.ctlz(builder.sub(width, _INT(1)), cgutils.false_bit))
    for power in _switch(builder, doublings, range(NARROW.bit_length())):
        emit(1 << power)


def _folded(simd: Simd, vectors: list[Any], together: int) -> list[Any]:
    """Add up each so many neighbouring lanes, and pack the sums in their order into as few vectors as hold them."""
    for _ in range(together.bit_length() - 1):
        twos = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [simd.builder.fadd(*(simd.shuffled(*two, range(n, 2 * LANES, 2)) for n in (0, 1))) for two in twos]
    return vectors


@on_integers
def sum_rows(builder: Any, source: Any, rows: Any, width: Any, out: Any) -> None:
    """out[width] = the sum of the rows of source[rows, width]."""
    with loop(builder, width, LANES) as j:
        simd = Simd(builder, builder.sub(width, j))
        sums = _variables(builder, [simd.zeros()] * 4)  # With only one, each addition would wait for the last.

        def add(row: Any, total: Any) -> None:
            simd.add(simd.load(builder.gep(simd.at(source, row, width), [j]), 0), total)

        for first, rest in pieces(builder, rows, len(sums)):
            if rest is None:
                for i, total in enumerate(sums):
                    add(builder.add(first, _INT(i)), total)
            else:
                with loop(builder, rest) as i:
                    add(builder.add(first, i), sums[0])
        simd.store(functools.reduce(builder.fadd, map(builder.load, sums)), simd.at(out, j, _INT(1)), 0)


def _transposed(simd: Simd, rows: list[Any]) -> list[Any]:
    """Transpose squares of four with the quick shuffles that stay within 128 bits, and then move the squares."""

    def exchange(apart: int, low: list[int], high: list[int]) -> None:
        for i in (i for i in range(LANES) if not i & apart):
            rows[i], rows[i + apart] = (simd.shuffled(rows[i], rows[i + apart], order) for order in (low, high))

    def within_fours(*order: int) -> list[int]:
        return [first + lane for first in range(0, LANES, 4) for lane in order]

    exchange(1, within_fours(0, LANES, 1, LANES + 1), within_fours(2, LANES + 2, 3, LANES + 3))
    exchange(2, within_fours(0, 1, LANES, LANES + 1), within_fours(2, 3, LANES + 2, LANES + 3))
    for apart in range(4, LANES, 4)[:2]:
        exchange(apart, *([lane for lane in range(2 * LANES) if lane & 4 == side] for side in (0, 4)))
    return [rows[i] for i in within_fours(0, 2, 1, 3)]


@on_integers
def flip(builder: Any, source: Any, source_row: Any, rows: Any, columns: Any, out: Any, out_row: Any) -> None:
    """Transpose the first LANES rows and columns of source[rows, columns], or as many as it has."""
    whole = builder.icmp_signed(">=", _least(builder, rows, columns), _INT(LANES))
    for is_whole in _either(builder, whole):
        loads, stores = (Simd(builder, None if is_whole else count) for count in (columns, rows))
        olds = loads.rows(source, _INT(0), source_row, LANES, None if is_whole else rows)
        news = loads.rows(out, _INT(0), out_row, LANES, None if is_whole else columns)
        flipped = _transposed(loads, [loads.load(place, 0) for place in olds])
        # Rows that are missing go to the place of the last, before it does.
        for row, place in reversed(list(zip(flipped, news, strict=True))):
            stores.store(row, place, 0)


@on_integers
def move(builder: Any, source: Any, source_row: Any, rows: Any, columns: Any, out: Any, out_row: Any) -> None:
    """Copy source[rows, columns]."""
    simd = Simd(builder, None)
    for is_broad in _either(builder, builder.icmp_signed("==", columns, _INT(BROAD))):
        with loop(builder, rows) as i:
            old, new = simd.at(source, i, source_row), simd.at(out, i, out_row)
            whole = [(_INT(j), None) for j in range(0, BROAD, LANES)]
            for j, rest in whole if is_broad else pieces(builder, columns, LANES):
                some = Simd(builder, rest)
                some.store(some.load(builder.gep(old, [j]), 0), builder.gep(new, [j]), 0)


@on_integers
def pair_along(builder: Any, source: Any, count: Any, out: Any) -> None:
    """Round so many floats into pairs of neighbours. An odd one is paired with zero."""
    simd = Simd(builder, None)
    for k, rest in pieces(builder, count, 2 * LANES):
        low, high, stored = [simd] * 3
        if rest is not None:
            lanes = rest, builder.sub(rest, _INT(LANES)), builder.udiv(builder.add(rest, _INT(1)), _INT(2))
            low, high, stored = (Simd(builder, each) for each in lanes)
        floats = simd.at(source, k, _INT(1))
        pairs = simd.rounded(low.load(floats, 0), high.load(floats, 1), zipped=False)
        stored.store(pairs, simd.at(out, builder.lshr(k, _INT(1)), _INT(1)), 0)


@on_integers
def pair_across(builder: Any, first: Any, second: Any, count: Any, out: Any) -> None:
    """Round two rows into so many pairs. A null `second` is zeros."""
    for has_second in _either(builder, cgutils.is_true(builder, second)):
        for k, rest in pieces(builder, count, LANES):
            simd = Simd(builder, rest)
            low = simd.load(simd.at(first, k, _INT(1)), 0)
            high = simd.load(simd.at(second, k, _INT(1)), 0) if has_second else simd.zeros()
            simd.store(simd.rounded(low, high, zipped=True), simd.at(out, k, _INT(1)), 0)


@on_integers
def prefetch(builder: Any, address: Any) -> None:
    """Ask for a line to be brought to the second cache. Any address will do."""
    Simd(builder, None).prefetch(address)


def _type_strip(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(_VECTOR, STRIP_FLOATS // LANES))
            room.align = 64  # A cache line.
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
# The address of room on the caller's stack for STRIP_FLOATS.
strip = intrinsic(_type_strip)
# An address as floats to index.
floats_at = intrinsic(_type_pointer)
