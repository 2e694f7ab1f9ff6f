"""Histograms with 32 bins to each doubling: exact for whole numbers up to 64, and within 3% for any other."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Ints, helper

# A float's leading bits are its exponent and the start of its fraction, so they number the bins.
_SHIFT = 52 - 5
_LOWEST = int(np.float64(2.0**-24).view(np.int64)) >> _SHIFT
BINS = 64 * 32


@helper
def tally(histogram: Ints, value: float) -> None:
    index = int(np.float64(value).view(np.int64) >> _SHIFT) - _LOWEST
    histogram[max(0, min(index, BINS - 1))] += 1


def quantile(histogram: Ints, share: float) -> float:
    """The lower edge of the bin that holds this quantile. The first bin begins at 0."""
    below = histogram.cumsum()
    index = int(np.searchsorted(below, share * below[-1]))
    return float(np.int64((index + _LOWEST) << _SHIFT).view(np.float64)) if index else 0.0
