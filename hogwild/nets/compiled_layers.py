"""Each kind of layer on compiled kernels. A layer computes with its part of a block, and fills its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Floats
from hogwild.kernels import activations, convolution, convolution_bfloat16, layer_norm, lstm, perceptron_bfloat16
from hogwild.kernels.activations import ACTIVATIONS
from hogwild.kernels.jit import Ints
from hogwild.kernels.matmul import NARROW, room_for_pairs
from hogwild.kernels.perceptron import INPUTS, OUTPUTS, ROUNDED, backward, forward, forward_one
from hogwild.layers import LSTM, Convolution, Dense, Layer, LayerNorm, Streams, weight_count
from hogwild.nets.layout import CACHE_LINE, aligned
from hogwild.nets.precision import MIN_ROWS

_NO_FRAMES = np.zeros((0, 0), np.uint8)
_GROUP_FLOATS = 24_000  # Of a group's images and outputs together, which then stay in the second cache.
_NO_WEIGHTS, NO_INPUTS = aligned(0), aligned(0, 0)
Pass = Callable[..., None]


def table(layers: Sequence[Dense], rounded: Collection[int] = ()) -> Ints:
    """Return layers whose weights lie one after another, as the kernels read them."""
    rows, start = [], 0
    for number, layer in enumerate(layers):
        bias = start + layer.inputs * layer.outputs
        rows.append((layer.inputs, layer.outputs, start, bias, ACTIVATIONS[layer.activation], number in rounded))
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


class DenseStack:
    def __init__(
        self,
        layers: Sequence[Dense],
        weights: Floats,
        gradient: Floats,
        learns: bool,
        standardized: bool = False,
        rounded: Collection[int] = (),
    ) -> None:
        """The layers whose numbers are `rounded` make the products of `forward` and `backward` in bfloat16."""
        self._learns = learns
        self.gradient = gradient
        self._inputs, self._outputs = layers[0].inputs, layers[-1].outputs
        self._weights = weights
        self._table = table(layers, rounded)
        self._hidden_widths: list[int] = self._table[:-1, OUTPUTS].tolist()
        self._one_hidden = aligned(sum(self._hidden_widths))
        self._one_y = aligned(self._outputs)
        self.scaling = NO_INPUTS
        self._standardized_width = self._inputs if standardized else 0
        self._one_inputs = aligned(self._standardized_width)
        self._buffers: dict[int, tuple[Floats, Floats, Floats, Floats, Pass, Pass]] = {}
        self._acting: dict[int, tuple[Floats, Floats, Floats]] = {}

    def predict(self, x: Floats) -> Floats:
        forward_one(self._weights, self._table, self.scaling, x, self._one_inputs, self._one_hidden, self._one_y)
        return self._one_y

    def infer(self, x: Floats) -> Floats:
        inputs, hidden, y = self._acting.get(len(x)) or self._allocate_for_acting(len(x))
        forward(self._weights, self._table, self.scaling, x, inputs, hidden, y)
        return y

    def forward(self, x: Floats) -> Floats:
        buffers = self._buffers.get(len(x)) or self._allocate(len(x))
        inputs, hidden, y, _, forward_pass, _ = buffers
        forward_pass(self._weights, self._table, self.scaling, x, inputs, hidden, y)
        self._x = x if self.scaling is NO_INPUTS else inputs
        self._last = buffers
        return y

    def backward(self, dy: Floats, dx: Floats = NO_INPUTS) -> None:
        """`dy` is the gradient before any last activation. Unless `dx` is empty, it gets that of the inputs."""
        _, hidden, _, room, _, backward_pass = self._last
        backward_pass(self._weights, self._table, self._x, hidden, dy, room, self.gradient, dx)

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        if len(dx) != len(dy) or dx.shape[1] > self._inputs:
            raise ValueError("The inputs' gradient does not have the shape of the last forward pass.")
        _, hidden, _, room, _, backward_pass = self._last
        backward_pass(self._weights, self._table, self._x, hidden, dy, room, _NO_WEIGHTS, dx)

    def _allocate_for_acting(self, rows: int) -> tuple[Floats, Floats, Floats]:
        inputs, hidden = scratch(rows, self._standardized_width), scratch(rows * sum(self._hidden_widths))
        self._acting[rows] = inputs, hidden, aligned(rows, self._outputs)
        return self._acting[rows]

    def _allocate(self, rows: int) -> tuple[Floats, Floats, Floats, Floats, Pass, Pass]:
        longest = max(1, NARROW * int(self._table[:, INPUTS].max()), *(rows * width for width in self._hidden_widths))
        longest += -longest % (CACHE_LINE // 4)  # So that every row of the scratch starts on a cache line.
        allocate = aligned if self._learns else scratch
        inputs, hidden = allocate(rows, self._standardized_width), allocate(rows * sum(self._hidden_widths))
        room = scratch(3, longest if self._learns else 0)  # For the backward pass.
        self._buffers[rows] = inputs, hidden, aligned(rows, self._outputs), room, *self._passes(rows)
        return self._buffers[rows]

    def _passes(self, rows: int) -> tuple[Pass, Pass]:
        rounded = self._table[self._table[:, ROUNDED] != 0]
        if not len(rounded) or rows < MIN_ROWS:
            return forward, backward
        pairs = scratch_for_pairs(room_for_pairs(rows, int(rounded[:, [INPUTS, OUTPUTS]].max())))
        return (
            functools.partial(perceptron_bfloat16.forward, pairs),
            functools.partial(perceptron_bfloat16.backward, pairs),
        )


class CompiledLayer(Protocol):
    def forward(self, x: Floats, acting: bool) -> Floats:
        """Compute the outputs. A pass for `acting` leaves the last other one as it was."""

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        """Fill the layer's gradient and return its inputs', each if it is wanted. It may overwrite `dy`."""


class _Buffers:
    """Arrays that are made when they are first asked for, and then kept."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Floats] = {}

    def __call__(self, purpose: object, *shape: int) -> Floats:
        if (found := self._made.get((purpose, shape))) is None:
            found = self._made[purpose, shape] = aligned(*shape)
        return found


