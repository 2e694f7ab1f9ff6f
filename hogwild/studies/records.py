"""Stored runs, as a report reads them. Nothing here needs an environment or a kernel."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hogwild.config.layers import lookup
from hogwild.errors import StorageError
from hogwild.interfaces import Doubles
from hogwild.runs import config_file, logs
from hogwild.runs.folder import RunFolder
from hogwild.studies import statistics
from hogwild.studies.design import Condition, Study
from hogwild.studies.statistics import Estimate, Sample

CIRCUMSTANCES = "circumstances.json"
# A run that never reached the target would have needed more than this figure of its summary.
_CENSORED_AT = {"steps_to_target": "env_steps", "seconds_to_target": "seconds"}
# The metrics that a report's usual figures draw. They are read together, since each pass parses the whole log.
_DRAWN = ["env_steps", "updates", "planning.updates", "planning.remaining", "planning.model_age"]
_DRAWN += ["planning.fresh_model_error.observation", "planning.value_error"]
SNAPSHOT = "env_steps", "seconds", "score", "episodes"
BUSY = 0.25  # Cores' worth of other work, from which a run's times are in doubt.


class Measured(NamedTuple):
    value: float
    censored: bool = False  # Whether it is only known to be more.
    doubt: str = ""  # Why it may mislead, as the end of a sentence about some runs.


def outcome_key(name: str) -> str:
    """Return the key under which a run has one of its study's outcomes as a figure."""
    return f"outcome.{name}"


def _share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


class Run:
    def __init__(self, folder: RunFolder, summary: dict[str, Any]) -> None:
        self.folder, self.summary = folder, summary
        self.outcomes: dict[str, Measured] = {}  # By key.
        self._metrics: dict[str, Doubles] = {}
        self.failed = summary["status"] == "failed"
        self.reached = summary.get("steps_to_target") is not None
        with contextlib.suppress(OSError, ValueError):
            summary |= json.loads((folder.path / CIRCUMSTANCES).read_text())
        cpu, seconds = summary.get("cpu_seconds"), summary.get("seconds")
        summary["updates_per_second"] = _share(summary.get("updates"), seconds)
        summary["cpu_cores"] = cpu and _share(cpu["total"] - cpu["screening"] - cpu["confirming"], seconds)
        for key in ("standard_error", "episodes"):
            summary[f"eval_{key}"] = lookup(summary, f"evaluation.{key}")
        if summary.get("simulated_clock"):  # These were of one process on this machine.
            summary["cpu_cores"] = summary["memory_mb"] = None
        if planning := summary.get("planning"):
            planning["dropped_share"] = _share(planning["dropped"], planning["produced"])

    @classmethod
    def read(cls, folder: RunFolder) -> Run | None:
        """None if it has no summary that can be read."""
        summary = folder.read_summary()
        try:
            return cls(folder, summary) if summary else None
        except (KeyError, TypeError):  # It lacks what every summary has.
            return None

    @classmethod
    def finished(cls, folder: RunFolder) -> Run | None:
        """None too if it was interrupted or its disk was full, which says nothing about its settings."""
        run = cls.read(folder)
        return run if run and run.summary["status"] != "interrupted" and not run.storage_failure else None

    @property
    def storage_failure(self) -> str | None:
        return StorageError.cause_in(str(self.summary.get("error")))

    def figure(self, key: str) -> Any:
        return self.outcomes[key].value if key in self.outcomes else lookup(self.summary, key)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        return config_file.read(self.folder.config).settings

    def metrics(self, key: str) -> Doubles:
        """Return a dotted key's value in each line of metrics.jsonl, with NaN where it has none."""
        if key not in self._metrics:
            unread = {key, *_DRAWN} - self._metrics.keys()
            self._metrics |= logs.read_metric_columns(self.folder, unread)
        return self._metrics[key]

    @functools.cached_property
    def snapshots(self) -> Doubles:
        """A row for each one that was screened, with its `SNAPSHOT` figures."""
        rows = [[each[key] for key in SNAPSHOT] for each in logs.read_snapshots(self.folder)]
        return np.array(rows, np.float64).reshape(-1, len(SNAPSHOT))

    @property
    def environments(self) -> int:
        """How many its workers stepped at once."""
        return int(self.settings["workers"] * self.settings["envs_per_worker"])

    @property
    def cores(self) -> int:
        """Those that it had for itself."""
        return int(self.figure("node.reserved") or self.figure("hardware.usable_cores") or 1)

    @property
    def cores_taken(self) -> float:
        """How many of those other programs used, if the rest of the machine was not enough for them."""
        spare = max(0, (self.figure("hardware.usable_cores") or 1) - self.cores)
        return float((self.figure("other_cores") or 0) - spare)

    @property
    def busy(self) -> bool:
        return self.cores_taken > BUSY

    @property
    def where(self) -> str:
        node = self.figure("node")
        return f"{node['host']}, node {node['id'][:8]}" if node else "without Ray"

    @property
    def last_words(self) -> str:
        return str(self.summary.get("error") or "no reason was given").splitlines()[-1][:300]


