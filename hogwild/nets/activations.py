"""The memory that a network's passes take, in float32 numbers for each row of a batch."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from hogwild.layers import LSTM, Dense, Layer, LayerNorm, NetworkSpec, OwnModule, Streams

# How many times its outputs a layer takes: in a forward pass alone, and on each back end with the backward pass.
_FORWARD = {LSTM: 8, Streams: 2}
_COMPILED = {LSTM: 14, Streams: 3}
_TORCH = {Dense: 2, LSTM: 11, Streams: 2}
_OF_INPUTS = {LayerNorm: 0, Streams: 3}  # The same of its inputs, for a compiled layer's gradient and any copies.


def _width(layer: Layer) -> int:
    return layer.extractor.kept if isinstance(layer, OwnModule) else layer.outputs


def forward(spec: NetworkSpec, backend: str) -> int:
    """Return what a pass with no gradient takes. Torch lets go of each layer's outputs after the next layer."""
    widths = [_width(layer) * _FORWARD.get(type(layer), 1) for layer in spec.layers]
    return 2 * max(widths) if backend == "torch" else sum(widths) + _inputs(spec, backend)


def kept(spec: NetworkSpec, backend: str) -> int:
    """Return what a network that learns holds from one update to the next."""
    if backend == "torch":
        return _inputs(spec, backend) + sum(_width(layer) * _TORCH.get(type(layer), 1) for layer in spec.layers)
    layers = spec.layers
    # Of dense layers in a row, only the first keeps the gradient of its inputs.
    after_another = (b for a, b in itertools.pairwise(layers) if not (isinstance(a, Dense) and isinstance(b, Dense)))
    gradients = sum(
        layer.inputs * _OF_INPUTS.get(type(layer), 1) for layer in after_another if not isinstance(layer, OwnModule)
    )
    return _inputs(spec, backend) + gradients + sum(_width(layer) * _COMPILED.get(type(layer), 1) for layer in layers)


def passing(spec: NetworkSpec, backend: str) -> int:
    """Return what an update takes on top of that. A worker's networks take turns, so only the largest counts."""
    if backend == "torch":  # The last pass is still held while the next is made, and then come the gradients.
        return max(3 * kept(spec, backend) // 2, 2 * max(map(_width, spec.layers)))
    return sum(sorted(_inside_calls(spec))[-2:])


def of_targets(specs: Sequence[NetworkSpec], backend: str) -> tuple[int, int]:
    """Return what networks that do not learn hold, and what they take in turns."""
    if backend == "torch":
        return 0, 0
    shared = [sum(_inside_calls(spec)) + _inputs(spec, backend) for spec in specs]
    return sum(forward(spec, backend) for spec in specs) - sum(shared), max(shared, default=0)


def _inside_calls(spec: NetworkSpec) -> list[int]:
    """Dense layers in a row are one compiled call. Return the widths between them."""
    return [a.outputs for a, b in itertools.pairwise(spec.layers) if isinstance(a, Dense) and isinstance(b, Dense)]


def _inputs(spec: NetworkSpec, backend: str) -> int:
    """Return the size of the copy of its inputs that a pass makes, if it makes one."""
    if spec.trunk:
        return spec.trunk.inputs if backend == "torch" else 0
    return spec.inputs if spec.standardized else 0