class CompiledDense:
    """Several dense layers in a row, which take one call."""

    def __init__(
        self, layers: Sequence[Dense], weights: Floats, gradient: Floats, learns: bool, rounded: Collection[int] = ()
    ) -> None:
        self._stack = DenseStack(layers, weights, gradient, learns, rounded=rounded)
        self._inputs, self._activation = layers[0].inputs, ACTIVATIONS[layers[-1].activation]
        self._buffer = _Buffers()

    def forward(self, x: Floats, acting: bool) -> Floats:
        if acting:
            return self._stack.infer(x)
        self._y = self._stack.forward(x)
        return self._y

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        if self._activation != activations.LINEAR:
            activations.backward(self._activation, self._y, dy)
        dx = self._buffer("dx", len(dy), self._inputs) if to_inputs else NO_INPUTS
        if to_weights:
            self._stack.backward(dy, dx)
        else:
            self._stack.backward_to_inputs(dy, dx)
        return dx


class CompiledStreams:
    def __init__(self, layer: Streams, weights: Floats, gradient: Floats, learns: bool) -> None:
        self._layer, middle = layer, [weight_count(layer.parts[0])]
        parts = zip(layer.parts, np.split(weights, middle), np.split(gradient, middle), strict=True)
        self._first, self._second = (CompiledDense([part], own, change, learns) for part, own, change in parts)

    def forward(self, x: Floats, acting: bool) -> Floats:
        width = self._layer.width
        halves = self._first.forward(x[:, :width].copy(), acting), self._second.forward(x[:, width:].copy(), acting)
        return np.concatenate(halves, 1)

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        size = self._layer.sizes[0]
        first = self._first.backward(dy[:, :size].copy(), to_weights, True)
        second = self._second.backward(dy[:, size:].copy(), to_weights, True)
        return np.concatenate([first, second], 1)


