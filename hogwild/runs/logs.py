"""episodes.csv, episode_info.jsonl, metrics.jsonl and faults.log. A line counts only once its newline is there."""

from __future__ import annotations

import array
import contextlib
import io
import itertools
import json
import math
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic_core

from hogwild.config.layers import lookup
from hogwild.interfaces import Doubles
from hogwild.runs import episode_info
from hogwild.runs.folder import RunFolder, replacing, storing

STALENESS_BINS = 1024  # The last of them stands for that staleness or more.
_LONGEST_ROW, _LONGEST_LINE = 128, 65_536  # Bytes, in episodes.csv and in metrics.jsonl.
_LONGEST_INFO = 16 * episode_info.CELLS
_BLOCK = 2**20  # Bytes that are counted at once.
_STRETCHES, _STRETCH = 100, 100 * _LONGEST_ROW  # Of a sample of episodes.csv, and the bytes of each.
_MOST_OUT_OF_ORDER = 2000  # Lines. Workers race, so a log is only nearly in the order of its steps.
_ROW = re.compile(rb"\d[^,\0]*(,[^,\0]+){4}\n")


class Episode(NamedTuple):
    seconds: float
    env_steps: int
    worker: int
    score: float
    length: int


class Tally(NamedTuple):
    """The rows in the first `size` bytes of episodes.csv, and a checksum of the last few of those bytes."""

    size: int
    rows: int
    checksum: int


_HEADER = ",".join(Episode._fields) + "\n"


def append(path: Path, text: str | bytes) -> None:
    # One write of whole lines, so that a reader does not meet half of one.
    with storing(path), path.open("ab", buffering=0) as file:
        size, content = file.tell(), text.encode() if isinstance(text, str) else text
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            file.truncate(size)
            raise


