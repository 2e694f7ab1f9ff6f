"""Layer norm (Ba, Kiros and Hinton 2016) and the activation after it. `weights` is the gains, then the biases."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.activations import RELU, TANH, apply_tanh, through
from hogwild.kernels.jit import Floats, kernel
from hogwild.kernels.matmul import NO_FLOOR, address
from hogwild.kernels.tile import widest_vectors

EPSILON = 1e-5  # Added to the variance, as torch.nn.LayerNorm does.
_ZERO = np.float32(0)


@kernel("vector int matrix matrix matrix")
def forward(weights: Floats, activation: int, x: Floats, moments: Floats, y: Floats) -> None:
    """It leaves each row's mean, and the inverse of its deviation, in moments[row]."""
    widest_vectors()
    width = x.shape[1]
    gains, biases = weights[:width], weights[width:]
    floor = _ZERO if activation == RELU else NO_FLOOR
    for row in range(len(x)):
        values, out = x[row], y[row]
        total = squares = _ZERO
        for i in range(width):
            total += values[i]
        mean = total / np.float32(width)
        for i in range(width):
            squares += (values[i] - mean) * (values[i] - mean)
        scale = np.float32(1 / np.sqrt(squares / width + EPSILON))
        moments[row, 0], moments[row, 1] = mean, scale
        for i in range(width):
            value = (values[i] - mean) * scale * gains[i] + biases[i]
            out[i] = floor if value < floor else value
    if activation == TANH:
        apply_tanh(address(y), y.size)


@kernel("vector int matrix matrix matrix matrix vector")
def backward(
    weights: Floats, activation: int, x: Floats, moments: Floats, y: Floats, dy: Floats, gradient: Floats
) -> None:
    """Fill `gradient`, and turn `dy` into the gradient of x, in place."""
    widest_vectors()
    width = x.shape[1]
    dgains, dbiases = gradient[:width], gradient[width:]
    for i in range(len(gradient)):
        gradient[i] = 0
    for row in range(len(x)):
        values, delta, mean, scale = x[row], dy[row], moments[row, 0], moments[row, 1]
        through(activation, address(y[row]), address(delta), width)
        total = along = _ZERO
        for i in range(width):
            normal = (values[i] - mean) * scale
            dgains[i] += delta[i] * normal
            dbiases[i] += delta[i]
            total += delta[i] * weights[i]
            along += delta[i] * weights[i] * normal
        total, along = total / np.float32(width), along * scale / np.float32(width)
        for i in range(width):
            delta[i] = scale * (delta[i] * weights[i] - total - (values[i] - mean) * along)
