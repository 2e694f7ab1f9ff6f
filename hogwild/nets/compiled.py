"""The compiled `Network`."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hogwild.interfaces import Floats
from hogwild.kernels.scaling import standardize
from hogwild.layers import Convolution, Dense, Layer, NetworkSpec, weight_count
from hogwild.nets import layout
from hogwild.nets.compiled_layers import (
    KINDS,
    NO_INPUTS,
    CompiledConvolution,
    CompiledDense,
    CompiledLayer,
    CompiledLSTM,
    DenseStack,
)
from hogwild.nets.memory import Memory


def implements(layer: Layer) -> bool:
    return isinstance(layer, Dense) or type(layer) in KINDS


def kernels(spec: NetworkSpec) -> set[str]:
    """Return the modules of kernels that a network calls, unless it has only dense layers."""
    own = {KINDS[type(layer)][1] for layer in spec.layers if type(layer) in KINDS}
    return own | {"activations", "perceptron"} if own else own


class CompiledNetwork(DenseStack):
    def __init__(self, shape: NetworkSpec, weights: Floats, learns: bool = True, rounded: Collection[int] = ()) -> None:
        layers = cast(Sequence[Dense], shape.layers)
        super().__init__(layers, weights, layout.aligned(len(weights)), learns, shape.standardized, rounded)


class LayeredNetwork:
    """An observation that is all one image of bytes may be given as bytes."""

    def __init__(self, spec: NetworkSpec, weights: Floats, learns: bool, rounded: Collection[int] = ()) -> None:
        if missing := [type(layer).__name__ for layer in spec.layers if not implements(layer)]:
            raise ValueError(f"The compiled back end has no {missing[0]} layer. Use the torch back end.")
        self.gradient = layout.aligned(len(weights))
        self.scaling = NO_INPUTS
        self._seen, self._features = (spec.trunk.inputs, spec.trunk.features) if spec.trunk else (0, 0)
        self._further = spec.inputs - self._features  # How many inputs go around the trunk.
        self._outputs = spec.outputs
        made: list[CompiledLayer] = []
        every, offsets = spec.layers, layout.offsets(spec)
        for kind, run in itertools.groupby(range(len(every)), key=lambda number: type(every[number])):
            numbers = list(run)
            for together in [numbers] if kind is Dense else [[number] for number in numbers]:
                layers, start = [every[number] for number in together], offsets[together[0]][0]
                place = slice(start, start + sum(map(weight_count, layers)))
                parts = weights[place], self.gradient[place], learns
                own = [i for i, number in enumerate(together) if number in rounded]
                if kind is Dense:
                    made.append(CompiledDense(cast(list[Dense], layers), *parts, own))
                elif own:
                    made.append(CompiledConvolution(cast(Convolution, layers[0]), *parts, rounded=True))
                else:
                    made.append(KINDS[kind][0](layers[0], *parts))
        self._trunk, self._rest = made[: len(spec.trunk_layers)], made[len(spec.trunk_layers) :]

    def predict(self, x: Floats) -> Floats:
        y: Floats = self.infer(x[None])[0]
        return y

    def infer(self, x: Floats) -> Floats:
        y = self._pass(x, True)
        return y.copy() if len(y) == 1 else y  # `predict` uses the same buffers for its one row.

    def forward(self, x: Floats) -> Floats:
        self._rows = len(x)
        return self._pass(x, False)

    def backward(self, dy: Floats) -> None:
        dy = self._back_to_the_trunk(dy, True, bool(self._trunk))
        if self._trunk and self._further:
            dy = dy[:, : self._features].copy()
        for layer in reversed(self._trunk):
            dy = layer.backward(dy, True, layer is not self._trunk[0])

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        if len(dx) != len(dy) or dx.shape[1] > self._further:
            raise ValueError("The inputs' gradient does not have the shape of the last forward pass.")
        dx[:] = self._back_to_the_trunk(dy, False, True)[:, -dx.shape[1] :]

    def _back_to_the_trunk(self, dy: Floats, to_weights: bool, to_inputs: bool) -> Floats:
        if dy.shape != (self._rows, self._outputs):
            raise ValueError("The output's gradient does not have the shape of the last forward pass.")
        dy = np.ascontiguousarray(dy, np.float32)
        for layer in reversed(self._rest):  # The last has no activation, so it leaves the caller's array alone.
            dy = layer.backward(dy, to_weights, to_inputs or layer is not self._rest[0])
        return dy

    def _pass(self, x: NDArray[Any], acting: bool) -> Floats:
        if x.shape[1] != self._seen + self._further or self.scaling.shape[1] > x.shape[1]:
            raise ValueError("The input's width is not the network's.")
        values = x = np.ascontiguousarray(x)
        if self._trunk:
            cast(CompiledConvolution, self._trunk[0]).scaling = self.scaling
            for layer in self._trunk:
                values = layer.forward(values, acting)
            if self._further:
                values = np.concatenate([values, self._standardized(x[:, self._seen :].astype(np.float32))], 1)
        else:
            values = self._standardized(x)
        for layer in self._rest:
            values = layer.forward(values, acting)
        return values

    def _standardized(self, further: Floats) -> Floats:
        if self.scaling.shape[1] <= self._seen:
            return further
        out = np.empty_like(further)
        standardize(np.ascontiguousarray(self.scaling[:, self._seen :]), further, out)
        return out


class RecurrentLayeredNetwork(Memory, LayeredNetwork):
    def __init__(self, spec: NetworkSpec, weights: Floats, learns: bool, rounded: Collection[int] = ()) -> None:
        LayeredNetwork.__init__(self, spec, weights, learns, rounded)
        (lstm,) = (layer for layer in self._rest if isinstance(layer, CompiledLSTM))
        Memory.__init__(self, lstm, spec.lstm_size, super(Memory, self).infer)
