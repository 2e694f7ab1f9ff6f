"""Where the torch back end computes: on the flat blocks themselves, or on a GPU's copies of them."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from hogwild.interfaces import Floats
from hogwild.nets.layout import aligned


def host_block(size: int, device: str) -> Floats:
    """Zeros. For a GPU they are page-locked, so that a transfer needs no staging and does not hold up the CPU."""
    return torch.zeros(size, pin_memory=True).numpy() if device == "cuda" else aligned(size)


class InPlace:
    """The tensors are views of the flat blocks, so optimizers and snapshots need not know of torch."""

    def __init__(self, weights: Floats, gradient: Floats) -> None:
        self.weights, self.gradient = torch.from_numpy(weights), torch.from_numpy(gradient)

    def refresh(self) -> None:
        """Bring `weights` up to date."""

    def send(self, purpose: str, array: Floats, as_bytes: bool = False) -> Tensor:
        return torch.from_numpy(array)

    def hand_back(self) -> None:
        """Bring the flat gradient up to date."""


class Mirrored(InPlace):
    """Keeps the bus quiet: weights cross it only when `stamp` has changed, images as bytes, a gradient in one piece.

    Transfers to the device do not wait. Their buffers are safe to reuse, since a pass sends once for each purpose,
    and ends in a transfer from it.
    """

    def __init__(self, weights: Floats, gradient: Floats, device: str, stamp: Callable[[], int]) -> None:
        self._host, self._device, self._stamp = InPlace(weights, gradient), device, stamp
        self.weights, self.gradient = (torch.zeros(len(block), device=device) for block in (weights, gradient))
        self._sent: int | None = None
        self._staging: dict[tuple[str, tuple[int, ...]], Tensor] = {}

    def refresh(self) -> None:
        if (stamp := self._stamp()) != self._sent:
            self._sent = stamp
            self.weights.copy_(self._host.weights, non_blocking=True)

    def send(self, purpose: str, array: Floats, as_bytes: bool = False) -> Tensor:
        if (key := (purpose, array.shape)) not in self._staging:
            dtype = torch.uint8 if as_bytes else torch.float32
            self._staging[key] = torch.empty(array.shape, dtype=dtype, pin_memory=self._device == "cuda")
        staged = self._staging[key].copy_(torch.from_numpy(array))
        return staged.to(self._device, non_blocking=True, copy=True).float()

    def hand_back(self) -> None:
        self._host.gradient.copy_(self.gradient)
