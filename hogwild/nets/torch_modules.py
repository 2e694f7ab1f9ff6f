"""A flat block as ordinary torch layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import assert_never

import torch
from torch import Tensor, nn

from hogwild.interfaces import Floats
from hogwild.kernels.layer_norm import EPSILON
from hogwild.layers import LSTM, Convolution, Dense, Layer, LayerNorm, NetworkSpec, OwnModule, Streams
from hogwild.nets import layout, own_module

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


class _Streams(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([linear(half) for linear, half in zip(self, x.chunk(2, 1), strict=True)], 1)


class _ImageNorm(nn.LayerNorm):
    """Its gains and biases are flat, with channels last."""

    def forward(self, x: Tensor) -> Tensor:
        last = x.permute(0, 2, 3, 1)
        return super().forward(last.flatten(1)).reshape(last.shape).permute(0, 3, 1, 2)


def _holder(layer: Layer, in_trunk: bool) -> nn.Module:
    match layer:
        case Dense():
            return nn.Linear(layer.inputs, layer.outputs)
        case Convolution():
            return nn.Conv2d(layer.input_shape[2], layer.filters, layer.size, layer.stride)
        case LayerNorm():
            return (_ImageNorm if in_trunk else nn.LayerNorm)(layer.outputs, EPSILON)
        case Streams():
            return _Streams(_holder(part, in_trunk) for part in layer.parts)
        case LSTM():
            return nn.Linear(layer.inputs + layer.outputs, 4 * layer.outputs)
        case OwnModule():
            return own_module.made(layer.extractor, 0)
    assert_never(layer)


def _modules(layer: Layer, in_trunk: bool) -> list[nn.Module]:
    """Return the module that holds the layer's weights, and then any activation."""
    holder = _holder(layer, in_trunk)
    if isinstance(layer, LSTM | OwnModule) or not layer.activation:
        return [holder]
    return [holder, _ACTIVATIONS[layer.activation]()]


def _as_torch_has_them(layer: Layer, views: list[Tensor]) -> list[Tensor]:
    match layer:
        case Dense() | Streams() | LSTM():
            return [view.T if view.ndim == 2 else view for view in views]
        case Convolution():
            return [views[0].permute(0, 3, 1, 2), views[1]]
        case LayerNorm() | OwnModule():
            return views
    assert_never(layer)


class Layers(nn.Module):
    """`trunk`, if there is one, and then `layers`. With an LSTM those stop at the hidden ones: `lstm` and `head`.

    These names are the keys of exported files.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self._spec = spec
        made = [_modules(layer, number < len(spec.trunk_layers)) for number, layer in enumerate(spec.layers)]
        self._holders = [modules[0] for modules in made]
        in_trunk = [module for modules in made[: len(spec.trunk_layers)] for module in modules]
        after = [module for modules in made[len(spec.trunk_layers) :] for module in modules]
        self.trunk: nn.Module | None = None
        if spec.trunk:
            self.trunk = in_trunk[0] if spec.trunk.build else nn.Sequential(*in_trunk)
        if spec.lstm_size:
            self.layers = nn.Sequential(*after[:-2])
            self.lstm, self.head = after[-2:]
        else:
            self.layers = nn.Sequential(*after)

    def features(self, x: Tensor) -> Tensor:
        trunk = self._spec.trunk
        if trunk is None or self.trunk is None:
            return x
        if trunk.build:
            return own_module.call(self.trunk, trunk, x)
        assert trunk.image
        images = x[:, : trunk.inputs].reshape(x.shape[0], *trunk.input_shape).permute(0, 3, 1, 2) * trunk.image.gain
        features: Tensor = self.trunk(images).permute(0, 2, 3, 1).flatten(1)
        return torch.cat([features, x[:, trunk.inputs :]], 1) if x.shape[1] > trunk.inputs else features

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The outputs, and the next state, which is [batch, 2, width]: the LSTM's output and its cell."""
        y = self.layers(self.features(x))
        if not self._spec.lstm_size:
            return y, None
        output, cell = (y.new_zeros(y.shape[0], 2, self._spec.lstm_size) if state is None else state).unbind(1)
        let_in, keep, new, let_out = self.lstm(torch.cat([y, output], 1)).chunk(4, 1)
        cell = keep.sigmoid() * cell + let_in.sigmoid() * new.tanh()
        output = let_out.sigmoid() * cell.tanh()
        return self.head(output), torch.stack([output, cell], 1)

    def pairs(self, block: Floats) -> Iterator[tuple[Tensor, Tensor]]:
        """Each of its tensors, and the view of a block that stands for it."""
        views = layout.split(self._spec, torch.from_numpy(block))
        for layer, holder, own in zip(self._spec.layers, self._holders, views, strict=True):
            yield from zip(own_module.float_tensors(holder).values(), _as_torch_has_them(layer, own), strict=True)
