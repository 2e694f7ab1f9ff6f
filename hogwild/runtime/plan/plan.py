"""A checked run, as every process gets it."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.config import sources
from hogwild.envs.making import factory
from hogwild.envs.simulators import building
from hogwild.interfaces import UpdateRule
from hogwild.roles import Queue, Totals
from hogwild.runs import private, trust
from hogwild.runs.config_file import Config
from hogwild.runs.folder import RunFolder
from hogwild.runs.recipe import Recipe
from hogwild.runtime.plan.attempts import Attempts
from hogwild.runtime.plan.machine import MemorySize
from hogwild.runtime.plan.profile import Profile
from hogwild.runtime.plan.topology import MONITOR, Topology


@dataclass(frozen=True)
class Earlier:
    """What a resumed run brings along, beside the contents of its arena."""

    resumes: int = 0
    restarts: int = 0
    seconds: float = 0.0
    reports: Mapping[str, Totals] = field(default_factory=dict)
    task_changed: bool = False  # Whether the environment has been edited, so that the logs begin with another task.


@dataclass(frozen=True)
class Plan(Recipe):
    make_env: factory.EnvFactory
    earlier: Earlier = Earlier()
    topology: Topology = field(default_factory=Topology)
    brought: Mapping[str, NDArray[Any]] | None = None  # Starting arrays, read on the machine that has their files.
    make_rule: Callable[[], UpdateRule] | None = None  # Of `update_rule`.
    classes: Mapping[str, type] = field(default_factory=dict)  # What the settings' `plug_ins` name.
    profile: Profile | None = None  # For a simulated clock. Unless the user names one, the launcher measures it.
    values: sources.Values = field(default_factory=dict)  # Where each setting came from, unless it is a default.
    code: Mapping[str, int] = field(default_factory=dict)  # Checksums of the user's classes in the environment.
    profiling: bool = False  # Whether the run's only purpose is to measure a profile.
    env_memory: MemorySize = field(default_factory=MemorySize)  # What making one environment took.
    objects: Mapping[str, Any] = field(default_factory=dict)  # What was given as a class or a module, by its key.
    attempts: Attempts = field(default_factory=Attempts)

    @property
    def given(self) -> frozenset[str]:
        """The dotted keys of the settings that the user gave, at any start of the run."""
        return sources.keys_from(self.values, sources.USER)

    @property
    def sitting(self) -> int:
        """How often the run's processes have all been started anew."""
        return self.earlier.resumes + self.attempts.switches

    @property
    def config(self) -> Config:
        plain = self.settings.as_plain()
        return Config(plain, sources.record(self.values, plain), self.attempts.switches)

    def redacted(self, message: str) -> str:
        """Return an error's message as a file may have it, without the private values."""
        return private.redacted(message, self.settings.as_plain())

    def create_folder(self, out: str | os.PathLike[str] | None) -> RunFolder:
        trust.note_own(self.settings.as_plain())
        return RunFolder.create(out, f"{self.settings.algo} {self.settings.env}", self.config.as_bytes())

    def seed(self, role: str, rank: int, purpose: str, restarts: int = 0) -> int:
        """A seed of its own for each use in each life of each process, derived from the run's."""
        life = (self.sitting, restarts) if self.sitting or restarts else ()
        key = (zlib.crc32(role.encode()), rank, zlib.crc32(purpose.encode()), *life, *self.topology.seed_key)
        return int(np.random.SeedSequence(self.settings.seed, spawn_key=key).generate_state(1)[0])

    def identity(self, index: int) -> tuple[str, int]:
        """The role and rank of the process that has this row of counters."""
        return self.learners[index] if index >= 0 else (("monitor", *self.topology.roles)[MONITOR - index], 0)

    @property
    def processes(self) -> list[int]:
        """Those that this launcher starts."""
        return self.topology.processes(len(self.learners))

    def reseeded(self, seed: int) -> Plan:
        settings = self.settings.model_copy(update={"seed": seed})
        return replace(self, settings=settings, make_env=replace(self.make_env, settings=settings))

    def for_worker(self, rank: int) -> factory.EnvFactory:
        """Return what makes a worker's first environment. `env_index` counts the workers' environments first."""
        return self.make_env.shifted(rank * self.settings.envs_per_worker)

    def for_evaluation(self) -> factory.EnvFactory:
        return self.for_worker(self.settings.nodes * self.settings.workers).for_evaluation()

    def for_viewer(self, number: int) -> factory.EnvFactory:
        return self.for_evaluation().shifted(building.evaluation_rows(self.make_env) + number)

    def channels(self, queue: Queue) -> int:
        return self.settings.workers if queue.count is None else queue.count
