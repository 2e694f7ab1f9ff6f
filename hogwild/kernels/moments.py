"""Running means and variances, for standardizing a network's inputs and targets.

`moments` has three rows: each column's mean, its variance, and its count of values. An update
blends the old figures with a batch's, so a race between two leaves them finite and the variance positive.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Doubles, Floats, helper, kernel

TINY, LIMIT = 1e-12, 10.0


@kernel("records matrix")
def observe(moments: Doubles, x: Floats) -> None:
    """Take in a batch (Chan, Golub and LeVeque 1979). NaN stands for a missing value."""
    for i in range(x.shape[1]):
        count = total = squares = 0.0
        before = moments[0, i]
        for b in range(len(x)):
            if not np.isnan(x[b, i]):
                count, total, squares = count + 1, total + (x[b, i] - before), squares + (x[b, i] - before) ** 2
        if count:
            seen = moments[2, i] + count
            share, shift = count / seen, total / count
            variance = max(0.0, squares / count - shift**2)
            moments[0, i] = before + share * shift
            moments[1, i] = (1 - share) * (moments[1, i] + share * shift**2) + share * variance
            moments[2, i] = seen


@kernel("float64[:,:,::1] records")
def pool(parts: Doubles, moments: Doubles) -> None:
    """Set `moments` to those of all the parts' values together. With no values, standardizing changes nothing."""
    for i in range(moments.shape[1]):
        count, mean, variance = 0.0, 0.0, 1.0
        for part in range(len(parts)):
            more = parts[part, 2, i]
            if more:
                count += more
                share, shift = more / count, parts[part, 0, i] - mean
                mean += share * shift
                variance = (1 - share) * (variance + share * shift**2) + share * parts[part, 1, i]
        moments[0, i], moments[1, i], moments[2, i] = mean, variance, count


@helper
def spread(moments: Doubles, column: int) -> float:
    return float(np.sqrt(moments[1, column] + TINY))


@kernel("records matrix matrix")
def standardize(moments: Doubles, x: Floats, out: Floats) -> None:
    """Set the first columns of `out` to x's distances from the mean, in standard deviations up to ±10."""
    for i in range(x.shape[1]):
        mean, gain = moments[0, i], 1 / spread(moments, i)
        for b in range(len(x)):
            out[b, i] = max(-LIMIT, min((x[b, i] - mean) * gain, LIMIT))
