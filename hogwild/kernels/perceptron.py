"""Forward and backward passes of a multi-layer perceptron.

`layout` has a row per layer: inputs, outputs, and the offsets in `weights` of its matrix [inputs, outputs]
and of its bias. `hidden` holds the hidden layers' activations, one [batch, width] block after another.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.matmul import FEW, NO_FLOOR, address, matmul

ACTIVATIONS = {"relu": 0, "tanh": 1}
_RELU = ACTIVATIONS["relu"]
_ZERO, _ONE = np.float32(0), np.float32(1)
# Numba would compile a further copy of a helper for each literal 0 or 1 passed to it.
_0, _1 = cast(int, np.int64(0)), cast(int, np.int64(1))


def _lambert(terms: int) -> tuple[tuple[np.float32, ...], ...]:
    """Polynomials P and Q, highest power first, with tanh(x) ≈ x P(x²) / Q(x²), from Lambert's fraction."""
    square = np.polynomial.Polynomial([0.0, 1.0])
    above, below = square**0, square**0 * (2 * terms - 1)
    for odd in range(2 * terms - 3, 0, -2):
        above, below = below, odd * below + square * above
    return tuple(tuple(np.float32(c / below.coef[0]) for c in p.coef[::-1]) for p in (above, below))


# libm's tanh cannot be vectorized. Past ±9, tanh is ±1 in float32.
_ABOVE, _BELOW = _lambert(15)
_SATURATION = np.float32(9)


@helper
def _tanh(values: Floats) -> None:
    for i in range(values.size):
        x = values[i]
        x = _SATURATION if x > _SATURATION else -_SATURATION if x < -_SATURATION else x
        square, above, below = x * x, _ZERO, _ZERO
        for power in range(len(_ABOVE)):
            above = above * square + _ABOVE[power]
            below = below * square + _BELOW[power]
        values[i] = x * above / below


@helper
def _forward(weights: Floats, layout: Ints, activation: int, rows: int, x: int, hidden: Floats, y: int) -> None:
    base, used = address(weights), _0
    for layer in range(len(layout)):
        inputs, outputs = layout[layer, 0], layout[layer, 1]
        matrix, bias = base + 4 * layout[layer, 2], base + 4 * layout[layer, 3]
        last = layer == len(layout) - 1
        out = y if last else address(hidden) + 4 * used
        floor = _ZERO if activation == _RELU and not last else NO_FLOOR
        matmul(x, inputs, _1, matrix, outputs, _1, out, rows, inputs, outputs, bias, floor, _0)
        if activation != _RELU and not last:
            _tanh(hidden[used : used + rows * outputs])
        x, used = out, used + rows * outputs


@kernel("vector table int matrix vector matrix")
def forward(weights: Floats, layout: Ints, activation: int, x: Floats, hidden: Floats, y: Floats) -> None:
    """y[batch, outputs] = the network's value at x[batch, inputs]."""
    if x.shape[1] != layout[0, 0]:
        raise ValueError("The input's width is not the network's.")
    _forward(weights, layout, activation, len(x), address(x), hidden, address(y))


@kernel("vector table int vector vector vector")
def forward_one(weights: Floats, layout: Ints, activation: int, x: Floats, hidden: Floats, y: Floats) -> None:
    """y[outputs] = the network's value at x[inputs]."""
    if len(x) != layout[0, 0]:
        raise ValueError("The input's width is not the network's.")
    _forward(weights, layout, activation, _1, address(x), hidden, address(y))


@helper
def _through_tanh(outputs: Floats, delta: Floats) -> None:
    for i in range(outputs.size):
        delta[i] *= _ONE - outputs[i] * outputs[i]


@helper
def _layer_gradient(x: int, delta: int, rows: int, inputs: int, outputs: int, spare: Floats, gradient: Floats) -> None:
    """The matrix's, x.T @ delta, and after it the bias's."""
    if outputs <= FEW:  # Its transpose is as wide as the inputs, and so fills the vectors.
        matmul(delta, _1, outputs, x, inputs, _1, address(spare), outputs, rows, inputs, _0, NO_FLOOR, _0)
        for j in range(outputs):
            for i in range(inputs):
                gradient[i * outputs + j] = spare[j * inputs + i]
    else:
        matmul(x, _1, inputs, delta, outputs, _1, address(gradient), inputs, rows, outputs, _0, NO_FLOOR, _0)
    # A row of ones times delta sums its columns. With strides of zero, a single 1 is such a row.
    spare[0], bias = _ONE, address(gradient) + 4 * inputs * outputs
    matmul(address(spare), _0, _0, delta, outputs, _1, bias, _1, rows, outputs, _0, NO_FLOOR, _0)


@kernel("vector table int matrix vector matrix matrix vector matrix")
def backward(
    weights: Floats,
    layout: Ints,
    activation: int,
    x: Floats,
    hidden: Floats,
    dy: Floats,
    scratch: Floats,
    gradient: Floats,
    dx: Floats,
) -> None:
    """gradient = d loss / d weights, given dy = d loss / d y and the `hidden` that `forward` left for x.

    dx[batch, n] = d loss / d (the last n inputs). Either result is skipped if its array is empty.
    `scratch` has three rows, each as long as any layer's block of activations, and as FEW times any layer's inputs.
    """
    rows, used, delta = len(x), len(hidden), address(dy)
    if dy.shape[0] != rows or dy.shape[1] != layout[-1, 1]:
        raise ValueError("The output's gradient does not have the shape of the last forward pass.")
    for layer in range(len(layout) - 1, -1, -1):
        inputs, outputs = layout[layer, 0], layout[layer, 1]
        below = hidden[used - rows * inputs : used]
        matrix = address(weights) + 4 * layout[layer, 2]
        if len(gradient):
            source = address(below) if layer else address(x)
            _layer_gradient(source, delta, rows, inputs, outputs, scratch[2], gradient[layout[layer, 2] :])
        if layer:
            out, gate = scratch[layer % 2], address(below) if activation == _RELU else _0
            matmul(delta, outputs, _1, matrix, _1, outputs, address(out), rows, outputs, inputs, _0, NO_FLOOR, gate)
            if activation != _RELU:
                _through_tanh(below, out)
            delta, used = address(out), used - rows * inputs
        elif dx.size:
            wanted = dx.shape[1]
            last = matrix + 4 * (inputs - wanted) * outputs
            matmul(delta, outputs, _1, last, _1, outputs, address(dx), rows, outputs, wanted, _0, NO_FLOOR, _0)
