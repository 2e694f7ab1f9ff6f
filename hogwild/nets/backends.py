"""Choosing a back end."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from hogwild.interfaces import Differentiable, Floats, Perceptron
from hogwild.nets import layout
from hogwild.nets.compiled import CompiledNetwork


def make_network(backend: str, shape: Perceptron, weights: Floats) -> Differentiable:
    """A network that computes with `weights` itself, not with a copy."""
    if len(weights) != layout.size(shape):
        raise ValueError(f"{shape} has {layout.size(shape)} weights, not {len(weights)}.")
    if backend == "torch":
        from hogwild.nets.autograd import AutogradNetwork  # Importing torch takes seconds.

        return AutogradNetwork(shape, weights)
    return CompiledNetwork(shape, weights)


@contextlib.contextmanager
def one_thread(backend: str) -> Iterator[None]:
    """Keep the back end to one thread, then restore the caller's own setting."""
    if backend != "torch":
        yield
        return
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
