"""The episodes that a frozen policy has played, and their statistics."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hogwild.interfaces import Doubles
from hogwild.runs import episode_info
from hogwild.runs.episode_info import Numbers

_NUMBERS = 4  # The fields of `Played` before its info.
PLAYED_CELLS = _NUMBERS + episode_info.CELLS


def spelled(score: float) -> str:
    """Write a score with four significant digits, or whole if it has more than that before the point."""
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"


def student(z: float, episodes: int) -> float:
    """Return the quantile of Student's t that stands for the normal `z` (Abramowitz and Stegun, 26.7.5)."""
    if (freedom := episodes - 1) < 2:
        return 1 / math.tan(math.pi * math.erfc(z / math.sqrt(2)) / 2)
    terms = ([1, 1], 4), ([5, 16, 3], 96), ([3, 19, 17, -15], 384), ([79, 776, 1482, -1920, -945], 92160)
    return z + z * sum(float(np.polyval(top, z * z)) / low / freedom**n for n, (top, low) in enumerate(terms, 1))


class Spread(NamedTuple):
    std: float  # The sample standard deviation, or 0 for a single score.
    skew: float  # It is negative where a few scores lie far below the rest.

    @classmethod
    def of(cls, scores: Collection[float]) -> Spread:
        values = np.fromiter(scores, np.float64, len(scores))
        if len(values) < 2 or values.min() == values.max():
            return cls(0.0, 0.0)
        values -= values.mean()
        unit = float(np.abs(values).max())  # So that no power overflows.
        squares = (values := values / unit) ** 2
        std = unit * math.sqrt(squares.sum() / (len(values) - 1))
        return cls(std, float((squares * values).mean() / squares.mean() ** 1.5))


class Played(NamedTuple):
    """One episode."""

    seed: int
    score: float
    length: int
    cut_off: bool  # Whether the evaluation ended it, because the environment would not.
    info: Numbers

    def write(self, cells: Doubles) -> None:
        """Fill `PLAYED_CELLS` numbers in shared memory."""
        cells[:_NUMBERS], cells[_NUMBERS:] = (self.seed, self.score, self.length, self.cut_off), 0
        if self.info:
            episode_info.pack(self.info, cells[_NUMBERS:])

    @classmethod
    def read(cls, cells: Doubles) -> Played:
        seed, score, length, cut_off = cells[:_NUMBERS].tolist()
        return cls(int(seed), score, int(length), bool(cut_off), episode_info.unpack(cells[_NUMBERS:]))


@dataclass
class Scores:
    """Episodes, in the order in which they were dealt."""

    episodes: list[Played] = field(default_factory=list)
    replaced: int = 0  # Episodes that crashed twice, and gave way to others.

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def values(self) -> list[float]:
        return [episode.score for episode in self.episodes]

    @property
    def cut_off(self) -> int:
        return sum(episode.cut_off for episode in self.episodes)

    @property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self)

    @property
    def std(self) -> float:
        return Spread.of(self.values).std

    @property
    def standard_error(self) -> float:
        return self.std / math.sqrt(len(self))

    def as_plain(self) -> dict[str, Any]:
        infos = [episode.info for episode in self.episodes]
        return {
            "episodes": len(self),
            "mean": self.mean,
            "standard_error": self.standard_error if len(self) > 1 else None,
            "std": self.std,
            "min": min(self.values),
            "max": max(self.values),
            "cut_off": self.cut_off,
            **({"replaced": self.replaced} if self.replaced else {}),
            **({"info": episode_info.means(infos)} if any(infos) else {}),
        }
