"""The activations, and their gradients. Helpers take arrays by address."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, helper, kernel
from hogwild.kernels.matmul import address
from hogwild.kernels.tile import floats_at, widest_vectors

LINEAR, RELU, TANH = range(3)
ACTIVATIONS = {None: LINEAR, "relu": RELU, "tanh": TANH}
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)

# libm's tanh cannot be vectorized, so tanh(x) ≈ x P(x²) / Q(x²). These are P and Q, highest power first: the quartics
# with the least relative error up to ±9, which is 2e-8, by Lawson's iteration. Past that, tanh is ±1 in float32.
_ABOVE = tuple(map(np.float32, (1.34198272e-08, 2.06612662e-05, 0.00349899629, 0.133839805, 1)))
_BELOW = tuple(map(np.float32, (7.80473148e-07, 0.000329103873, 0.0258902072, 0.467173019, 1)))
_SATURATION = np.float32(9)


@helper
def tanh(x: np.float32) -> np.float32:
    # In this form each bound is one instruction, and a NaN stays.
    x = _SATURATION if x > _SATURATION else x
    x = -_SATURATION if x < -_SATURATION else x
    square, above, below = x * x, _ABOVE[0], _BELOW[0]
    for power in range(1, len(_ABOVE)):
        above = above * square + _ABOVE[power]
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
def through_tanh(y: int, dy: int, count: int) -> None:
    """Turn the gradient of a tanh's outputs `y` into that of its inputs, in place."""
    widest_vectors()
    outputs, delta = floats_at(y), floats_at(dy)
    for i in range(count):
        delta[i] *= _ONE - outputs[i] * outputs[i]


@helper
def through(activation: int, y: int, dy: int, count: int) -> None:
    """As `through_tanh`, for any activation."""
    widest_vectors()
    if activation == TANH:
        through_tanh(y, dy, count)
    elif activation == RELU:
        outputs, delta = floats_at(y), floats_at(dy)
        for i in range(count):
            delta[i] = _ZERO if outputs[i] <= 0 else delta[i]


@kernel("int matrix matrix")
def backward(activation: int, y: Floats, dy: Floats) -> None:
    """Turn the gradient of an activation's outputs `y` into that of its inputs, in place."""
    through(activation, address(y), address(dy), y.size)
