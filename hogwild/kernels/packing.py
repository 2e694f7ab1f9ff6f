"""Between observations and rows that have one number for each one-hot part, and for each run of booleans.

`sizes` has an entry for each of the narrow row's last columns: the size of a one-hot part, minus the length of a run,
or 0 for a plain number. They stand for the wide row's columns from `first` on, where false is `off` and true is 1.
"""

from __future__ import annotations

import numpy as np

from hogwild.errors import InputError
from hogwild.kernels.jit import Floats, Ints, helper, kernel

LONGEST_RUN = 16


@kernel("ints int real matrix matrix")
def narrow(sizes: Ints, first: int, off: float, wide: Floats, out: Floats) -> None:
    """A part with no 1 in it becomes −1."""
    exact = True
    for b in range(len(wide)):
        source, numbers, at = wide[b], out[b, out.shape[1] - len(sizes) :], first
        for column in range(len(sizes)):
            part, found = source[at : at + abs(sizes[column])], np.int32(0)
            if sizes[column] < 0:
                for i in range(len(part)):
                    found |= np.int32(part[i] == 1) << i
                    exact &= (part[i] == 1) | (part[i] == off) | (part[i] == 0)  # An unused row may be zeros.
                numbers[column] = found
            else:
                for i in range(len(part)):
                    found = np.int32(max(found, np.int32(i + 1) if part[i] > 0.5 else np.int32(0)))
                numbers[column] = found - 1 if len(part) else source[at]
            at += max(1, len(part))
    if not exact:
        raise InputError("An observation has numbers that are not 0 or 1, though its space's dtype is bool.")


@helper
def _spread(number: float, count: int, off: float, wide: Floats, at: int) -> None:
    for i in range(count):
        wide[np.uint64(at + i)] = np.float32(1) if np.int32(np.int32(number) & np.int32(1 << i)) else off


@kernel("ints int real matrix matrix")
def widen(sizes: Ints, first: int, off: float, rows: Floats, out: Floats) -> None:
    for b in range(len(rows)):
        numbers, wide, at = rows[b, rows.shape[1] - len(sizes) :], out[b], first
        for column in range(len(sizes)):
            size, number = sizes[column], numbers[column]
            if size == -LONGEST_RUN:  # With a constant count, the compiler writes whole vectors.
                _spread(number, LONGEST_RUN, off, wide, at)
            elif size < 0:
                _spread(number, -size, off, wide, at)
            elif size:
                for i in range(size):
                    wide[np.uint64(at + i)] = off
                if 0 <= number < size:
                    wide[at + int(number)] = 1
            else:
                wide[at] = number
            at += max(1, abs(size))
