"""The command line: parsing and printing only. Commands import what they need, so `--help` is instant."""

from __future__ import annotations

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
        if arguments.command == "eval":
            return commands.evaluate(arguments)
        return commands.presets()
    except InputError as error:
        print(f"hogwild: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
