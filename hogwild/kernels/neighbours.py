"""The exact k nearest allowed actions to a point, where an action may have several parts.

A joint action's embedding is its parts' side by side, so its squared distance is the sum of theirs. The k nearest are
therefore made of each part's k nearest, and no other combination is ever formed.

`parts` has a row per part, with the columns below. `points` has the parts' embeddings one under another, each in the
order of a k-d tree: the middle row of a range longer than LEAF splits it, along that row's axis in `index`.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.masks import allows
from hogwild.kernels.randomness import State, uniform

FIRST_ROW, ROWS, FIRST_COLUMN, COLUMNS = range(4)  # Of `parts`. The last two are places in a joint embedding.
VALUE, AXIS = range(2)  # Of `index`. VALUE is the row's number within its part before sorting.
LEAF, STACK = 16, 64


@helper
def _search(
    points: Floats, index: Ints, part: Ints, query: Floats, mask: Floats, stack: Doubles, rows: Ints, distances: Doubles
) -> int:
    """Fill `rows` and `distances` with one part's nearest, in order. Returns how many there are."""
    most, found, depth = len(distances), 0, 1
    stack[0, 0], stack[0, 1], stack[0, 2] = part[FIRST_ROW], part[FIRST_ROW] + part[ROWS], 0
    while depth:
        depth -= 1
        low, high, least = int(stack[depth, 0]), int(stack[depth, 1]), stack[depth, 2]
        if found == most and least >= distances[most - 1]:
            continue
        if high - low > LEAF:
            middle = (low + high) // 2
            gap = query[index[middle, AXIS]] - points[middle, index[middle, AXIS]]
            left, right = (depth + 1, depth) if gap < 0 else (depth, depth + 1)  # The query's own side goes on top.
            stack[left, 0], stack[left, 1], stack[right, 0], stack[right, 1] = low, middle, middle + 1, high
            stack[depth, 2], stack[depth + 1, 2] = max(least, gap * gap), least
            low, high, depth = middle, middle + 1, depth + 2
        for row in range(low, high):
            if not allows(mask, part[FIRST_ROW] + index[row, VALUE]):
                continue
            distance = np.float32(0)
            for i in range(part[COLUMNS]):
                distance += (query[i] - points[row, i]) * (query[i] - points[row, i])
            if found < most or distance < distances[most - 1]:
                found = min(found + 1, most)
                place = found - 1
                while place and distances[place - 1] > distance:
                    rows[place], distances[place] = rows[place - 1], distances[place - 1]
                    place -= 1
                rows[place], distances[place] = row, distance
    return found


@helper
def _combine(totals: Doubles, distances: Doubles, cursors: Ints, sums: Doubles, left: Ints, right: Ints) -> int:
    """The lowest sums of two sorted lists, in order, and the places that each comes from. Returns how many."""
    count, opened = min(len(sums), len(totals) * len(distances)), 1
    cursors[0] = 0
    for n in range(count):
        best, lowest = 0, np.inf
        for i in range(opened):
            if cursors[i] < len(distances) and totals[i] + distances[cursors[i]] < lowest:
                best, lowest = i, totals[i] + distances[cursors[i]]
        sums[n], left[n], right[n] = lowest, best, cursors[best]
        cursors[best] += 1
        if best == opened - 1 and opened < len(totals):
            cursors[opened], opened = 0, opened + 1
    return count


@kernel("matrix table table matrix matrix records records table table matrix")
def nearest(
    points: Floats,
    index: Ints,
    parts: Ints,
    observation: Floats,
    queries: Floats,
    stack: Doubles,
    sums: Doubles,
    links: Ints,
    chosen: Ints,
    inputs: Floats,
) -> None:
    """Give each observation k rows of `chosen`, the parts' values, and of `inputs`, its features and the embedding.

    The nearest comes first, and also fills the rows left over if fewer than k are allowed.
    The scratch is stack[STACK, 3], sums[3, k] and links[3 × parts + 1, k].
    """
    k, features = sums.shape[1], inputs.shape[1] - queries.shape[1]
    for b in range(len(observation)):
        for i in range(queries.shape[1]):
            if not np.isfinite(queries[b, i]):
                raise FloatingPointError("The actor's point is not finite. Learning has diverged: lower optimizer.lr.")
        sums[0, 0], count = 0, 1
        for p in range(len(parts)):
            query, mask = queries[b, parts[p, FIRST_COLUMN] :], observation[b, features:]
            found = _search(points, index, parts[p], query, mask, stack, links[3 * p], sums[2])
            so_far, further = sums[p % 2, :count], sums[1 - p % 2]
            count = _combine(so_far, sums[2, :found], links[-1], further, links[3 * p + 1], links[3 * p + 2])
        for n in range(k):
            out, link = inputs[b * k + n], n if n < count else 0
            for i in range(features):
                out[i] = observation[b, i]
            for p in range(len(parts) - 1, -1, -1):
                row, link = links[3 * p, links[3 * p + 2, link]], links[3 * p + 1, link]
                chosen[b * k + n, p], embedding = index[row, VALUE], out[features + parts[p, FIRST_COLUMN] :]
                for i in range(parts[p, COLUMNS]):
                    embedding[i] = points[row, i]


@kernel("random float64 matrix bools")
def scatter_some(random_state: State, chance: float, points: Floats, scattered: Bools) -> None:
    """With this chance, put each row's point anywhere within ±1."""
    for b in range(len(points)):
        scattered[b] = uniform(random_state) < chance
        for i in range(points.shape[1] if scattered[b] else 0):
            points[b, i] = 2 * uniform(random_state) - 1


@kernel("matrix bools ints")
def best_of_each(values: Floats, only_nearest: Bools, best: Ints) -> None:
    """Find the highest of each observation's k rows of values, or where `only_nearest` is set, the first."""
    k = len(values) // len(best)
    for b in range(len(best)):
        best[b] = b * k
        for row in range(b * k + 1, b * k + (1 if only_nearest[b] else k)):
            best[b] = row if values[row, 0] > values[best[b], 0] else best[b]


@kernel("ints table matrix ints matrix table")
def take_best(best: Ints, chosen: Ints, inputs: Floats, sizes: Ints, points: Floats, action: Ints) -> None:
    """Write each `best` row's embedding and action: a column for each part, or one that numbers their combinations."""
    for b in range(len(best)):
        for i in range(points.shape[1]):
            points[b, i] = inputs[best[b], i - points.shape[1]]
        number = 0
        for part in range(len(sizes)):
            if action.shape[1] == len(sizes):
                action[b, part] = chosen[best[b], part]
            else:
                action[b, 0] = number = number * sizes[part] + chosen[best[b], part]


@kernel("matrix matrix")
def highest_of_each(values: Floats, out: Floats) -> None:
    """Of each observation's k rows. A NaN is kept."""
    k = len(values) // len(out)
    for b in range(len(out)):
        out[b, 0] = values[b * k, 0]
        for row in range(b * k + 1, b * k + k):
            out[b, 0] = np.maximum(out[b, 0], values[row, 0])
