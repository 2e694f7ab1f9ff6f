"""The log of finished runs, and making those that it lacks."""

from __future__ import annotations

import functools
import json
import math
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from benchmarks import common
from benchmarks.defaults import trainers
from benchmarks.defaults.tasks import TASKS
from benchmarks.defaults.trainers import Outcome
from hogwild.runtime.plan import machine

REFERENCES = {"random": trainers.random, "best": trainers.best}
PEERS = {
    "sb3": functools.partial(trainers.sb3, on_policy=False),
    "sb3-ppo": functools.partial(trainers.sb3, on_policy=True),
}
TRAINERS = {"hogwild": trainers.ours, **PEERS}
Key = tuple[str, str, int]  # The task, the trainer and the seed.


class Results:
    def __init__(self, log: Path) -> None:
        self._log = log
        self.records = [json.loads(line) for line in log.read_text("utf-8").splitlines()] if log.exists() else []
        self.outcomes = {tuple(each["run"]): Outcome(*each["outcome"]) for each in self.records}

    def complete(self, wanted: Sequence[Key]) -> None:
        """Make the runs that are missing, as many at once as there are cores."""
        with ProcessPoolExecutor(machine.usable_cores(), multiprocessing.get_context("spawn")) as pool:
            running = {pool.submit(_run, key): key for key in wanted if key not in self.outcomes}
            for ended in as_completed(running):
                key = running[ended]
                self.outcomes[key] = ended.result()
                self.records.append({"run": key, "outcome": ended.result(), **common.provenance()})
                print(*key, ended.result(), file=sys.stderr)
                with self._log.open("a", encoding="utf-8") as file:
                    print(json.dumps(self.records[-1]), file=file)

    def runs(self, name: str, trainer: str, seeds: range) -> list[Outcome]:
        return [self.outcomes[key] for seed in seeds if (key := (name, trainer, seed)) in self.outcomes]

    def share(self, name: str, outcome: Outcome) -> float:
        """How far its score is from a random policy's to the best. A run that diverged ranks below every other."""
        random, best = (self.outcomes[name, reference, 0].score for reference in REFERENCES)
        return -math.inf if math.isnan(outcome.score) else (outcome.score - random) / (best - random)


def _run(key: Key) -> Outcome:
    name, trainer, seed = key
    return (REFERENCES | TRAINERS)[trainer](TASKS[name], seed)
