"""Each kind of layer on compiled kernels. A layer computes with its part of a block, and fills its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Floats
from hogwild.kernels import (
    activations,
    convolution,
    convolution_bfloat16,
    layer_norm,
    lstm,
    perceptron,
    perceptron_bfloat16,
)
from hogwild.kernels.activations import ACTIVATIONS
from hogwild.kernels.columns import copy_columns
from hogwild.kernels.jit import Ints
from hogwild.kernels.matmul import room_for_pairs
from hogwild.kernels.patches import prefers_twos
from hogwild.kernels.perceptron import INPUTS, OUTPUTS, ROUNDED
from hogwild.kernels.tile import NARROW
from hogwild.layers import LSTM, Convolution, Dense, Layer, LayerNorm, Streams, weight_count
from hogwild.nets.arrays import EMPTY, FORWARD, METHODS, Buffers
from hogwild.nets.layout import CACHE_LINE, aligned
from hogwild.nets.precision import MIN_ROWS

_NO_FRAMES = np.zeros((0, 0), np.uint8)
_GROUP_FLOATS = 24_000  # Of a group's images and outputs together, which then stay in the second cache.
_NO_WEIGHTS = aligned(0)
Pass = Callable[..., None]
# The standardized inputs, the hidden layers' outputs, the last one's, room for the backward pass, and the two kernels.
_DensePass = tuple[Floats, Floats, Floats, Floats, Pass, Pass]


def table(layers: Sequence[Dense], rounded: Collection[int] = (), tail: int = 0) -> Ints:
    """Return layers whose weights lie one after another, as the kernels read them."""
    rows, start = [], 0
    for number, layer in enumerate(layers):
        bias = start + layer.inputs * layer.outputs
        rows.append((layer.inputs, layer.outputs, start, bias, ACTIVATIONS[layer.activation], number in rounded, tail))
        start += weight_count(layer)
    return np.array(rows, np.int64)


@functools.lru_cache(maxsize=16)
def scratch(*shape: int) -> Floats:
    """For what outlives no kernel's call. Networks share it, or an update's several would not fit in the cache."""
    return aligned(*shape)


@functools.lru_cache(maxsize=16)
def scratch_for_pairs(size: int) -> Floats:
    """For a product's rounded factors. The same call uses `scratch`, which would give one array for equal sizes."""
    return aligned(size)


class CompiledLayer(Protocol):
    def forward(self, x: Floats, method: int) -> Floats:
        """Compute the outputs for one of the network's `METHODS`, and leave the others' last passes as they were."""

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        """Fill the layer's gradient and return its inputs', each if it is wanted. It may overwrite `dy`."""


