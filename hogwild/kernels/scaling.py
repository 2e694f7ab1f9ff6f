"""Bringing observations and rewards to the scale at which networks learn well.

Buffers keep both as they came, and they are scaled where they are used. So an old transition is always scaled by the
latest statistics. `outliers` gathers those of the observations.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir

from hogwild.kernels.jit import Bools, Doubles, Floats, helper, kernel
from hogwild.kernels.matmul import address
from hogwild.kernels.tile import LANES, Simd, loop, on_integers, pieces

# A standardized number z that is beyond ±LIMIT becomes ±(LIMIT + tail × ln(|z| / LIMIT)). A tail of 0 clips.
LIMIT = 10.0

# The numbers in `rewards`. With u = 1 − discount, the first are sums over transitions of 1, r, u, r², ru and u².
COUNT, R, U, RR, RU, UU, LOWEST, HIGHEST = range(8)
FIXED_LENGTH = 8  # The step at which every episode so far has terminated. It is 0 before any has, or else VARIED.
VARIED = -1
STATISTICS = 9  # Those so far are shared, and the rest are a process's own.
# ENDING is a bonus for terminating, and SURPLUS is what that adds to the mean value.
GAMMA, LARGEST, GAIN, BASELINE, ENDING, SURPLUS = range(9, 15)
CELLS = 15


def _logarithm(simd: Simd, value: Any) -> Any:
    """Of numbers from 1 up, as 2 artanh((m − 1) / (m + 1)) of the mantissa m. Infinity counts as 2¹²⁸."""
    builder, floats, integers = simd.builder, value.type, ir.VectorType(ir.IntType(32), LANES)
    bits = builder.bitcast(value, integers)
    exponent = builder.sitofp(builder.sub(builder.lshr(bits, integers(23)), integers(127)), floats)
    mantissa = builder.bitcast(builder.or_(builder.and_(bits, integers(2**23 - 1)), integers(127 << 23)), floats)
    ratio = builder.fdiv(builder.fsub(mantissa, floats(1.0)), builder.fadd(mantissa, floats(1.0)))
    square, series = builder.fmul(ratio, ratio), floats(2 / 11)
    for power in (9, 7, 5, 3, 1):
        series = simd.fused(series, square, floats(2 / power))
    return simd.fused(exponent, floats(math.log(2)), builder.fmul(series, ratio))


def _store_compressed(simd: Simd, value: Any, tail: Any, place: Any) -> None:
    """If any of the numbers is beyond the limit, store them all again. A NaN stays."""
    builder, floats = simd.builder, value.type
    size = simd.call(f"llvm.fabs.v{LANES}f32", floats, value)
    beyond = builder.fcmp_ordered(">", size, floats(LIMIT))
    lanes = builder.bitcast(beyond, ir.IntType(LANES))
    with builder.if_then(builder.icmp_unsigned("!=", lanes, lanes.type(0)), likely=False):
        slope = simd.splat(builder.sitofp(tail, floats.element))
        offset = simd.fused(slope, floats(-math.log(LIMIT)), floats(LIMIT))
        size = simd.fused(_logarithm(simd, size), slope, offset)
        signed = simd.call(f"llvm.copysign.v{LANES}f32", floats, size, value)
        simd.store(builder.select(beyond, signed, value), place, 0)


@on_integers
def compress(builder: Any, values: Any, count: Any, tail: Any) -> None:
    """Compress the standardized numbers at an address, in place."""
    start = Simd(builder, None).at(values, count.type(0), count.type(0))
    for first, rest in pieces(builder, count, LANES):
        simd, place = Simd(builder, rest), builder.gep(start, [first])
        _store_compressed(simd, simd.load(place, 0), tail, place)


@on_integers
def _standardize(
    builder: Any, means: Any, gains: Any, count: Any, tail: Any, x: Any, out: Any, rows: Any, width: Any
) -> None:
    """Standardize the first `count` columns. This is emitted because LLVM's own loop is slow on short rows."""
    with loop(builder, rows) as row:
        whole = Simd(builder, None)
        places = [whole.at(vector, row, row.type(0)) for vector in (means, gains)]
        places += [whole.at(matrix, row, width) for matrix in (x, out)]
        for first, rest in pieces(builder, count, LANES):
            simd = Simd(builder, rest)
            *sources, result = (builder.gep(place, [first]) for place in places)
            mean, gain, value = (simd.load(source, 0) for source in sources)
            value = builder.fmul(builder.fsub(value, mean), gain)
            simd.store(value, result, 0)
            _store_compressed(simd, value, tail, result)


@helper
def standardize_rows(scaling: Floats, tail: int, x: Floats, out: Floats) -> None:
    """`scaling` has a row of means and a row of gains. Any further columns of x are copied."""
    (rows, width), count = x.shape, scaling.shape[1]
    if rows:
        _standardize(address(scaling[0]), address(scaling[1]), count, tail, address(x), address(out), rows, width)
    for row in range(rows if count < width else 0):
        for i in range(count, width):
            out[row, i] = x[row, i]


@kernel("matrix int matrix matrix")
def standardize(scaling: Floats, tail: int, x: Floats, out: Floats) -> None:
    standardize_rows(scaling, tail, x, out)


@helper
def scaled_reward(rewards: Doubles, reward: np.float32, discount: np.float32) -> np.float32:
    """The reward under which every value V becomes gain × (V − baseline), so the best policy stays the same.

    It holds for the sum of several steps' rewards too, with the discount that follows them.
    """
    bonus = rewards[ENDING] if discount == 0 else 0.0
    return np.float32(rewards[GAIN] * (reward + bonus - rewards[BASELINE] * (1 - discount)))


@helper
def note_reward(rewards: Doubles, reward: float, terminated: bool) -> None:
    u = 1.0 if terminated else 1 - rewards[GAMMA]
    first = rewards[COUNT] == 0
    rewards[LOWEST] = reward if first else min(rewards[LOWEST], reward)
    rewards[HIGHEST] = reward if first else max(rewards[HIGHEST], reward)
    rewards[COUNT] += 1
    rewards[R] += reward
    rewards[U] += u
    rewards[RR] += reward * reward
    rewards[RU] += reward * u
    rewards[UU] += u * u
    # A reward far larger than any before must not reach a loss while the statistics wait for their next refresh.
    size = abs(reward + rewards[ENDING] * terminated - rewards[BASELINE] * u)
    if rewards[GAIN] * size > rewards[LARGEST]:
        rewards[GAIN] = rewards[LARGEST] / size


@helper
def note_length(rewards: Doubles, length: float, terminated: bool, interrupted: bool) -> None:
    """An episode has had so many steps. It is `interrupted` by a time limit or a lost life."""
    usual = rewards[FIXED_LENGTH]
    if terminated and (usual == 0 or usual == length):
        rewards[FIXED_LENGTH] = length
    elif terminated or interrupted or 0 < usual <= length:
        rewards[FIXED_LENGTH] = VARIED


@kernel("doubles doubles bools")
def note_rewards(rewards: Doubles, reward: Doubles, terminated: Bools) -> None:
    """Add transitions that came from no simulator to the statistics."""
    rewards[FIXED_LENGTH] = VARIED
    for row in range(len(reward)):
        note_reward(rewards, reward[row], terminated[row])
