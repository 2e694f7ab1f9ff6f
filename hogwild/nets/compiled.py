"""The compiled `Network` of dense layers alone. A pass is one call, whose kernel walks a table of the layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import cast

import numpy as np

from hogwild.interfaces import Floats
from hogwild.kernels import perceptron_bfloat16
from hogwild.kernels.activations import ACTIVATIONS
from hogwild.kernels.jit import Ints
from hogwild.kernels.matmul import NARROW, room_for_pairs
from hogwild.kernels.perceptron import INPUTS, OUTPUTS, ROUNDED, backward, forward, forward_one
from hogwild.layers import Dense, NetworkSpec, weight_count
from hogwild.nets.layout import CACHE_LINE, aligned
from hogwild.nets.precision import MIN_ROWS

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


class CompiledNetwork(DenseStack):
    def __init__(self, shape: NetworkSpec, weights: Floats, learns: bool = True, rounded: Collection[int] = ()) -> None:
        layers = cast(Sequence[Dense], shape.layers)
        super().__init__(layers, weights, aligned(len(weights)), learns, shape.standardized, rounded)