@dataclass(frozen=True, eq=False)
class Arm:
    """A condition, its settings as resolved, and those of its runs that have ended."""

    condition: Condition
    settings: dict[str, Any]
    runs: list[Run]
    adapted: Sequence[str] = ()  # The settings that followed its number of workers.
    levels: dict[str, float] = field(default_factory=dict)  # That each recovery is to, by the outcome's name.

    @property
    def has_target(self) -> bool:
        return self.settings.get("target_score") is not None

    @property
    def oversubscribed(self) -> bool:
        """Whether it had more processes that learn than cores."""
        return any((run.figure("learners") or 0) > run.cores for run in self.runs)

    @property
    def simulated(self) -> bool:
        return bool(self.settings.get("simulated_clock"))

    @property
    def busy(self) -> bool:
        return any(run.busy for run in self.runs)

    @property
    def marks(self) -> str:
        return " (simulated)" * self.simulated + " *" * self.oversubscribed + " †" * any(r.failed for r in self.runs)

    @property
    def title(self) -> str:
        return self.condition.title + self.marks

    def runs_with(self, key: str) -> list[Run]:
        """Those that count toward a figure. One that failed counts only as having missed the target."""
        if key in _CENSORED_AT:
            return self.runs if self.has_target and not all(run.failed for run in self.runs) else []
        return [run for run in self.runs if not run.failed and run.figure(key) is not None]

    def sample(self, key: str) -> Sample:
        runs = self.runs_with(key)
        if key not in _CENSORED_AT:
            censored = [key in run.outcomes and run.outcomes[key].censored for run in runs]
            return Sample.of([run.figure(key) for run in runs], censored)
        values = [run.figure(key if run.reached else _CENSORED_AT[key]) or 0 for run in runs]
        return Sample.of(values, [not run.reached for run in runs])

    def estimate(self, key: str) -> Estimate | None:
        return statistics.estimate(self.sample(key))

    def over(self, other: Arm, key: str) -> Estimate | None:
        """This one's figure divided by the other's. Runs of the same seed shared a round, and so the machine's mood."""
        if key in _CENSORED_AT and any(self.settings[name] != other.settings[name] for name in ("env", "target_score")):
            return None
        return statistics.ratio(self.sample(key), other.sample(key), self._paired(other, key))

    def less(self, other: Arm, key: str) -> Estimate | None:
        """This one's figure less the other's."""
        return statistics.difference(self.sample(key), other.sample(key), self._paired(other, key))

    def _paired(self, other: Arm, key: str) -> bool:
        mine, theirs = ([run.figure("seed") for run in arm.runs_with(key)] for arm in (self, other))
        return mine == theirs


@dataclass(frozen=True)
class Results:
    study: Study
    arms: list[Arm]

    @property
    def runs(self) -> list[Run]:
        return [run for arm in self.arms for run in arm.runs]

    def has(self, key: str) -> bool:
        return any(arm.runs_with(key) for arm in self.arms)

    def panels(self) -> dict[str, list[Arm]]:
        """Each group's arms, with those of no group. Such an arm keeps to the groups on its environment, if any are."""
        envs: dict[str, set[str]] = {}
        for arm in self.arms:
            if arm.condition.group:
                envs.setdefault(arm.condition.group, set()).add(arm.settings["env"])

        def shows(group: str, arm: Arm) -> bool:
            if arm.condition.group:
                return arm.condition.group == group
            return arm.settings["env"] in envs[group] or not any(arm.settings["env"] in each for each in envs.values())

        return {group: [arm for arm in self.arms if shows(group, arm)] for group in envs} or {"": self.arms}

    def panels_of(self, groups: Sequence[str]) -> dict[str, list[Arm]]:
        """Those of these groups, or all if none is named."""
        return {group: arms for group, arms in self.panels().items() if group in groups or not groups}

    def arms_in(self, groups: Sequence[str]) -> list[Arm]:
        shown = {arm for arms in self.panels_of(groups).values() for arm in arms}
        return [arm for arm in self.arms if arm in shown]
