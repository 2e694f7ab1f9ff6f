"""The running statistics of observations, in which a rare huge value does not set a column's scale.

`moments` has each column's mean, variance and count, and then how many of its values were not 0. Only the first column
of the counts is kept up. `history` is the worker's own, and covers the last columns. Those before it, such as an
image's, take every value as it is, and need no fourth row.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Doubles, Floats, helper

MEAN, VARIANCE, COUNT, NONZERO = range(4)
# An outlier is so many deviations from the mean. For a column that seldom changes, the variance is first divided by the
# share of steps in which it does, or else all of its changes would be outliers.
_FAR = 200.0  # Nearer values leave the others enough of the scale to learn from, and may need some of it themselves.
# An outlier counts as so many deviations. So the scale does grow if more than a ninth of the values are outliers.
_COUNTED = 3.0
# Nothing is an outlier until a column has had so many runs of equal values. Those are then judged among themselves.
FIRST_RUNS = 16
_MOST_DROPPED = 1000  # Of those first values. More than that are no accident of the start.
# The rows of `history`: the last value, the number of runs, the number of values, and then for each of the first runs
# its value, its length and its distance from the one before.
LAST, RUNS, SEEN, _VALUES = range(4)
_LENGTHS, _STEPS, HISTORY_ROWS = (_VALUES + FIRST_RUNS * block for block in (1, 2, 3))


@helper
def _median(history: Doubles, first: int, column: int) -> float:
    """The lower median of a block of rows, found by ranks since a kernel cannot allocate."""
    median = np.inf
    for row in range(first, first + FIRST_RUNS):
        rank = 0
        for other in range(first, first + FIRST_RUNS):
            rank += history[other, column] <= history[row, column]
        if 2 * rank >= FIRST_RUNS:
            median = min(median, history[row, column])
    return float(median)


@helper
def _drop_first_outliers(moments: Doubles, i: int, history: Doubles, column: int) -> None:
    """Work out the moments of column i again without them, since the next billion values would not outweigh one."""
    centre, far = _median(history, _VALUES, column), _FAR * _median(history, _STEPS, column)
    kept = dropped = total = squares = 0.0
    for run in range(FIRST_RUNS):
        shift, length = history[_VALUES + run, column] - centre, history[_LENGTHS + run, column]
        if abs(shift) > far:
            dropped += length
        else:
            kept, total, squares = kept + length, total + length * shift, squares + length * shift * shift
    if 0 < dropped <= _MOST_DROPPED:
        moments[MEAN, i] = centre + total / kept
        moments[VARIANCE, i] = max(0.0, squares / kept - (total / kept) ** 2)


@helper
def _note_first_runs(moments: Doubles, history: Doubles, x: Floats) -> None:
    """A run's length is known when the next begins. Until then its row has the number of values before it."""
    before = moments.shape[1] - history.shape[1]
    for column in range(history.shape[1]):
        value, run, seen = x[before + column], int(history[RUNS, column]), history[SEEN, column]
        if run > FIRST_RUNS or value == history[LAST, column]:
            continue
        if run:
            history[_LENGTHS + run - 1, column] = seen - history[_LENGTHS + run - 1, column]
            history[_STEPS + run - 1, column] = abs(value - history[LAST, column])
        if run < FIRST_RUNS:
            history[_VALUES + run, column], history[_LENGTHS + run, column] = value, seen
        else:
            _drop_first_outliers(moments, before + column, history, column)


@helper
def note_observation(moments: Doubles, history: Doubles, x: Floats) -> None:
    """Welford's update of each column's mean and variance."""
    moments[COUNT, 0] += 1
    share, before = 1 / moments[COUNT, 0], moments.shape[1] - history.shape[1]
    means, variances = moments[MEAN], moments[VARIANCE]
    for i in range(before):
        shift = x[i] - means[i]
        means[i] += share * shift
        variances[i] = (1 - share) * (variances[i] + share * shift * shift)
    if not history.size:
        return
    values, means, variances, nonzero = x[before:], means[before:], variances[before:], moments[NONZERO, before:]
    last, runs, seen, is_early = history[LAST], history[RUNS], history[SEEN], False
    for i in range(len(last)):
        is_early |= (runs[i] <= FIRST_RUNS) & (values[i] != last[i])
    if is_early:
        _note_first_runs(moments, history, x)
    for i in range(len(last)):
        runs[i] += values[i] != last[i]
        last[i] = values[i]
        seen[i] += 1
        nonzero[i] += values[i] != 0
    for i in range(len(last)):
        shift, variance = values[i] - means[i], variances[i]
        if (runs[i] > FIRST_RUNS) & (variance > 0) & (shift * shift * runs[i] > _FAR * _FAR * variance * seen[i]):
            shift = np.copysign(_COUNTED * np.sqrt(variance), shift)
        means[i] += share * shift
        variances[i] = (1 - share) * (variance + share * shift * shift)
