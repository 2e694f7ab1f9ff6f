"""Where a replay buffer's rows lie: in its worker's own memory, or if saved or shared, in the arena.

There each worker has a row whose first four bytes count the rows added, and then its ring. A copy takes the count
first, and so never counts a row that it missed.
"""

from __future__ import annotations

import numpy as np

from hogwild.config.settings import Settings
from hogwild.interfaces import Array, Context, Floats


class BufferStorage:
    def __init__(self, memory: Floats) -> None:
        self.rows = memory[1:]
        self._added = memory[0].view(np.int32)

    @classmethod
    def private(cls, capacity: int, width: int) -> BufferStorage:
        return cls(np.zeros((capacity + 1, width), np.float32))

    @property
    def added(self) -> int:
        """Less a whole number of laps of the ring, if it is full."""
        return int(self._added[0])

    def note(self, added: int) -> None:
        self._added[0] = min(added, len(self.rows) + added % len(self.rows))


def _used(rings: Floats) -> Floats:
    """Return the rings without the rows that no worker has filled yet."""
    counts = [storage.added for storage in map(BufferStorage, rings)]
    if max(counts) >= rings.shape[1] - 1:
        return rings
    part = rings[:, : 2 + max(counts)].copy()
    for storage, count in zip(map(BufferStorage, part), counts, strict=True):
        storage.note(count)
    return part


def _deal(saved: Floats, fresh: Floats) -> None:
    """Give each worker its saved rows, oldest first, or share them all out among another number of workers."""
    shares = [np.roll(s.rows[: s.added], -s.added, axis=0) for s in map(BufferStorage, saved)]
    if len(saved) != len(fresh):
        rows = np.concatenate(shares)
        shares = [rows[rank :: len(fresh)] for rank in range(len(fresh))]
    for share, storage in zip(shares, map(BufferStorage, fresh), strict=True):
        kept = share[-len(storage.rows) :]
        storage.rows[: len(kept)] = kept
        storage.note(len(kept))


def declare(settings: Settings, capacity: int, shared: bool = False, **widths: int) -> dict[str, Array]:
    """A storage of each name, for each worker. A `shared` one is in the arena even if checkpoints leave it out."""
    saved, rows = settings.checkpoint.replay, (settings.workers, capacity + 1)
    wanted = widths.items() if saved or shared else ()
    return {name: Array((*rows, width), "float32", saved, _deal, used=_used) for name, width in wanted}


def fetch(settings: Settings, context: Context, name: str, shared: bool = False) -> BufferStorage | None:
    return BufferStorage(context.array(name)[context.rank]) if settings.checkpoint.replay or shared else None
