"""The command line: parsing and printing only. Commands import what they need, so `--help` is instant."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from typing import NoReturn

from hogwild.cli import commands, parser, sweeps
from hogwild.config import imports
from hogwild.errors import InputError, StorageError, TrainingError

_COMMANDS = {
    "config": commands.config,
    "eval": commands.evaluate,
    "play": commands.play,
    "export": commands.export,
    "tune": sweeps.tune,
    "scale": sweeps.scale,
    "study": sweeps.study,
    "report": sweeps.report,
    "presets": commands.presets,
}
# What to import first, for the commands whose time is largely that of their imports.
_MODULES = {"train": "hogwild.api", "resume": "hogwild.api", "report": "hogwild.studies.report"}


def _loaded(command: str) -> contextlib.AbstractContextManager[None]:
    if command not in _MODULES:
        return contextlib.nullcontext()
    from hogwild.runtime.launch import cloning

    return cloning.claimed(functools.partial(importlib.import_module, _MODULES[command]))


def main(argv: Sequence[str] | None = None) -> int:
    began = time.perf_counter()
    warnings.formatwarning = lambda message, *_, **__: f"hogwild: warning: {message}\n"
    try:
        arguments = parser.parse(sys.argv[1:] if argv is None else argv)
        with _loaded(arguments.command) if argv is None else contextlib.nullcontext():
            if arguments.command in ("train", "resume"):
                return (commands.train if arguments.command == "train" else commands.resume)(arguments, began)
            status = _COMMANDS[arguments.command](arguments)
        print(end="", flush=True)
        return status
    except (InputError, StorageError, TrainingError) as error:
        with contextlib.suppress(OSError, AttributeError):  # It may be closed.
            sys.stderr.write(f"hogwild: {error}\n")
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:  # As in `hogwild presets | head -1`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def run() -> NoReturn:
    """Be the whole program: run the command, and exit without the time that tearing down its libraries takes."""
    status: int | None = None

    @atexit.register  # The first to be registered is the last to be called.
    def exit_at_once() -> None:
        # The user's own code may count on the teardown to close its files.
        if status is not None and not imports.imported:
            with contextlib.suppress(OSError, ValueError):  # Python then reports the failure as usual.
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(status)

    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them reads every installed package.
    status = main()
    sys.exit(status)
