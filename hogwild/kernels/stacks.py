"""A stack of records with one writer and one reader, who takes the newest first.

Both work at the top, so one cell holds the bottom's position and the height, and either side changes it by a
compare-and-swap. One that fails begins again. The counts are where `rings` has them.
"""

from __future__ import annotations

from hogwild.kernels.atomics import acquire, swap
from hogwild.kernels.jit import Doubles, Ints, helper, kernel
from hogwild.kernels.rings import CONSUMED, DROPPED, OVERFLOWS, check_offer, count_offer, store

_BITS = 32
HEIGHT = (1 << _BITS) - 1  # The part of the cell that holds it.
_DROP_OLDEST = OVERFLOWS["drop-oldest"]


@helper
def _without_oldest(state: int, count: int, capacity: int) -> int:
    # The position counts many laps, so that a slow reader does not take a later state for the one that it read.
    period = capacity * max(1, (1 << _BITS - 2) // capacity)
    return ((state >> _BITS) + count) % period << _BITS | (state & HEIGHT) - count


@kernel("records table records int int")
def push(slots: Doubles, cursors: Ints, records: Doubles, given: int, overflow: int) -> int:
    """As `rings.push`, onto the top."""
    check_offer(slots, records, given)
    capacity, evicted = len(slots), 0
    while True:
        state = acquire(cursors[0])
        room = capacity - (state & HEIGHT)
        count = min(given, capacity if overflow == _DROP_OLDEST else room)
        if count > room:
            evicted += (count - room) * swap(cursors[0], state, _without_oldest(state, count - room, capacity))
            continue
        first, top = given - count if overflow == _DROP_OLDEST else 0, (state >> _BITS) + (state & HEIGHT)
        store(slots, top, records, first, count)
        if swap(cursors[0], state, state + count):
            return count_offer(cursors, overflow, given, count, evicted)


@kernel("records table records")
def pop(slots: Doubles, cursors: Ints, out: Doubles) -> int:
    """Move the newest records into `out`, the very newest first, and return how many."""
    if out.shape[1] != slots.shape[1]:
        raise ValueError("The record's width is not the channel's.")
    while True:
        state = acquire(cursors[0])
        count, top = min(state & HEIGHT, len(out)), (state >> _BITS) + (state & HEIGHT)
        for n in range(count):
            source, copy = slots[(top - 1 - n) % len(slots)], out[n]
            for i in range(len(source)):
                copy[i] = source[i]
        if not count or swap(cursors[0], state, state - count):
            cursors[1, CONSUMED] += count
            return int(count)


@kernel("records table int float64")
def expire(slots: Doubles, cursors: Ints, column: int, least: float) -> None:
    """As `rings.expire`."""
    while True:
        state, count = acquire(cursors[0]), 0
        while count < state & HEIGHT and slots[((state >> _BITS) + count) % len(slots), column] < least:
            count += 1
        if not count or swap(cursors[0], state, _without_oldest(state, count, len(slots))):
            cursors[1, DROPPED] += count
            return
