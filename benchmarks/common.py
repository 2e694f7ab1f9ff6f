"""What the benchmarks share."""

from __future__ import annotations

import argparse
import compileall
import fnmatch
import functools
import itertools
import math
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import gymnasium as gym
import psutil
from llvmlite import binding as llvm

import hogwild
from hogwild.kernels import jit
from hogwild.runtime.plan import machine

Item = TypeVar("Item")
ROOT = Path(__file__).parents[1]
# Peers' virtual environments, their builds and unfinished work are kept here. It is safe to delete.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hogwild-benchmarks")
CAPTION = "*Measured on "
COMMAND = [sys.executable, "-m", "hogwild"]
# No snapshot is screened, and the last evaluation, which is off the run's clock, is as short as it can be.
NO_EVALUATION: dict[str, Any] = {"target_score": None, "eval": {"every_steps": None, "episodes": 2}}
# Each algorithm's plain defaults, with no normalization unless it is asked for, as the peers do the work.
PLAIN_DEFAULTS = {"defaults": "plain"}
# The simulator that steps Gymnasium's Python environments one at a time, as the peers do.
PLAIN = "gymnasium-loop"


def begin(*peers: str) -> None:
    """Warm the caches of kernels and bytecode, as any installed peer has, and say what is being measured on what."""
    compileall.compile_dir(hogwild.__path__[0], quiet=1)
    jit.load()
    names = ("hogwild", "gymnasium", "numba", "torch", *peers)
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    print(
        f"{machine.hardware()}\n{versions}\nCPU in use before the start: {psutil.cpu_percent(1.0):.0f}%",
        file=sys.stderr,
    )


@functools.cache
def provenance() -> dict[str, str]:
    """Return the processor and the commit, which go with every result."""
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    cpu = re.sub(r"\((R|TM)\)| Processor| CPU| @", "", machine.hardware()["cpu"])
    zen = re.fullmatch(r"znver(\d+)", llvm.get_host_cpu_name())  # A virtual machine gives every EPYC the same name.
    return {"cpu": f"{cpu} (Zen {zen[1]})" if zen else cpu, "commit": commit}


def caption(records: Iterable[dict[str, Any]]) -> str:
    """Return the line under a table, which says where and when its results were measured."""
    commits: dict[str, list[str]] = {}
    for record in records:
        commits.setdefault(record["cpu"], []).append(record["commit"])
    places = (f"{cpu} at {' to '.join(dict.fromkeys((each[0], each[-1])))}" for cpu, each in commits.items())
    return f"\n{CAPTION}{', and on '.join(places)}.*"


def train(**settings: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* no effect unless")  # Some benchmarks spell out every setting.
        return hogwild.train(out=out, quiet=True, **settings).summary


def without_preset(env: str) -> Callable[[], gym.Env[Any, Any]]:
    """The environment as a function, to which no tuned preset applies."""
    return functools.partial(gym.make, env, disable_env_checker=True)


def _attempt(settings: dict[str, Any]) -> dict[str, Any]:
    return train(**settings | {"serial": True})


def train_serially(runs: Iterable[dict[str, Any]], attempt: Callable[[dict[str, Any]], Any] = _attempt) -> list[Any]:
    """Serial runs, as many at once as there are cores. Their steps and scores do not depend on the clock.

    `attempt` makes one, and by default returns its summary.
    """
    with ProcessPoolExecutor(machine.usable_cores(), multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(attempt, runs))


def add_names(parser: argparse.ArgumentParser, known: Collection[str]) -> None:
    """Let the command line pick some of a table's rows. `picked` gives the result."""

    def matching(pattern: str) -> list[str]:
        if names := fnmatch.filter(known, pattern):
            return names
        raise argparse.ArgumentTypeError(f"No row is named {pattern}. Choose from: {', '.join(known)}.")

    parser.add_argument("names", nargs="*", type=matching, help=f"rows, or patterns with *, of: {', '.join(known)}")
    parser.set_defaults(known=list(known))


def picked(arguments: argparse.Namespace) -> list[str]:
    return list(dict.fromkeys(itertools.chain(*arguments.names))) or arguments.known


def in_turn(contenders: Sequence[Item], turn: int) -> Sequence[Item]:
    """The order is reversed every other time, so that a drift in the machine's speed favours no contender."""
    return contenders[::-1] if turn % 2 else contenders


def median_and_interval(values: Sequence[float], form: str = ",.0f") -> str:
    """With the narrowest interval between two of the values that holds the true median at least 95% of the time."""
    ordered, count = sorted(values), len(values)
    outside = itertools.accumulate(2 * math.comb(count, below) / 2**count for below in range(count))
    skip = max(0, sum(chance <= 0.05 for chance in outside) - 1)
    figures = statistics.median(ordered), ordered[skip], ordered[-1 - skip]
    return "{} ({} to {})".format(*(format(figure, form) for figure in figures)).replace("inf", "unsolved")


def wall_time(command: Sequence[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))


def listed(values: Iterable[float], form: str = ",.0f") -> str:
    return "; ".join(format(value, form) for value in values)
