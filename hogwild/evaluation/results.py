"""What `hogwild.evaluate` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hogwild.errors import InputError, require
from hogwild.evaluation import task, wording
from hogwild.evaluation.scores import Played, Scores, Spread, student
from hogwild.interfaces import Doubles

if TYPE_CHECKING:
    import pandas as pd

_NORMAL_95 = 1.959964


class Difference(NamedTuple):
    """The mean of one policy's scores less another's, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The episodes that a policy played."""

    _played: Scores
    seed: int
    """With this seed, any policy gets the same episodes."""
    deterministic: bool | None
    """Whether the policy took its best actions, or None if it was a function."""
    target: float | None
    """The run's target, if this was the run's own task."""
    _task: Mapping[str, Any]

    @property
    def scores(self) -> Doubles:
        return np.array(self._played.values)

    @property
    def mean(self) -> float:
        return self._played.mean

    @property
    def standard_error(self) -> float:
        """Of the mean. It is NaN for a single episode."""
        return self._played.standard_error if len(self._played) > 1 else np.nan

    @property
    def cut_off(self) -> int:
        """How many episodes the evaluation ended, because the environment would not."""
        return self._played.cut_off

    def difference(self, other: Evaluation) -> Difference:
        """Compare it with an evaluation that had the same seed, episode by episode."""
        if names := task.differences(self._task, other._task):
            raise InputError(
                f"These evaluations are of different tasks: they differ in {', '.join(names)}. To play a function in a "
                "run's task, give the run as its env."
            )
        count = len(self._played)
        if (self.seed, count) != (other.seed, len(other._played)) or count < 2:
            raise InputError("To compare two evaluations, give both the same seed, and the same 2 or more episodes.")
        gains = self.scores - other.scores
        mean, margin = float(gains.mean()), student(_NORMAL_95, count) * Spread.of(gains).std / count**0.5
        return Difference(mean, mean - margin, mean + margin)

    def as_dict(self) -> dict[str, Any]:
        """Return what `hogwild eval --json` prints."""
        return self._played.as_plain() | {"deterministic": self.deterministic}

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each episode: `seed`, `score`, `length`, `cut_off`, and `info.NAME` for its last info."""
        require("to_pandas", "pandas", "pandas")
        import pandas as pd

        episodes = self._played.episodes
        table = pd.DataFrame(episodes, columns=Played._fields).drop(columns="info")
        return table.join(pd.DataFrame([episode.info for episode in episodes]).add_prefix("info.")).rename_axis(
            "episode"
        )

    def __repr__(self) -> str:
        return f"<Evaluation: {wording.scores(self.as_dict())}>"
