"""A block of shared memory, whose pages cost nothing until they are used.

`multiprocessing.RawArray` would write zeros to every page. So this uses the undocumented class beneath it.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import sys
import tempfile
import weakref
from multiprocessing import heap

from hogwild.errors import InputError


class SharedBytes:
    """It begins as zeros, has no name in the file system, and can be passed to a process as that is started."""

    def __init__(self, size: int) -> None:
        try:  # This is in no file system, so the size of /dev/shm does not limit it.
            descriptor = os.memfd_create("hogwild")
        except (AttributeError, OSError):
            _check_room(size)
            self._block = heap.Arena(size)
        else:
            weakref.finalize(self, os.close, descriptor)
            os.ftruncate(descriptor, size)
            self._block = heap.Arena(size, descriptor)

    @property
    def view(self) -> memoryview:
        return memoryview(self._block.buffer)

    def unmap_pages(self) -> None:
        """Stop counting them as this process's memory, until it uses them again. Their contents stay."""
        if sys.platform == "linux":
            self._block.buffer.madvise(mmap.MADV_DONTNEED)


def _check_room(size: int) -> None:
    """On Linux it is then a file, in /dev/shm or the temporary folder. Writing past the room there kills a process."""
    free = {}
    for place in ("/dev/shm", tempfile.gettempdir()) if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):
            free[place] = shutil.disk_usage(place).free
    if size > max(free.values(), default=size):
        room = " and ".join(f"{place} has {amount / 1e6:,.0f} MB" for place, amount in free.items())
        raise InputError(f"This run shares {size / 1e6:,.0f} MB, but {room}. Point TMPDIR at a folder with room.")
