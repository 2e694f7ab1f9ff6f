"""Noticing that the user's own environment has been edited."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
import sysconfig
import textwrap
import zlib

from hogwild.envs.making.factory import Env
from hogwild.envs.wrappers import configured

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def checksums(env: Env) -> dict[str, int]:
    """Return one for each of the user's classes in the environment, by name. Comments and layout do not count.

    It covers the class's whole module, but not a script, whose other lines change from one run to the next.
    """
    found = {}
    for kind in {kind for layer in configured.layers(env) for kind in type(layer).__mro__}:
        module = sys.modules.get(kind.__module__)
        file = getattr(module, "__file__", None)
        if module and file and not file.startswith(_LIBRARIES) and not kind.__module__.startswith("hogwild."):
            with contextlib.suppress(OSError, TypeError, SyntaxError):  # It may have no source.
                source = inspect.getsource(kind if kind.__module__ == "__main__" else module)
                found[kind.__qualname__] = _checksum(source)
    return found


@functools.lru_cache(maxsize=32)  # A study plans many runs of one environment.
def _checksum(source: str) -> int:
    return zlib.crc32(ast.unparse(ast.parse(textwrap.dedent(source))).encode())
