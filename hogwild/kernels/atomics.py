"""Atomic operations on shared int64 cells, and the ring buffer built on them. None of them can block."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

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


_add, _acquire = intrinsic(_type_add), intrinsic(_type_acquire)


@kernel("ints int")
def fetch_add(cell: Ints, amount: int) -> int:
    """Add to cell[0], and return what it held. No two callers get the same number."""
    return int(_add(cell, amount))


@kernel("float64[:,::1] table float64[::1]")
def push(slots: NDArray[np.float64], cursors: Ints, record: NDArray[np.float64]) -> bool:
    """Append a record to a ring with one writer, unless it is full.

    cursors[0, 0] counts records written, and cursors[1, 0] records read. Each moves only after the copying
    that it announces, with release ordering, so a record is seen whole or not at all.
    """
    if len(record) != slots.shape[1]:
        raise ValueError("The record's width is not the channel's.")
    written = cursors[0, 0]
    if written - _acquire(cursors[1]) == len(slots):
        return False
    for i in range(len(record)):
        slots[written % len(slots), i] = record[i]
    _add(cursors[0], 1)
    return True


@kernel("float64[:,::1] table float64[:,::1]")
def pop(slots: NDArray[np.float64], cursors: Ints, out: NDArray[np.float64]) -> int:
    """Move the oldest records of a ring with one reader into `out`, and return how many."""
    read = cursors[1, 0]
    count = min(_acquire(cursors[0]) - read, len(out))
    for n in range(count):
        for i in range(slots.shape[1]):
            out[n, i] = slots[(read + n) % len(slots), i]
    if count:
        _add(cursors[1], count)
    return int(count)
