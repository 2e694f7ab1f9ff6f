"""The hub's side of the exchange. Its arena has no workers, and is kept as if it had all of the nodes'.

So the monitor logs, evaluates and saves it like any other.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hogwild.cluster import replay
from hogwild.cluster.messages import SUMMED, Arrays, Kinds, News, Report, Start
from hogwild.errors import TrainingError
from hogwild.interfaces import Doubles
from hogwild.runtime.shared.arena import SCORES, Arena, Counter

_AHEAD = 20  # The exchanges' worth of steps that a node is given in advance.
_FIRST_PACE = 5000  # The steps in a second that a worker is taken to make, until it has reported.
_MEMORY = 0.9  # How much of a node's pace outlasts a slower report.
_LEAST_IN_HAND = 64  # Steps, for each worker.
_ABSENT = 5  # The turns that a node may miss before the others' deltas count for more.
_TALLIES_EVERY, _OWN_EVERY = 0.2, 10.0  # Seconds.


@dataclass(eq=False)
class Account:
    """What the hub knows of one life of one node."""

    slot: int
    pace: float  # Its steps between two exchanges.
    allowance: int = 0
    settled: bool = False
    steps: int = 0
    episodes: int = 0
    called: float = -math.inf  # The number of its latest news.
    tallied_at: float = -math.inf
    replay_at: float = 0.0  # When it joined, or was last asked for its replay.
    totals: Arrays = field(default_factory=dict)  # As it last reported them.
    rows: Arrays = field(default_factory=dict)


class Hub:
    def __init__(self, arena: Arena, wait: Callable[[], bool]) -> None:
        """`wait` gives the monitor a moment to take episodes, and returns False if it will take no more."""
        blueprint, settings = arena.plan.blueprint, arena.plan.settings
        self.accounts: list[Account] = []
        self._arena, self._wait, self._kinds, self._reports = arena, wait, Kinds.of(blueprint), blueprint.reports
        self._scores, self._learners = arena.channel(SCORES, 0), len(arena.plan.learners)
        self._moved: set[str] = set()  # The merged arrays that have changed. A constant one need not travel.
        self._past = {name: arena.arrays[name].copy() for name in self._kinds.pooled}  # Of nodes that are gone.
        self._own_every = min(_OWN_EVERY, (settings.checkpoint.every_seconds or math.inf) / 2)
        self._own_at, self._calls = arena.clock.read(), 0

    def join(self, slot: int) -> tuple[Account, Start]:
        """A new node's account, and the state that it begins from."""
        settings = self._arena.plan.settings
        pace = _FIRST_PACE * settings.workers * settings.exchange.every_seconds
        self.accounts.append(Account(slot, pace, replay_at=self._arena.clock.read()))
        learned = {name: array.copy() for name, array in self._arena.learned().items()}
        return self.accounts[-1], Start(learned, self._arena.progress(), replay.share(self._arena, slot))

    def leave(self, account: Account) -> None:
        """What it has not reported is lost, and the steps of its allowance go back to the others."""
        self.accounts.remove(account)
        for name, rows in account.rows.items():
            self._past[name] = self._pool(name, [self._past[name], rows], len(rows))
        for name, report in self._reports.items():
            prefix = f"reports/{name}/"
            if had := {key.removeprefix(prefix): n for key, n in account.totals.items() if key.startswith(prefix)}:
                self._add(account, {prefix + key: total for key, total in report.carried(had).items()})

    def steps_to_give(self) -> float:
        budget = self._arena.plan.settings.steps or math.inf
        return budget - self._arena.steps() - sum(each.allowance - each.steps for each in self.accounts)

    def news(self, account: Account) -> News:
        """The first starts the run's clock."""
        arena, now = self._arena, self._arena.clock.read()
        if arena.first_step() is None:
            arena.workers[:, [Counter.FIRST_STEP, Counter.LAST_STEP]] = now
        self._grant(account)
        account.called = self._calls = self._calls + 1
        training = sum(self._calls - each.called <= _ABSENT * len(self.accounts) for each in self.accounts)
        wants_tallies = now - account.tallied_at >= _TALLIES_EVERY
        wants_own = account.steps > 0 and now - self._own_at >= self._own_every
        wants_replay = now - account.replay_at >= self._own_every
        account.replay_at = now if wants_replay else account.replay_at
        account.tallied_at = now if wants_tallies else account.tallied_at
        self._own_at = now if wants_own else self._own_at
        return News(
            {name: arena.arrays[name].copy() for name in self._moved},
            {name: self._pool(name, self._rows(name, but=account), 1)[0] for name in self._kinds.pooled},
            1 / training,
            arena.steps() - account.steps,
            arena.progress().episodes - account.episodes,
            float(arena.arrays["mean_score"][0]),
            int(arena.arrays["solved_at"][0]),
            account.allowance,
            account.settled,
            wants_tallies,
            wants_own,
            wants_replay,
        )

    def _grant(self, account: Account) -> None:
        """The budget goes out a little at a time, so that it is met exactly, and quicker nodes get more of it."""
        if account.settled:
            return
        arena, left = self._arena, self.steps_to_give()
        fair = ((arena.plan.settings.steps or math.inf) - arena.steps()) / len(self.accounts)
        least = max(_LEAST_IN_HAND, 2 * arena.plan.settings.envs_per_worker)  # A worker waits for a whole batch.
        in_hand = max(least * len(arena.workers), min(_AHEAD * account.pace, fair + 1))
        granted = int(max(0, min(left, in_hand - (account.allowance - account.steps))))
        account.allowance += granted
        account.settled = granted == left

    def take(self, account: Account, report: Report) -> None:
        arena = self._arena
        if not all(np.isfinite(delta).all() for delta in report.deltas.values()):
            raise TrainingError(f"The weights of node {account.slot} are not finite, and were kept from the others.")
        for name, delta in report.deltas.items():
            arena.arrays[name] += delta
        self._moved.update(report.deltas)
        account.rows = report.rows
        for name in self._kinds.pooled:
            arena.arrays[name][:] = self._pool(name, self._rows(name), len(arena.arrays[name]))
        for name, array in report.own.items() if report.counters[:, 0].any() else ():
            arena.arrays[name][:] = array
        replay.add(arena, report.replay)

        steps, moment = arena.steps(), float(arena.workers[0, Counter.LAST_STEP])
        self._add(account, {"counters": report.counters, "gauges": report.gauges, **report.tallies})
        if gained := arena.steps() - steps:
            arena.workers[:, Counter.LAST_STEP] = arena.clock.read()
        self._log(account, report.episodes, steps, moment)
        account.steps, account.pace = account.steps + gained, max(gained, _MEMORY * account.pace)

    def _add(self, account: Account, totals: Arrays) -> None:
        arrays = self._arena.arrays
        for name, total in totals.items():
            change, account.totals[name] = total - account.totals.get(name, 0), total
            if name == "counters":
                arrays[name][: self._learners, SUMMED] += change
            elif name == "staleness":
                arrays[name][0] += change
            elif name in arrays:
                arrays[name] += change

    def _log(self, account: Account, episodes: Doubles, steps: int, moment: float) -> None:
        """A report's steps come after the `steps` that had arrived by `moment`, so the nodes' clocks need not agree."""
        if not len(episodes):
            return
        arena, stride = self._arena, self._arena.steps() - steps
        episodes = episodes[np.argsort(episodes[:, 0], kind="stable")]
        gained = np.maximum.accumulate(np.clip(episodes[:, 1] - account.steps, 0, stride))
        episodes[:, 0] = moment + (arena.workers[0, Counter.LAST_STEP] - moment) * gained / max(1, stride)
        episodes[:, 1] = steps + gained
        episodes[:, 2] += account.slot * len(arena.workers)
        account.episodes += len(episodes)
        episodes = episodes[: sum(arena.number_episode() is not None for _ in episodes)]
        while len(episodes := episodes[self._scores.offer_all(episodes, "block") :]) and self._wait():
            pass

    def _rows(self, name: str, but: Account | None = None) -> list[np.ndarray]:
        return [self._past[name], *(each.rows[name] for each in self.accounts if each.rows and each is not but)]

    def _pool(self, name: str, parts: list[np.ndarray], rows: int) -> np.ndarray:
        pooled = np.zeros((rows, *parts[0].shape[1:]), parts[0].dtype)
        self._kinds.pooled[name](np.concatenate(parts), pooled)
        return pooled
