"""Forward and backward passes through a table of layers.

`layers` has a row for each layer: its inputs and outputs, the offsets in `weights` of its matrix [inputs, outputs] and
of its bias, its activation, and whether its products are rounded to bfloat16, in a pass that is given `pairs` as in
`product`. `hidden` holds the outputs of all but the last, one [batch, width] block after another.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.kernels.activations import RELU, TANH, apply_tanh, through_tanh
from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.matmul import CACHED, NARROW, NO_FLOOR, address, product
from hogwild.kernels.scaling import standardize_row

INPUTS, OUTPUTS, _MATRIX, _BIAS, _ACTIVATION, ROUNDED = range(6)
_BAND = 32  # Rows.
_ZERO, _ONE = np.float32(0), np.float32(1)
# Numba would compile a further copy of a helper for each literal 0 or 1 passed to it.
_0, _1 = cast(int, np.int64(0)), cast(int, np.int64(1))


@helper
def _dense_forward(weights: int, layer: Ints, rows: int, x: int, y: int, pairs: int | None) -> None:
    inputs, outputs = layer[INPUTS], layer[OUTPUTS]
    matrix, bias = weights + 4 * layer[_MATRIX], weights + 4 * layer[_BIAS]
    floor = _ZERO if layer[_ACTIVATION] == RELU else NO_FLOOR
    product(x, inputs, _1, matrix, outputs, _1, y, rows, inputs, outputs, bias, floor, _0, pairs)
    if layer[_ACTIVATION] == TANH:
        apply_tanh(y, rows * outputs)


@helper
def _forward(weights: Floats, layers: Ints, rows: int, x: int, hidden: Floats, y: int, pairs: int | None) -> None:
    used = _0
    for number in range(len(layers)):
        out = y if number == len(layers) - 1 else address(hidden) + 4 * used
        if pairs is not None and layers[number, ROUNDED]:
            _dense_forward(address(weights), layers[number], rows, x, out, pairs)
        else:
            _dense_forward(address(weights), layers[number], rows, x, out, None)
        x = out
        used += rows * layers[number, OUTPUTS]


@helper
def forward_pass(
    weights: Floats,
    layers: Ints,
    scaling: Floats,
    x: Floats,
    inputs: Floats,
    hidden: Floats,
    y: Floats,
    pairs: int | None,
) -> None:
    """y[batch, outputs] = the network's value at x[batch, inputs].

    Unless `scaling` is empty, x is first standardized into `inputs`, and `backward` has to be given those.
    """
    if x.shape[1] != layers[0, INPUTS]:
        raise ValueError("The input's width is not the network's.")
    if scaling.size and (inputs.shape != x.shape or scaling.shape[1] > x.shape[1]):
        raise ValueError("The network was not made to be standardized by that.")
    for row in range(len(x) if scaling.size else 0):
        standardize_row(scaling, x[row], inputs[row])
    _forward(weights, layers, len(x), address(inputs) if scaling.size else address(x), hidden, address(y), pairs)


@kernel("vector table matrix matrix matrix vector matrix")
def forward(
    weights: Floats, layers: Ints, scaling: Floats, x: Floats, inputs: Floats, hidden: Floats, y: Floats
) -> None:
    forward_pass(weights, layers, scaling, x, inputs, hidden, y, None)


@kernel("vector table matrix vector vector vector vector")
def forward_one(
    weights: Floats, layers: Ints, scaling: Floats, x: Floats, inputs: Floats, hidden: Floats, y: Floats
) -> None:
    """y[outputs] = the network's value at x[inputs]."""
    if len(x) != layers[0, INPUTS]:
        raise ValueError("The input's width is not the network's.")
    if scaling.size and (len(inputs) != len(x) or scaling.shape[1] > len(x)):
        raise ValueError("The network was not made to be standardized by that.")
    if scaling.size:
        standardize_row(scaling, x, inputs)
    _forward(weights, layers, _1, address(inputs) if scaling.size else address(x), hidden, address(y), None)


