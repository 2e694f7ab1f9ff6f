"""Making the fork server a copy of the launcher, so that it need not import everything a second time.

That is safe only in a process that holds nothing but hogwild: no thread, no torch and none of the user's code.
"""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence

from hogwild.config import imports
from hogwild.config.variables import ONE_THREAD, exported
from hogwild.runtime.launch.multiprocessing_internals import remove_server_folder

_claimed = False
is_copy = False


@contextlib.contextmanager
def claimed(load: Callable[[], object]) -> Iterator[None]:
    """For the command line, whose process is its own. If NumPy has been loaded, another program is calling it.

    `load` imports what the command needs.
    """
    global _claimed
    _claimed = "numpy" not in sys.modules
    chosen = any(os.environ.get(name, "1") != "1" for name in ONE_THREAD)  # For a serial run, which is this process.
    try:
        with exported(ONE_THREAD if _claimed and not chosen else {}):
            if _claimed:
                gc.disable()  # Loading makes little garbage, and many objects to search for it.
                load()
                gc.freeze()
                gc.enable()
            yield
    finally:
        _claimed = False


def is_safe() -> bool:
    plain = _claimed and sys.platform == "linux" and "torch" not in sys.modules and not imports.imported
    return plain and len(os.listdir("/proc/self/task")) == 1


def run_in_a_copy(program: str, kept: Sequence[int]) -> int:
    """Run the server's program in a copy of this process, with only the `kept` descriptors. Returns its id."""
    global is_copy
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # It may be closed.
            stream.flush()
    if pid := os.fork():
        return pid
    is_copy = True
    try:
        _let_go_of_files(kept)
        exec(program, {})
    except Exception:
        traceback.print_exc()
    finally:
        remove_server_folder()
        os._exit(0)  # Never back into the launcher's code.


def _let_go_of_files(kept: Sequence[int]) -> None:
    """Above all the run folder's lock. Their numbers stay taken, since objects here still believe them theirs."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, nothing, *kept}:
        os.dup2(nothing, descriptor, inheritable=False)
