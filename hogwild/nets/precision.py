"""Which layers learn with bfloat16 products. Each process decides for its own processor."""

from __future__ import annotations

import math

from hogwild.config.settings import Settings
from hogwild.interfaces import Blueprint
from hogwild.kernels.jit import HAS_BFLOAT16
from hogwild.layers import Convolution, Dense, Layer, NetworkSpec

MIN_ROWS = 16  # With half as many, rounding the weights costs more than the quicker products save.
# Layers below these gain only a few microseconds, for which a small run should not have to compile more kernels.
_MIN_MULTIPLICATIONS = 2**20
_MIN_DENSE_WIDTH, _MIN_CONVOLUTION_WIDTH = 128, 16
_KERNELS: dict[type[Layer], str] = {Dense: "perceptron_bfloat16", Convolution: "convolution_bfloat16"}


def can_pair(layer: Convolution) -> bool:
    """Return whether its filters, and the numbers of every row of every patch, fall into whole pairs."""
    _, width, channels = layer.input_shape
    lengths = layer.filters, width * channels, layer.size[1] * channels, layer.stride * channels
    return all(length % 2 == 0 for length in lengths)


def _pays(layer: Layer, rows: int) -> bool:
    if isinstance(layer, Dense):
        depth, suits = layer.inputs, min(layer.inputs, layer.outputs) >= _MIN_DENSE_WIDTH
    elif isinstance(layer, Convolution):
        depth = math.prod(layer.size) * layer.input_shape[2]
        suits = can_pair(layer) and min(depth, layer.filters) >= _MIN_CONVOLUTION_WIDTH
    else:
        return False
    return suits and rows >= MIN_ROWS and rows * depth * layer.outputs >= _MIN_MULTIPLICATIONS


def _needing_float32(spec: NetworkSpec) -> set[int]:
    """Return the last layer, and those that see observed floats. Their numbers may be far larger than they differ."""
    found, trunk = {len(spec.layers) - 1}, spec.trunk
    if trunk is None or spec.inputs > trunk.features:
        found.add(len(spec.trunk_layers))
    if trunk and not (trunk.image and trunk.image.is_bytes):
        found.add(0)
    return found


def paying_layers(spec: NetworkSpec, rows: int) -> frozenset[int]:
    """Return the numbers of the layers that a batch of so many rows should pass through in bfloat16."""
    return frozenset(n for n, layer in enumerate(spec.layers) if _pays(layer, rows)) - _needing_float32(spec)


def rounded_layers(settings: Settings, blueprint: Blueprint, block: str) -> frozenset[int]:
    """Return the numbers of a block's layers that this process rounds."""
    if not HAS_BFLOAT16 or settings.precision == "float32" or settings.backend == "torch":
        return frozenset()
    return paying_layers(blueprint.blocks[block].shape, blueprint.bfloat16_batch)


def kernels(settings: Settings, blueprint: Blueprint) -> set[str]:
    """Return the modules of kernels that the rounded layers call."""
    return {
        _KERNELS[type(block.shape.layers[number])]
        for name, block in blueprint.blocks.items()
        for number in rounded_layers(settings, blueprint, name)
    }


def used(settings: Settings, blueprint: Blueprint) -> str:
    return "bfloat16" if kernels(settings, blueprint) else "float32"
