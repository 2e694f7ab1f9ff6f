"""The `Network` that runs on torch's autograd. Its modules compute with views of a flat block."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hogwild import tape
from hogwild.interfaces import Floats
from hogwild.kernels.scaling import standardize
from hogwild.layers import Dense, NetworkSpec
from hogwild.nets import own_module
from hogwild.nets.placement import InPlace, Mirrored, host_block
from hogwild.nets.torch_modules import Layers

_MANY_ROWS, _FEW_OUTPUTS = 256, 16


def _as_array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy()


class _Dense:
    """Stands in for a `Linear`. Those have nearly all the weights, and autograd would put their gradient in new memory.

    So it is asked only for the gradient of the `sums`, from which this writes the weights' in place.
    """

    def __init__(self, linear: nn.Module, gradients: Mapping[Tensor, Tensor], learns: bool) -> None:
        weight, bias = linear.requires_grad_(False).parameters()
        self._matrix, self._bias = weight.T, bias.detach()
        self._matrix_gradient, self._bias_gradient = gradients[weight].T, gradients[bias]
        # BLAS multiplies many rows by a narrow matrix twice as fast if that is stored by columns. It then rounds
        # differently, and a learner's `infer` should agree with its `forward`.
        self._transposes = not learns and len(bias) < _FEW_OUTPUTS

    def infer(self, x: Tensor) -> Tensor:
        by_columns = self._transposes and x.shape[0] >= _MANY_ROWS
        return torch.addmm(self._bias, x, self._matrix.T.contiguous().T if by_columns else self._matrix)

    def forward(self, x: Tensor) -> Tensor:
        sums = torch.addmm(self._bias, x, self._matrix)
        if torch.is_grad_enabled():
            self._x, self.sums = x, sums.requires_grad_()
        return sums

    def store(self, delta: Tensor) -> None:
        torch.mm(self._x.detach().T, delta, out=self._matrix_gradient)
        torch.sum(delta, 0, out=self._bias_gradient)


class AutogradNetwork:
    """With a `stamp`, which changes whenever the weights do, it computes on a copy of them on the `device`."""

    # With an LSTM, the network's `Memory` sets these.
    acting_states: Floats
    first_states: Floats
    kept: Floats

    def __init__(
        self, spec: NetworkSpec, weights: Floats, learns: bool, device: str, stamp: Callable[[], int] | None
    ) -> None:
        self.gradient = host_block(len(weights), device if learns else "cpu")
        place = Mirrored(weights, self.gradient, device, stamp) if stamp else InPlace(weights, self.gradient)
        self._place, self._learns = place, learns
        # The modules draw weights of their own, which are then replaced. A block of one bare number has no matrix.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Initializing zero-element tensors")
            self._layers = layers = Layers(spec).to(place.weights.device)
        for tensor, view in layers.pairs(place.weights):
            tensor.data = view
        views = dict(layers.pairs(place.gradient))
        holders = zip(spec.layers, layers.holders, strict=True)
        dense = {holder: _Dense(holder, views, learns) for layer, holder in holders if isinstance(layer, Dense)}
        self._dense = list(dense.values())
        # What follows the trunk is called without torch's hooks, which would take as long as a small layer does.
        after = [*layers.layers, layers.lstm, layers.head] if spec.lstm_size else list(layers.layers)
        self._learning = [dense.get(module, module).forward for module in after]
        self._acting = [dense[module].infer if module in dense else module.forward for module in after]
        if spec.lstm_size:
            self._acting[-2], self._learning[-2] = self._lstm_step, self._lstm_sequences
        self._gradients = {tensor: view for tensor, view in views.items() if tensor.requires_grad}  # The others'.
        self._seen = spec.trunk.inputs if spec.trunk else 0  # How many of the inputs are the trunk's.
        self._as_bytes = bool(spec.trunk and spec.trunk.image and spec.trunk.image.is_bytes and not spec.standardized)
        self.scaling, self._tail = np.zeros((2, 0), np.float32), spec.tail

    def predict(self, x: Floats) -> Floats:
        y: Floats = self.infer(x[None])[0]
        return y

    def infer(self, x: Floats) -> Floats:
        with torch.no_grad():
            return _as_array(self._pass(x, self._acting)[0])

    def forward(self, x: Floats) -> Floats:
        with torch.set_grad_enabled(self._learns):
            self._y, self._direct = self._pass(x, self._learning)
        return _as_array(self._y)

    def backward(self, dy: Floats) -> None:
        variables = [*(dense.sums for dense in self._dense), *self._gradients]
        found = torch.autograd.grad(self._y, variables, self._place.send("dy", dy), allow_unused=True)
        for dense, delta in zip(self._dense, found, strict=False):
            dense.store(delta)
        for view, part in zip(self._gradients.values(), found[len(self._dense) :], strict=True):
            if part is None:
                view.zero_()
            else:
                view.copy_(part)
        self._place.hand_back()

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        assert self._direct is not None, "the gradient does not pass through a trunk to its inputs"
        dx[:] = _as_array(torch.autograd.grad(self._y, self._direct, self._place.send("dy", dy))[0])[:, -dx.shape[1] :]

    def _lstm_step(self, x: Tensor) -> Tensor:
        y, state = self._layers.lstm.unroll(x, self._place.send("acting state", self.acting_states))
        self.acting_states[:] = _as_array(state)
        return y

    def _lstm_sequences(self, x: Tensor) -> Tensor:
        """The steps at which no episode begins are found on the host, so that a GPU need not be waited for."""
        kept = self._place.send("kept", self.kept[..., None])
        steps = [None if column.all() else kept[:, step] for step, column in enumerate(self.kept.T)]
        return self._layers.lstm.unroll(x, self._place.send("state", self.first_states), steps)[0]

    def _pass(self, x: Floats, after_trunk: Sequence[Callable[[Tensor], Tensor]]) -> tuple[Tensor, Tensor | None]:
        """Return the outputs, and the inputs that went around the trunk."""
        if tape.is_recording():
            raise TypeError("A tape cannot record the torch back end. Call the network from code that is `in_python`.")
        self._place.refresh()
        if self.scaling.size:
            raw, x = np.ascontiguousarray(x, np.float32), np.empty(x.shape, np.float32)
            standardize(self.scaling, self._tail, raw, x)
        rest = x[:, self._seen :]
        values = direct = self._place.send("direct", rest).requires_grad_() if rest.size else None
        if self._seen:
            seen = self._place.send("seen", x[:, : self._seen], self._as_bytes).float()
            with own_module.without_cudnn(self._layers) if seen.is_cuda else contextlib.nullcontext():
                features = self._layers.features(seen)
            values = features if direct is None else torch.cat([features, direct], 1)
        assert values is not None
        for layer in after_trunk:
            values = layer(values)
        return values, direct
