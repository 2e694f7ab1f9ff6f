"""The command line: parsing and printing only. Commands import what they need, so `--help` is instant."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Sequence

from hogwild.cli import commands, parser
from hogwild.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    began = time.perf_counter()
    try:
        arguments = parser.parse(sys.argv[1:] if argv is None else argv)
        if arguments.command == "train":
            return commands.train(arguments, began)
        status = commands.evaluate(arguments) if arguments.command == "eval" else commands.presets()
        sys.stdout.flush()
        return status
    except InputError as error:
        print(f"hogwild: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # As in `hogwild presets | head -1`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
