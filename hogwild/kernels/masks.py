"""Action masks, which travel at the end of observations.

A mask has a bit for each value of each part of an action, and `sizes` says how many values each part has.
A float holds 16 of the bits, as a whole number.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.jit import Floats, Ints, helper, kernel

BITS = 16


@helper
def _pack(allowed: NDArray[np.bool_], sizes: Ints, mask: Floats) -> bool:
    for word in range(len(mask)):
        bits, own = np.int64(0), allowed[word * BITS : (word + 1) * BITS]
        for bit in range(len(own)):  # With no branch, since a mask's bits are hard to foretell.
            bits |= np.int64(own[bit]) << bit
        mask[word] = bits
    first, whole = 0, True
    for part in range(len(sizes)):
        some, own = False, allowed[first : first + sizes[part]]
        for bit in range(len(own)):
            some |= own[bit]
        for bit in range(first, first if some else first + sizes[part]):
            mask[bit // BITS] += 1 << bit % BITS
        first, whole = first + sizes[part], whole and some
    return whole


@kernel("bools ints vector")
def pack(allowed: NDArray[np.bool_], sizes: Ints, mask: Floats) -> bool:
    """Returns False if some part has no allowed value. All of that part's are then allowed."""
    return _pack(allowed, sizes, mask)


@kernel("boolean[:,::1] ints int matrix")
def pack_batch(allowed: NDArray[np.bool_], sizes: Ints, features: int, observations: Floats) -> bool:
    """Put each row's mask at the end of its observation. Returns False if `pack` would for some row."""
    whole = True
    for b in range(len(allowed)):
        whole &= _pack(allowed[b], sizes, observations[b, features:])
    return whole


@helper
def allows(mask: Floats, bit: int) -> bool:
    """An empty mask allows everything."""
    return len(mask) == 0 or (int(mask[bit // BITS]) >> bit % BITS) & 1 == 1


@helper
def _hide_each(mask: Floats, fill: float, values: Floats) -> None:
    """Do as `hide` does where each value has a bit of its own, and with no branch."""
    for word in range(len(mask)):
        bits, own = np.int32(mask[word]), values[word * BITS : (word + 1) * BITS]
        for bit in range(len(own)):
            own[bit] = own[bit] if bits >> bit & 1 else fill


@kernel("matrix int ints real matrix")
def hide(observations: Floats, features: int, sizes: Ints, fill: float, values: Floats) -> None:
    """Set to `fill` the value of each forbidden combination. The last part's values are adjacent."""
    count = 1
    for part in range(len(sizes)):
        count *= sizes[part]
    for b in range(len(observations)):
        mask, first, period = observations[b, features:], 0, count
        if len(sizes) == 1:
            _hide_each(mask, fill, values[b, :count])
            continue
        for part in range(len(sizes)):
            run = period // sizes[part]
            for value in range(sizes[part]):
                if not allows(mask, first + value):
                    for start in range(value * run, count, period):
                        for action in range(start, start + run):
                            values[b, action] = fill
            first, period = first + sizes[part], run


@kernel("matrix int matrix")
def unpack_rows(observations: Floats, features: int, out: Floats) -> None:
    """Copy each observation, with a column for each bit of its mask."""
    for b in range(len(observations)):
        for i in range(out.shape[1]):
            out[b, i] = observations[b, i] if i < features else allows(observations[b, features:], i - features)


@kernel("matrix int ints bools matrix")
def pack_rows(unpacked: Floats, features: int, sizes: Ints, allowed: NDArray[np.bool_], out: Floats) -> None:
    """Undo `unpack_rows`. `allowed` is scratch, with a place for each bit."""
    for b in range(len(unpacked)):
        for i in range(features):
            out[b, i] = unpacked[b, i]
        for bit in range(len(allowed)):
            allowed[bit] = unpacked[b, features + bit] > 0.5
        _pack(allowed, sizes, out[b, features:])
