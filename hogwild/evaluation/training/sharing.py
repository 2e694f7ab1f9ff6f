"""A snapshot's episodes, handed out to several processes with no lock.

One cell holds the evaluation's number in its high half, and how many episodes have been claimed in its low half. The
number is odd while the evaluation is open, and the monitor writes a snapshot only while it is even. A claim is a
compare-and-swap on that cell, so one that succeeds proves that what was copied before it is whole and current.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hogwild.evaluation.playing import SEEDS
from hogwild.evaluation.scores import PLAYED_CELLS, Played
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.kernels.atomics import compare_and_swap, fetch_add
from hogwild.runtime.shared.arena import OUTCOMES, Arena

_MOST_ROWS = 4  # In one claim. Larger batches save little, and leave cores idle at the end.
_NUMBER = 1 << 32
_CLAIMS, _FIRST_SEED, _EPISODES, _PLAYERS, _DETERMINISTIC = range(5)


class Claim(NamedTuple):
    episodes: range
    seeds: list[int]


class SharedEvaluation:
    def __init__(self, arena: Arena) -> None:
        self._header = arena.arrays["evaluation"]
        self._cells = self._header.data  # A memoryview reads one number faster than an array does.
        self._snapshot = {name: arena.arrays[f"snapshot/{name}"] for name in arena.plan.policy_names}
        self._channels = [arena.channel(OUTCOMES, rank) for rank in range(len(arena.workers))]

    @classmethod
    def of(cls, arena: Arena) -> SharedEvaluation | None:
        """Return None for a run whose workers cannot play."""
        return cls(arena) if "evaluation" in arena.arrays else None

    @property
    def number(self) -> int:
        """The number of the open evaluation, or 0 if there is none."""
        number = self._cells[_CLAIMS] // _NUMBER
        return number if number % 2 else 0

    def open(self, snapshot: Snapshot, first_seed: int, episodes: int, players: int) -> int:
        """Publish a snapshot in place of any other, and return its number. Only the monitor opens and closes."""
        self.close()
        for name, array in self._snapshot.items():
            array[...] = snapshot.weights[name]
        self._header[[_FIRST_SEED, _EPISODES, _PLAYERS]] = first_seed, episodes, players
        self._header[_DETERMINISTIC] = snapshot.deterministic
        fetch_add(self._header, _NUMBER - self._cells[_CLAIMS] % _NUMBER)
        return self.number

    def close(self) -> None:
        if self.number:
            fetch_add(self._header, _NUMBER)

    def copy_snapshot(self) -> Snapshot:
        """Read `number` first. The copy is of that evaluation only if a later claim on that number succeeds."""
        fetch_add(self._header, 0)  # This orders the copy after the monitor's writes.
        weights = {name: array.copy() for name, array in self._snapshot.items()}
        return Snapshot(weights, deterministic=bool(self._cells[_DETERMINISTIC]))

    def claim(self, number: int, most: int) -> Claim | None:
        """Take the next episodes of that evaluation. Returns None if it has none left, or is no longer open."""
        while True:
            cell = fetch_add(self._header, 0)
            current, claimed = divmod(cell, _NUMBER)
            left = self._cells[_EPISODES] - claimed
            if current != number or left <= 0:
                return None
            # Smaller claims near the end keep all the players busy to the last.
            count = max(1, min(most, _MOST_ROWS, left // (2 * self._cells[_PLAYERS])))
            episodes = range(claimed, claimed + count)
            claim = Claim(episodes, [self.seed(episode) for episode in episodes])
            if compare_and_swap(self._header, cell, cell + count):
                return claim

    def seed(self, episode: int) -> int:
        return (self._cells[_FIRST_SEED] + episode) % SEEDS

    def report(self, worker: int, number: int, episode: int, played: Played) -> bool:
        """Send an episode to the monitor, and return whether there was room for it."""
        record = np.zeros(2 + PLAYED_CELLS)
        record[:2] = number, episode
        played.write(record[2:])
        return self._channels[worker].offer(record)

    def collect(self, number: int) -> dict[int, Played]:
        """Take the episodes that have been reported, by their numbers. Those of other evaluations are dropped."""
        records = (record for channel in self._channels if len(channel) for record in channel.drain())
        return {int(record[1]): Played.read(record[2:]) for record in records if record[0] == number}
