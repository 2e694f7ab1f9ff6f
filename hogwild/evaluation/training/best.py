"""The policy that a run has saved as its best, and what is known of it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hogwild.evaluation.playing import step_limit
from hogwild.evaluation.scores import Scores
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared.arena import Arena

# A policy that always does the same is the easier to use, so it is given up only for a clear gain.
_ERRORS_TO_SAMPLE = 2
_ERRORS_OF_A_CHANGE = 6


class Best:
    """Its `record` is the `evaluation` in the file's header, as docs/runs.md describes it."""

    def __init__(self, arena: Arena, folder: RunFolder) -> None:
        self._arena, self._folder = arena, folder
        self.snapshot: Snapshot | None = None
        self.record: dict[str, Any] = {}
        if saved := checkpoints.read_best(folder):  # From before a restart or a resume.
            self.record = saved.about["evaluation"]
            weights = {name: self._fitted(name, saved.arrays[name]) for name in arena.plan.policy_names}
            when = self.record["env_steps"], self.record["seconds"]
            self.snapshot = Snapshot(weights, *when, saved.about["deterministic"])

    def _fitted(self, name: str, saved: Any) -> Any:
        """An array may have a row for each worker, and the run may have had another number of them."""
        if saved.shape == self._arena.arrays[name].shape:
            return saved
        fitted = np.zeros_like(self._arena.arrays[name])
        regroup = self._arena.plan.blueprint.arrays[name.partition("/")[2]].regroup
        assert regroup
        regroup(saved, fitted)
        return fitted

    def _task(self, cut_off: int) -> dict[str, Any]:
        """What a score depends on, beside the settings. The environment's code may be edited before any resume."""
        limit = step_limit(self._arena.plan.settings, self._arena.longest_episode())
        return {"resumes": self._arena.plan.earlier.resumes, "cut_off_at": limit if cut_off else None}

    @property
    def needs_scores(self) -> bool:
        """Whether it has none, or only ones that may be of another task than today's."""
        now = self._task(self.record.get("cut_off", 0))
        return self.snapshot is not None and ("mean" not in self.record or not now.items() <= self.record.items())

    @property
    def mean(self) -> float | None:
        return None if self.needs_scores else self.record.get("mean")

    def lead_over(self, snapshot: Snapshot, scores: Scores, is_last: bool) -> float:
        """Return by how much it is to be preferred to a snapshot with these scores."""
        if self.snapshot is None or self.mean is None:
            return -math.inf
        own_error = self.record["standard_error"] or 0.0
        lead = self.mean - scores.mean
        if self.snapshot.deterministic and not snapshot.deterministic:
            return lead + _ERRORS_TO_SAMPLE * math.hypot(own_error, scores.standard_error)
        # It was the highest of several, so it owes something to luck, and training usually gains.
        return lead - own_error if is_last else lead

    def note_if_changed(self, scores: Scores) -> None:
        """Given new scores of the same policy, note if they show that the logs so far are of another task."""
        if (old := self.record).get("episodes", 0) > 1 and not (old["cut_off"] or scores.cut_off):
            error = max(old["std"], scores.std) * math.sqrt(1 / old["episodes"] + 1 / len(scores))
            if not math.isclose(old["mean"], scores.mean, rel_tol=1e-6, abs_tol=_ERRORS_OF_A_CHANGE * error):
                self.record["task_changed"] = True

    def save(self, snapshot: Snapshot, scores: Scores | None, **more: Any) -> None:
        when = {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds}
        figures = scores.as_plain() | self._task(scores.cut_off) if scores else {}
        more |= {"task_changed": True} if self.record.get("task_changed") else {}
        self.snapshot, self.record = snapshot, figures | when | {"complete": False, "reported": False} | more
        about = self._arena.plan.as_plain() | {"evaluation": self.record, "deterministic": snapshot.deterministic}
        about["longest_episode"] = self._arena.longest_episode()
        checkpoints.save_best(self._folder, checkpoints.Checkpoint(snapshot.weights, about))
