"""Steps per second on the same work and one core. Each contender has a process of its own, and they take turns."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.peers.trainers import TRAINERS, Settings

ROUNDS, SECONDS = 3, 2.0
_CHUNK = 256  # Steps.
_trainer: Any = None


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Children inherit it, and torch and JAX size their thread pools by it."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _warm_up(library: str, settings: Settings) -> None:
    """Until it has compiled everything, DQN's copy of the target included."""
    global _trainer
    os.dup2(2, 1)  # What a peer prints must not land in the table.
    _trainer = TRAINERS[library](library, settings, 0)
    _trainer.train({"dqn": 1200, "ppo": 2048}.get(settings["algo"], 200))


def _time() -> float:
    steps, began = 0, time.perf_counter()
    while (seconds := time.perf_counter() - began) < SECONDS:
        steps += _trainer.train(_CHUNK)
    return steps / seconds


@contextlib.contextmanager
def peer(library: str, settings: Settings) -> Iterator[Callable[[], float]]:
    """Gives a function that times it once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_warm_up, library, settings).result()
        yield lambda: process.submit(_time).result()


def ours(settings: Settings) -> float:
    """A whole run, whose monitor shares the core."""
    from benchmarks import common

    given = settings | {"env": common.without_preset(settings["env"]), "steps": None}
    summary = common.train(**given | common.NO_EVALUATION | {"seconds": SECONDS})
    if "epochs" in settings:
        steps_per_update = settings["batch_size"] / settings["epochs"]
    else:
        steps_per_update = settings.get("update_every") or settings["rollout_steps"]
    assert abs(summary["updates"] * steps_per_update - summary["env_steps"]) <= settings.get("rollout_steps", 4)
    return float(summary["steps_per_second"])
