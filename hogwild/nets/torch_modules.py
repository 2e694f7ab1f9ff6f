"""Each kind of layer as an ordinary torch module. The torch back end and the exports both compute with these."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import assert_never, cast

import torch
from torch import Tensor, nn

from hogwild.kernels.layer_norm import EPSILON
from hogwild.layers import LSTM, Convolution, Dense, Layer, LayerNorm, NetworkSpec, OwnModule, Streams
from hogwild.nets import layout, own_module

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


class _Convolution(nn.Conv2d):
    def __init__(self, layer: Convolution) -> None:
        super().__init__(layer.input_shape[2], layer.filters, layer.size, layer.stride)
        self._gain = layer.gain

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight if self._gain == 1 else self.weight * self._gain  # It has fewer numbers than the images.
        return torch.conv2d(x, kernel, self.bias, self.stride)


class _LSTM(nn.Linear):
    """Its weights take the input and then the last output to the four gates."""

    def unroll(self, x: Tensor, state: Tensor, kept: Sequence[Tensor | None] = (None,)) -> tuple[Tensor, Tensor]:
        """Return each row's output, and each sequence's last state.

        The rows are a sequence for each state, with a step for each item of `kept`. That item is [sequences, 1], with
        0 where the state is cleared first and otherwise 1, or None if no state is.
        """
        matrix, inputs, (output, cell), outputs = self.weight.T, x.shape[1], state.unbind(1), []
        recurrence, shares = matrix[inputs:], torch.addmm(self.bias, x, matrix[:inputs])  # The input's, for all steps.
        steps = shares.reshape(-1, len(kept), self.out_features).unbind(1) if len(kept) > 1 else [shares]
        for gates, keep in zip(steps, kept, strict=True):
            if keep is not None:
                output, cell = output * keep, cell * keep
            let_in, forget, new, let_out = torch.addmm(gates, output, recurrence).chunk(4, 1)
            cell = forget.sigmoid() * cell + let_in.sigmoid() * new.tanh()
            output = let_out.sigmoid() * cell.tanh()
            outputs.append(output)
        return torch.stack(outputs, 1).flatten(0, 1) if len(kept) > 1 else output, torch.stack([output, cell], 1)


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
            return _Convolution(layer)
        case LayerNorm():
            return (_ImageNorm if in_trunk else nn.LayerNorm)(layer.outputs, EPSILON)
        case Streams():
            return _Streams(_holder(part, in_trunk) for part in layer.parts)
        case LSTM():
            return _LSTM(layer.inputs + layer.outputs, 4 * layer.outputs)
        case OwnModule():
            return own_module.made(layer.extractor, 0)
    assert_never(layer)


def _modules(layer: Layer, in_trunk: bool) -> list[nn.Module]:
    """Return the module that holds the layer's weights, and then any activation."""
    holder = _holder(layer, in_trunk)
    if isinstance(layer, LSTM | OwnModule) or not layer.activation:
        return [holder]
    return [holder, nn.ReLU(inplace=True) if isinstance(layer, Convolution) else _ACTIVATIONS[layer.activation]()]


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
        self.holders = [modules[0] for modules in made]  # Of the weights of each of `spec.layers`.
        in_trunk = [module for modules in made[: len(spec.trunk_layers)] for module in modules]
        after = [module for modules in made[len(spec.trunk_layers) :] for module in modules]
        self.trunk: nn.Module | None = None
        if spec.trunk:
            self.trunk = in_trunk[0] if spec.trunk.build else nn.Sequential(*in_trunk)
        if spec.lstm_size:
            self.layers = nn.Sequential(*after[:-2])
            self.lstm, self.head = cast(_LSTM, after[-2]), after[-1]
        else:
            self.layers = nn.Sequential(*after)

    def features(self, x: Tensor) -> Tensor:
        trunk = self._spec.trunk
        if trunk is None or self.trunk is None:
            return x
        if trunk.build:
            return own_module.call(self.trunk, trunk, x)
        # Channels come last in memory throughout, so neither permutation moves anything.
        images = x[:, : trunk.inputs].reshape(x.shape[0], *trunk.input_shape).permute(0, 3, 1, 2)
        features: Tensor = self.trunk(images).permute(0, 2, 3, 1).flatten(1)
        return torch.cat([features, x[:, trunk.inputs :]], 1) if x.shape[1] > trunk.inputs else features

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The outputs, and the next state, which is [batch, 2, width]: the LSTM's output and its cell."""
        y = self.layers(self.features(x))
        if not self._spec.lstm_size:
            return y, None
        y, state = self.lstm.unroll(y, y.new_zeros(y.shape[0], 2, self._spec.lstm_size) if state is None else state)
        return self.head(y), state

    def pairs(self, block: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each of its tensors, and the view of a flat block that stands for it."""
        views = layout.split(self._spec, block)
        for layer, holder, own in zip(self._spec.layers, self.holders, views, strict=True):
            yield from zip(own_module.float_tensors(holder).values(), _as_torch_has_them(layer, own), strict=True)
