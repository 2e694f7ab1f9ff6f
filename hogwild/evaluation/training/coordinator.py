"""The monitor's side of an evaluation that the workers share."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator

from hogwild.evaluation import players
from hogwild.evaluation.playing import Evaluator
from hogwild.evaluation.scores import Played, Scores
from hogwild.evaluation.training.journal import Journal
from hogwild.evaluation.training.sharing import SharedEvaluation
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.interfaces import Actor
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.clock import now
from hogwild.runtime.sync.modes import mode_of

_LOST_SHARE = 1 / 3  # Of the run's time. While failed confirmations have held training up for more, none is shared.
_PATIENCE = 0.25  # Seconds without a step from any worker, after which their episodes are played here.
_SLEEP = 5e-4


class Coordinator:
    """Hands a snapshot's episodes out, plays some itself, and counts them in the order in which they were handed out.

    Counting them as they end would favour short episodes in the decision to give up.
    """

    def __init__(
        self, arena: Arena, shared: SharedEvaluation, evaluator: Evaluator, journal: Journal, cores: int
    ) -> None:
        self._arena = arena
        self._shared = shared
        self._evaluator = evaluator
        self._journal = journal
        self._players = min(cores, len(arena.workers) + 1)
        settings = arena.plan.settings
        # Workers that are waiting at a barrier would never see the snapshot.
        self._interrupts_training = (
            settings.stop_at_target
            and not mode_of(settings).has_barrier
            and players.help_in_training(arena.plan, arena.plan.make_env)
        )
        self._opened_at: float | None = None
        self._lost = 0.0
        self._played = 0.0
        self._played_at = 0.0
        shared.close()  # An earlier monitor may have died with one open.

    @property
    def available(self) -> bool:
        """Whether the workers should be asked to play now."""
        affordable = self._interrupts_training and self._lost <= _LOST_SHARE * self._arena.seconds()
        return self._players > 1 and (affordable or bool(self._arena.flags[Flag.STOP]))

    def play(
        self, snapshot: Snapshot, actor: Actor, scores: Scores, episodes: int, give_up: Callable[[], bool]
    ) -> Generator[None, None, None]:
        """Add so many episodes to `scores`, unless it gives up first. The workers train again only after `release`."""
        shared, evaluator = self._shared, self._evaluator
        number = shared.open(snapshot, evaluator.fresh_seed(), episodes, self._players)
        self._journal.deal(len(scores), [shared.seed(episode) for episode in range(min(episodes, self._journal.room))])
        self._opened_at = self._opened_at or now()
        ended: dict[int, Played] = {}
        for episode in range(episodes):
            while episode not in ended:
                if claim := shared.claim(number, evaluator.rows(actor)):
                    outcomes = yield from evaluator.play_seeds(actor, claim.seeds)
                    ended.update(zip(claim.episodes, outcomes, strict=True))
                elif self._workers_play():
                    time.sleep(_SLEEP)
                else:  # Whoever claimed it has died or stalled.
                    (ended[episode],) = yield from evaluator.play_seeds(actor, [shared.seed(episode)])
                yield
                ended.update(shared.collect(number))
            scores.episodes.append(ended.pop(episode))
            self._journal.record(scores)
            if give_up():
                return
            yield

    def _workers_play(self) -> bool:
        played = self._arena.total(Counter.PLAYED)
        if played != self._played:
            self._played = played
            self._played_at = now()
        return now() - self._played_at < _PATIENCE

    def release(self) -> None:
        """Let the workers go back to training, or end."""
        self._shared.close()
        if self._opened_at is not None:
            self._lost += now() - self._opened_at
            self._opened_at = None
