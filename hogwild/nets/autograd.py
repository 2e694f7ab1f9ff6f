"""The `Network` that runs on torch's autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hogwild import tape
from hogwild.interfaces import Floats
from hogwild.kernels.scaling import standardize
from hogwild.layers import NetworkSpec
from hogwild.nets.layout import split
from hogwild.nets.placement import InPlace, Mirrored, host_block
from hogwild.nets.torch_layers import as_array, implement


class AutogradNetwork:
    """With a `stamp`, which changes whenever the weights do, it computes on a copy of them on the `device`."""

    def __init__(
        self, spec: NetworkSpec, weights: Floats, learns: bool, device: str, stamp: Callable[[], int] | None
    ) -> None:
        self.gradient = host_block(len(weights), device if learns else "cpu")
        place = Mirrored(weights, self.gradient, device, stamp) if stamp else InPlace(weights, self.gradient)
        self._place = place
        self._learns = learns
        parts = zip(spec.layers, split(spec, place.weights), split(spec, place.gradient), strict=True)
        self.layers = [implement(*part, place) for part in parts]
        self._acting = [layer.infer for layer in self.layers]
        self._learning = [layer.forward for layer in self.layers]
        self._trunk_layers = len(spec.trunk_layers)
        self._seen = spec.trunk.inputs if spec.trunk else 0  # How many of the inputs are the trunk's.
        self._as_bytes = bool(spec.trunk and spec.trunk.image and spec.trunk.image.is_bytes and not spec.standardized)
        self.scaling = np.zeros((2, 0), np.float32)

    def predict(self, x: Floats) -> Floats:
        y: Floats = self.infer(x[None])[0]
        return y

    def infer(self, x: Floats) -> Floats:
        with torch.no_grad():
            return as_array(self._pass(x, self._acting)[0])

    def forward(self, x: Floats) -> Floats:
        with torch.set_grad_enabled(self._learns):
            self._y, self._direct = self._pass(x, self._learning)
        return as_array(self._y)

    def backward(self, dy: Floats) -> None:
        variables = [variable for layer in self.layers for variable in layer.variables]
        found = iter(torch.autograd.grad(self._y, variables, self._place.send("dy", dy), allow_unused=True))
        for layer in self.layers:
            layer.store_gradient(found)
        self._place.hand_back()

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        assert self._direct is not None, "the gradient does not pass through a trunk to its inputs"
        dx[:] = as_array(torch.autograd.grad(self._y, self._direct, self._place.send("dy", dy))[0])[:, -dx.shape[1] :]

    def _pass(self, x: Floats, layers: Sequence[Callable[[Tensor], Tensor]]) -> tuple[Tensor, Tensor | None]:
        """Return the outputs, and the inputs that went around the trunk."""
        if tape.is_recording():
            raise TypeError("A tape cannot record the torch back end. Call the network from code that is `in_python`.")
        self._place.refresh()
        if self.scaling.size:
            raw, x = np.ascontiguousarray(x, np.float32), np.empty(x.shape, np.float32)
            standardize(self.scaling, raw, x)
        rest = x[:, self._seen :]
        values = direct = self._place.send("direct", rest).requires_grad_() if rest.size else None
        if self._seen:
            features = self._place.send("seen", x[:, : self._seen], self._as_bytes).float()
            for layer in layers[: self._trunk_layers]:
                features = layer(features)
            values = features if direct is None else torch.cat([features, direct], 1)
        assert values is not None
        for layer in layers[self._trunk_layers :]:
            values = layer(values)
        return values, direct
