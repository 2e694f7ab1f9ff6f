"""Where a perceptron's layers lie in its flat block. Checkpoints depend on this order."""

from __future__ import annotations

import itertools
import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Floats, Perceptron

Flat = TypeVar("Flat", bound=Any)
CACHE_LINE = 128  # Two of x86's lines, which it fetches in pairs, or one of Apple's.


def layout(shape: Perceptron) -> NDArray[np.int64]:
    """A row per layer: inputs, outputs, the offset of its matrix [inputs, outputs], that of its bias.

    An LSTM counts as the last layer but one, from its input and its last output to its four gates.
    """
    widths = list(itertools.pairwise((shape.inputs, *shape.hidden, shape.outputs)))
    if shape.memory:
        widths[-1:] = (widths[-1][0] + shape.memory, 4 * shape.memory), (shape.memory, shape.outputs)
    rows, offset = [], 0
    for inputs, outputs in widths:
        rows.append((inputs, outputs, offset, offset + inputs * outputs))
        offset += (inputs + 1) * outputs
    return np.array(rows, np.int64)


def _shapes(shape: Perceptron) -> list[tuple[int, ...]]:
    """Each layer's matrix and bias, and then the trunk's tensors."""
    own = [part for inputs, outputs, *_ in layout(shape).tolist() for part in ((inputs, outputs), (outputs,))]
    return own + [part for _, part in (shape.trunk.tensors if shape.trunk else ())]


def size(shape: Perceptron) -> int:
    return sum(map(math.prod, _shapes(shape)))


def split(shape: Perceptron, block: Flat) -> tuple[list[tuple[Flat, Flat]], list[Flat]]:
    """Each layer's matrix and bias, and the trunk's tensors, as views of an array or a tensor."""
    shapes, count = _shapes(shape), 2 * len(layout(shape))
    ends = itertools.accumulate(map(math.prod, shapes))
    views = [block[end - math.prod(part) : end].reshape(part) for part, end in zip(shapes, ends, strict=True)]
    return list(zip(views[:count:2], views[1:count:2], strict=True)), views[count:]


def initialize(shape: Perceptron, block: Floats, seed: int) -> None:
    """Draw each layer uniformly within ±1/√inputs, as torch.nn does. The user's module draws its own."""
    rng, (layers, trunk) = np.random.default_rng(seed), split(shape, block)
    if shape.trunk and shape.trunk.build:
        from hogwild.nets import own_module  # Importing torch takes seconds.

        own_module.initialize(shape.trunk, trunk, seed)
    else:
        layers += zip(trunk[::2], trunk[1::2], strict=True)
    for matrix, bias in layers:
        bound = (matrix.size // bias.size) ** -0.5
        matrix[:] = rng.uniform(-bound, bound, matrix.shape)
        bias[:] = rng.uniform(-bound, bound, bias.shape)


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no SIMD load straddles two."""
    count = math.prod(shape)
    padded = np.zeros(count + CACHE_LINE // 4, np.float32)
    start = -padded.ctypes.data % CACHE_LINE // 4
    return padded[start : start + count].reshape(shape)
