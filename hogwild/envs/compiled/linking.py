"""Compiling a deep tree of functions in reasonable time.

Numba optimizes each function together with everything that it calls, so the leaves of a tree are optimized again at
every level. For the lunar lander that is most of the compile time.
"""

from __future__ import annotations

from typing import cast

import numba

from hogwild.kernels.jit import Function
from hogwild.kernels.numba_internals import LinkOnly, runtime


def linked(function: Function) -> Function:
    """Declare a function that only compiled code calls, and that neither allocates nor prints."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy", **runtime(False)}
    return cast(Function, numba.njit(function, pipeline_class=LinkOnly, fastmath={"contract", "nsz"}, **options))
