"""The `Network` that runs on compiled kernels. A pass calls one layer after another, and can be recorded on a tape."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Floats
from hogwild.kernels.columns import copy_byte_columns, copy_columns
from hogwild.kernels.scaling import standardize
from hogwild.layers import Convolution, Dense, Layer, NetworkSpec, weight_count
from hogwild.nets import layout
from hogwild.nets.arrays import EMPTY, FORWARD, INFER, PREDICT, Buffers, contiguous
from hogwild.nets.compiled_layers import KINDS, CompiledConvolution, CompiledDense, CompiledLayer


def implements(layer: Layer) -> bool:
    return isinstance(layer, Dense) or type(layer) in KINDS


def kernels(spec: NetworkSpec) -> set[str]:
    """Return the modules of kernels that a network calls, unless it has only dense layers."""
    own = {KINDS[type(layer)][1] for layer in spec.layers if type(layer) in KINDS}
    return own | {"activations", "perceptron"} if own else own


def _implement(
    spec: NetworkSpec, weights: Floats, gradient: Floats, learns: bool, rounded: Collection[int]
) -> Iterator[CompiledLayer]:
    """Yield the compiled layers in the order of a forward pass. Dense layers in a row become one."""
    every, offsets = spec.layers, layout.offsets(spec)
    for kind, run in itertools.groupby(range(len(every)), key=lambda number: type(every[number])):
        numbers = list(run)
        for together in [numbers] if kind is Dense else [[number] for number in numbers]:
            layers, start = [every[number] for number in together], offsets[together[0]][0]
            place = slice(start, start + sum(map(weight_count, layers)))
            parts = weights[place], gradient[place], learns
            own = [i for i, number in enumerate(together) if number in rounded]
            if kind is Dense:
                standardized = spec.standardized and together[0] == 0
                yield CompiledDense(cast(list[Dense], layers), *parts, own, standardized, spec.tail)
            elif kind is Convolution:
                yield CompiledConvolution(cast(Convolution, layers[0]), *parts, bool(own), spec.tail)
            else:
                yield KINDS[kind][0](layers[0], *parts)


class _Trunk:
    """Turns the inputs into the features of any convolutions, followed by the inputs that go around those."""

    def __init__(self, spec: NetworkSpec, layers: Sequence[CompiledLayer]) -> None:
        self.scaling = EMPTY
        self._layers, self._tail = layers, spec.tail
        self._seen, self._features = (spec.trunk.inputs, spec.trunk.features) if spec.trunk else (0, 0)
        self._further = spec.inputs - self._features
        self._buffer = Buffers()

    def forward(self, x: NDArray[Any], method: int) -> Floats:
        if x.shape[1] != self._seen + self._further or self.scaling.shape[1] > x.shape[1]:
            raise ValueError("The input's width is not the network's.")
        features = x = contiguous(x, np.uint8 if x.dtype == np.uint8 else np.float32)
        if not self._layers:
            return self._further_inputs(x, method)
        cast(CompiledConvolution, self._layers[0]).scaling = self.scaling
        for layer in self._layers:
            features = layer.forward(features, method)
        if not self._further:
            return features
        joined = self._buffer(("joined", method), len(x), self._features + self._further)
        copy_columns(features, 0, joined, 0, self._features)
        copy_columns(self._further_inputs(x, method), 0, joined, self._features, self._further)
        return joined

    def backward(self, dy: Floats) -> None:
        if self._further:
            joined, dy = dy, self._buffer("dy", len(dy), self._features)
            copy_columns(joined, 0, dy, 0, self._features)
        for layer in reversed(self._layers):
            dy = layer.backward(dy, True, layer is not self._layers[0])

    def _further_inputs(self, x: NDArray[Any], method: int) -> Floats:
        further = self._buffer(method, len(x), self._further)
        (copy_byte_columns if x.dtype == np.uint8 else copy_columns)(x, self._seen, further, 0, self._further)
        if (width := self.scaling.shape[1] - self._seen) > 0:
            scaling = self._buffer("scaling", 2, width)
            copy_columns(self.scaling, self._seen, scaling, 0, width)
            standardize(scaling, self._tail, further, further)
        return further


class CompiledNetwork:
    """An observation that is all one image of bytes may be given as bytes."""

    def __init__(self, spec: NetworkSpec, weights: Floats, learns: bool = True, rounded: Collection[int] = ()) -> None:
        if missing := [type(layer).__name__ for layer in spec.layers if not implements(layer)]:
            raise ValueError(f"The compiled back end has no {missing[0]} layer. Use the torch back end.")
        self.gradient = layout.aligned(len(weights))
        made, in_trunk = list(_implement(spec, weights, self.gradient, learns, rounded)), len(spec.trunk_layers)
        self.layers = made[in_trunk:]  # Those after the trunk.
        self._backward_layers = [(layer, layer is not made[0]) for layer in reversed(self.layers)]
        # Dense layers check and standardize their inputs within their own call, so before them no trunk is needed.
        self._entry = made[0] if isinstance(made[0], CompiledDense) else _Trunk(spec, made[:in_trunk])
        self._trunk = self._entry if isinstance(self._entry, _Trunk) else None
        self._convolves = bool(in_trunk)
        self._further = spec.inputs - (spec.trunk.features if spec.trunk else 0)
        self._perceptron = cast(CompiledDense, made[0]) if len(made) == 1 else None

    @property
    def scaling(self) -> Floats:
        return self._entry.scaling

    @scaling.setter
    def scaling(self, scaling: Floats) -> None:
        self._entry.scaling = scaling

    def predict(self, x: Floats) -> Floats:
        if self._perceptron:
            return self._perceptron.predict(contiguous(x))
        y: Floats = self.infer(x[None], PREDICT)[0]
        return y

    def infer(self, x: Floats, method: int = INFER) -> Floats:
        x = self._trunk.forward(x, method) if self._trunk else contiguous(x)
        for layer in self.layers:
            x = layer.forward(x, method)
        return x

    def forward(self, x: Floats) -> Floats:
        return self.infer(x, FORWARD)

    def backward(self, dy: Floats) -> None:
        dy = contiguous(dy)  # The last layer has no activation, so it leaves the caller's array alone.
        for layer, to_inputs in self._backward_layers:
            dy = layer.backward(dy, True, to_inputs)
        if self._trunk and self._convolves:
            self._trunk.backward(dy)

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        wanted = dx.shape[1]
        if len(dx) != len(dy) or wanted > self._further:
            raise ValueError("The inputs' gradient does not have the shape of the last forward pass.")
        dy, found = contiguous(dy), contiguous(dx)
        if self._perceptron:
            self._perceptron.backward_into(dy, False, found)
        else:
            for layer in reversed(self.layers):
                dy = layer.backward(dy, False, True)
            copy_columns(dy, dy.shape[1] - wanted, found, 0, wanted)
        if found is not dx:
            dx[:] = found
