"""Observations as a replay stores them: an image as its planes' slots, one-hot parts as numbers, booleans as bits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild.buffers.frames import FrameStore
from hogwild.interfaces import Batch, Floats, Image, Transitions
from hogwild.kernels import packing as kernels
from hogwild.kernels.jit import Ints
from hogwild.tape import Cell


class Packing(NamedTuple):
    whole: int  # The columns of an observation.
    image: Image | None  # With which it begins, if that is stored as planes.
    sizes: Ints  # Of its other parts, as `kernels.packing` has them.
    off: float  # What one-hot parts and booleans have beside 1.

    @property
    def size(self) -> int:
        """The columns that an observation is stored in."""
        return (self.image.channels if self.image else 0) + len(self.sizes)

    @property
    def changes(self) -> bool:
        return bool(self.image or self.size < self.whole)

    def narrow(self, observation: Floats, out: Floats) -> None:
        """Pack all but the image."""
        kernels.narrow(self.sizes, self.image.size if self.image else 0, self.off, observation, out)

    def widen(self, packed: Floats, out: Floats) -> None:
        """Unpack all but the image."""
        kernels.widen(self.sizes, self.image.size if self.image else 0, self.off, packed, out)


class Packer:
    """Stands between a ring's packed rows, and the whole observations that go in and come out."""

    def __init__(
        self, packing: Packing, batch_size: int, envs: int, frames: FrameStore | None = None, as_bytes: bool = False
    ) -> None:
        """With `as_bytes`, observations that are only an image come out as bytes, which only a network can take."""
        self.size, self._packing, self._frames, self._has_rest = packing.size, packing, frames, len(packing.sizes) > 0
        self._packed = np.zeros((2, envs, self.size), np.float32)
        kind = np.uint8 if as_bytes and not self._has_rest else np.float32
        self._whole: list[NDArray[Any]] = list(np.zeros((2, batch_size, packing.whole), kind))

    def pack(self, added: Cell, step: Transitions) -> tuple[Floats, Floats]:
        """Return a batch's observations and next ones, for a ring that has had `added` rows."""
        packed = self._packed
        if len(step.valid) != packed.shape[1]:
            packed = np.zeros((2, len(step.valid), self.size), np.float32)
        if self._frames:
            self._frames.keep(added, step.valid, (step.observation, step.next_observation), packed)
        before, after = packed[0], packed[1]
        if self._has_rest:
            self._packing.narrow(step.observation, before)
            self._packing.narrow(step.next_observation, after)
        return before, after

    def whole(self, batch: Batch) -> Batch:
        """Return the batch with the arrays that `unpack` fills, in place of its packed observations."""
        return batch._replace(observation=self._whole[0], next_observation=self._whole[1])

    def unpack(self, batch: Batch, chosen: Ints) -> None:
        """`chosen` are the rows that the batch was drawn from."""
        for packed, out in zip((batch.observation, batch.next_observation), self._whole, strict=True):
            if self._frames:
                self._frames.fetch(packed, chosen, out)
            if self._has_rest:
                self._packing.widen(packed, out)
