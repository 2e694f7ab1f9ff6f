"""The shapes of the built-in convolutional trunks. A kernel is [filters, height, width, channels]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from hogwild.config.settings import Convolutions
from hogwild.errors import InputError
from hogwild.layers import Convolution, FeatureExtractor, Image

# Each layer's filters, kernel size and stride, and the width of the dense layer after them. `nature` is that of
# Mnih et al. 2015, and `small` that of Young and Tian 2019.
_LAYERS = {"nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)), "narrow": ((16, 4, 2), (16, 4, 2)), "small": ((16, 3, 1),)}
_DENSE = {"nature": 512}
_USUAL_DENSE = 128


def _least_side(layers: Sequence[tuple[int, int, int]]) -> int:
    side = 1
    for _, size, stride in reversed(layers):
        side = (side - 1) * stride + size
    return side


def choose(image: Image) -> Convolutions:
    return "nature" if min(image.height, image.width) >= _least_side(_LAYERS["nature"]) else "small"


def defaults(given: Convolutions) -> dict[str, Any]:
    width = _DENSE.get(given, _USUAL_DENSE) if isinstance(given, str) else _USUAL_DENSE
    return {"network.convolutions": given, "network.hidden": [width], "network.activation": "relu"}


def trunk(given: Convolutions, image: Image) -> FeatureExtractor:
    """`small` shrinks its kernel to fit any image."""
    layers = _LAYERS[given] if isinstance(given, str) else given
    if given != "small" and min(image.height, image.width) < (least := _least_side(layers)):
        name = given if isinstance(given, str) else [list(layer) for layer in given]
        raise InputError(
            f"network.convolutions={name} needs {least} pixels each way, but the image is "
            f"{image.height} by {image.width}. Use small, or if its axes were misread, set network.channels."
        )
    input_shape = image.height, image.width, image.channels
    shape: tuple[int, ...] = input_shape
    tensors: list[tuple[str, tuple[int, ...]]] = []
    for number, (filters, size, stride) in enumerate(layers):
        layer = Convolution(shape, filters, (min(size, shape[0]), min(size, shape[1])), stride)
        tensors += zip((f"{number}.kernel", f"{number}.bias"), layer.tensors, strict=True)
        shape = layer.output_shape
    strides = tuple(stride for *_, stride in layers)
    return FeatureExtractor(input_shape, math.prod(shape), tuple(tensors), image, strides)