@helper
def _dense_gradient(
    x: int, delta: int, rows: int, inputs: int, outputs: int, spare: Floats, gradient: Floats, pairs: int | None
) -> None:
    """The matrix's, x.T @ delta, and after it the bias's."""
    if outputs <= NARROW < inputs:  # Its transpose is as wide as the inputs, and so fills the vectors.
        product(delta, _1, outputs, x, inputs, _1, address(spare), outputs, rows, inputs, _0, NO_FLOOR, _0, None)
        for j in range(outputs):
            for i in range(inputs):
                gradient[i * outputs + j] = spare[j * inputs + i]
    else:
        # A gradient too large for the cache is written in bands, so that its lines arrive in order.
        band = _BAND if inputs * outputs > CACHED else max(inputs, 1)
        for i in range(0, inputs, band):
            out, part = address(gradient) + 4 * i * outputs, min(band, inputs - i)
            product(x + 4 * i, _1, inputs, delta, outputs, _1, out, part, rows, outputs, _0, NO_FLOOR, _0, pairs)
    # A row of ones times delta sums its columns. With strides of zero, a single 1 is such a row.
    spare[0], bias = _ONE, address(gradient) + 4 * inputs * outputs
    product(address(spare), _0, _0, delta, outputs, _1, bias, _1, rows, outputs, _0, NO_FLOOR, _0, None)


@helper
def _to_inputs(
    delta: int, matrix: int, rows: int, inputs: int, layer: Ints, gate: int, out: int, pairs: int | None
) -> None:
    """out[rows, inputs] = delta @ matrix.T, for so many of the layer's inputs."""
    outputs = layer[OUTPUTS]
    if pairs is not None and layer[ROUNDED]:
        product(delta, outputs, _1, matrix, _1, outputs, out, rows, outputs, inputs, _0, NO_FLOOR, gate, pairs)
    else:
        product(delta, outputs, _1, matrix, _1, outputs, out, rows, outputs, inputs, _0, NO_FLOOR, gate, None)


@helper
def backward_pass(
    weights: Floats,
    layers: Ints,
    x: Floats,
    hidden: Floats,
    dy: Floats,
    scratch: Floats,
    gradient: Floats,
    dx: Floats,
    pairs: int | None,
) -> None:
    """gradient = d loss / d weights, given dy = d loss / d y and the `hidden` that `forward` left for x.

    dx[batch, n] = d loss / d (the last n inputs). Either result is skipped if its array is empty.
    `scratch` has three rows, each as long as any layer's block of activations, and as NARROW times any layer's inputs.
    """
    rows, used, delta = len(x), len(hidden), address(dy)
    if dy.shape[0] != rows or dy.shape[1] != layers[-1, OUTPUTS]:
        raise ValueError("The output's gradient does not have the shape of the last forward pass.")
    # `delta` is the gradient of a layer's sums, before its activation. The last layer has none.
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        inputs, outputs = layer[INPUTS], layer[OUTPUTS]
        below = hidden[used - rows * inputs : used]
        matrix = address(weights) + 4 * layer[_MATRIX]
        if len(gradient):
            source, own = address(below) if number else address(x), gradient[layer[_MATRIX] :]
            if pairs is not None and layer[ROUNDED]:
                _dense_gradient(source, delta, rows, inputs, outputs, scratch[2], own, pairs)
            else:
                _dense_gradient(source, delta, rows, inputs, outputs, scratch[2], own, None)
        if number:
            out, activation = scratch[number % 2], layers[number - 1, _ACTIVATION]
            gate = address(below) if activation == RELU else _0
            _to_inputs(delta, matrix, rows, inputs, layer, gate, address(out), pairs)
            if activation == TANH:
                through_tanh(address(below), address(out), len(below))
            delta = address(out)
            used -= rows * inputs
        elif dx.size:
            wanted = dx.shape[1]
            last = matrix + 4 * (inputs - wanted) * outputs
            _to_inputs(delta, last, rows, wanted, layer, _0, address(dx), pairs)


@kernel("vector table matrix vector matrix matrix vector matrix")
def backward(
    weights: Floats, layers: Ints, x: Floats, hidden: Floats, dy: Floats, scratch: Floats, gradient: Floats, dx: Floats
) -> None:
    backward_pass(weights, layers, x, hidden, dy, scratch, gradient, dx, None)