@functools.cache
def _geometry(layer: Convolution, rounded: bool) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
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
    longest = max(patches.size, tall * run)
    places = np.zeros((5, longest), np.int64)
    for row, offsets in (
        (convolution.PATCHES, patches),
        (convolution.PATCH_ROWS, patch_rows),
        (convolution.WITHIN_PATCH, np.add.outer(kernel_rows, np.arange(run))),
        (convolution.BY_FILTERS, filters * np.arange(longest)),
        (convolution.KERNEL_ROWS, kernel_rows),
    ):
        places[row, : offsets.size] = offsets.ravel()
    shape = group, layer.inputs, tall, run, step, out_height, out_width, filters, ACTIVATIONS[layer.activation]
    return np.array(shape, np.int64), np.concatenate([places, places // 2]) if rounded else places


class CompiledConvolution:
    """It reads its image from the start of each row, as floats or as bytes."""

    def __init__(
        self, layer: Convolution, weights: Floats, gradient: Floats, learns: bool, rounded: bool = False
    ) -> None:
        self._layer, self._gradient = layer, gradient
        self.scaling = NO_INPUTS  # The network's, for the layer that sees the observation.
        shape, places = _geometry(layer, rounded)
        self._fixed = weights, shape, places
        self._room = scratch(shape[convolution.GROUP] * layer.inputs)
        padded = layer.filters * max(8, shape[convolution.TALL] * (shape[convolution.RUN] + convolution.PADDING))
        self._spare = scratch(3, padded + -padded % convolution.PADDING)
        self._buffer = _Buffers()
        self._forward: Pass = convolution.forward
        self._backward: Pass = convolution.backward
        if rounded:
            group = shape[convolution.GROUP] * (layer.inputs + layer.outputs)
            pairs = scratch_for_pairs(max(weight_count(layer), group) // 2)
            self._forward = functools.partial(convolution_bfloat16.forward, pairs)
            self._backward = functools.partial(convolution_bfloat16.backward, pairs)

    def forward(self, x: NDArray[Any], acting: bool) -> Floats:
        y = self._buffer(acting, len(x), self._layer.outputs)
        floats, frames = (NO_INPUTS, x) if x.dtype == np.uint8 else (x, _NO_FRAMES)
        images: tuple[Any, Any, Any, Any, Any] = floats, frames, self.scaling, self._layer.gain, self._room
        (convolution.forward if acting else self._forward)(*self._fixed, *images, self._spare[0], y)
        if not acting:
            self._images, self._y = images, y
        return y

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        dx = self._buffer("dx", len(dy), self._layer.inputs) if to_inputs else NO_INPUTS
        self._backward(*self._fixed, *self._images, self._spare, self._y, dy, self._gradient, dx)
        return dx


class CompiledLayerNorm:
    def __init__(self, layer: LayerNorm, weights: Floats, gradient: Floats, learns: bool) -> None:
        self._weights, self._gradient, self._activation = weights, gradient, ACTIVATIONS[layer.activation]
        self._buffer = _Buffers()

    def forward(self, x: Floats, acting: bool) -> Floats:
        moments, y = self._buffer(("moments", acting), len(x), 2), self._buffer(acting, *x.shape)
        layer_norm.forward(self._weights, self._activation, x, moments, y)
        if not acting:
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
        self._buffer = _Buffers()
        self._for_acting: dict[int, tuple[Floats, ...]] = {}

    def forward(self, x: Floats, acting: bool) -> Floats:
        rows = len(x)
        if acting:
            if rows not in self._for_acting:
                self._for_acting[rows] = np.ones((rows, 1), np.float32), *self._arrays(True, rows, rows)
            kept, gates, trace, spare, y = self._for_acting[rows]
            lstm.forward(self._weights, x, kept, self.acting_states, gates, trace, spare, y)
            return y
        gates, trace, spare, y = self._arrays(False, rows, len(self.kept))
        lstm.forward(self._weights, x, self.kept, self.first_states.copy(), gates, trace, spare, y)
        self._last = x, self.kept, gates, trace
        return y

    def _arrays(self, acting: bool, rows: int, sequences: int) -> tuple[Floats, Floats, Floats, Floats]:
        width = self._width
        gates, trace = self._buffer(("gates", acting), rows, 4 * width), self._buffer(acting, 3, rows, width)
        return gates, trace, self._buffer("spare", sequences, 4 * width), self._buffer(acting, rows, width)

    def backward(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        (x, kept, gates, _), width = self._last, self._width
        dx = self._buffer("dx", *x.shape) if to_inputs else NO_INPUTS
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
