"""Which layers learn with bfloat16 products. Each process decides for its own processor."""

from __future__ import annotations

from hogwild.config.settings import Settings
from hogwild.interfaces import Blueprint
from hogwild.kernels.jit import HAS_BFLOAT16
from hogwild.layers import Convolution, Dense, Layer, NetworkSpec

# Below these, rounding the factors costs what the quicker products save.
MIN_ROWS = 32
_MIN_WIDTH = 128
_MIN_DENSE_PRODUCTS = 2**20
_MIN_FILTERS = 16
_KERNELS: dict[type[Layer], str] = {Dense: "perceptron_bfloat16", Convolution: "convolution_bfloat16"}


def can_pair(layer: Convolution) -> bool:
    """Return whether its filters, and the numbers of every row of every patch, fall into whole pairs."""
    _, width, channels = layer.input_shape
    lengths = layer.filters, width * channels, layer.size[1] * channels, layer.stride * channels
    return all(length % 2 == 0 for length in lengths)


def _pays(layer: Layer, rows: int) -> bool:
    if isinstance(layer, Dense):
        return (
            min(layer.inputs, layer.outputs) >= _MIN_WIDTH
            and rows * layer.inputs * layer.outputs >= _MIN_DENSE_PRODUCTS
        )
    return isinstance(layer, Convolution) and can_pair(layer) and layer.filters >= _MIN_FILTERS


def paying_layers(spec: NetworkSpec, rows: int) -> frozenset[int]:
    """Return the numbers of the layers that a batch of so many rows should pass through in bfloat16."""
    layers = spec.layers
    exact = {len(spec.trunk_layers) if spec.trunk is None or spec.inputs > spec.trunk.features else -1, len(layers) - 1}
    return frozenset(n for n, layer in enumerate(layers) if rows >= MIN_ROWS and n not in exact and _pays(layer, rows))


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
