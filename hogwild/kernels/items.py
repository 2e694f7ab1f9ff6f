"""The items of a planning queue.

An item is one record: the columns below, then the observation, then the next one. In a table's items each
observation is one number, the state's.

A network's items are compact while they are in a queue, since each byte there has to cross to another core. The
columns before ERROR are the same, and the rest of the record is float32: the error, and then the row of the replay.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.histograms import tally
from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.prefetching import prefetch_to_read
from hogwild.kernels.turns import read

TIME, VERSION, STEP = 0, 1, 2  # The clock, and the counts of global updates and real steps, when the worker learned.
SERIAL = 3  # Which of its worker's steps it began at, from 1.
ERROR, ACTION, REWARD = 4, 5, 6
DISCOUNT = 7  # The replay buffer's for a network's replay control. Otherwise 0 if it terminated, and 1 if not.
OBSERVATION = 8
_COMPACT_ERROR, _COMPACT_ROW = 2 * ERROR, 2 * ERROR + 1  # In a compact item that is viewed as float32.


def width(observation_size: int) -> int:
    return OBSERVATION + 2 * observation_size


def compact_width(observation_size: int) -> int:
    return ERROR + 2 + observation_size


@kernel("doubles int int float64 float64")
def owed(real_updates: Doubles, stride: int, slack: int, ratio: float, settled: float) -> tuple[float, bool]:
    """Return the planning updates that the real ones beyond `slack` call for, and whether fewer are `settled`.

    Each lane's count of real updates is `stride` numbers after the one before.
    """
    total = 0.0
    for i in range(0, len(real_updates), stride):
        total += real_updates[i]
    goal = np.ceil(ratio * (total - slack) - 1e-6)  # 0.1 × 30 is a little more than 3.
    return goal, goal > settled


@helper
def _copy_row(row: Floats, item: Doubles) -> None:
    observations = item[OBSERVATION:]
    both = len(observations)
    for i in range(both):
        observations[i] = row[i]
    item[REWARD], item[DISCOUNT], item[ACTION] = row[both], row[both + 1], row[both + 2]


@kernel("matrix int ints vector doubles int int records matrix")
def pack(
    rows: Floats,
    added: int,
    chosen: Ints,
    errors: Floats,
    clock: Doubles,
    version: int,
    step: int,
    out: Doubles,
    floats: Floats,
) -> int:
    """Make compact items of the `chosen` rows of a replay that has had `added` transitions. Return the highest serial.

    `errors` are values less their targets, which is the opposite of a TD error. `floats` is a view of `out`.
    """
    for index in chosen:  # A loop of its own lets the cache misses overlap.
        prefetch_to_read(rows, index, 1)
    time, newest, highest = read(clock), (added - 1) % len(rows), 0
    for b in range(len(chosen)):
        row, copy = rows[chosen[b]], floats[b, _COMPACT_ROW:]
        for i in range(len(row)):
            copy[i] = row[i]
        item, serial = out[b], added - (newest - chosen[b]) - (len(rows) if chosen[b] > newest else 0)
        item[TIME], item[VERSION], item[STEP], item[SERIAL] = time, version, step, serial
        floats[b, _COMPACT_ERROR], highest = -errors[b], max(highest, serial)
    return int(highest)


@kernel("records matrix records")
def expand(compact: Doubles, floats: Floats, out: Doubles) -> None:
    """Make ordinary items of compact ones, of which `floats` is a view."""
    for b in range(len(compact)):
        for i in range(ERROR):
            out[b, i] = compact[b, i]
        out[b, ERROR] = floats[b, _COMPACT_ERROR]
        _copy_row(floats[b, _COMPACT_ROW:], out[b])


@kernel("matrix int int int_cell int int records")
def pack_untested(rows: Floats, added: int, offered: int, tested: Ints, most: int, step: int, out: Doubles) -> int:
    """Make items of a replay's rows after the serial `tested`, oldest first. Move that on, and return how many.

    It waits until there are `most` of them, or the serial `offered` is among them.
    """
    untested = added - int(tested[()])
    if offered <= tested[()] and untested < most:
        return 0
    count, tested[()] = min(untested, len(out)), added
    for b in range(count):
        serial = added - count + b + 1
        _copy_row(rows[(serial - 1) % len(rows)], out[b])
        out[b, STEP], out[b, SERIAL] = step - (added - serial), serial
    return count


@helper
def _unpack_observations(items: Doubles, observation: Floats, next_observation: Floats) -> None:
    size = observation.shape[1]
    for b in range(len(items)):
        for i in range(size):
            observation[b, i], next_observation[b, i] = items[b, OBSERVATION + i], items[b, OBSERVATION + size + i]


@kernel("records matrix ints doubles matrix bools")
def unpack_steps(
    items: Doubles, observation: Floats, action: Ints, reward: Doubles, next_observation: Floats, terminated: Bools
) -> None:
    """As `unpack`, for items that are single steps."""
    for b in range(len(items)):
        action[b], reward[b], terminated[b] = items[b, ACTION], items[b, REWARD], not items[b, DISCOUNT]
    _unpack_observations(items, observation, next_observation)


@helper
def _leads_to(earlier: Doubles, later: Doubles) -> bool:
    size, same = (len(later) - OBSERVATION) // 2, earlier[DISCOUNT] != 0
    for i in range(OBSERVATION, OBSERVATION + size):
        same &= earlier[size + i] == later[i]
    return bool(same)


@kernel("records int int table")
def chains(items: Doubles, first: int, envs: int, out: Ints) -> int:
    """Write a row of `out` for each run of consecutive steps that ends at an item from `first` on, and count them.

    The items are in the order in which a worker with so many `envs` took the steps.
    """
    count = 0
    for last in range(first, len(items)):
        at, place = last, out.shape[1] - 1
        while place >= 0 and at >= 0 and count < len(out):
            out[count, place], later, at, place = at, at, -1, place - 1
            for earlier in range(later - 1, max(0, later - envs) - 1, -1):
                at = earlier if _leads_to(items[earlier], items[later]) else at
        count += place < 0
    return count


@kernel("records matrix ints vector matrix vector")
def unpack(
    items: Doubles, observation: Floats, action: Ints, reward: Floats, next_observation: Floats, discount: Floats
) -> None:
    for b in range(len(items)):
        action[b], reward[b], discount[b] = items[b, ACTION], items[b, REWARD], items[b, DISCOUNT]
    _unpack_observations(items, observation, next_observation)


@helper
def tally_age(ages: Ints, item: Doubles, time: float, version: int) -> None:
    """Count an item's age, in seconds in ages[0] and in global updates in ages[1]."""
    tally(ages[0], time - item[TIME])
    tally(ages[1], version - item[VERSION])


@kernel("table records float64 int")
def tally_ages(ages: Ints, items: Doubles, time: float, version: int) -> None:
    for n in range(len(items)):
        tally_age(ages, items[n], time, version)
