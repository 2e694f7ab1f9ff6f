"""Images for a replay, as planes of bytes, one for each channel. A row has the numbers of its planes' slots."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild.errors import InputError
from hogwild.interfaces import Bools, Floats, Image
from hogwild.kernels.frames import Bytes, bytes_from_planes, from_planes, to_planes
from hogwild.tape import Cell, in_python

_SEARCHES_PER_LAP = 32  # For free slots. Each finds this share of them, so no more than that is touched in vain.
_SPARE_SHARE, _SPARE_BYTES = 1 / 8, 2**26  # The larger of these is room for the frames that begin episodes.


class SlotColumns(NamedTuple):
    """Each of a row's two observations has so many `columns`, and the first `channels` of them are int32 slots."""

    columns: int
    channels: int

    def of(self, rows: Floats) -> NDArray[np.int32]:
        """Return a view, as [rows, 2, channels]."""
        return rows.view(np.int32)[:, : 2 * self.columns].reshape(-1, 2, self.columns)[..., : self.channels]


def pool_shape(image: Image, rings: int, capacity: int, growing: int) -> tuple[int, int]:
    """Return the slots of one ring's pool, and their size. Up to `growing` of its rows are unfinished returns."""
    pixels, usual = image.height * image.width, capacity * image.channels // image.stack
    spare = max(math.ceil(_SPARE_SHARE * usual), _SPARE_BYTES // (rings * pixels))
    most = min(usual + spare, 2 * image.channels * capacity)
    return most + most // _SEARCHES_PER_LAP + 8 * image.channels * growing, pixels


class PlanePool:
    """Hands out the slots that no row of its ring refers to. It keeps no books that a kill could leave wrong."""

    def __init__(self, planes: Bytes, rows: Floats, slots: SlotColumns) -> None:
        self.planes, self.slots, self._rows, self.capacity = planes, slots, rows, len(rows)
        self.free: list[int] = []  # The lowest is last, so that pages that are not needed are never touched.
        self._oldest = 0  # Of the rows that have not been given up.

    def reserve(self, count: int, added: int, also_used: Iterable[int] = ()) -> None:
        """Have at least `count` slots `free`, in the pool of a ring that has had `added` rows."""
        if len(self.free) >= count:
            return
        held = list(also_used)
        while True:
            unused = np.ones(len(self.planes), np.bool_)
            unused[self.slots.of(self._rows[:added])] = unused[held] = False
            free = np.flatnonzero(unused)
            wanted = max(count, max(len(self._rows), len(unused) - len(free)) // _SEARCHES_PER_LAP)
            if len(free) >= wanted:
                self.free = free[:wanted][::-1].tolist()
                return
            self._give_up_oldest(added)

    def _give_up_oldest(self, added: int) -> None:
        """Copies of newer rows take their places, so every row can still be drawn."""
        warnings.warn(
            "The images share fewer frames than a stack would, so the replay holds fewer steps than replay.capacity.",
            stacklevel=1,
        )
        capacity = len(self._rows)
        first = max(0, added - capacity)
        self._oldest = max(self._oldest, first)
        self._oldest += math.ceil((added - 1 - self._oldest) / _SEARCHES_PER_LAP)
        newer = np.linspace(self._oldest, added - 1, self._oldest - first).astype(np.int64)
        self._rows[np.arange(first, self._oldest) % capacity] = self._rows[newer % capacity]


class FrameStore:
    """Keeps the images of a ring's rows.

    A plane that equals one of the observation before it gets that one's slot. So nothing is assumed of how frames are
    stacked, or of where episodes end, and every observation comes back as it was given.
    """

    def __init__(self, pool: PlanePool, envs: int, batch_size: int, all_planes: Bytes | None = None) -> None:
        """`all_planes` are every ring's, if batches are drawn from all of them."""
        channels, pixels = pool.slots.channels, pool.planes.shape[1]
        self._pool, self._readable = pool, pool.planes if all_planes is None else all_planes.reshape(-1, pixels)
        self._latest: list[dict[bytes, int]] = [{} for _ in range(envs)]
        self._planes = np.zeros((channels, pixels), np.uint8)
        self._batch = np.zeros((batch_size, channels, pixels), np.uint8)

    @in_python
    def keep(self, added: Cell, valid: Bools, observations: tuple[Floats, Floats], out: Floats) -> None:
        """Keep the valid environments' two images, and write their slots at the start of out[2, environments]."""
        slots, channels, envs = out.view(np.int32), len(self._planes), np.flatnonzero(valid).tolist()
        in_use = (slot for each in self._latest for slot in each.values())
        self._pool.reserve(2 * channels * len(envs), int(added), in_use)
        for env in envs:
            for side, observation in enumerate(observations):
                slots[side, env, :channels] = self._split(observation[env], env)

    def _split(self, observation: Floats, env: int) -> list[int]:
        if not to_planes(observation, self._planes):
            raise InputError("An observation has numbers that are not bytes, though its space's dtype says they are.")
        known, latest, slots = self._latest[env], {}, []
        for plane in self._planes:
            if (slot := known.get(content := plane.tobytes())) is None:
                slot = known[content] = self._pool.free.pop()
                self._pool.planes[slot] = plane
            latest[content] = slot
            slots.append(slot)
        self._latest[env] = latest
        return slots

    @in_python
    def fetch(self, packed: Floats, chosen: NDArray[np.int64], out: NDArray[np.float32 | np.uint8]) -> None:
        """Write the images at the start of `out`. The `chosen` rows say which ring each is from, among several."""
        places = packed.view(np.int32)[:, : len(self._planes)]
        if self._readable is not self._pool.planes:
            places = places + len(self._pool.planes) * (chosen[:, None] // self._pool.capacity)
        self._readable.take(places, axis=0, out=self._batch, mode="clip")
        (bytes_from_planes if out.dtype == np.uint8 else from_planes)(self._batch, out)
