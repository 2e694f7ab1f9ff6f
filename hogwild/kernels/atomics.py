"""Atomic operations on shared int64 cells. None of them can block."""

from __future__ import annotations

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from hogwild.kernels.jit import Ints, kernel


def _first_cell(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


def _type_add(typing: Any, cell: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _first_cell(context, builder, signature, arguments)
        return builder.atomic_rmw("add", pointer, arguments[1], "acq_rel")

    return types.int64(cell, types.int64), emit


def _type_acquire(typing: Any, cell: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_first_cell(context, builder, signature, arguments), "acquire", 8)

    return types.int64(cell), emit


def _type_release(typing: Any, cell: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store_atomic(arguments[1], _first_cell(context, builder, signature, arguments), "release", 8)
        return context.get_dummy_value()

    return types.none(cell, types.int64), emit


def _type_swap(typing: Any, cell: Any, expected: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _first_cell(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(pointer, *arguments[1:], "acq_rel", "acquire"), 1)

    return types.boolean(cell, types.int64, types.int64), emit


# For kernels. Each acts on cell[0], and `swap` returns whether that held the expected value.
add, acquire, release, swap = map(intrinsic, (_type_add, _type_acquire, _type_release, _type_swap))


@kernel("ints int")
def fetch_add(cell: Ints, amount: int) -> int:
    """Add to cell[0], and return what it held. No two callers get the same number."""
    return int(add(cell, amount))


@kernel("ints int int")
def compare_and_swap(cell: Ints, expected: int, new: int) -> bool:
    """Set cell[0] to `new` if it holds `expected`, and return whether it did."""
    return bool(swap(cell, expected, new))
