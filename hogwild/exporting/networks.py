"""A flat block as ordinary torch layers."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from hogwild.interfaces import Floats, Perceptron, Trunk
from hogwild.nets import layout, own_module

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


def _convolutions(trunk: Trunk) -> nn.Sequential:
    layers: list[nn.Module] = []
    for (_, (filters, tall, wide, channels)), stride in zip(trunk.tensors[::2], trunk.strides, strict=True):
        layers += nn.Conv2d(channels, filters, (tall, wide), stride), nn.ReLU()
    return nn.Sequential(*layers)


class Layers(nn.Module):
    """`trunk`, if there is one, and then `layers`. With a memory those stop at the hidden ones: `lstm` and `head`."""

    def __init__(self, shape: Perceptron) -> None:
        super().__init__()
        self._shape, trunk = shape, shape.trunk
        self.trunk = (own_module.made(trunk, 0) if trunk.build else _convolutions(trunk)) if trunk else None
        widths, self.layers = (shape.inputs, *shape.hidden), nn.Sequential()
        for inputs, outputs in zip(widths, shape.hidden, strict=False):
            self.layers.extend([nn.Linear(inputs, outputs), _ACTIVATIONS[shape.activation]()])
        if shape.memory:
            self.lstm = nn.Linear(widths[-1] + shape.memory, 4 * shape.memory)
            self.head = nn.Linear(shape.memory, shape.outputs)
        else:
            self.layers.append(nn.Linear(widths[-1], shape.outputs))

    def features(self, x: Tensor) -> Tensor:
        trunk = self._shape.trunk
        if trunk is None or self.trunk is None:
            return x
        if trunk.build:
            return own_module.call(self.trunk, trunk, x)
        assert trunk.image
        images = x.reshape(x.shape[0], *trunk.input_shape).permute(0, 3, 1, 2) * trunk.image.gain
        features: Tensor = self.trunk(images).permute(0, 2, 3, 1).flatten(1)
        return features

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The outputs, and the next state, which is [batch, 2, width]: the LSTM's output and its cell."""
        y = self.layers(self.features(x))
        if not self._shape.memory:
            return y, None
        output, cell = (y.new_zeros(y.shape[0], 2, self._shape.memory) if state is None else state).unbind(1)
        let_in, keep, new, let_out = self.lstm(torch.cat([y, output], 1)).chunk(4, 1)
        cell = keep.sigmoid() * cell + let_in.sigmoid() * new.tanh()
        output = let_out.sigmoid() * cell.tanh()
        return self.head(output), torch.stack([output, cell], 1)

    def pairs(self, block: Floats) -> Iterator[tuple[Tensor, Tensor]]:
        """Each of its tensors, and the view of a block that stands for it."""
        (dense, tensors), trunk = layout.split(self._shape, torch.from_numpy(block)), self._shape.trunk
        linear = [layer for layer in self.layers if isinstance(layer, nn.Linear)]
        linear += (self.lstm, self.head) if self._shape.memory else ()
        for layer, (matrix, bias) in zip(linear, dense, strict=True):
            yield from ((layer.weight, matrix.T), (layer.bias, bias))
        if trunk and self.trunk is not None:
            views = (view.permute(0, 3, 1, 2) if view.ndim == 4 and not trunk.build else view for view in tensors)
            yield from zip(own_module.float_tensors(self.trunk).values(), views, strict=True)
