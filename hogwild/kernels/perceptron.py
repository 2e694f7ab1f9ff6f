"""Forward and backward passes through a table of layers.

`layers` has a row for each layer: its inputs and outputs, the offsets in `weights` of its matrix [inputs, outputs] and
of its bias, its activation, and whether its products are rounded to bfloat16, in a pass that is given `pairs` as in
`product`. `hidden` holds the outputs of all but the last, one [batch, width] block after another.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.kernels.activations import LINEAR, RELU, TANH, apply_tanh
from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.matmul import CACHED, NO_FLOOR, STREAMED_DEPTH, STREAMED_ROWS, address, product, transpose
from hogwild.kernels.scaling import standardize_rows
from hogwild.kernels.tile import NARROW, sum_rows

INPUTS, OUTPUTS, _MATRIX, _BIAS, _ACTIVATION, ROUNDED, _TAIL = range(7)
_ZERO = np.float32(0)
# Numba would compile a further copy of a helper for each literal 0 or 1 passed to it.
_0, _1 = cast(int, np.int64(0)), cast(int, np.int64(1))


@helper
def _dense_forward(weights: int, layer: Ints, rows: int, x: int, y: int, pairs: int | None) -> None:
    inputs, outputs = layer[INPUTS], layer[OUTPUTS]
    matrix, bias = weights + 4 * layer[_MATRIX], weights + 4 * layer[_BIAS]
    floor = _ZERO if layer[_ACTIVATION] == RELU else NO_FLOOR
    product(x, inputs, _1, matrix, outputs, _1, y, rows, inputs, outputs, bias, floor, None, _0, pairs)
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
    if scaling.size:
        standardize_rows(scaling, layers[0, _TAIL], x, inputs)
    _forward(weights, layers, len(x), address(inputs) if scaling.size else address(x), hidden, address(y), pairs)


@kernel("vector table matrix matrix matrix vector matrix")
def forward(
    weights: Floats, layers: Ints, scaling: Floats, x: Floats, inputs: Floats, hidden: Floats, y: Floats
) -> None:
    forward_pass(weights, layers, scaling, x, inputs, hidden, y, None)


@helper
def _matrix_gradient(x: int, delta: int, rows: int, layer: Ints, spare: int, out: int, pairs: int | None) -> None:
    """out[inputs, outputs] = x.T @ delta."""
    inputs, outputs = layer[INPUTS], layer[OUTPUTS]
    if outputs <= NARROW < inputs:  # Its transpose is as wide as the inputs, and so fills the vectors.
        flipped = spare if outputs > 1 else out
        product(delta, _1, outputs, x, inputs, _1, flipped, outputs, rows, inputs, _0, NO_FLOOR, _0, _0, None)
        if outputs > 1:
            transpose(spare, outputs, inputs, out)
        return
    # A gradient too large for the cache is written in bands, so that its lines arrive in order. With a large batch,
    # reading delta for each band would cost more.
    band = STREAMED_DEPTH if inputs * outputs > CACHED and rows <= STREAMED_ROWS else max(inputs, 1)
    for i in range(0, inputs, band):
        place, part = out + 4 * i * outputs, min(band, inputs - i)
        product(x + 4 * i, _1, inputs, delta, outputs, _1, place, part, rows, outputs, _0, NO_FLOOR, _0, _0, pairs)


@helper
def _to_inputs(
    delta: int,
    matrix: int,
    rows: int,
    inputs: int,
    layer: Ints,
    bias: int,
    gate: int,
    is_tanh: int,
    out: int,
    pairs: int | None,
) -> None:
    """out[rows, inputs] = delta @ matrix.T, for so many of the layer's inputs. The rest is as in `product`."""
    outputs = layer[OUTPUTS]
    given = delta, outputs, _1, matrix, _1, outputs, out, rows, outputs, inputs, bias, NO_FLOOR, gate, is_tanh
    if pairs is not None and layer[ROUNDED]:
        product(*given, pairs)
    else:
        product(*given, None)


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
    gate = _0
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        inputs, outputs = layer[INPUTS], layer[OUTPUTS]
        used -= rows * inputs
        below = address(hidden) + 4 * used if number else address(x)
        matrix = address(weights) + 4 * layer[_MATRIX]
        if len(gradient):
            if not gate:  # Otherwise the product that gave delta has added up its rows.
                sum_rows(delta, rows, outputs, address(gradient) + 4 * layer[_BIAS])
            spare, own = address(scratch[2]), address(gradient) + 4 * layer[_MATRIX]
            if pairs is not None and layer[ROUNDED]:
                _matrix_gradient(below, delta, rows, layer, spare, own, pairs)
            else:
                _matrix_gradient(below, delta, rows, layer, spare, own, None)
        if number:
            out, activation = address(scratch[number % 2]), layers[number - 1, _ACTIVATION]
            gate = _0 if activation == LINEAR else below
            bias = address(gradient) + 4 * layers[number - 1, _BIAS] if gate and len(gradient) else _0
            _to_inputs(delta, matrix, rows, inputs, layer, bias, gate, _1 if activation == TANH else _0, out, pairs)
            delta = out
        elif dx.size:
            wanted = dx.shape[1]
            last = matrix + 4 * (inputs - wanted) * outputs
            _to_inputs(delta, last, rows, wanted, layer, _0, _0, _0, address(dx), pairs)


@kernel("vector table matrix vector matrix matrix vector matrix")
def backward(
    weights: Floats, layers: Ints, x: Floats, hidden: Floats, dy: Floats, scratch: Floats, gradient: Floats, dx: Floats
) -> None:
    backward_pass(weights, layers, x, hidden, dy, scratch, gradient, dx, None)
