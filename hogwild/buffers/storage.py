"""Where a replay's rows lie: in the arena, so that they outlive their process, with a ring for each process.

A replay named `replay` is the array `replay.counts`, and one such as `replay.rows` for each of its parts. Rows leave a
ring and enter another in pieces, each of which has all that its rows refer to.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.buffers.frames import PlanePool, SlotColumns
from hogwild.interfaces import Array, Shared
from hogwild.kernels import priority_tree
from hogwild.tape import cell_at

ROWS, PLANES, PRIORITIES = "rows", "planes", "priorities"
# A ring's counts. Its process writes the first two, and whoever saves or restores it the others.
ADDED, OFFERED = 0, 1  # Its rows so far, and those of them that other workers may draw.
FIRST, SAVED = 2, 3  # The rows that it began this sitting of the run with, and those that have been saved.
SINCE = 4  # The sitting in which its saved rows begin.
_LINE = 8
Piece = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Counts(Array):
    """The array that makes a replay known to the runtime."""

    parts: tuple[str, ...] = ()  # The arrays that have a row for each entry.
    slots: SlotColumns | None = None
    prioritized: bool = False


def declare(
    name: str,
    rings: int,
    capacity: int,
    widths: Mapping[str, int],
    dtype: str = "float32",
    images: tuple[SlotColumns, tuple[int, int]] | None = None,
    prioritized: bool = False,
) -> dict[str, Array]:
    """`widths` are those of its parts. `images` says where the rows have slots, and the shape of a ring's pool."""
    shapes = {part: ((capacity, width), dtype) for part, width in widths.items()}
    further: dict[str, Any] = {PLANES: (images[1], "uint8")} if images else {}
    further |= {PRIORITIES: (priority_tree.empty(capacity).shape, "float64")} if prioritized else {}
    counts = Counts(
        (rings, _LINE), "int64", saved=False, parts=(*widths,), slots=images and images[0], prioritized=prioritized
    )
    arrays = {part: Array((rings, *shape), kind, saved=False) for part, (shape, kind) in (shapes | further).items()}
    return {f"{name}.{part}": array for part, array in (arrays | {"counts": counts}).items()}


class Storage:
    """One part of one ring, as the ring's own process writes it."""

    def __init__(self, rows: NDArray[Any], counts: NDArray[np.int64]) -> None:
        self.rows, self.added = rows, cell_at(counts, ADDED)  # A cell. Raise it only once the rows are written.

    @classmethod
    def private(cls, capacity: int, width: int) -> Storage:
        return cls(np.zeros((capacity, width), np.float32), np.zeros(1, np.int64))

    @classmethod
    def of(cls, shared: Shared, name: str, rank: int, part: str = ROWS) -> Storage:
        return cls(shared.array(f"{name}.{part}")[rank], shared.array(f"{name}.counts")[rank])


def rows_in(piece: Piece) -> int:
    return next(len(rows) for part, rows in piece.items() if part not in (PLANES, PRIORITIES))


class StoredRing:
    """All the parts of one ring, as those see it who save and restore it."""

    def __init__(self, shared: Shared, name: str, rank: int, declared: Counts) -> None:
        self.counts = shared.array(f"{name}.counts")[rank]
        self.parts = {part: shared.array(f"{name}.{part}")[rank] for part in declared.parts}
        self.capacity = len(self.parts[declared.parts[0]])
        self._pool = self._leaves = None
        if declared.slots:
            self._pool = PlanePool(shared.array(f"{name}.{PLANES}")[rank], self.parts[ROWS], declared.slots)
        if declared.prioritized:
            tree = shared.array(f"{name}.{PRIORITIES}")[rank]
            self._leaves = tree[len(tree) // 2 :][: self.capacity]

    @property
    def added(self) -> int:
        return int(self.counts[ADDED])

    @functools.cached_property
    def row_bytes(self) -> int:
        """On average, with its planes."""
        arrays = [*self.parts.values(), *([self._pool.planes] if self._pool else [])]
        return sum(array.nbytes for array in arrays) // self.capacity

    def _places(self, first: int, end: int) -> NDArray[np.int64]:
        return np.arange(max(0, first, end - self.capacity), end) % self.capacity

    def copy(self, first: int, end: int) -> Piece:
        """Return the rows with these numbers, less those that the ring's process has written over by now."""
        places = self._places(max(first, self.added - self.capacity), end)
        piece = {part: rows.take(places, axis=0) for part, rows in self.parts.items()}
        whole = np.ones(len(places), np.bool_)
        if pool := self._pool:
            slots = pool.slots.of(piece[ROWS])
            used, numbers = np.unique(slots, return_inverse=True)
            planes = pool.planes.take(used, axis=0)
            whole = (pool.slots.of(self.parts[ROWS])[places, 0] == slots[:, 0]).all(axis=1)
            slots[:] = numbers.reshape(slots.shape)
        whole &= np.arange(end - len(places), end) >= self.added - self.capacity
        piece = piece if whole.all() else {part: rows[whole] for part, rows in piece.items()}
        return piece | {PLANES: planes} if pool else piece

    def priorities(self, first: int, end: int) -> Piece:
        """Return those of the rows with these numbers, if it has any."""
        return {} if self._leaves is None else {PRIORITIES: self._leaves[self._places(first, end)]}

    def fits(self, piece: Piece) -> bool:
        """Whether the piece is of a ring with rows like this one's."""
        wanted = self.parts | ({PLANES: self._pool.planes} if self._pool else {})
        return (PLANES in piece) == (PLANES in wanted) and all(
            part in piece and (piece[part].shape[1:], piece[part].dtype) == (rows.shape[1:], rows.dtype)
            for part, rows in wanted.items()
        )

    def append(self, piece: Piece, chosen: NDArray[np.int64]) -> None:
        """Add the `chosen` rows of a piece, with their priorities if it has one for each row."""
        chosen = chosen[-self.capacity :]
        parts = {part: piece[part].take(chosen, axis=0) for part in self.parts}
        if pool := self._pool:
            slots = pool.slots.of(parts[ROWS])
            used, numbers = np.unique(slots, return_inverse=True)
            if 2 * len(used) > len(pool.planes):
                for half in np.array_split(chosen, 2):
                    self.append(piece, half)
                return
            pool.reserve(len(used), self.added)
            given = np.array([pool.free.pop() for _ in used], np.int64)
            pool.planes[given] = piece[PLANES].take(used, axis=0, mode="clip")
            slots[:] = given[numbers.reshape(slots.shape)]
        places = self._places(self.added, self.added + len(chosen))
        for part, rows in parts.items():
            self.parts[part][places] = rows
        if self._leaves is not None:
            self._leaves[places] = piece[PRIORITIES][chosen] if PRIORITIES in piece else 0
        self.counts[ADDED] += len(chosen)


def stored_rings(arrays: Mapping[str, Array], shared: Shared) -> dict[str, list[StoredRing]]:
    """Return the rings of each replay among a blueprint's arrays."""
    replays = {key.removesuffix(".counts"): array for key, array in arrays.items() if isinstance(array, Counts)}
    return {
        name: [StoredRing(shared, name, rank, declared) for rank in range(len(shared.array(f"{name}.counts")))]
        for name, declared in replays.items()
    }
