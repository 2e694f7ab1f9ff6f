"""A run's attempts. Each learns afresh under its own settings, and they share the run's budget."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hogwild.config.layers import BUDGET_KEYS
from hogwild.config.settings import Settings

_ERRORS_TO_LEAD = 2


class Score(NamedTuple):
    mean: float
    std: float
    episodes: int  # It is 0 for a policy that led before the environment changed, and leads until it has played again.

    @classmethod
    def of(cls, evaluation: Mapping[str, Any] | None) -> Score | None:
        return cls(*(evaluation[name] for name in cls._fields)) if evaluation and "mean" in evaluation else None

    def clearly_beats(self, other: Score) -> bool:
        if not (self.episodes and other.episodes):
            return not self.episodes
        error = math.sqrt(self.std**2 / self.episodes + other.std**2 / other.episodes)
        return self.mean > other.mean + _ERRORS_TO_LEAD * error


def leader(scores: Sequence[Score | None]) -> int:
    """Return the index of the best attempt. A later one has to be clearly better, since the first is the simplest."""
    best = 0
    for index, score in enumerate(scores):
        if score and (not (held := scores[best]) or score.clearly_beats(held)):
            best = index
    return best


class Spent(NamedTuple):
    """An amount of each kind of budget."""

    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0

    def minus(self, other: Spent) -> Spent:
        return Spent(self.steps - other.steps, self.episodes - other.episodes, self.seconds - other.seconds)

    def share(self, settings: Settings) -> float:
        """Return how much this is of the nearest limit."""
        limits = ((getattr(self, key), getattr(settings, key)) for key in BUDGET_KEYS)
        return max((float(amount / limit) for amount, limit in limits if limit), default=0.0)

    def taken_from(self, settings: Settings) -> Settings:
        """Return the settings with the budget that is left after this."""
        least = Spent(1, 1, 1e-3)
        limits = {key: limit for key in BUDGET_KEYS if (limit := getattr(settings, key)) and getattr(self, key)}
        left = {key: max(limit - getattr(self, key), getattr(least, key)) for key, limit in limits.items()}
        return settings.model_copy(update=left) if left else settings


class Attempt(NamedTuple):
    algo: str
    remedy: str | None = None  # None for the first attempt.
    changed: Mapping[str, Any] = {}  # The remedy's dotted settings.
    why: str | None = None
    spent: Spent = Spent()
    best: Score | None = None

    @property
    def best_score(self) -> float | None:
        """On today's task."""
        return self.best.mean if self.best and self.best.episodes else None


@dataclass(frozen=True)
class Attempts:
    """As they stood at the run's latest switch. A run that has made none has none listed."""

    made: tuple[Attempt, ...] = ()
    active: int = 0  # An index into `made`.
    handovers: tuple[tuple[int, int], ...] = ()  # For each switch, the run's steps and the next attempt's index.
    only_reports: bool = False  # Whether training is over, and the active attempt's policy has been chosen.

    @classmethod
    def from_plain(cls, saved: Mapping[str, Any] | None) -> Attempts:
        if not saved:
            return cls()
        made = (Attempt(**each) for each in saved["made"])
        typed = tuple(each._replace(spent=Spent(*each.spent), best=each.best and Score(*each.best)) for each in made)
        return cls(typed, saved["active"], tuple(map(tuple, saved["handovers"])))

    def as_plain(self) -> dict[str, Any]:
        return {"made": [each._asdict() for each in self.made], "active": self.active, "handovers": self.handovers}

    @property
    def switches(self) -> int:
        return len(self.handovers)

    def spans(self, index: int, steps: int) -> list[list[int]]:
        """Return from which of the run's steps to which an attempt has trained, now that there have been `steps`."""
        found: list[list[int]] = []
        for (start, owner), (end, _) in itertools.pairwise([(0, 0), *self.handovers, (steps, 0)]):
            if owner == index and found and found[-1][1] == start:
                found[-1][1] = end
            elif owner == index and start < end:
                found.append([start, end])
        return found

    @property
    def number(self) -> int | None:
        """The active attempt's, from 1, once the run has switched."""
        return self.active + 1 if self.made else None

    @property
    def label(self) -> dict[str, Any]:
        """What a checkpoint's header says of the attempt that it is from."""
        return {"attempt": self.number, "remedy": dict(self.made[self.active].changed)} if self.made else {}

    @property
    def _parked(self) -> list[Attempt]:
        return [each for index, each in enumerate(self.made) if index != self.active]

    @property
    def elsewhere(self) -> Spent:
        """What the other attempts have used. The active one's schedules leave that out."""
        return Spent(*map(sum, zip(*(each.spent for each in self._parked), strict=True)))

    @property
    def switched_at(self) -> int:
        """The run's steps at the latest switch."""
        return sum(each.spent.steps for each in self.made)

    def is_behind(self, own: Score | None) -> bool:
        """Return whether another attempt has the best policy, if the active one's has this score."""
        scores = [own if index == self.active else each.best for index, each in enumerate(self.made)]
        return any(scores) and leader(scores) != self.active

    def updated(self, algo: str, run: Spent, best: Score | None) -> Attempts:
        """Return them with the active attempt as it is now that the `run` has used so much."""
        made = list(self.made or [Attempt(algo)])
        made[self.active] = made[self.active]._replace(spent=run.minus(self.elsewhere), best=best)
        return replace(self, made=tuple(made))

    def switched(self, to: int | Attempt, only_reports: bool = False) -> Attempts:
        """Return them after a switch to the attempt with this index, or to a new one."""
        made, active = ((*self.made, to), len(self.made)) if isinstance(to, Attempt) else (self.made, to)
        return Attempts(made, active, (*self.handovers, (self.switched_at, active)), only_reports)

    def without_scores(self) -> Attempts:
        led = leader([each.best for each in self.made])
        kept = {led: Score(0, 0, 0)} if self.made and led != self.active and self.made[led].best else {}
        return replace(self, made=tuple(each._replace(best=kept.get(index)) for index, each in enumerate(self.made)))
