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
from hogwild.runtime.plan.attempts import Score
from hogwild.runtime.shared.arena import Arena

_LUCKY_ERRORS = 2.5


class Best:
    """Its `record` is the `evaluation` in the file's header, as docs/runs.md describes it.

    In a run that has switched it is the active attempt's best, which is also saved as the run's while it leads.
    """

    def __init__(self, arena: Arena, folder: RunFolder) -> None:
        self._arena, self._folder = arena, folder
        self.snapshot: Snapshot | None = None
        self.record: dict[str, Any] = {}
        if saved := checkpoints.read_best(folder):  # From before a restart or a resume.
            self.record = saved.about["evaluation"]
            weights = {name: np.zeros_like(arena.arrays[name]) for name in arena.plan.policy_names}
            for name, array in weights.items():
                arena.plan.fill(name, saved.arrays[name], array)
            when = self.record["env_steps"], self.record["seconds"]
            self.snapshot = Snapshot(weights, *when, saved.about["deterministic"])

    @property
    def needs_scores(self) -> bool:
        """Whether it has none, or only ones that may be of another task than today's.

        The environment may be edited before any resume, and a longer training episode raises the step limit.
        """
        plan, record = self._arena.plan, self.record
        if self.snapshot is None or "mean" not in record or record.get("resumes") != plan.earlier.resumes:
            return self.snapshot is not None
        return bool(
            record["cut_off"] and record["cut_off_at"] < step_limit(plan.settings, self._arena.longest_episode())
        )

    @property
    def mean(self) -> float | None:
        return None if self.needs_scores else self.record.get("mean")

    @property
    def is_behind(self) -> bool:
        """Whether another attempt has the run's best policy."""
        return self._arena.plan.attempts.is_behind(None if self.needs_scores else Score.of(self.record))

    def lead_over(self, scores: Scores, is_last: bool) -> float:
        """Return by how much it is to be preferred to a snapshot with these scores."""
        if "mean" not in self.record:
            return -math.inf
        # It was the highest of several, so it owes something to luck, and training usually gains.
        luck = _LUCKY_ERRORS * self.record["std"] / math.sqrt(self.record["episodes"]) if is_last else 0.0
        return float(self.record["mean"] - luck - scores.mean)

    def save(self, snapshot: Snapshot, scores: Scores | None, **more: Any) -> None:
        record: dict[str, Any] = {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds}
        if scores:
            extremes = (pick(scores.episodes, key=lambda episode: episode.score) for pick in (min, max))
            record |= scores.as_plain() | {"resumes": self._arena.plan.earlier.resumes}
            record["cut_off_at"] = min((each.length for each in scores.episodes if each.cut_off), default=None)
            record["extremes"] = [[episode.seed, episode.score] for episode in extremes]
        self.snapshot, self.record = snapshot, record | {"complete": False, "reported": False} | more
        about = self._arena.plan.as_plain() | {"evaluation": self.record, "deterministic": snapshot.deterministic}
        about["longest_episode"] = self._arena.longest_episode()
        attempts = self._arena.plan.attempts
        checkpoint = checkpoints.Checkpoint(snapshot.weights, about | attempts.label)
        checkpoints.save_best(self._folder, checkpoint)
        is_chosen = self.record["reported"] or checkpoints.solves(self.record, self._arena.plan.settings.target_score)
        if attempts.made and (is_chosen or not attempts.is_behind(Score.of(self.record))):
            checkpoints.save_best(self._folder.of_attempt(None), checkpoint)
