"""A safetensors file with JSON and a checksum in its header."""

from __future__ import annotations

import contextlib
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from hogwild.runs.folder import FORMAT, check_format, replacing, storing

Arrays = Mapping[str, NDArray[Any]]
_AT_ONCE = 2**18  # Bytes, few enough to stay in the cache between being copied, summed and written.
_KINDS = {"f": "F", "i": "I", "u": "U", "c": "C"}


class Damaged(Exception):
    pass


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def write(path: Path, arrays: Arrays, about: Mapping[str, Any], durable: bool = True) -> None:
    """It copies only a little at a time, and others may write to the arrays meanwhile."""
    text, tensors, size = json.dumps({**about, "format": FORMAT}), dict[str, Any](), 0
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):  # So each is aligned.
        dtype = "BOOL" if array.dtype == np.bool_ else f"{_KINDS[array.dtype.kind]}{8 * array.itemsize}"
        tensors[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": (size, size + array.nbytes)}
        size += array.nbytes

    def header(checksum: int) -> bytes:
        return json.dumps({"__metadata__": {"hogwild": text, "crc32": str(checksum)}, **tensors}).encode()

    room, checksum = -(-len(header(2**32)) // 8) * 8, zlib.crc32(text.encode())
    with storing(path), replacing(path, durable) as file:
        for name in sorted(arrays):
            file.seek(8 + room + tensors[name]["data_offsets"][0])
            source = _bytes_of(arrays[name])
            for first in range(0, len(source), _AT_ONCE):
                still = source[first : first + _AT_ONCE].tobytes()
                checksum = zlib.crc32(still, checksum)
                file.write(still)
        file.seek(0)
        file.write(room.to_bytes(8, "little") + header(checksum).ljust(room))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads((file.metadata() or {})["hogwild"])
            check_format(about, path)
            yield file, about
    except (OSError, KeyError, TypeError, json.JSONDecodeError, safetensors.SafetensorError) as error:
        raise Damaged(f"{path} is damaged: {error}") from None


def read_header(path: Path) -> dict[str, Any]:
    """It reads no array, and so tests no checksum."""
    with _opened(path) as (_, about):
        return about


def read(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    with _opened(path) as (file, about):
        arrays, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
        checksum = zlib.crc32(metadata["hogwild"].encode())
        for name in sorted(arrays):
            checksum = zlib.crc32(_bytes_of(arrays[name]).data, checksum)
        if metadata["crc32"] != str(checksum):
            raise Damaged(f"{path} is damaged: its checksum is wrong")
    return arrays, about
