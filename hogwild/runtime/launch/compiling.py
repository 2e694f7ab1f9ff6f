"""Compiling what a run needs before its processes start, with help from the idle cores."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hogwild.envs.making.factory import EnvFactory
from hogwild.envs.simulators import building
from hogwild.kernels import jit
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import machine

_MOST_HELPERS = 3  # Each has to compile the matrix product for itself, so more gain little.
_REPORT_EVERY = 3.0  # Seconds.
# It ends with its input, and so does not outlive a caller that is killed.
_HELPER = """
import os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
sys.path.insert(0, sys.argv[1])
from hogwild.kernels import jit
jit.load_only(sys.argv[2:])
"""


def compile_missing(
    kernels: Sequence[str] | None = None,
    environments: Sequence[EnvFactory] = (),
    quiet: bool = False,
    should_stop: Callable[[], object] = lambda: False,
) -> None:
    """Compile the environments and the modules of kernels that the cache lacks. None stands for all the modules."""
    missing = jit.missing(kernels)
    report = (lambda _: None) if quiet else say
    if missing:
        report("Compiling the kernels. Later runs reuse them." if jit.cache_folder() else "Compiling the kernels.")
    with _helpers(missing):
        for make_env in environments:
            building.prepare(make_env, partial(report, "Compiling the environment."))
        reported = time.monotonic()
        for done, total in jit.load_stepwise(kernels) if missing else ():
            if should_stop():
                return
            if time.monotonic() - reported > _REPORT_EVERY:
                reported = time.monotonic()
                report(f"Compiled {done} of {total} kernels.")


@contextlib.contextmanager
def _helpers(modules: Sequence[str]) -> Iterator[None]:
    """Other processes fill the cache from the last module backwards, and meet the caller, who begins at the first.

    The caller compiles whatever it does not find there, so a helper that fails costs only time.
    """
    count = min(machine.usable_cores() - 1, _MOST_HELPERS, len(modules)) if jit.cache_folder() else 0
    streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = sys.executable, "-P", "-c", _HELPER, str(Path(jit.__file__).parents[2])
    with contextlib.ExitStack() as running:
        for number in range(count):
            with contextlib.suppress(OSError):
                helper = running.enter_context(subprocess.Popen([*command, *modules[::-1][number::count]], **streams))
                running.callback(helper.kill)
        yield
