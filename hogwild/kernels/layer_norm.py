"""Layer norm (Ba, Kiros and Hinton 2016) and the activation after it. `weights` is the gains, then the biases.

After a convolution a row is long, and the time goes into moving it between the caches. So both passes work on a few
rows and some of their columns at a time, whose weights then stay in the first cache.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.activations import RELU, TANH, apply_tanh, through
from hogwild.kernels.jit import Floats, helper, kernel
from hogwild.kernels.matmul import NO_FLOOR, address
from hogwild.kernels.tile import widest_vectors

EPSILON = 1e-5  # Added to the variance, as torch.nn.LayerNorm does.
# The columns of `moments`: a row's mean, the inverse of its deviation, and two sums of the backward pass.
_MEAN, _SCALE, _TOTAL, _ALONG, MOMENTS = range(5)
_ROWS, _COLUMNS = 8, 1024
_SAMPLE = 64
_ZERO = np.float32(0)


@helper
def _mean_and_scale(values: Floats) -> tuple[np.float32, np.float32]:
    """It reads the row once. Distances from the mean of a sample are small enough for their squares to keep digits."""
    width, sample = np.float32(len(values)), min(_SAMPLE, len(values))
    origin = total = squares = _ZERO
    for i in range(sample):
        origin += values[i]
    origin /= np.float32(sample)
    for i in range(len(values)):
        distance = values[i] - origin
        total += distance
        squares += distance * distance
    shift = total / width
    return origin + shift, np.float32(1) / np.sqrt(abs(squares / width - shift * shift) + np.float32(EPSILON))


@helper
def _output(normal: np.float32, gain: np.float32, bias: np.float32, floor: np.float32) -> np.float32:
    value = normal * gain + bias
    return floor if value < floor else value


@kernel("vector int matrix matrix matrix")
def forward(weights: Floats, activation: int, x: Floats, moments: Floats, y: Floats) -> None:
    """`y` may be `x` itself, which is quicker, if no backward pass follows."""
    widest_vectors()
    width, floor = x.shape[1], _ZERO if activation == RELU else NO_FLOOR
    for top in range(0, len(x), _ROWS):
        rows = range(top, min(top + _ROWS, len(x)))
        for row in rows:
            moments[row, _MEAN], moments[row, _SCALE] = _mean_and_scale(x[row])
        for left in range(0, width, _COLUMNS):
            gains, biases, columns = weights[left:], weights[width + left :], min(_COLUMNS, width - left)
            for row in rows:
                values, out, mean, scale = x[row, left:], y[row, left:], moments[row, _MEAN], moments[row, _SCALE]
                if address(x) == address(y):  # The other loop would see that they overlap, and use no vectors.
                    for i in range(columns):
                        out[i] = _output((out[i] - mean) * scale, gains[i], biases[i], floor)
                else:
                    for i in range(columns):
                        out[i] = _output((values[i] - mean) * scale, gains[i], biases[i], floor)
    if activation == TANH:
        apply_tanh(address(y), y.size)


@kernel("vector int matrix matrix matrix matrix vector")
def backward(
    weights: Floats, activation: int, x: Floats, moments: Floats, y: Floats, dy: Floats, gradient: Floats
) -> None:
    """Fill `gradient`, and turn `dy` into the gradient of x, in place."""
    widest_vectors()
    width, floor = x.shape[1], _ZERO if activation == RELU else NO_FLOOR
    for i in range(len(gradient)):
        gradient[i] = 0
    if activation == TANH:  # A ReLU's outputs are quicker to find again than to read.
        through(activation, address(y), address(dy), y.size)
    for top in range(0, len(x), _ROWS):
        rows = range(top, min(top + _ROWS, len(x)))
        for left in range(0, width, _COLUMNS):
            gains, biases = weights[left:], weights[width + left :]
            dgains, dbiases = gradient[left:], gradient[width + left :]
            for row in rows:
                values, delta, mean, scale = x[row, left:], dy[row, left:], moments[row, _MEAN], moments[row, _SCALE]
                total, along = (moments[row, _TOTAL], moments[row, _ALONG]) if left else (_ZERO, _ZERO)
                for i in range(min(_COLUMNS, width - left)):
                    normal, gain, change = (values[i] - mean) * scale, gains[i], delta[i]
                    change = _ZERO if _output(normal, gain, biases[i], floor) <= floor else change
                    dgains[i] += change * normal
                    dbiases[i] += change
                    delta[i] = change = change * gain
                    total += change
                    along += change * normal
                moments[row, _TOTAL], moments[row, _ALONG] = total, along
        for row in rows:
            values, delta, mean, scale = x[row], dy[row], moments[row, _MEAN], moments[row, _SCALE]
            total, along = moments[row, _TOTAL] / np.float32(width), moments[row, _ALONG] * scale / np.float32(width)
            for i in range(width):
                delta[i] = scale * (delta[i] - total - (values[i] - mean) * along)
