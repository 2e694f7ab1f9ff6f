"""The shapes of the built-in convolutional trunks. A kernel is [filters, height, width, channels]."""

from __future__ import annotations

from typing import Any

from hogwild.errors import InputError
from hogwild.interfaces import Image, Trunk

# Each layer's filters, kernel size and stride, and the width of the dense layer after them. They are those of
# Mnih et al. 2015, and of Young and Tian 2019.
_LAYERS = {"nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)), "small": ((16, 3, 1),)}
_DENSE = {"nature": 512, "small": 128}
_LEAST_FOR_NATURE = 36


def choose(image: Image) -> str:
    return "nature" if min(image.height, image.width) >= _LEAST_FOR_NATURE else "small"


def defaults(name: str) -> dict[str, Any]:
    return {"network": {"convolutions": name, "hidden": [_DENSE[name]], "activation": "relu"}}


def trunk(name: str, image: Image) -> Trunk:
    height, width, channels = shape = image.height, image.width, image.channels
    if name == "nature" and choose(image) != name:
        raise InputError(
            f"network.convolutions=nature needs {_LEAST_FOR_NATURE} pixels each way, but the image is "
            f"{height} by {width}. Use small, or if its axes were misread, set network.channels."
        )
    tensors: list[tuple[str, tuple[int, ...]]] = []
    for number, (filters, size, stride) in enumerate(_LAYERS[name]):
        tall, wide = min(size, height), min(size, width)
        tensors += (f"{number}.kernel", (filters, tall, wide, channels)), (f"{number}.bias", (filters,))
        height, width, channels = (height - tall) // stride + 1, (width - wide) // stride + 1, filters
    return Trunk(shape, height * width * channels, tuple(tensors), image, tuple(layer[2] for layer in _LAYERS[name]))
