"""Images between a network's floats, with channels last, and a replay's planes of bytes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels.jit import Floats, kernel

Bytes = NDArray[np.uint8]


@kernel("vector uint8[:,::1]")
def to_planes(observation: Floats, planes: Bytes) -> bool:
    """Fill planes[channel, pixel]. Returns whether the bytes hold the numbers exactly."""
    channels, exact = len(planes), True
    for channel in range(channels):
        for pixel in range(planes.shape[1]):
            value = observation[np.uint64(pixel * channels + channel)]
            planes[channel, pixel] = np.uint8(np.int32(value))
            exact &= planes[channel, pixel] == value
    return exact


def _from_planes(planes: Bytes, observations: NDArray[Any]) -> None:
    """Fill the start of each observation from planes[row, channel, pixel]."""
    channels = planes.shape[1]
    for b in range(len(planes)):
        out = observations[b]
        if channels == 2:  # With a constant count, the compiler interleaves whole vectors.
            first, second = planes[b, 0], planes[b, 1]
            for p in range(planes.shape[2]):
                out[2 * p], out[2 * p + 1] = first[p], second[p]
            continue
        if channels == 4:
            first, second, third, fourth = planes[b, 0], planes[b, 1], planes[b, 2], planes[b, 3]
            for p in range(planes.shape[2]):
                out[4 * p], out[4 * p + 1], out[4 * p + 2], out[4 * p + 3] = first[p], second[p], third[p], fourth[p]
            continue
        for channel in range(channels):
            for pixel in range(planes.shape[2]):
                out[np.uint64(pixel * channels + channel)] = planes[b, channel, pixel]


from_planes = kernel("uint8[:,:,::1] matrix")(_from_planes)
bytes_from_planes = kernel("uint8[:,:,::1] uint8[:,::1]")(_from_planes)
