"""Environment variables that last no longer than they are needed, since the process may be the caller's own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping

# Libraries size their thread pools as they load, so the limit has to be in the environment.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"],
    "1",
)


@contextlib.contextmanager
def exported(variables: Mapping[str, str]) -> Iterator[None]:
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
