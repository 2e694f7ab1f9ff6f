"""Long runs, one to a line of a file, so that a benchmark can be stopped and continued."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import hogwild
from benchmarks import common

Record = dict[str, Any]


class RunLog:
    def __init__(self, module_file: str) -> None:
        """The file lies beside the benchmark's own, with the suffix .jsonl."""
        self._path = Path(module_file).with_suffix(".jsonl")

    def records(self) -> list[Record]:
        lines = self._path.read_text("utf-8").splitlines() if self._path.exists() else []
        return [json.loads(line) for line in lines]

    def find(self, **wanted: Any) -> list[Record]:
        return [record for record in self.records() if wanted.items() <= record.items()]

    def complete(self, runs: Iterable[Record], measure: Callable[..., Record]) -> None:
        """Measure each of the runs that the file lacks, and add it there."""
        for run in runs:
            if not self.find(**run):
                self.add(run | measure(**run))

    def add(self, record: Record) -> None:
        with self._path.open("a", encoding="utf-8") as log:
            print(json.dumps(record | common.provenance()), file=log)

    def caption(self, **wanted: Any) -> None:
        print(common.caption(self.find(**wanted)))


def command_line(description: str | None, rows: Collection[str]) -> argparse.ArgumentParser:
    """Return a parser for the rows to run, the number of seeds, and `--table`."""
    parser = argparse.ArgumentParser(description=description)
    common.add_names(parser, rows)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--table", action="store_true")
    return parser


def train_and_score(name: str, episodes: int, seed: int, **settings: Any) -> tuple[Record, Record]:
    """Return a run's record and its summary. The score is of fresh episodes, since the run's own chose the policy."""
    out = common.CACHE / "runs" / f"{name}-{seed}"
    shutil.rmtree(out, ignore_errors=True)
    began = time.perf_counter()
    summary = hogwild.train(seed=seed, out=out, quiet=True, **settings).summary
    seconds = time.perf_counter() - began
    if summary["status"] not in ("finished", "solved"):
        sys.exit(f"The run in {out} was {summary['status']}, so it is not recorded.")
    command = [*common.COMMAND, "eval", str(out), "--episodes", str(episodes), "--seed", str(1000 + seed), "--json"]
    scores = json.loads(subprocess.check_output(command))
    return {"steps": summary["env_steps"], "seconds": round(seconds, 1), "scores": scores}, summary
