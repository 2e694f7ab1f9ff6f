"""A block of shared memory, whose pages cost nothing until they are used.

`multiprocessing.RawArray` would write zeros to every page. So this uses the undocumented class beneath it.
"""

from __future__ import annotations

from multiprocessing import heap


class SharedBytes:
    """It begins as zeros, has no name in the file system, and can be passed to a process as that is started."""

    def __init__(self, size: int) -> None:
        self._block = heap.Arena(size)

    @property
    def view(self) -> memoryview:
        return memoryview(self._block.buffer)
