"""Copies of an object that share the memory of its large arrays, in any process, until one of them writes."""

from __future__ import annotations

import io
import pickle
import weakref
from collections.abc import Callable, Sequence
from multiprocessing import reduction
from typing import Any

import cloudpickle
import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from hogwild.shared_bytes import SharedBytes, memory_at

LEAST_SHARED = 2**20  # Bytes. Less is not worth an open file.
_LEAST_APART = 1024  # Bytes. A smaller array stays in the pickle.
_ALIGNMENT = 64
_files: weakref.WeakSet[_File] = weakref.WeakSet()


def shared_bytes() -> int:
    """Return the size of all the files that this process holds."""
    return sum(map(len, _files))


class _File:
    """Shared bytes that never change. `multiprocessing` hands the file itself on, and any other pickler its content."""

    def __init__(self, memory: SharedBytes) -> None:
        self.memory = memory
        _files.add(self)

    @classmethod
    def holding(cls, size: int, parts: Sequence[tuple[int, Any]]) -> _File:
        """Each part is an offset and the bytes that go there."""
        file = cls(SharedBytes(size))
        _fill(file.memory.view, parts)
        return file

    def __len__(self) -> int:
        return len(self.memory.view)

    def __reduce__(self) -> tuple[Any, ...]:
        return _File.holding, (len(self), [(0, bytes(self.memory.view))])


reduction.register(_File, lambda file: (_File, (file.memory,)))


def _fill(buffer: Any, parts: Sequence[tuple[int, Any]]) -> None:
    for offset, part in parts:
        np.frombuffer(buffer, np.uint8, len(part), offset)[:] = np.frombuffer(part, np.uint8)


def _laid_out(arrays: Sequence[NDArray[Any]], size: int) -> tuple[int, list[tuple[int, Any]], list[int]]:
    """Return the bytes in all, the parts that follow the first `size`, and the offset of each array's first number.

    Views of the same memory stay so, and take no room of their own.
    """
    spans: list[list[int]] = []  # Each has its offset, and the addresses of its start and its end.
    offsets = [0] * len(arrays)
    for (low, high), number in sorted((byte_bounds(array), number) for number, array in enumerate(arrays)):
        if not spans or low >= spans[-1][2]:
            spans.append([size + (low - size) % _ALIGNMENT, low, high])
        offset, start, end = spans[-1]
        spans[-1][2] = end = max(end, high)
        size, offsets[number] = offset + end - start, offset + arrays[number].ctypes.data - start
    return size, [(offset, memory_at(start, end - start)) for offset, start, end in spans], offsets


class Prototype:
    """An object as it was when this was made. Each `copy` is independent of the others, and of the original."""

    def __init__(self, value: Any, reducer: Callable[[Any], Any] | None = None, portable: bool = False) -> None:
        """`reducer` may pickle a part in its own way, as a pickler's `reducer_override` does.

        Classes are kept as they are, since unpickling a script's class would replace its methods. Only in a `portable`
        one are they pickled too, so that `multiprocessing` can send it.
        """
        arrays: dict[int, tuple[int, NDArray[Any], Any]] = {}  # By id: a number, what is stored, and the original.
        kept: list[Any] = []
        buffers: list[int] = []

        def set_apart(array: NDArray[Any]) -> int:
            if id(array) not in arrays:
                low, high = byte_bounds(array)
                arrays[id(array)] = len(arrays), array.copy("K") if high - low > array.nbytes else array, array
            return arrays[id(array)][0]

        def stays_in_the_pickle(buffer: pickle.PickleBuffer) -> bool:
            if not (is_small := buffer.raw().nbytes < _LEAST_APART):  # Such as a column of Arrow's.
                buffers.append(set_apart(np.frombuffer(buffer.raw(), np.uint8)))
            return is_small

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: Any) -> Any:
                if type(part) in (np.ndarray, np.memmap) and part.nbytes >= _LEAST_APART and not part.dtype.hasobject:
                    return "array", set_apart(part)
                if type(part) is _File or (isinstance(part, type) and not portable):
                    kept.append(part)
                    return "kept", len(kept) - 1
                return None

            def reducer_override(self, part: Any) -> Any:
                own = reducer(part) if reducer else NotImplemented
                return super().reducer_override(part) if own is NotImplemented else own

        Pickler(file := io.BytesIO(), 5, stays_in_the_pickle).dump(value)
        stored = [array for _, array, _ in arrays.values()]
        size, parts, offsets = _laid_out(stored, file.tell())
        parts.append((0, file.getbuffer()))
        self._kept, self._buffers, self._pickle_size = kept, buffers, file.tell()
        self._arrays = [(a.shape, a.dtype, offset, a.strides) for a, offset in zip(stored, offsets, strict=True)]
        self.array_bytes = size - file.tell()
        self._bytes: _File | bytearray = _File.holding(size, parts) if size >= LEAST_SHARED else bytearray(size)
        if isinstance(self._bytes, bytearray):
            _fill(self._bytes, parts)

    def __deepcopy__(self, memo: Any) -> Prototype:
        return self

    def copy(self) -> Any:
        memory = self._bytes.memory.copy_on_write() if isinstance(self._bytes, _File) else self._bytes.copy()
        arrays: list[Any] = [np.ndarray(shape, kind, memory, at, steps) for shape, kind, at, steps in self._arrays]
        file = io.BytesIO(memoryview(memory)[: self._pickle_size])
        unpickler = _Unpickler(file, buffers=[arrays[number].data for number in self._buffers])
        unpickler.parts = {"array": arrays, "kept": self._kept}
        return unpickler.load()


class _Unpickler(pickle.Unpickler):
    parts: dict[str, list[Any]]

    def persistent_load(self, pid: tuple[str, int]) -> Any:
        return self.parts[pid[0]][pid[1]]
