"""A run's replays on disk, beside its checkpoints.

Each ring is a series of small files. A save writes only the rows that are new, and removes the files whose rows have
left the ring. A state names just the sitting in which the series begin, so every state can go on with them, and a file
that is lost or damaged costs only its own rows.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hogwild.buffers.storage import FIRST, PRIORITIES, SAVED, SINCE, Piece, StoredRing, rows_in
from hogwild.runs import tensor_files
from hogwild.runs.folder import RunFolder
from hogwild.runs.tensor_files import Arrays, Damaged

Replays = Mapping[str, Sequence[StoredRing]]
_FILE_BYTES = 2**23  # A ring's newest file is written again at each save, until it has about so many.
_ROUNDS = 8  # In which rows are dealt to another number of rings, so that each gets old ones and new ones.


class _File(NamedTuple):
    """They sort from the oldest to the newest."""

    sitting: int
    number: int
    rank: int
    replay: str

    def path(self, folder: RunFolder) -> Path:
        return folder.replay / f"{self.replay}-{self.rank}-{self.sitting}-{self.number}.safetensors"


class _Source(NamedTuple):
    """A piece that has yet to be read."""

    rows: int
    read: Callable[[], Piece]
    has_priorities: bool = False  # Of its rows, and of the ring's earlier ones.


def _files(folder: RunFolder) -> list[_File]:
    names = (re.fullmatch(r"(\w+)-(\d+)-(\d+)-(\d+)", path.stem) for path in folder.replay.glob("*.safetensors"))
    return sorted(_File(int(name[3]), int(name[4]), int(name[2]), name[1]) for name in names if name)


def _source(path: Path) -> _Source:
    def read() -> Piece:
        try:
            return tensor_files.read(path)[0]
        except Damaged as error:
            warnings.warn(f"{error}. The run goes on without that part of its replay.", stacklevel=1)
            return {}

    try:
        about = tensor_files.read_header(path)
    except Damaged:
        return _Source(0, read)
    return _Source(about["rows"], read, about["priorities"])


def beginnings(replays: Replays) -> Arrays:
    """Return what a state has to hold, for `restore`."""
    return {
        f"arrays/{name}.since": np.array([ring.counts[SINCE] for ring in rings])
        for name, rings in replays.items()
        if any(ring.added for ring in rings)
    }


def remove(folder: RunFolder) -> bool:
    """Return whether there was anything to remove."""
    for file in (files := _files(folder)):
        file.path(folder).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.replay.rmdir()
    return bool(files)


def save(folder: RunFolder, replays: Replays, sitting: int, spare: int, between: Callable[[], None]) -> None:
    """Leave so many `spare` bytes on the disk, if need be by keeping fewer rows. `between` follows each file."""
    if not replays:
        remove(folder)
    try:
        _prune(folder, replays, sitting)
        for name, rings in replays.items():
            for rank, ring in enumerate(rings):
                for number, piece in _unsaved(ring):
                    _write(folder, _File(sitting, number, rank, name), piece, spare)
                    between()
        _prune(folder, replays, sitting)
        _make_room(folder, spare)
    except OSError as error:
        warnings.warn(f"The run goes on, but a resume would lack some of its replay. {error}.", stacklevel=1)


def _rows_per_file(ring: StoredRing) -> int:
    return max(1, _FILE_BYTES // ring.row_bytes)


def _unsaved(ring: StoredRing) -> Iterator[tuple[int, Piece]]:
    """Yield the number and the piece of each file that has new rows. It counts as saved once the next is asked for."""
    size, first, end = _rows_per_file(ring), int(ring.counts[FIRST]), ring.added
    while (saved := max(int(ring.counts[SAVED]), end - ring.capacity)) < end:
        number = (saved - first) // size
        last = min(end, first + (number + 1) * size)
        yield number, ring.copy(first + number * size, last) | (ring.priorities(0, end) if last == end else {})
        ring.counts[SAVED] = last


def _write(folder: RunFolder, file: _File, piece: Piece, spare: int) -> None:
    if not _make_room(folder, spare + sum(array.nbytes for array in piece.values())):
        raise OSError(f"There is too little room for {folder.replay}")
    folder.replay.mkdir(exist_ok=True)
    about = {"rows": rows_in(piece), "priorities": PRIORITIES in piece}
    # Waiting for the disk would hold up Ctrl-C, to protect rows that a run can do without.
    tensor_files.write(file.path(folder), piece, about, durable=False)


def _make_room(folder: RunFolder, needed: int) -> bool:
    while shutil.disk_usage(folder.path).free < needed:
        if not (files := _files(folder)):
            return False
        files[0].path(folder).unlink()
        warnings.warn(f"The disk is nearly full, so {folder.replay} keeps only the newest rows.", stacklevel=1)
    return True


def _prune(folder: RunFolder, replays: Replays, sitting: int) -> None:
    """Remove the files that newer ones have replaced, and those of other settings or of a sitting that was undone."""
    newer = collections.Counter[StoredRing]()
    for file in reversed(_files(folder)):
        rings, path = replays.get(file.replay, ()), file.path(folder)
        ring = rings[file.rank] if file.rank < len(rings) else None
        if ring and newer[ring] < ring.capacity and file.sitting >= ring.counts[SINCE]:
            written = ring.counts[FIRST] + file.number * _rows_per_file(ring) < ring.counts[SAVED]
            if file.sitting < sitting or (file.sitting == sitting and written):
                newer[ring] += (rows := _source(path).rows)
                if rows:
                    continue
        path.unlink()
    for partial in folder.replay.glob(".*.safetensors.partial"):
        partial.unlink()


def restore(folder: RunFolder, replays: Replays, state: Arrays, sitting: int) -> None:
    """Fill new rings, for this `sitting`. A state has `beginnings`, or else `pieces` that hold all of its rows."""
    for name, rings in replays.items():
        since = state.get(f"arrays/{name}.since", np.zeros(0))
        series = _in_state(state, name) or [[] for _ in since]
        for file in _files(folder):
            if file.replay == name and file.rank < len(since) and since[file.rank] <= file.sitting < sitting:
                series[file.rank].append(_source(file.path(folder)))
        fitted = _deal(series, rings)
        if not fitted:
            warnings.warn(f"The run goes on without the saved {name}, which has another layout.", stacklevel=1)
        for rank, ring in enumerate(rings):
            # Otherwise the first save writes them all anew.
            if fitted and len(since) == len(rings):
                ring.counts[[FIRST, SAVED, SINCE]] = ring.added, ring.added, since[rank]
            else:
                ring.counts[SINCE] = sitting


def pieces(name: str, rings: Sequence[Piece]) -> Arrays:
    """Return a piece for each ring, as arrays of a state."""
    return {f"arrays/{name}.{rank}.{part}": rows for rank, piece in enumerate(rings) for part, rows in piece.items()}


def _in_state(state: Arrays, name: str) -> list[list[_Source]]:
    found = collections.defaultdict[str, Piece](dict)
    for key, array in state.items():
        if place := re.fullmatch(rf"arrays/{name}\.(\d+)\.(\w+)", key):
            found[place[1]][place[2]] = array
    return [[_Source(rows_in(piece), functools.partial(dict, piece))] for piece in found.values()]


def _deal(series: Sequence[Sequence[_Source]], rings: Sequence[StoredRing]) -> bool:
    """Give each ring its own newest rows, or share them among another number of rings. Return whether they fit."""
    room = -(-len(rings) * rings[0].capacity // max(1, len(series)))
    for rank, sources in enumerate(series):
        total = sum(source.rows for source in sources)
        owners = np.full(total, -1)
        blocks = np.array_split(owners[max(0, total - room) :], _ROUNDS * len(rings))
        start = sum(ring.added for ring in rings)  # So that the odd rows go round.
        for number, block in enumerate(blocks):
            block[:] = rank if len(series) == len(rings) else (start + number) % len(rings)
        priorities, end = _priorities(sources, total), 0
        for source in sources:
            rows, end = slice(end, end + source.rows), end + source.rows
            if (source.rows and owners[end - 1] < 0) or not (piece := source.read()):
                continue
            if not rings[0].fits(piece):
                return False
            for owner in np.unique(owners[rows][owners[rows] >= 0]):
                rings[owner].append(piece | {PRIORITIES: priorities[rows]}, np.flatnonzero(owners[rows] == owner))
    return True


def _priorities(sources: Sequence[_Source], total: int) -> np.ndarray:
    """Return the newest that were saved for a ring's rows, with 0 where there is none."""
    priorities, end = np.zeros(total), total
    for source in reversed(sources):
        if source.has_priorities and len(saved := source.read().get(PRIORITIES, priorities[:0])[-end:]):
            priorities[end - len(saved) : end] = saved
            break
        end -= source.rows
    return priorities
