"""A ring of records with one writer and one reader.

Row 0 of `cursors` is the writer's and row 1 the reader's. Each begins with a position, which moves only after
the copying that it announces, with release ordering, so a record is seen whole or not at all. The other columns
count records, each at the place where their fate is decided.
"""

from __future__ import annotations

from hogwild.kernels.atomics import acquire, release, swap
from hogwild.kernels.jit import Doubles, Ints, helper, kernel
from hogwild.kernels.prefetching import prefetch_to_write

POSITION, PRODUCED, DROPPED = 0, 1, 2
CONSUMED = 1
_LAST_READ = 3  # The reader's position when the writer last looked, which costs it a cache line from another core.
OVERFLOWS = {"block": 0, "drop-oldest": 1, "drop-newest": 2}
_BLOCK, _DROP_OLDEST = OVERFLOWS["block"], OVERFLOWS["drop-oldest"]


@helper
def count_offer(cursors: Ints, overflow: int, given: int, stored: int, evicted: int) -> int:
    """Enter a push in the writer's counts, and return how many of the records it dealt with."""
    offered = stored if overflow == _BLOCK else given
    cursors[0, PRODUCED] += offered
    cursors[0, DROPPED] += offered - stored + evicted
    return int(offered)


@helper
def check_offer(slots: Doubles, records: Doubles, given: int) -> None:
    if records.shape[1] != slots.shape[1]:
        raise ValueError("The record's width is not the channel's.")
    if not 0 <= given <= len(records):
        raise ValueError("There are not so many records to offer.")


@helper
def _copy_rows(source: Doubles, out: Doubles) -> None:
    """Records are short, so one loop over all their numbers is much quicker than a loop for each."""
    numbers, copies = source.flat, out.flat
    for i in range(source.size):
        copies[i] = numbers[i]


@helper
def store(slots: Doubles, position: int, records: Doubles, first: int, count: int) -> None:
    """Copy `count` records, from `first` on, to the slots from `position` on. They wrap round at most once."""
    slot = position % len(slots)
    fitting = min(count, len(slots) - slot)
    _copy_rows(records[first : first + fitting], slots[slot:])
    _copy_rows(records[first + fitting : first + count], slots)


@kernel("records table records int int")
def push(slots: Doubles, cursors: Ints, records: Doubles, given: int, overflow: int) -> int:
    """Append the first `given` records, and return how many were stored or dropped. Under `block`, none is dropped."""
    check_offer(slots, records, given)
    written, read, capacity = cursors[0, POSITION], cursors[0, _LAST_READ], len(slots)
    if written + given - read > capacity:
        read = cursors[0, _LAST_READ] = acquire(cursors[1])
    first, evicted = 0, 0
    if overflow == _DROP_OLDEST:
        count = min(given, capacity)
        first = given - count
        # The writer takes the oldest records as the reader would, so only one of the two can get each.
        while written + count - read > capacity:
            if swap(cursors[1], read, written + count - capacity):
                evicted = written + count - capacity - read
                break
            read = acquire(cursors[1])
    else:
        count = min(given, capacity - (written - read))
    store(slots, written, records, first, count)
    offered = count_offer(cursors, overflow, given, count, evicted)
    release(cursors[0], written + count)  # Unlike an atomic addition, it does not wait for the copies to land.
    following = (written + count) % capacity
    prefetch_to_write(slots, following, min(count, capacity - following))  # For the next push.
    return offered


@kernel("records table records")
def pop(slots: Doubles, cursors: Ints, out: Doubles) -> int:
    """Move the oldest records into `out`, and return how many."""
    if out.shape[1] != slots.shape[1]:
        raise ValueError("The record's width is not the channel's.")
    while True:
        read = acquire(cursors[1])
        count = min(acquire(cursors[0]) - read, len(out))
        if count <= 0:
            return 0
        for n in range(count):
            source, copy = slots[(read + n) % len(slots)], out[n]
            for i in range(len(source)):
                copy[i] = source[i]
        # This fails if the writer has dropped any of them meanwhile, and the copy may then be torn.
        if swap(cursors[1], read, read + count):
            cursors[1, CONSUMED] += count
            return int(count)


@kernel("records table int float64")
def expire(slots: Doubles, cursors: Ints, column: int, least: float) -> None:
    """As the reader, drop the oldest records for as long as their `column` is below `least`."""
    while True:
        read, count = acquire(cursors[1]), 0
        waiting = acquire(cursors[0]) - read
        while count < waiting and slots[(read + count) % len(slots), column] < least:
            count += 1
        if not count or swap(cursors[1], read, read + count):
            cursors[1, DROPPED] += count
            return
