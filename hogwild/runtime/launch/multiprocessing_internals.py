"""Every use of an undocumented part of `multiprocessing` for starting processes: a fork server of hogwild's own.

The standard server is the caller's. Its children would inherit hogwild's blocked signals and thread limits.
"""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import connection, util
from typing import Any

from hogwild.config.variables import exported

NEWEST_PYTHON = (3, 14)  # That this file has been tested on. A later one spawns, which is slower to start.
HAS_SERVER = "forkserver" in multiprocessing.get_all_start_methods() and sys.version_info[:2] <= NEWEST_PYTHON
FOLDER_VARIABLE = "HOGWILD_SERVER_FOLDER"  # It tells the server where its socket lies.
_LONGEST_FOLDER = 75  # Bytes. A socket's whole path may have about 100.
# It gets the Python program that a new interpreter would run and the descriptors to keep, and returns a process id.
Spawner = Callable[[str, Sequence[int]], int]


@contextlib.contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, usual)


def start_resource_tracker() -> None:
    """Starting it unblocks the signals, so call this before blocking them."""
    if os.name == "posix":
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()


@contextlib.contextmanager
def start_method_kept() -> Iterator[None]:
    """Starting any process fixes the default start method, after which the caller could no longer set one."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(chosen, force=True)


def remove_server_folder() -> None:
    """The server calls this as it exits, since a launcher that was killed could not."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        shutil.rmtree(folder, ignore_errors=True)


class _ForkServer:
    def __init__(self) -> None:
        self._forget()
        if HAS_SERVER:
            os.register_at_fork(after_in_child=self._forget)  # A copy of this process is not the server's parent.
            atexit.register(self._remove_folder)

    def _forget(self) -> None:
        self._server: Any = None
        self._folder: str | None = None

    def _remove_folder(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _new_address(self, family: str) -> str:
        self._remove_folder()
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        self._folder = os.environ[FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="hogwild-", dir=None if short else "/tmp")
        return os.path.join(self._folder, "socket")

    @contextlib.contextmanager
    def serving(self, preload: str, spawner: Spawner | None = None) -> Iterator[None]:
        """Start the server unless it is running, and have the start method `forkserver` use it meanwhile."""
        from multiprocessing import forkserver

        usual = util.spawnv_passfds

        def spawn(executable: bytes, arguments: Sequence[str], kept: Sequence[int]) -> int:
            util.spawnv_passfds, connection.arbitrary_address = usual, address  # type: ignore[attr-defined]
            return (
                spawner(arguments[arguments.index("-c") + 1], kept) if spawner else usual(executable, arguments, kept)
            )

        address = connection.arbitrary_address  # type: ignore[attr-defined]
        server = self._server = self._server or forkserver.ForkServer()
        server.set_forkserver_preload([preload])
        with (
            exported({FOLDER_VARIABLE: ""}),
            _replaced(connection, "arbitrary_address", self._new_address),
            _replaced(util, "spawnv_passfds", spawn),
        ):
            server.ensure_running()
        with _replaced(forkserver, "connect_to_new_process", server.connect_to_new_process):
            yield


serving = _ForkServer().serving
