"""Choosing a back end."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Protocol

from hogwild.config.settings import Settings
from hogwild.errors import InputError
from hogwild.interfaces import Differentiable, Floats, NetworkSpec
from hogwild.nets import compiled, layout
from hogwild.nets.compiled_layers import CompiledLSTM
from hogwild.nets.memory import Memory


class Standardizing(Differentiable, Protocol):
    scaling: Floats
    """A row of means and a row of gains for the first inputs. It begins with no columns, and the caller provides it."""


def choose(settings: Settings, specs: Iterable[NetworkSpec]) -> str:
    """Return the back end for a run with these networks. `auto` is the compiled one if that has all their layers."""
    layers = [layer for spec in specs for layer in spec.layers]
    missing = next((layer for layer in layers if not compiled.implements(layer)), None)
    if missing and settings.backend == "compiled":
        raise InputError(f"backend cannot be compiled: {missing.setting} needs torch. Set it to auto.")
    if settings.backend != "auto":
        return settings.backend
    return "torch" if missing or settings.network.needs_torch or settings.device != "cpu" else "compiled"


def make_network(
    backend: str,
    shape: NetworkSpec,
    weights: Floats,
    learns: bool = True,
    device: str = "cpu",
    stamp: Callable[[], int] | None = None,
    rounded: Collection[int] = (),
) -> Standardizing:
    """A network that computes with `weights` itself, or if a `stamp` tells when they change, with a device's copy.

    On the compiled back end, the layers whose numbers are `rounded` learn with bfloat16 products.
    """
    if len(weights) != layout.size(shape):
        raise ValueError(f"{shape} has {layout.size(shape)} weights, not {len(weights)}.")
    network: Standardizing
    lstm: Any
    if backend == "torch":
        from hogwild.nets.autograd import AutogradNetwork  # Importing torch takes seconds.

        network = lstm = AutogradNetwork(shape, weights, learns, device, stamp)
    else:
        network = made = compiled.CompiledNetwork(shape, weights, learns, rounded)
        lstm = next((layer for layer in made.layers if isinstance(layer, CompiledLSTM)), None)
    return Memory(network, lstm, shape.lstm_size) if shape.lstm_size else network


def private_block(size: int, device: str) -> Floats:
    if device == "cpu":
        return layout.aligned(size)
    from hogwild.nets.placement import host_block

    return host_block(size, device)


def check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    if not torch.cuda.is_available():
        reason = "finds none" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"device=cuda needs an NVIDIA GPU, but torch {torch.__version__} {reason}. Use --device cpu.")


@contextlib.contextmanager
def one_thread(backend: str) -> Iterator[None]:
    """Keep the back end to one thread, and on a GPU to sums in a fixed order. Then restore the caller's settings."""
    if backend != "torch":
        yield
        return
    import torch

    threads, repeatable = torch.get_num_threads(), torch.backends.cudnn.deterministic
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.deterministic = repeatable
