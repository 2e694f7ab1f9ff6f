"""Where a network's layers lie in its flat block. Checkpoints depend on this order."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from hogwild.interfaces import Floats
from hogwild.layers import LayerNorm, NetworkSpec, OwnModule, weight_count

Flat = TypeVar("Flat", bound=Any)
CACHE_LINE = 128  # Two of x86's lines, which it fetches in pairs, or one of Apple's.


def _stored_order(spec: NetworkSpec) -> list[int]:
    """Return the layers' numbers as a block has them. The trunk's come last, though a pass begins with them."""
    return [*range(len(spec.trunk_layers), len(spec.layers)), *range(len(spec.trunk_layers))]


def offsets(spec: NetworkSpec) -> list[list[int]]:
    """Return where each tensor of each of `spec.layers` begins."""
    layers = spec.layers
    found: list[list[int]] = [[] for _ in layers]
    used = 0
    for number in _stored_order(spec):
        for shape in layers[number].tensors:
            found[number].append(used)
            used += math.prod(shape)
    return found


def size(spec: NetworkSpec) -> int:
    return sum(map(weight_count, spec.layers))


def input_weights(spec: NetworkSpec) -> int:
    """Return the size of the matrix with which a block begins: that of the first layer after any trunk."""
    return math.prod(spec.layers[len(spec.trunk_layers)].tensors[0])


def split(spec: NetworkSpec, block: Flat) -> list[list[Flat]]:
    """Return the tensors of each of `spec.layers`, as views of an array or a torch tensor."""
    return [
        [block[at : at + math.prod(shape)].reshape(shape) for at, shape in zip(starts, layer.tensors, strict=True)]
        for layer, starts in zip(spec.layers, offsets(spec), strict=True)
    ]


def initialize(spec: NetworkSpec, block: Floats, seed: int) -> None:
    """Draw each layer uniformly within ±1/√inputs, as torch.nn does. A layer norm begins as no change of scale.

    The user's module draws its own.
    """
    rng = np.random.default_rng(seed)
    layers = spec.layers
    views = split(spec, block)
    for number in _stored_order(spec):
        layer = layers[number]
        if isinstance(layer, OwnModule):
            from hogwild.nets import own_module  # Importing torch takes seconds.

            own_module.initialize(layer.extractor, views[number], seed)
        elif isinstance(layer, LayerNorm):
            gains, biases = views[number]
            gains[:] = 1
            biases[:] = 0
        else:
            for matrix, bias in zip(views[number][::2], views[number][1::2], strict=True):
                bound = (matrix.size // bias.size) ** -0.5
                matrix[:] = rng.uniform(-bound, bound, matrix.shape)
                bias[:] = rng.uniform(-bound, bound, bias.shape)


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no SIMD load straddles two."""
    count = math.prod(shape)
    padded = np.zeros(count + CACHE_LINE // 4, np.float32)
    start = -padded.ctypes.data % CACHE_LINE // 4
    return padded[start : start + count].reshape(shape)
