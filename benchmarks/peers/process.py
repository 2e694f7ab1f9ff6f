"""A peer in a process of its own, which answers each line on its input with a line.

`steps N` and `seconds S` train for at least so long, and get the steps, the updates and the seconds that this took.
`act R`, followed by R observations, gets their greedy actions. The end of the input ends the process.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.same_work import Round

_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # With networks this small, XLA is a little faster with these than with its defaults.
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512",
    "JAX_COMPILATION_CACHE_DIR": str(common.CACHE / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}


class Peer:
    def __init__(self, process: Any) -> None:
        self._process = process

    def _ask(self, *words: object) -> list[str]:
        print(*words, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"The peer has failed: {self._process.args}")
        return answer.split()

    def train(self, amount: float, unit: str = "steps") -> Round:
        steps, updates, seconds = self._ask(unit, amount)
        return Round(int(steps), int(updates), float(seconds))

    def act(self, observations: Any) -> Any:
        return np.array(self._ask("act", len(observations), " ".join(map(str, observations.ravel().tolist()))), float)


@contextlib.contextmanager
def started(command: Sequence[str], seed: int = 0) -> Iterator[Peer]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, str(seed)], env=os.environ | _VARIABLES, **pipes) as process:
        yield Peer(process)
