"""The arrays of a network's passes. They stay where they are, so that a pass can be recorded on a tape."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hogwild import tape
from hogwild.interfaces import Floats
from hogwild.nets.layout import aligned

# The method of `Network` that a pass serves. Each has arrays of its own, so that none overwrites another's result.
METHODS = FORWARD, INFER, PREDICT = range(3)
EMPTY = aligned(0, 0)  # What a kernel takes in place of a matrix that is not wanted.
_FLOAT = np.dtype(np.float32)


class Buffers:
    """Arrays that are made when they are first asked for, and then kept."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Floats] = {}

    def __call__(self, purpose: object, *shape: int) -> Floats:
        if (found := self._made.get((purpose, shape))) is None:
            found = self._made[purpose, shape] = aligned(*shape)
        return found


def contiguous(array: NDArray[Any], dtype: DTypeLike = _FLOAT) -> NDArray[Any]:
    """Return a caller's array as kernels take it. A tape would not make a copy again, so there that is an error."""
    converted = np.ascontiguousarray(array, dtype)
    if converted is not array and tape.is_recording() and not np.may_share_memory(converted, array):
        raise TypeError(f"On a tape a network takes only contiguous arrays of {converted.dtype}.")
    return converted
