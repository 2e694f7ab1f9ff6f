"""A block of shared memory, whose pages cost nothing until they are used.

`multiprocessing.RawArray` would write zeros to every page. So this uses the undocumented class beneath it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import shutil
import sys
import tempfile
import weakref
from multiprocessing import heap
from typing import Any

from hogwild.errors import InputError


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
    return libc


def memory_at(address: int, size: int) -> Any:
    return (ctypes.c_uint8 * size).from_address(address)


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

    def copy_on_write(self) -> Any:
        """Return a new view, whose pages are copied only when they are written to."""
        size = self._block.size
        if sys.platform == "win32":
            return mmap.mmap(-1, size, tagname=self._block.name, access=mmap.ACCESS_COPY)
        # Python's own mmap would keep a file open for each view, and a worker may have a thousand.
        address = _libc().mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE, self._block.fd, 0)
        if address == -1:
            raise MemoryError(f"Unable to map {size:,} bytes of data: {os.strerror(ctypes.get_errno())}")
        view = memory_at(address, size)
        weakref.finalize(view, _libc().munmap, address, size).atexit = False
        return view

    def unmap_pages(self) -> None:
        """Stop counting them as this process's memory, until it uses them again. Their contents stay."""
        if sys.platform == "linux":
            self._block.buffer.madvise(mmap.MADV_DONTNEED)

    def release(self) -> None:
        """Give its pages back to the system, although arrays may still point to them. Their contents are lost."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                self._block.buffer.madvise(mmap.MADV_REMOVE)


def _check_room(size: int) -> None:
    """On Linux it is then a file, in /dev/shm or the temporary folder. Writing past the room there kills a process."""
    free = {}
    for place in ("/dev/shm", tempfile.gettempdir()) if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):
            free[place] = shutil.disk_usage(place).free
    if size > max(free.values(), default=size):
        room = " and ".join(f"{place} has {amount / 1e6:,.0f} MB" for place, amount in free.items())
        raise InputError(f"This run shares {size / 1e6:,.0f} MB, but {room}. Point TMPDIR at a folder with room.")
