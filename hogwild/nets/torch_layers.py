"""Each kind of layer on torch. A layer computes with views of a flat block, and writes into views of its gradient."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from hogwild.interfaces import Floats
from hogwild.kernels.layer_norm import EPSILON
from hogwild.layers import LSTM, Convolution, Dense, Layer, LayerNorm, OwnModule, Streams
from hogwild.nets import own_module
from hogwild.nets.placement import InPlace

_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, None: None}


def as_array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy()


class TorchLayer:
    """A layer whose gradient autograd finds, with respect to each of its tensors that is not frozen."""

    def __init__(self, tensors: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        self._tensors = tensors
        self._gradients = [view for tensor, view in zip(tensors, gradients, strict=True) if tensor.requires_grad]
        # What the loss has to be differentiated with respect to, after a `forward`.
        self.variables = [tensor for tensor in tensors if tensor.requires_grad]

    def infer(self, x: Tensor) -> Tensor:
        """Compute the outputs for acting, and leave the last `forward` as it was."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.infer(x)

    def store_gradient(self, found: Iterator[Tensor | None]) -> None:
        """Take the gradient for each of `variables` from `found`, and fill the layer's part of the flat gradient."""
        for view in self._gradients:
            part = next(found)
            if part is None:
                view.zero_()
            else:
                view.copy_(part)


def _leaves(views: Sequence[Tensor]) -> list[Tensor]:
    return [view.detach().requires_grad_() for view in views]


class TorchDense(TorchLayer):
    """Nearly all the weights are these layers'. Autograd would put their gradients in new memory, to be copied.

    So it is asked only for the gradient of the sums, from which the layer writes its own in place.
    """

    def __init__(self, layer: Dense, weights: Sequence[Tensor], gradients: Sequence[Tensor], place: InPlace) -> None:
        self._matrix, self._bias = weights
        self._matrix_gradient, self._bias_gradient = gradients
        self._activation = _ACTIVATIONS[layer.activation]

    def infer(self, x: Tensor) -> Tensor:
        sums = torch.addmm(self._bias, x, self._matrix)
        return self._activation(sums) if self._activation else sums

    def forward(self, x: Tensor) -> Tensor:
        sums = torch.addmm(self._bias, x, self._matrix).requires_grad_()
        self._x = x
        self.variables = [sums]
        return self._activation(sums) if self._activation else sums

    def store_gradient(self, found: Iterator[Tensor | None]) -> None:
        delta = next(found)
        assert delta is not None
        torch.mm(self._x.detach().T, delta, out=self._matrix_gradient)
        torch.sum(delta, 0, out=self._bias_gradient)


class TorchConvolution(TorchLayer):
    def __init__(
        self, layer: Convolution, weights: Sequence[Tensor], gradients: Sequence[Tensor], place: InPlace
    ) -> None:
        super().__init__(_leaves(weights), gradients)
        self._layer = layer

    def infer(self, x: Tensor) -> Tensor:
        layer = self._layer
        kernel, bias = self._tensors
        scaled = kernel if layer.gain == 1 else kernel * layer.gain  # Far fewer numbers to scale than the images have.
        # Channels come last in memory throughout, so none of these permutations moves anything.
        images = x.reshape(-1, *layer.input_shape).permute(0, 3, 1, 2)
        y = torch.conv2d(images, scaled.permute(0, 3, 1, 2), bias, layer.stride)
        return (y.relu_() if layer.activation else y).permute(0, 2, 3, 1).flatten(1)


class TorchLayerNorm(TorchLayer):
    def __init__(
        self, layer: LayerNorm, weights: Sequence[Tensor], gradients: Sequence[Tensor], place: InPlace
    ) -> None:
        super().__init__(_leaves(weights), gradients)
        self._activation = _ACTIVATIONS[layer.activation]

    def infer(self, x: Tensor) -> Tensor:
        y = torch.nn.functional.layer_norm(x, x.shape[1:], self._tensors[0], self._tensors[1], EPSILON)
        return self._activation(y) if self._activation else y


class TorchStreams(TorchLayer):
    def __init__(self, layer: Streams, weights: Sequence[Tensor], gradients: Sequence[Tensor], place: InPlace) -> None:
        super().__init__(_leaves(weights), gradients)
        self._activation = _ACTIVATIONS[layer.activation]

    def infer(self, x: Tensor) -> Tensor:
        parts = zip(x.chunk(2, 1), self._tensors[::2], self._tensors[1::2], strict=True)
        y = torch.cat([torch.addmm(bias, half, matrix) for half, matrix, bias in parts], 1)
        return self._activation(y) if self._activation else y


class TorchOwnModule(TorchLayer):
    def __init__(
        self, layer: OwnModule, weights: Sequence[Tensor], gradients: Sequence[Tensor], place: InPlace
    ) -> None:
        self._extractor = layer.extractor
        self._module, tensors = own_module.tie(layer.extractor, weights, place.weights.device)
        super().__init__(tensors, gradients)

    def infer(self, x: Tensor) -> Tensor:
        with own_module.without_cudnn(self._module) if x.is_cuda else contextlib.nullcontext():
            return own_module.call(self._module, self._extractor, x)


class TorchLSTM(TorchLayer):
    # The network's `Memory` sets these.
    acting_states: Floats
    first_states: Floats
    kept: Floats

    def __init__(self, layer: LSTM, weights: Sequence[Tensor], gradients: Sequence[Tensor], place: InPlace) -> None:
        super().__init__(_leaves(weights), gradients)
        self._inputs = layer.inputs
        self._place = place

    def infer(self, x: Tensor) -> Tensor:
        output, cell = self._place.send("acting state", self.acting_states).unbind(1)
        output, cell = self._step(self._gates(x), output, cell, self._recurrence())
        self.acting_states[:] = as_array(torch.stack([output, cell], 1))
        return output

    def forward(self, x: Tensor) -> Tensor:
        output, cell = self._place.send("state", self.first_states).unbind(1)
        kept = self._place.send("kept", self.kept[..., None])
        recurrence = self._recurrence()
        outputs = []
        for step, gates in enumerate(self._gates(x).reshape(*self.kept.shape, -1).unbind(1)):
            if not self.kept[:, step].all():
                output = output * kept[:, step]
                cell = cell * kept[:, step]
            output, cell = self._step(gates, output, cell, recurrence)
            outputs.append(output)
        return torch.stack(outputs, 1).flatten(0, 1)

    def _gates(self, x: Tensor) -> Tensor:
        """The input's share of them, which can be found for all the steps at once."""
        matrix, bias = self._tensors
        return torch.addmm(bias, x, matrix[: self._inputs])

    def _recurrence(self) -> Tensor:
        return self._tensors[0][self._inputs :]

    @staticmethod
    def _step(gates: Tensor, output: Tensor, cell: Tensor, recurrence: Tensor) -> tuple[Tensor, Tensor]:
        let_in, keep, new, let_out = torch.addmm(gates, output, recurrence).chunk(4, 1)
        cell = keep.sigmoid() * cell + let_in.sigmoid() * new.tanh()
        return let_out.sigmoid() * cell.tanh(), cell


_KINDS: dict[type, Callable[..., TorchLayer]] = {
    Dense: TorchDense,
    Convolution: TorchConvolution,
    LayerNorm: TorchLayerNorm,
    Streams: TorchStreams,
    LSTM: TorchLSTM,
    OwnModule: TorchOwnModule,
}


def implement(layer: Layer, weights: Sequence[Tensor], gradients: Sequence[Tensor], place: InPlace) -> TorchLayer:
    return _KINDS[type(layer)](layer, weights, gradients, place)
