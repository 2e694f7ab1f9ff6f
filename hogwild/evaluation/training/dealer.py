"""Who plays a snapshot's episodes: the monitor, the workers beside it, a worker's lent environment, or a twin."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Generator

from hogwild.envs.simulators import building
from hogwild.evaluation.playing import Evaluator
from hogwild.evaluation.scores import Scores
from hogwild.evaluation.training.borrower import Borrower
from hogwild.evaluation.training.coordinator import Coordinator
from hogwild.evaluation.training.journal import Journal
from hogwild.evaluation.training.sharing import SharedEvaluation
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runtime.plan import machine
from hogwild.runtime.shared.arena import Arena, Counter, Flag

Playing = Generator[None, None, None]  # It yields every few steps, so that the monitor can do its other work.
_TWIN_SPEEDUP = 10  # About how many steps of a compiled twin cost as much as one of the environment itself.
_TWIN_STEPS_PER_PAUSE = 1024
_EPISODES_PER_LOAN = 10
_ASKING_EVERY = 128  # Asking reads all the scores, so a long evaluation first grows by one part in so many.


class Dealer:
    def __init__(self, arena: Arena, with_workers: bool) -> None:
        """`with_workers`, it shares episodes with them where the run allows that."""
        plan, self._arena = arena.plan, arena
        self.journal = Journal(arena)
        self.scores = Scores()  # Those of the latest evaluation.
        self._counters = arena.counters[-1].data
        self._twin: Evaluator | None = None
        self._coordinator: Coordinator | None = None
        self._player: Evaluator | Borrower
        with contextlib.ExitStack() as opened:
            if plan.settings.eval.own_env:
                self._player = self._open(opened, with_workers)
            else:
                self._player = Borrower(arena, arena.seed(-1, "evaluation"))
            self.close = opened.pop_all().close

    def _open(self, opened: contextlib.ExitStack, with_workers: bool) -> Evaluator:
        arena, settings, make_env = self._arena, self._arena.plan.settings, self._arena.plan.for_evaluation()
        env = opened.enter_context(contextlib.closing(building.for_scoring(make_env)))
        evaluator = Evaluator(env, settings, arena.seed(-1, "evaluation"), arena.longest_episode, self._beat)
        if settings.eval.every_steps and (twin := building.for_screening(make_env)) is not None:
            opened.callback(twin.close)
            self._twin = Evaluator(twin, settings, arena.seed(-1, "screening"), arena.longest_episode, self._beat)
        if with_workers and (shared := SharedEvaluation.of(arena)):
            self._coordinator = Coordinator(arena, shared, evaluator, self.journal, machine.usable_cores())
            opened.callback(self._coordinator.release)
        return evaluator

    def _beat(self) -> None:
        self._counters[Counter.HEARTBEAT] += 1

    @property
    def has_twin(self) -> bool:
        return self._twin is not None

    @property
    def may_cut_off(self) -> bool:
        """Whether it has an environment of its own, with no step limit."""
        return isinstance(self._player, Evaluator) and not self._player.env.limited

    @property
    def waiting(self) -> bool:
        """Whether it can do nothing until a worker has."""
        return isinstance(self._player, Borrower) and self._player.waiting

    @property
    def only_action(self) -> list[float] | None:
        """The action that the monitor's own episodes of the latest evaluation took at every step, if they did."""
        return self._player.watch.only_action if isinstance(self._player, Evaluator) else None

    def cost(self) -> int:
        """Return a bound on the cost of all evaluation so far, in steps of training, for a run that reads no clock."""
        if self._twin is None:
            return self._player.steps  # Playing a step is cheaper than training on one.
        # Training is on the twin too, where one call steps all the rows.
        return self._twin.batches + _TWIN_SPEEDUP * self._player.steps

    def steps(self) -> int:
        """Return the steps that have been played, with a twin's counted at their cost."""
        return self._player.steps + (self._twin.batches if self._twin else 0)

    def play(
        self,
        snapshot: Snapshot,
        scores: Scores,
        episodes: int,
        is_over: Callable[[Scores], bool] = lambda scores: False,
        *,
        first: int = 0,
        on_twin: bool = False,
        alone: float = math.inf,
    ) -> Playing:
        """Add to `scores` until they are so many `episodes`, or the evaluation `is_over`.

        That is not asked before the `first` episodes. The workers may help with all but those that are played `alone`.
        """
        actor, player, journal = snapshot.actor(self._arena.plan), self._player, self.journal
        self.scores = scores
        if isinstance(player, Evaluator):
            player.watch.reset()

        due = max(1, first)

        def give_up() -> bool:
            nonlocal due
            if len(scores) < due or is_over(scores):
                return len(scores) >= due
            due = len(scores) + 1 + len(scores) // _ASKING_EVERY
            return False

        while len(scores) < episodes and not give_up():
            wanted = (min(first, episodes) if len(scores) < first else episodes) - len(scores)
            if on_twin and self._twin:
                yield from self._twin.play(actor, scores, episodes - len(scores), _TWIN_STEPS_PER_PAUSE)
            elif isinstance(player, Borrower):
                # Between two loans the worker trains for an episode, unless training is over.
                most = 1 if self._arena.flags[Flag.STOP] else min(wanted, _EPISODES_PER_LOAN)
                yield from player.play(snapshot, scores, most)
            elif (owed := journal.owed(len(scores))) is not None:
                scores.episodes += yield from player.play_seeds(actor, [owed])  # Alone, so that a crash is its own.
            elif len(scores) >= alone and self._coordinator and self._coordinator.available:
                yield from self._coordinator.play(snapshot, actor, scores, episodes - len(scores), give_up)
            else:
                seeds = [player.fresh_seed() for _ in range(min(wanted, player.rows(actor)))]
                journal.deal(len(scores), seeds)
                scores.episodes += yield from player.play_seeds(actor, seeds)
            journal.record(scores)
            yield

    def finish(self) -> None:
        """End an evaluation, once its verdict is in. A run that is solved then takes no further step."""
        self.journal.end()
        if self._coordinator:
            self._coordinator.release()
