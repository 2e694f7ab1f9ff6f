"""The items of a planning queue.

An item is one record: the columns below, then the observation, then the next one. In a table's items each
observation is one number, the state's.
"""

from __future__ import annotations

from hogwild.kernels.histograms import tally
from hogwild.kernels.jit import Doubles, Floats, Ints, helper, kernel

TIME, VERSION = 0, 1  # The clock and the count of global updates when the worker learned from it.
SERIAL = 2  # Which of its worker's steps it began at, from 1.
ERROR, ACTION, REWARD = 3, 4, 5
DISCOUNT = 6  # The replay buffer's for a network's replay control. Otherwise 0 if it terminated, and 1 if not.
OBSERVATION = 7


def width(observation_size: int) -> int:
    return OBSERVATION + 2 * observation_size


@kernel("matrix ints int matrix vector float64 int records")
def pack(
    rows: Floats, chosen: Ints, added: int, values: Floats, targets: Floats, time: float, version: int, out: Doubles
) -> None:
    """Make items of the `chosen` rows of a replay buffer that has had `added` transitions."""
    both = out.shape[1] - OBSERVATION
    newest = (added - 1) % len(rows)
    for b in range(len(chosen)):  # A loop of its own lets the cache misses overlap.
        out[b, OBSERVATION], out[b, ACTION] = rows[chosen[b], 0], rows[chosen[b], both + 2]
    for b in range(len(chosen)):
        row, item = rows[chosen[b]], out[b]
        observations = item[OBSERVATION:]
        for i in range(both):
            observations[i] = row[i]
        item[TIME], item[VERSION] = time, version
        item[SERIAL] = added - (newest - chosen[b]) - (len(rows) if chosen[b] > newest else 0)
        item[ERROR] = targets[b] - values[b, int(item[ACTION])]
        item[REWARD], item[DISCOUNT] = row[both], row[both + 1]


@kernel("records matrix ints vector matrix vector")
def unpack(
    items: Doubles, observation: Floats, action: Ints, reward: Floats, next_observation: Floats, discount: Floats
) -> None:
    size = observation.shape[1]
    for b in range(len(items)):
        action[b], reward[b], discount[b] = items[b, ACTION], items[b, REWARD], items[b, DISCOUNT]
        for i in range(size):
            observation[b, i], next_observation[b, i] = items[b, OBSERVATION + i], items[b, OBSERVATION + size + i]


@helper
def tally_age(ages: Ints, item: Doubles, time: float, version: int) -> None:
    """Count an item's age, in seconds in ages[0] and in global updates in ages[1]."""
    tally(ages[0], time - item[TIME])
    tally(ages[1], version - item[VERSION])


@kernel("table records float64 int")
def tally_ages(ages: Ints, items: Doubles, time: float, version: int) -> None:
    for n in range(len(items)):
        tally_age(ages, items[n], time, version)