def _tail(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read()


def _last_lines(path: Path, size: int) -> list[bytes]:
    """Return the lines in the last so many bytes, without one whose beginning may lie before them."""
    lines = _tail(path, size).splitlines()
    return lines[1:] if path.stat().st_size > size else lines


def start(folder: RunFolder) -> None:
    """Make the logs ready to append to: with a header if new, and without a line that a crash cut short."""
    optional = [(folder.episode_info, "")] if folder.episode_info.exists() else []
    for path, header in ((folder.episodes, _HEADER), (folder.metrics, ""), *optional):
        append(path, "")
        if torn := len(_tail(path, _LONGEST_LINE).rpartition(b"\n")[2]):
            os.truncate(path, path.stat().st_size - torn)
        if not path.stat().st_size:
            append(path, header)


def episode_rows(table: Doubles) -> list[str]:
    rows = table[:, : len(Episode._fields)].tolist()
    return [f"{t:.6f},{int(n)},{int(worker)},{score!r},{int(length)}\n" for t, n, worker, score, length in rows]


def info_entries(table: Doubles) -> list[dict[str, Any]]:
    """Return a line of episode_info.jsonl for each record that has numbers. Its first keys match its row's."""
    cells = table[:, len(Episode._fields) :]
    return [
        {
            "seconds": float(f"{table[row, 0]:.6f}"),
            "env_steps": int(table[row, 1]),
            "worker": int(table[row, 2]),
            "info": episode_info.unpack(cells[row]),
        }
        for row in np.flatnonzero(cells[:, :1]).tolist()
    ]


def recent_infos(folder: RunFolder, count: int) -> list[episode_info.Numbers]:
    """Return the numbers of each of the last episodes, which for some may be none."""
    if not folder.episode_info.exists():
        return []
    known = {(entry["seconds"], entry["worker"]): entry["info"] for entry in last_infos(folder, 2 * count)}
    return [known.get((each.seconds, each.worker), {}) for each in map(parse_episode, last_episodes(folder, count))]


def append_infos(folder: RunFolder, entries: list[dict[str, Any]]) -> None:
    if entries:
        append(folder.episode_info, "".join(f"{json.dumps(entry)}\n" for entry in entries))


def last_infos(folder: RunFolder, count: int) -> list[dict[str, Any]]:
    if not folder.episode_info.exists():
        return []
    lines = _last_lines(folder.episode_info, (count + 1) * _LONGEST_INFO)
    return [json.loads(line) for line in lines[-count:] if line.endswith(b"}}")]


def append_episodes(folder: RunFolder, table: Doubles) -> None:
    append(folder.episodes, "".join(episode_rows(table)))


def append_metrics(folder: RunFolder, metrics: Mapping[str, Any]) -> None:
    append(folder.metrics, json.dumps(metrics, allow_nan=False) + "\n")


def append_fault(folder: RunFolder, text: str) -> None:
    append(folder.faults, text + "\n")


def last_episodes(folder: RunFolder, count: int) -> list[str]:
    """The last rows, as text."""
    start(folder)
    return _tail(folder.episodes, (count + 1) * _LONGEST_ROW).decode().splitlines(keepends=True)[1:][-count:]


def _columns(lines: Iterable[bytes]) -> dict[str, Doubles]:
    rows = filter(_ROW.fullmatch, lines)
    table = np.zeros((0, len(Episode._fields)))
    if first := next(rows, None):  # NumPy warns of an input with no rows.
        table = np.loadtxt(itertools.chain([first], rows), delimiter=",", comments=None, ndmin=2)
    return dict(zip(Episode._fields, table.T, strict=True))


def read_episodes(folder: RunFolder) -> dict[str, Doubles]:
    """The columns of episodes.csv."""
    with folder.episodes.open("rb") as file:
        return _columns(file)


def sample_episodes(folder: RunFolder) -> dict[str, Doubles]:
    """As `read_episodes`, but of a long log only evenly spaced stretches, with its first and its last."""
    size, lines = folder.episodes.stat().st_size, []
    if size <= _STRETCHES * _STRETCH:
        return read_episodes(folder)
    with folder.episodes.open("rb") as file:
        for start in np.linspace(0, size - 2 * _STRETCH, _STRETCHES - 1, endpoint=False).astype(int).tolist():
            file.seek(start)
            lines += file.read(_STRETCH).splitlines(keepends=True)[1:]
    return _columns(lines + _tail(folder.episodes, 2 * _STRETCH).splitlines(keepends=True)[1:])


def count_episodes(folder: RunFolder, earlier: Tally) -> Tally:
    """Count the rows of episodes.csv. What an `earlier` count covered is not read again, unless it has changed."""

    def checksum(end: int) -> int:
        file.seek(max(0, end - _LONGEST_ROW))
        return zlib.crc32(file.read(min(end, _LONGEST_ROW)))

    with folder.episodes.open("rb") as file:
        size, rows, _ = earlier if earlier.size and checksum(earlier.size) == earlier.checksum else Tally(0, -1, 0)
        file.seek(size)
        while block := file.read(_BLOCK):
            size, rows = size + len(block), rows + block.count(b"\n")
        return Tally(size, max(rows, 0), checksum(size))


def read_metrics(folder: RunFolder) -> list[dict[str, Any]]:
    with folder.metrics.open() as file:
        return [json.loads(line) for line in file if line[-1] == "\n"]


def _parsed_metrics(folder: RunFolder, holding: bytes = b"") -> Iterator[dict[str, Any]]:
    """Yield the lines that hold a text, one at a time. Pydantic's parser is far quicker than `json`."""
    with folder.metrics.open("rb", buffering=_BLOCK) as file:
        yield from (pydantic_core.from_json(line) for line in file if holding in line and line.endswith(b"\n"))


def read_metric_columns(folder: RunFolder, keys: Iterable[str]) -> dict[str, Doubles]:
    """Return each dotted key's value in every line of metrics.jsonl, with NaN where that is no number."""
    columns = {key: array.array("d") for key in keys}
    for line in _parsed_metrics(folder):
        for key, column in columns.items():
            value = lookup(line, key)
            column.append(value if isinstance(value, int | float) else math.nan)
    return {key: np.array(column) for key, column in columns.items()}


def read_snapshots(folder: RunFolder) -> list[dict[str, Any]]:
    """Return the screened snapshots in metrics.jsonl. Few lines have any, and the others are not parsed."""
    return [each for line in _parsed_metrics(folder, b'"snapshots"') for each in line.get("snapshots", ())]


def last_metrics(folder: RunFolder) -> list[dict[str, Any]]:
    """Return the last few dozen lines."""
    return [json.loads(line) for line in _last_lines(folder.metrics, _LONGEST_LINE)]


def read_nodes(folder: RunFolder) -> list[dict[str, Any]]:
    """The entries of nodes.json, which only a run on a cluster has."""
    with contextlib.suppress(OSError, ValueError):
        return list(json.loads(folder.nodes.read_text("utf-8")))
    return []


class Follower:
    """Reads the whole lines that a log gains from now on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read = self._size()

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def more(self) -> list[str]:
        """Up to a few thousand of them."""
        if self._size() <= self._read:
            return []
        with self._path.open("rb") as file:
            file.seek(self._read)
            lines = [line for line in file.readlines(_LONGEST_LINE) if line.endswith(b"\n")]
        self._read += sum(map(len, lines))
        return [line.decode() for line in lines]


def parse_episode(line: str) -> Episode:
    seconds, steps, worker, score, length = line.split(",")
    return Episode(float(seconds), int(steps), int(worker), float(score), int(length))


def _lines_backwards(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        end, begun = file.seek(0, os.SEEK_END), b""
        while end:
            start = file.seek(max(0, end - _LONGEST_LINE))
            lines = io.BytesIO(file.read(end - start) + begun).readlines()
            end, begun = start, lines[0] if start else b""
            yield from reversed(lines[1:] if start else lines)


def _replace_end(path: Path, size: int, end: bytes) -> None:
    """Put `end` in place of the last so many bytes, in one step that no kill can cut in two."""
    kept = path.stat().st_size - size
    if not end:
        return os.truncate(path, kept)
    with storing(path), replacing(path) as new, path.open("rb") as old:
        shutil.copyfileobj(old, new)
        new.truncate(new.seek(kept))
        new.write(end)


def _undo(path: Path, steps: int, steps_of: Callable[[bytes], int]) -> int:
    """Move a log's lines after so many steps to the end of its .undone file, and return how many they were."""
    moved: list[bytes] = []
    among: list[bytes] = []  # The lines that stay, although one that moves is before them.
    before: list[bytes] = []
    for line in _lines_backwards(path):
        try:
            stays = line == _HEADER.encode() or steps_of(line) <= steps
        except (ValueError, LookupError, TypeError):  # What a power cut can leave.
            stays = False
        if stays:
            before.append(line)
        else:
            moved.append(line)
            among, before = among + before, []
        if len(before) > _MOST_OUT_OF_ORDER:
            break
    if moved:
        append(path.with_name(f"{path.name}.undone"), b"".join(reversed(moved)))
        _replace_end(path, sum(map(len, moved + among)), b"".join(reversed(among)))
    return len(moved)


def rewind(folder: RunFolder, steps: int) -> int:
    """Move the lines after so many steps into files ending in .undone. Returns how many episodes it moved."""
    start(folder)
    for path in filter(Path.exists, (folder.metrics, folder.episode_info)):
        _undo(path, steps, lambda line: json.loads(line)["env_steps"])
    return _undo(folder.episodes, steps, lambda line: int([float(cell) for cell in line.split(b",")][-4]))
