"""Where a perceptron's layers lie in its flat block. Checkpoints depend on this order."""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Floats, Perceptron

CACHE_LINE = 128  # Two of x86's lines, which it fetches in pairs, or one of Apple's.


def layout(shape: Perceptron) -> NDArray[np.int64]:
    """A row per layer: inputs, outputs, the offset of its matrix [inputs, outputs], that of its bias."""
    rows, offset = [], 0
    for inputs, outputs in itertools.pairwise((shape.inputs, *shape.hidden, shape.outputs)):
        rows.append((inputs, outputs, offset, offset + inputs * outputs))
        offset += (inputs + 1) * outputs
    return np.array(rows, np.int64)


def size(shape: Perceptron) -> int:
    widths = (shape.inputs, *shape.hidden, shape.outputs)
    return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(widths))


def layers(shape: Perceptron, block: Floats) -> list[tuple[Floats, Floats]]:
    """Each layer's matrix and bias, as views of `block`."""
    return [
        (block[matrix:bias].reshape(inputs, outputs), block[bias : bias + outputs])
        for inputs, outputs, matrix, bias in layout(shape)
    ]


def initialize(shape: Perceptron, block: Floats, seed: int) -> None:
    """Draw each layer uniformly within ±1/√inputs, as torch.nn.Linear does."""
    rng = np.random.default_rng(seed)
    for matrix, bias in layers(shape, block):
        bound = len(matrix) ** -0.5
        matrix[:] = rng.uniform(-bound, bound, matrix.shape)
        bias[:] = rng.uniform(-bound, bound, bias.shape)


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no SIMD load straddles two."""
    count = math.prod(shape)
    padded = np.zeros(count + CACHE_LINE // 4, np.float32)
    start = -padded.ctypes.data % CACHE_LINE // 4
    return padded[start : start + count].reshape(shape)
