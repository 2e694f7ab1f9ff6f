"""Images for a replay buffer, as bytes: with each frame kept once, or for a buffer in the arena, in its rows."""

from __future__ import annotations

import itertools
import math

import numpy as np

from hogwild.errors import InputError
from hogwild.interfaces import Batch, Floats, Image, Transitions
from hogwild.kernels.frames import Bytes, bytes_from_planes, from_planes, to_planes

Planes = tuple[bytearray, ...]
MOST_ROWS = 2**24  # That a float32 can number.
_PLANE_OVERHEAD, _TUPLE_OVERHEAD = 96, 64  # Bytes, of Python and of the allocator.
# Planes are allocated together. One at a time, they would fall between torch's passing tensors and strand a tenth more.
_AT_ONCE = 64


def transition_bytes(image: Image) -> int:
    """What a transition adds, if it brings one new frame."""
    planes = image.channels // image.stack
    return planes * (image.height * image.width + _PLANE_OVERHEAD) + 8 * image.channels + _TUPLE_OVERHEAD


def _to_bytes(observation: Floats, planes: Bytes) -> None:
    if not to_planes(observation, planes):
        raise InputError("An observation has numbers that are not bytes, though its space's dtype says they are.")


def packed_size(image: Image, rest: int) -> int:
    """Return the columns that `PackedImages` needs for an observation."""
    return math.ceil(image.size / 4) + rest


class PackedImages:
    """Has the methods of `FrameStore`, but its ticket is the image itself, with four bytes in each column.

    So a row refers to nothing else, and checkpoints and other workers can read it.
    """

    def __init__(self, image: Image, rest: int, batch_size: int, envs: int, as_bytes: bool = False) -> None:
        self.ticket_size, self._size, self._words = packed_size(image, rest), image.size, packed_size(image, 0)
        self._tickets = np.zeros((2, envs, self.ticket_size), np.float32)
        self._batch = np.zeros((2, batch_size, image.size + rest), np.uint8 if as_bytes and not rest else np.float32)

    def keep_all(self, added: int, step: Transitions) -> Floats:
        for env in np.flatnonzero(step.valid).tolist():
            both = step.observation[env], step.next_observation[env]
            for ticket, seen in zip(self._tickets[:, env], both, strict=True):
                _to_bytes(seen, ticket.view(np.uint8)[None, : self._size])
                ticket[self._words :] = seen[self._size :]
        return self._tickets

    def redeem(self, batch: Batch) -> Batch:
        for tickets, out in zip((batch.observation, batch.next_observation), self._batch, strict=True):
            out[:, : self._size] = tickets.view(np.uint8)[:, : self._size]
            out[:, self._size :] = tickets[:, self._words :]
        return batch._replace(observation=self._batch[0], next_observation=self._batch[1])


class FrameStore:
    """Keeps the images of a ring's rows. The ring holds a ticket in place of each: its step's row, and then the rest.

    An observation is a tuple of planes, one for each channel. A plane that equals one of the observation before it is
    that same object, which lives for as long as a row refers to it. So nothing is assumed of how frames are stacked,
    or of where episodes end, and every observation comes back as it was given.
    """

    def __init__(
        self, image: Image, rest: int, capacity: int, batch_size: int, envs: int, as_bytes: bool = False
    ) -> None:
        """`rest` is how many numbers follow the image in an observation: other parts, and any mask.

        With `as_bytes` and no rest, a batch's observations are bytes, which only a network can take in place of floats.
        """
        self.ticket_size, self._size = 1 + rest, image.size
        self._before: list[Planes] = [()] * capacity
        self._after: list[Planes] = [()] * capacity
        self._latest: list[Planes] = [()] * envs
        self._blank: list[bytearray] = []
        self._planes = np.zeros((image.channels, image.height * image.width), np.uint8)
        self._tickets = np.zeros((2, envs, self.ticket_size), np.float32)
        self._batch = np.zeros((2, batch_size, image.size + rest), np.uint8 if as_bytes and not rest else np.float32)
        self._interleave = bytes_from_planes if self._batch.dtype == np.uint8 else from_planes

    def keep(self, row: int, env: int, observation: Floats, next_observation: Floats) -> Floats:
        """Keep one transition's images, and return its two tickets."""
        self._before[row] = self._split(observation, self._latest[env])
        self._after[row] = self._latest[env] = self._split(next_observation, self._before[row])
        tickets = self._tickets[:, env]
        tickets[:, 0] = row
        if self.ticket_size > 1:
            tickets[:, 1:] = observation[self._size :], next_observation[self._size :]
        return tickets

    def keep_all(self, added: int, step: Transitions) -> Floats:
        """Keep a batch's valid rows, for a ring that has had `added`. Returns the tickets as [2, environments]."""
        for count, env in enumerate(np.flatnonzero(step.valid).tolist()):
            self.keep((added + count) % len(self._before), env, step.observation[env], step.next_observation[env])
        return self._tickets

    def _split(self, observation: Floats, known: Planes) -> Planes:
        _to_bytes(observation, self._planes)
        seen = dict(zip(map(bytes, known), known, strict=True))
        planes = map(np.ndarray.tobytes, self._planes)
        return tuple(seen.get(plane) or seen.setdefault(plane, self._stored(plane)) for plane in planes)

    def _stored(self, plane: bytes) -> bytearray:
        self._blank = self._blank or [bytearray(len(plane)) for _ in range(_AT_ONCE)]
        self._blank[-1][:] = plane
        return self._blank.pop()

    def redeem(self, batch: Batch) -> Batch:
        """The batch with images in place of its tickets."""
        both = (self._before, batch.observation), (self._after, batch.next_observation)
        for (kept, tickets), out in zip(both, self._batch, strict=True):
            planes = itertools.chain.from_iterable(map(kept.__getitem__, tickets[:, 0].astype(int).tolist()))
            self._interleave(np.frombuffer(bytearray().join(planes), np.uint8).reshape(-1, *self._planes.shape), out)
            out[:, self._size :] = tickets[:, 1:]
        return batch._replace(observation=self._batch[0], next_observation=self._batch[1])
