"""Images between a network's floats, with channels last, and a replay's planes of bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from hogwild.kernels.jit import Floats, kernel
from hogwild.kernels.tile import loop

Bytes = NDArray[np.uint8]
_BLOCK = 32  # Pixels, which one shuffle rearranges.
_SHUFFLED_CHANNELS = 2, 3, 4  # A shuffle needs a constant count. These are a few grey frames, or one in colour.
_INT, _INT32, _BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)


def _shuffled(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(order))(list(order)))


def _interleaved(builder: Any, parts: list[Any]) -> Any:
    """LLVM has quick code for this form: the vectors end to end, and then one shuffle."""
    four = parts + parts  # Vectors that are missing may be any.
    low, high = (_shuffled(builder, four[n], four[n + 1], range(2 * _BLOCK)) for n in (0, 2))
    return _shuffled(builder, low, high, [_BLOCK * n + pixel for pixel in range(_BLOCK) for n in range(len(parts))])


def _emit_blocks(builder: Any, planes: Any, image: Any, number: Any, channels: int, pixels: Any, joins: bool) -> None:
    """If it `joins`, it turns planes into an image of such a `number`, and otherwise an image of floats into planes."""
    size, last = channels * _BLOCK, builder.sub(pixels, _INT(_BLOCK))

    def pointer(array: Any, index: Any, kind: Any, count: int) -> Any:
        return builder.bitcast(builder.gep(array, [index]), ir.VectorType(kind, count).as_pointer())

    with loop(builder, pixels, _BLOCK) as pixel:
        # The last block overlaps the one before it, so that no pixel is left over.
        first = builder.select(builder.icmp_signed("<", pixel, last), pixel, last)
        whole = pointer(image, builder.mul(first, _INT(channels)), number, size)
        starts = (builder.add(first, builder.mul(pixels, _INT(channel))) for channel in range(channels))
        parts = [pointer(planes, start, _BYTE, _BLOCK) for start in starts]
        if joins:
            values = _interleaved(builder, [builder.load(part, align=1) for part in parts])
            values = values if number == _BYTE else builder.uitofp(values, ir.VectorType(number, size))
            builder.store(values, whole, align=1)
        else:
            integers = builder.fptosi(builder.load(whole, align=1), ir.VectorType(_INT32, size))
            values = builder.trunc(integers, ir.VectorType(_BYTE, size))
            for channel, part in enumerate(parts):
                builder.store(_shuffled(builder, values, values, range(channel, size, channels)), part, align=1)


def _make_shuffle(joins: bool) -> Any:
    """Build `shuffle(planes, image)`. It returns False, and does nothing, if it has no code for the planes' shape."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args, arguments, strict=True)
        planes, image = (context.make_array(kind)(context, builder, array) for kind, array in arrays)
        (channels, pixels), done = cgutils.unpack_tuple(builder, planes.shape), cgutils.false_bit
        number = context.get_data_type(signature.args[1].dtype)
        long_enough = builder.icmp_signed(">=", pixels, _INT(_BLOCK))
        for count in _SHUFFLED_CHANNELS:
            suits = builder.and_(long_enough, builder.icmp_signed("==", channels, _INT(count)))
            with builder.if_then(suits):
                _emit_blocks(builder, planes.data, image.data, number, count, pixels, joins)
            done = builder.or_(done, suits)
        return done

    def shuffle(context: Any, planes: Any, image: Any) -> Any:
        return types.boolean(planes, image), emit

    return intrinsic(shuffle)


_joined, _split = _make_shuffle(joins=True), _make_shuffle(joins=False)


@kernel("vector uint8[:,::1]")
def to_planes(observation: Floats, planes: Bytes) -> bool:
    """Fill planes[channel, pixel]. Returns whether the bytes hold the numbers exactly."""
    channels, exact = len(planes), True
    for i in range(planes.size):
        exact &= np.float32(np.uint8(np.int32(observation[i]))) == observation[i]
    if not _split(planes, observation):
        for channel in range(channels):
            for pixel in range(planes.shape[1]):
                planes[channel, pixel] = np.uint8(np.int32(observation[np.uint64(pixel * channels + channel)]))
    return exact


def _from_planes(planes: Bytes, observations: NDArray[Any]) -> None:
    """Fill the start of each observation from planes[row, channel, pixel]."""
    channels = planes.shape[1]
    for b in range(len(planes)):
        out = observations[b]
        if not _joined(planes[b], out):
            for channel in range(channels):
                for pixel in range(planes.shape[2]):
                    out[np.uint64(pixel * channels + channel)] = planes[b, channel, pixel]


from_planes = kernel("uint8[:,:,::1] matrix")(_from_planes)
bytes_from_planes = kernel("uint8[:,:,::1] uint8[:,::1]")(_from_planes)
