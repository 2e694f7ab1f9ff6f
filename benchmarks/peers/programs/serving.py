"""The loop of a peer that is written in Python. `benchmarks/peers/process.py` describes the requests."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np


class Trainer(Protocol):
    def train(self, steps: int | None) -> None:
        """Take at least so many more steps, or else as few as can be timed fairly."""

    def counts(self) -> tuple[int, int]:
        """Return the steps and the updates so far."""

    def act(self, observations: Any) -> Any:
        """Return the greedy action for each row."""


def serve(make: Callable[[dict[str, Any], int], Trainer]) -> None:
    """The program's arguments are its settings, as JSON, and its seed."""
    with open(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # What a library prints must not be taken for an answer.
        trainer = make(json.loads(sys.argv[1]), int(sys.argv[2]))
        for line in sys.stdin:
            request, amount, *numbers = line.split()
            if request == "act":
                actions = trainer.act(np.array(numbers, np.float32).reshape(int(amount), -1))
                print(*np.ravel(actions), file=answers, flush=True)
                continue
            before, began = trainer.counts(), time.perf_counter()
            if request == "steps":
                trainer.train(int(amount))
            while request == "seconds" and time.perf_counter() - began < float(amount):
                trainer.train(None)
            seconds = time.perf_counter() - began
            print(*np.subtract(trainer.counts(), before), seconds, file=answers, flush=True)
    os._exit(0)  # As hogwild does, it skips the time that tearing down its libraries takes.
