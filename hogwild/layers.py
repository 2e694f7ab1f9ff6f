"""A network as a list of layers. Nothing here computes: the back ends and the export each implement the layers.

Every layer turns [batch, inputs] into [batch, outputs], and its `tensors` are the shapes of its weights, in the order
in which a block stores them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

Shapes = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Image:
    """An observation whose flat vector is [height, width, channels], whatever order the environment has."""

    height: int
    width: int
    channels: int
    gain: float  # What brings its numbers within ±1.
    is_bytes: bool  # Whether they are all whole, and from 0 to 255.
    stack: int = 1  # How many steps' frames the channels are known to be.

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels


@dataclass(frozen=True)
class Dense:
    """It computes activation(x @ matrix + bias). With no activation it is linear."""

    setting: ClassVar[str] = "network.hidden"

    inputs: int
    outputs: int
    activation: str | None = None

    @property
    def tensors(self) -> Shapes:
        return (self.inputs, self.outputs), (self.outputs,)


@dataclass(frozen=True)
class Convolution:
    """It convolves `gain` times an image, with no padding, and applies any ReLU. Channels come last in every array."""

    setting: ClassVar[str] = "network.convolutions"

    input_shape: tuple[int, ...]
    filters: int
    size: tuple[int, int]
    stride: int
    gain: float = 1
    activation: str | None = "relu"

    @property
    def output_shape(self) -> tuple[int, ...]:
        sides = ((side - size) // self.stride + 1 for side, size in zip(self.input_shape[:2], self.size, strict=True))
        return *sides, self.filters

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.output_shape)

    @property
    def tensors(self) -> Shapes:
        return (self.filters, *self.size, self.input_shape[2]), (self.filters,)


@dataclass(frozen=True)
class LayerNorm:
    """It standardizes all of a row's numbers together, gives each its own gain and bias, and applies the activation."""

    setting: ClassVar[str] = "network.layer_norm"

    outputs: int
    activation: str | None = None

    @property
    def inputs(self) -> int:
        return self.outputs

    @property
    def tensors(self) -> Shapes:
        return (self.outputs,), (self.outputs,)


@dataclass(frozen=True)
class Streams:
    """Two dense layers side by side, each with its own part of the inputs and of the outputs."""

    setting: ClassVar[str] = "dueling_hidden"

    width: int  # Of each part of the inputs.
    sizes: tuple[int, int]  # Of the parts of the outputs.
    activation: str | None = None

    @property
    def inputs(self) -> int:
        return 2 * self.width

    @property
    def outputs(self) -> int:
        return sum(self.sizes)

    @property
    def parts(self) -> tuple[Dense, ...]:
        return tuple(Dense(self.width, size, self.activation) for size in self.sizes)

    @property
    def tensors(self) -> Shapes:
        return tuple(shape for part in self.parts for shape in part.tensors)


@dataclass(frozen=True)
class LSTM:
    """The layer of Hochreiter and Schmidhuber 1997.

    One matrix takes its input and then its last output to the four gates, which are in torch.nn.LSTM's order.
    """

    setting: ClassVar[str] = "network.lstm"

    inputs: int
    outputs: int

    @property
    def tensors(self) -> Shapes:
        return (self.inputs + self.outputs, 4 * self.outputs), (4 * self.outputs,)


@dataclass(frozen=True)
class OwnModule:
    """The user's torch module, whole."""

    setting: ClassVar[str] = "network.module"

    extractor: FeatureExtractor

    @property
    def tensors(self) -> Shapes:
        return tuple(shape for _, shape in self.extractor.tensors)


# A layer's `setting` is the one that asks for it, for messages to name.
Layer = Dense | Convolution | LayerNorm | Streams | LSTM | OwnModule


def weight_count(layer: Layer) -> int:
    return sum(map(math.prod, layer.tensors))


@dataclass(frozen=True)
class FeatureExtractor:
    """What turns an observation into `features` numbers for the dense layers: convolutions, or the user's module."""

    input_shape: tuple[int, ...]
    features: int
    tensors: tuple[tuple[str, tuple[int, ...]], ...]  # The name and shape of each, in their order in the block.
    image: Image | None = None
    strides: tuple[int, ...] = ()  # Of the convolutions, each of which has a kernel and a bias.
    build: Callable[[], Any] | None = None  # Makes the user's module.
    digest: int = 0  # Of that module's tensors that are not floats.
    kept: int = field(default=0, compare=False)  # The numbers that it keeps for each row, for its backward pass.

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def layers(self) -> tuple[Layer, ...]:
        if self.build:
            return (OwnModule(self),)
        layers: list[Convolution] = []
        shape = self.input_shape
        for (_, (filters, tall, wide, _)), stride in zip(self.tensors[::2], self.strides, strict=True):
            gain = self.image.gain if self.image and not layers else 1
            layers.append(Convolution(shape, filters, (tall, wide), stride, gain))
            shape = layers[-1].output_shape
        return tuple(layers)


@dataclass(frozen=True)
class NetworkSpec:
    """The shape of a network: any feature extractor, the hidden layers, any LSTM, and a linear layer."""

    inputs: int  # The extractor's features come first among them, and the rest go around it.
    hidden: tuple[int, ...]
    outputs: int
    activation: str
    trunk: FeatureExtractor | None = None
    lstm_size: int = 0
    standardized: bool = False  # Whether its inputs begin with an observation, which the run's statistics standardize.
    layer_norm: bool = False  # Whether one comes before the activation of each convolution and hidden layer.
    # The widths of further hidden layers, which the last outputs have to themselves, as the others do.
    streams: tuple[int, ...] = ()
    last_outputs: int = 1  # How many those last outputs are.
    tail: int = 0  # The slope of the logarithm that standardized inputs follow beyond ±10. With 0 they are clipped.

    @property
    def trunk_layers(self) -> tuple[Layer, ...]:
        """The layers that see only the observation."""
        return self._normalized(self.trunk.layers) if self.trunk else ()

    @property
    def layers(self) -> tuple[Layer, ...]:
        """All the layers, in the order of a forward pass."""
        widths = self.inputs, *self.hidden
        hidden = [Dense(inputs, outputs, self.activation) for inputs, outputs in itertools.pairwise(widths)]
        recurrent = [LSTM(widths[-1], self.lstm_size)] if self.lstm_size else []
        head = self._head(self.lstm_size or widths[-1])
        return *self.trunk_layers, *self._normalized([*hidden, *recurrent, *head])

    def _head(self, inputs: int) -> list[Layer]:
        if not self.streams:
            return [Dense(inputs, self.outputs)]
        # The two streams' first layers have the same inputs, so they are one layer of twice the width.
        inner = [Streams(width, (size, size), self.activation) for width, size in itertools.pairwise(self.streams)]
        first = Dense(inputs, 2 * self.streams[0], self.activation)
        return [first, *inner, Streams(self.streams[-1], (self.outputs - self.last_outputs, self.last_outputs))]

    def _normalized(self, layers: Sequence[Layer]) -> tuple[Layer, ...]:
        found: list[Layer] = []
        for layer in layers:
            if self.layer_norm and isinstance(layer, Dense | Convolution | Streams) and layer.activation:
                found += [replace(layer, activation=None), LayerNorm(layer.outputs, layer.activation)]
            else:
                found.append(layer)
        return tuple(found)