class CompiledDense:
    """Dense layers in a row. A pass is one call, whose kernel walks a table of them."""

    def __init__(
        self,
        layers: Sequence[Dense],
        weights: Floats,
        gradient: Floats,
        learns: bool,
        rounded: Collection[int] = (),
        standardized: bool = False,
        tail: int = 0,
    ) -> None:
        """The layers whose numbers are `rounded` learn with bfloat16 products."""
        self.scaling = EMPTY  # The network's, if the layers are `standardized`.
        self._weights, self._gradient, self._learns = weights, gradient, learns
        self._table = table(layers, rounded, tail)
        self._inputs, self._outputs = layers[0].inputs, layers[-1].outputs
        self._hidden_widths = [layer.outputs for layer in layers[:-1]]
        self._standardized_width = self._inputs if standardized else 0
        self._activation = ACTIVATIONS[layers[-1].activation]
        self._passes: list[dict[int, _DensePass]] = [{} for _ in METHODS]  # By the number of rows.
        self._buffer = Buffers()
        y = aligned(1, self._outputs)
        self._one = aligned(1, self._standardized_width), aligned(sum(self._hidden_widths)), y
        self._one_row: Floats = y[0]

    def predict(self, x: Floats) -> Floats:
        """Take a vector. Finding a batch's arrays, and a vector of the result, would take as long as a small pass."""
        inputs, hidden, y = self._one
        perceptron.forward(self._weights, self._table, self.scaling, x[None], inputs, hidden, y)
        return self._one_row

    def forward(self, x: Floats, method: int) -> Floats:
        made = self._passes[method].get(len(x)) or self._allocate(len(x), method)
        inputs, hidden, y, _, forward, _ = made
        forward(self._weights, self._table, self.scaling, x, inputs, hidden, y)
        if method == FORWARD:
            self._x, self._last = inputs if self.scaling.size else x, made
        return y

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        dx = self._buffer("dx", len(dy), self._inputs) if to_inputs else EMPTY
        self.backward_into(dy, to_weights, dx)
        return dx

    def backward_into(self, dy: Floats, to_weights: bool, dx: Floats) -> None:
        """Do as `backward` does, for as many of the last inputs as `dx` has columns."""
        _, hidden, y, room, _, backward = self._last
        if self._activation != activations.LINEAR:
            activations.backward(self._activation, y, dy)
        gradient = self._gradient if to_weights else _NO_WEIGHTS
        backward(self._weights, self._table, self._x, hidden, dy, room, gradient, dx)

    def _allocate(self, rows: int, method: int) -> _DensePass:
        goes_back = self._learns and method == FORWARD
        longest = max(1, NARROW * int(self._table[:, INPUTS].max()), *(rows * width for width in self._hidden_widths))
        longest += -longest % (CACHE_LINE // 4)  # So that every row of the scratch starts on a cache line.
        allocate = aligned if goes_back else scratch
        inputs, hidden = allocate(rows, self._standardized_width), allocate(rows * sum(self._hidden_widths))
        room = scratch(3, longest) if goes_back else EMPTY
        made = self._passes[method][rows] = (
            inputs,
            hidden,
            aligned(rows, self._outputs),
            room,
            *self._kernels(rows, method),
        )
        return made

    def _kernels(self, rows: int, method: int) -> tuple[Pass, Pass]:
        rounded = self._table[self._table[:, ROUNDED] != 0]
        if not len(rounded) or rows < MIN_ROWS or method != FORWARD:
            return perceptron.forward, perceptron.backward
        pairs = scratch_for_pairs(room_for_pairs(rows, int(rounded[:, [INPUTS, OUTPUTS]].max())))
        return (
            functools.partial(perceptron_bfloat16.forward, pairs),
            functools.partial(perceptron_bfloat16.backward, pairs),
        )


class CompiledStreams:
    def __init__(self, layer: Streams, weights: Floats, gradient: Floats, learns: bool) -> None:
        self._layer, middle = layer, [weight_count(layer.parts[0])]
        parts = zip(layer.parts, np.split(weights, middle), np.split(gradient, middle), strict=True)
        first, second = (CompiledDense([part], own, change, learns) for part, own, change in parts)
        # Each stream, its first input, its first output, and the number of its outputs.
        self._streams = (first, 0, 0, layer.sizes[0]), (second, layer.width, *layer.sizes)
        self._buffer = Buffers()

    def forward(self, x: Floats, method: int) -> Floats:
        width, y = self._layer.width, self._buffer(method, len(x), self._layer.outputs)
        for stream, first_input, first_output, size in self._streams:
            half = self._buffer((method, first_input), len(x), width)
            copy_columns(x, first_input, half, 0, width)
            copy_columns(stream.forward(half, method), 0, y, first_output, size)
        return y

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        if dy.shape[1] != self._layer.outputs:
            raise ValueError("The output's gradient does not have the shape of the last forward pass.")
        width, dx = self._layer.width, self._buffer("dx", len(dy), self._layer.inputs)
        for stream, first_input, first_output, size in self._streams:
            part = self._buffer("dy", len(dy), size)
            copy_columns(dy, first_output, part, 0, size)
            copy_columns(stream.backward(part, to_weights, True), 0, dx, first_input, width)
        return dx


@functools.cache
def _geometry(layer: Convolution, rounded: bool, tail: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the `shape` and the `places` that `kernels.convolution` takes."""
    (_, width, channels), (tall, wide) = layer.input_shape, layer.size
    out_height, out_width, filters = layer.output_shape
    group, line, run = max(1, _GROUP_FLOATS // (layer.inputs + layer.outputs)), width * channels, wide * channels
    if rounded:  # Images are paired.
        group += group % 2
    step = layer.stride * channels
    kernel_rows = line * np.arange(tall)
    patch_rows = np.add.outer(layer.inputs * np.arange(group), layer.stride * line * np.arange(out_height))
    patches = np.add.outer(patch_rows, step * np.arange(out_width))
    within, sums = np.add.outer(kernel_rows, np.arange(run)), filters * np.arange(tall * run).reshape(tall, run)
    if run % 2 and run > 1 and prefers_twos(filters):
        # A row's last number gets the one before it as a neighbour, whose second sums go to a spare place.
        within, sums = np.insert(within, -1, within[:, -2], 1), np.insert(sums, -1, filters * tall * run, 1)
    longest = max(patches.size, within.size)
    places = np.zeros((convolution.HALVED, longest), np.int64)
    for row, offsets in (
        (convolution.PATCHES, patches),
        (convolution.PATCH_ROWS, patch_rows),
        (convolution.WITHIN_PATCH, within),
        (convolution.SUMS, sums),
        (convolution.BY_FILTERS, filters * np.arange(longest)),
        (convolution.KERNEL_ROWS, kernel_rows),
    ):
        places[row, : offsets.size] = offsets.ravel()
    activation = ACTIVATIONS[layer.activation]
    shape = group, layer.inputs, tall, run, step, out_height, out_width, filters, activation, within.size, tail
    return np.array(shape, np.int64), np.concatenate([places, places // 2]) if rounded else places


class CompiledConvolution:
    """It reads its image from the start of each row, as floats or as bytes."""

    def __init__(
        self, layer: Convolution, weights: Floats, gradient: Floats, learns: bool, rounded: bool = False, tail: int = 0
    ) -> None:
        self._layer, self._gradient = layer, gradient
        self.scaling = EMPTY  # The network's, for the layer that sees the observation.
        shape, places = _geometry(layer, rounded, tail)
        self._fixed = weights, shape, places
        self._room = scratch(shape[convolution.GROUP] * layer.inputs)
        padded = layer.filters * max(8, shape[convolution.TALL] * (shape[convolution.RUN] + convolution.PADDING))
        self._spare = scratch(3, padded + -padded % convolution.PADDING)
        self._buffer = Buffers()
        self._forward: Pass = convolution.forward
        self._backward: Pass = convolution.backward
        if rounded:
            group = shape[convolution.GROUP] * (layer.inputs + layer.outputs)
            pairs = scratch_for_pairs(max(weight_count(layer), group) // 2)
            self._forward = functools.partial(convolution_bfloat16.forward, pairs)
            self._backward = functools.partial(convolution_bfloat16.backward, pairs)

    def forward(self, x: NDArray[Any], method: int) -> Floats:
        y = self._buffer(method, len(x), self._layer.outputs)
        floats, frames = (EMPTY, x) if x.dtype == np.uint8 else (x, _NO_FRAMES)
        images: tuple[Any, Any, Any, Any, Any] = floats, frames, self.scaling, self._layer.gain, self._room
        (self._forward if method == FORWARD else convolution.forward)(*self._fixed, *images, self._spare[0], y)
        if method == FORWARD:
            self._images, self._y = images, y
        return y

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        dx = self._buffer("dx", len(dy), self._layer.inputs) if to_inputs else EMPTY
        self._backward(*self._fixed, *self._images, self._spare, self._y, dy, self._gradient, dx)
        return dx


class CompiledLayerNorm:
    def __init__(self, layer: LayerNorm, weights: Floats, gradient: Floats, learns: bool) -> None:
        self._weights, self._gradient, self._activation = weights, gradient, ACTIVATIONS[layer.activation]
        self._learns, self._buffer = learns, Buffers()

    def forward(self, x: Floats, method: int) -> Floats:
        """It overwrites `x`, the outputs of the layer before, unless a backward pass may need them."""
        moments = self._buffer(("moments", method), len(x), layer_norm.MOMENTS)
        y = self._buffer(method, *x.shape) if self._learns and method == FORWARD else x
        layer_norm.forward(self._weights, self._activation, x, moments, y)
        if method == FORWARD:
            self._last = x, moments, y
        return y

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        gradient = self._gradient if to_weights else self._buffer("unwanted", len(self._gradient))
        layer_norm.backward(self._weights, self._activation, *self._last, dy, gradient)
        return dy


class CompiledLSTM:
    # The network's `Memory` sets these.
    acting_states: Floats
    first_states: Floats
    kept: Floats

    def __init__(self, layer: LSTM, weights: Floats, gradient: Floats, learns: bool) -> None:
        self._weights, self._gradient, self._width = weights, gradient, layer.outputs
        self._buffer = Buffers()
        self._passes: dict[tuple[int, int, int], tuple[Floats, ...]] = {}

    def forward(self, x: Floats, method: int) -> Floats:
        rows, states = len(x), self.acting_states if method != FORWARD else self._copy_of_first_states()
        made = self._passes.get((method, rows, len(states))) or self._allocate(method, rows, len(states))
        ones, gates, trace, spare, y = made
        lstm.forward(self._weights, x, self.kept if method == FORWARD else ones, states, gates, trace, spare, y)
        if method == FORWARD:
            self._last = x, self.kept, gates, trace
        return y

    def _copy_of_first_states(self) -> Floats:
        """The kernel overwrites the states that it starts from."""
        first = self.first_states.reshape(1, -1)
        copy = self._buffer("states", *first.shape)
        copy_columns(first, 0, copy, 0, first.size)
        return copy.reshape(self.first_states.shape)

    def _allocate(self, method: int, rows: int, sequences: int) -> tuple[Floats, ...]:
        width, ones = self._width, np.ones((rows, 1), np.float32)  # In acting, each row is a sequence of one step.
        gates, trace, spare = (
            aligned(rows, 4 * width),
            aligned(3, rows, width),
            self._buffer("spare", sequences, 4 * width),
        )
        made = self._passes[method, rows, sequences] = ones, gates, trace, spare, aligned(rows, width)
        return made

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        (x, kept, gates, _), width = self._last, self._width
        dx = self._buffer("dx", *x.shape) if to_inputs else EMPTY
        room = self._buffer("dstates", 2, len(kept), width), self._buffer("dgates", *gates.shape)
        gradient = self._gradient if to_weights else self._buffer("unwanted", len(self._gradient))
        lstm.backward(self._weights, *self._last, dy, *room, scratch(4 * width * width), gradient, dx)
        return dx


# For each kind of layer but `Dense`, its class and the module of kernels that this calls.
KINDS: dict[type[Layer], tuple[Callable[..., CompiledLayer], str]] = {
    Convolution: (CompiledConvolution, "convolution"),
    LayerNorm: (CompiledLayerNorm, "layer_norm"),
    Streams: (CompiledStreams, "perceptron"),
    LSTM: (CompiledLSTM, "lstm"),
}
