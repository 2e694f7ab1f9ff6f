"""Dealing rollouts out in minibatches, and copying rows.

What is dealt is a unit of `span` rows: a live step, or for a network with a memory, a whole rollout.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.randomness import State, below
from hogwild.kernels.returns import LIVE

# The numbers in `progress`.
SPAN, SIZE = 0, 1  # The rows in a unit, and the units in a minibatch.
UNITS, LIVE_ROWS = 2, 3  # In the rollouts.
DEALT = 4  # The units so far in this epoch.
EPOCH = 5  # From 1.
LEFT = 6  # The minibatches that are still to come.
CELLS = 7


@helper
def _copy_row(source: Floats, row: int, out: Floats, place: int) -> None:
    for i in range(out.shape[1]):
        out[place, i] = source[row, i]


@kernel("matrix ints matrix")
def take_rows(source: Floats, rows: Ints, out: Floats) -> None:
    for place in range(len(out)):
        _copy_row(source, rows[place], out, place)


@kernel("matrix ints matrix")
def put_rows(source: Floats, places: Ints, out: Floats) -> None:
    for row in range(len(source)):
        _copy_row(source, row, out, places[row])


@kernel("int int int random ints")
def choose_rollouts(added: int, new: int, capacity: int, random_state: State, chosen: Ints) -> None:
    """List the places of the next `new` entries in a ring, and after them places drawn uniformly from it all."""
    for n in range(len(chosen)):
        chosen[n] = (added + n) % capacity if n < new else below(random_state, min(added + new, capacity))


@kernel("matrix int ints ints")
def begin(steps: Floats, epochs: int, order: Ints, progress: Ints) -> int:
    """List the units of new rollouts in `order`, and return how many minibatches so many epochs have."""
    span, units, live = progress[SPAN], 0, 0
    for row in range(len(steps)):
        live += steps[row, LIVE] != 0
        if row % span == 0 if span > 1 else steps[row, LIVE] != 0:
            order[units] = row // span
            units += 1
    progress[UNITS], progress[LIVE_ROWS], progress[DEALT], progress[EPOCH] = units, live, units, 0
    progress[LEFT] = epochs * -(-units // progress[SIZE]) if live else 0
    return int(progress[LEFT])


@kernel("ints random ints ints")
def choose(order: Ints, random_state: State, progress: Ints, chosen: Ints) -> int:
    """Draw the next minibatch's units, and return how many. If an epoch's last has fewer, its first fills the rest."""
    if progress[DEALT] == progress[UNITS]:
        progress[DEALT], progress[EPOCH] = 0, progress[EPOCH] + 1
    first, units = progress[DEALT], progress[UNITS]
    count = min(len(chosen), units - first)
    for n in range(first, first + count):
        other = n + below(random_state, units - n)
        order[n], order[other] = order[other], order[n]
    for n in range(len(chosen)):
        chosen[n] = order[first + n if n < count else first]
    progress[DEALT], progress[LEFT] = first + count, progress[LEFT] - 1
    return int(count)


@kernel("ints int matrix matrix vector vector matrix matrix vector vector float_cell")
def gather(
    chosen: Ints,
    count: int,
    observations: Floats,
    steps: Floats,
    advantages: Floats,
    targets: Floats,
    observations_out: Floats,
    steps_out: Floats,
    advantages_out: Floats,
    targets_out: Floats,
    share: Doubles,
) -> None:
    """Copy the chosen units. Only the first `count` can have live rows, and `share` is 1 over the number of those."""
    span, live = len(steps_out) // len(chosen), 0.0
    for n in range(len(chosen)):
        for offset in range(span):
            row, place = chosen[n] * span + offset, n * span + offset
            _copy_row(observations, row, observations_out, place)
            _copy_row(steps, row, steps_out, place)
            advantages_out[place], targets_out[place] = advantages[row], targets[row]
            steps_out[place, LIVE] *= n < count
            live += steps_out[place, LIVE]
    share[()] = 1 / max(1.0, live)


@kernel("float64 float64 float_cell ints")
def stop_early(divergence: float, limit: float, mean: Doubles, progress: Ints) -> None:
    """Add a minibatch's summed KL divergence to its epoch's `mean`. An epoch that ends above the limit is the last."""
    earlier = mean[()] if progress[DEALT] > progress[SIZE] else 0.0
    mean[()] = earlier + divergence / progress[LIVE_ROWS]
    if progress[DEALT] == progress[UNITS] and mean[()] > limit:
        progress[LEFT] = 0


@kernel("matrix float64 doubles vector")
def normalize_advantages(steps: Floats, memory: float, moments: Doubles, advantages: Floats) -> None:
    """Standardize them by the mean and deviation of the live rows, if there are at least two.

    `moments` are sums over batches of 1, the mean and the mean square, in which earlier ones keep the weight `memory`.
    """
    count = total = spread = 0.0
    for row in range(len(steps)):
        count += steps[row, LIVE]
        total += steps[row, LIVE] * advantages[row]
    if count < 2:
        return
    mean = total / count
    for row in range(len(steps)):
        spread += steps[row, LIVE] * (advantages[row] - mean) ** 2
    variance = spread / count
    if memory:
        for i, latest in enumerate((1.0, mean, mean * mean + variance)):
            moments[i] = memory * moments[i] + latest
        mean = moments[1] / moments[0]
        variance = max(0.0, moments[2] / moments[0] - mean * mean)
    gain = 1 / (np.sqrt(variance) + 1e-8)
    for row in range(len(steps)):
        advantages[row] = (advantages[row] - mean) * gain
