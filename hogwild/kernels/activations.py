"""The activations, and their gradients. Helpers take arrays by address."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, helper, kernel
from hogwild.kernels.matmul import address
from hogwild.kernels.tile import floats_at, widest_vectors

LINEAR, RELU, TANH = range(3)
ACTIVATIONS = {None: LINEAR, "relu": RELU, "tanh": TANH}
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)

# libm's tanh cannot be vectorized, so tanh(x) ≈ x P(x²) / Q(x²). These are P and Q, highest power first: the cubic and
# the quartic with the least relative error up to ±8, by Lawson's iteration. With rounding it is below 5e-7 everywhere,
# and the result never passes ±1. P begins with 1, which leaves one more step to the core's idle adders.
_ABOVE = tuple(map(np.float32, (1, 257.583679, 11268.1396, 87144.8359)))
_BELOW = tuple(map(np.float32, (0.0215530433, 20.8551006, 2077.16675, 40316.3477, 87144.8359)))
_SATURATION = np.float32(8)


@helper
def tanh(x: np.float32) -> np.float32:
    # In this form each bound is one instruction, and a NaN stays.
    x = _SATURATION if x > _SATURATION else x
    x = -_SATURATION if x < -_SATURATION else x
    square, above, below = x * x, _ABOVE[0], _BELOW[0]
    for power in range(1, len(_ABOVE)):
        above = above * square + _ABOVE[power]
    for power in range(1, len(_BELOW)):
        below = below * square + _BELOW[power]
    return x * above / below


@helper
def sigmoid(x: np.float32) -> np.float32:
    return _HALF + _HALF * tanh(_HALF * x)


@helper
def apply_tanh(start: int, count: int) -> None:
    widest_vectors()
    values = floats_at(start)
    for i in range(count):
        values[i] = tanh(values[i])


@helper
def through(activation: int, y: int, dy: int, count: int) -> None:
    """Turn the gradient of an activation's outputs `y` into that of its inputs, in place."""
    widest_vectors()
    outputs, delta = floats_at(y), floats_at(dy)
    if activation == TANH:
        for i in range(count):
            delta[i] *= _ONE - outputs[i] * outputs[i]
    elif activation == RELU:
        for i in range(count):
            delta[i] = _ZERO if outputs[i] <= 0 else delta[i]


@kernel("int matrix matrix")
def backward(activation: int, y: Floats, dy: Floats) -> None:
    """Turn the gradient of an activation's outputs `y` into that of its inputs, in place."""
    through(activation, address(y), address(dy), y.size)
