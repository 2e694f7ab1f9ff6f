"""The `Network` that runs on torch's autograd."""

from __future__ import annotations

import torch

from hogwild.interfaces import Floats, Perceptron
from hogwild.nets.layout import aligned, layers

_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}


class AutogradNetwork:
    def __init__(self, shape: Perceptron, weights: Floats) -> None:
        self.gradient = aligned(len(weights))
        self._activation = _ACTIVATIONS[shape.activation]
        # The tensors are views of the flat blocks, so optimizers and snapshots need not know of torch.
        self._layers = [
            (torch.from_numpy(matrix).requires_grad_(), torch.from_numpy(bias).requires_grad_())
            for matrix, bias in layers(shape, weights)
        ]
        self._leaves = [leaf for layer in self._layers for leaf in layer]
        self._gradients = [torch.from_numpy(part) for layer in layers(shape, self.gradient) for part in layer]

    def predict(self, x: Floats) -> Floats:
        with torch.no_grad():
            y: Floats = self._evaluate(torch.from_numpy(x[None])).numpy()[0]
        return y

    def forward(self, x: Floats) -> Floats:
        with torch.enable_grad():
            self._x = torch.from_numpy(x).requires_grad_()
            self._y = self._evaluate(self._x)
        return self._y.detach().numpy()

    def backward(self, dy: Floats) -> None:
        found = torch.autograd.grad(self._y, self._leaves, torch.from_numpy(dy))
        for view, part in zip(self._gradients, found, strict=True):
            view.copy_(part)

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        dx[:] = torch.autograd.grad(self._y, self._x, torch.from_numpy(dy))[0].numpy()[:, -dx.shape[1] :]

    def _evaluate(self, values: torch.Tensor) -> torch.Tensor:
        for matrix, bias in self._layers[:-1]:
            values = self._activation(torch.addmm(bias, values, matrix))
        matrix, bias = self._layers[-1]
        return torch.addmm(bias, values, matrix)
