"""A learner's part in a shared evaluation: it plays some of the episodes, or else leaves its core to those who do."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator

from hogwild.envs.simulators import building
from hogwild.evaluation.playing import Evaluator
from hogwild.evaluation.training.sharing import SharedEvaluation
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.clock import now

_SLEEP = 0.004
_PATIENCE = 1.0  # Seconds without a heartbeat from the monitor, after which training goes on.


def play_claims(
    arena: Arena, shared: SharedEvaluation, number: int, worker: int, evaluator: Evaluator
) -> Iterator[None]:
    """Play and report episodes of that evaluation, until it has none left."""
    snapshot = shared.copy_snapshot()
    if not (claim := shared.claim(number, 1)):  # Only now is the copy known to be whole.
        return
    actor = snapshot.actor(arena.plan)
    while claim:
        outcomes = yield from evaluator.play_seeds(actor, claim.seeds)
        for episode, outcome in zip(claim.episodes, outcomes, strict=True):
            while not shared.report(worker, number, episode, outcome):
                time.sleep(_SLEEP)
                yield
        yield
        claim = shared.claim(number, evaluator.rows(actor))


class Player:
    def __init__(self, arena: Arena, learner: int, cores: int) -> None:
        self._arena = arena
        self._learner = learner
        self._counters = arena.counters[learner].data
        helps = learner >= 0 and arena.plan.settings.eval.own_env  # Other processes do not learn.
        self._shared = SharedEvaluation.of(arena) if helps else None
        # The monitor plays on one of the cores.
        self.plays = self._shared is not None and learner < min(len(arena.workers), cores - 1)
        self._evaluator: Evaluator | None = None
        self._number = 0  # Of the latest evaluation that it has joined.
        self._job: Iterator[None] = iter(())
        self._joined_at: float | None = None
        self._heartbeat = 0.0
        self._heard_at = 0.0

    def turn(self) -> bool:
        """Give a moment to the open evaluation. Returns False if there is none, and training can go on."""
        shared = self._shared
        number = shared.number if shared else 0
        if not (shared and number and self._monitor_lives()):
            self._leave()
            return False
        if self._joined_at is None:
            self._joined_at = self._arena.clock.read()
        if self.plays and number != self._number:
            self._number = number
            self._evaluator = self._evaluator or self._make_evaluator()
            self._job = play_claims(self._arena, shared, number, self._learner, self._evaluator)
        began = time.process_time()
        try:
            next(self._job)
        except StopIteration:
            time.sleep(_SLEEP)
        self._counters[Counter.CONFIRMING] += time.process_time() - began
        return True

    def _monitor_lives(self) -> bool:
        heartbeat = float(self._arena.counters[-1, Counter.HEARTBEAT])
        if heartbeat != self._heartbeat or not self._heard_at:
            self._heartbeat = heartbeat
            self._heard_at = now()
        return now() - self._heard_at < _PATIENCE

    def _leave(self) -> None:
        # An evaluation after the last step is outside the run's seconds, and so outside its time split.
        if self._joined_at is not None and not self._arena.flags[Flag.STOP]:
            self._counters[Counter.WAITING] += self._arena.clock.read() - self._joined_at
        self._joined_at = None

    def _make_evaluator(self) -> Evaluator:
        make_env = self._arena.plan.make_env.for_evaluation()
        settings = make_env.settings.model_copy(update={"envs_per_worker": 1})  # Large ones are slow to make.
        env = building.for_scoring(dataclasses.replace(make_env, settings=settings))
        # Every episode's seed comes with its claim.
        return Evaluator(env, settings, 0, self._arena.longest_episode, self._count_step)

    def _count_step(self) -> None:
        self._counters[Counter.PLAYED] += 1

    def close(self) -> None:
        if self._evaluator:
            self._evaluator.env.close()
