"""Which snapshot is best, and whether one has solved the task."""

from __future__ import annotations

import collections
import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterator

from hogwild.envs import simulators
from hogwild.interfaces import Actor
from hogwild.runs import checkpoints
from hogwild.runs.evaluation import Evaluator, Scores
from hogwild.runs.folder import RunFolder
from hogwild.runtime.monitor.allowance import Allowance
from hogwild.runtime.monitor.borrower import Borrower
from hogwild.runtime.monitor.coordinator import Coordinator
from hogwild.runtime.monitor.journal import Journal, Snapshot
from hogwild.runtime.plan import machine
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.evaluation import SharedEvaluation

_FEWEST_TO_SCREEN_OUT = 1  # Most snapshots are far off, and a good one that is missed has successors.
_FEWEST_TO_GIVE_UP = 10
_RARER_WITH_TARGET = 10
_MOST_OVERRUN = 3
_TWIN_SPEEDUP = 10  # About how many steps of a compiled twin cost as much as one of the environment itself.
_TWIN_STEPS_PER_PAUSE = 1024
_MOST_WITHOUT_A_PAUSE = 1000  # Episodes, as is the next.
_LONG_SCREENING = 100


class SnapshotEvaluator:
    """Screens snapshots on a few episodes, and confirms a promising one on the full number of fresh ones.

    Where the environment has a cheaper twin, screening plays there, and so does a rehearsal of the confirmation.
    Giving up on a snapshot early can only delay "solved": one that solves has played the real one in full.
    """

    def __init__(self, arena: Arena, folder: RunFolder, with_workers: bool) -> None:
        """`with_workers`, it shares its confirmations with them where the run allows that."""
        plan = arena.plan
        best = checkpoints.best_evaluation(folder)  # From before a restart or a resume.
        self._best = best
        self._arena, self._folder = arena, folder
        self.solved = False
        if best and checkpoints.solves(best, plan.settings.target_score):
            self._note_solved(best["env_steps"])
        # With the clock stopped, screening a solved run's later snapshots costs it nothing, and completes its curve.
        self._outlasts_target = plan.settings.eval.stop_clock and not plan.settings.stop_at_target
        self._screenings: list[dict[str, float]] = []
        self.confirming = False
        self.waiting: collections.deque[Snapshot] = collections.deque()
        self._journal = Journal(arena)
        self._settings, self._target = plan.settings.eval, plan.settings.target_score
        self._counters = arena.counters[-1].data
        self.latest_score: float | None = None  # Of the latest snapshot that was played, however briefly.
        self.playing = Scores()  # Those of the evaluation in progress.
        self._twin: Evaluator | None = None
        self._coordinator: Coordinator | None = None
        self._evaluator: Evaluator | Borrower
        with contextlib.ExitStack() as opened:
            if self._settings.own_env:
                self._evaluator = self._open(opened, with_workers)
            else:
                self._evaluator = Borrower(arena, arena.seed(-1, "evaluation"))
            self._opened = opened.pop_all()
        # What screening has cost, in steps of training. A resumed run begins with its allowance spent.
        self.screening_steps = (self._settings.screen_share or 0) * arena.steps()
        self._cost = self._cost_in_steps()
        self._runner_up: tuple[float, Snapshot] | None = None  # The best of those not played in full.
        self._screened = 0  # Episodes of screening since a runner-up was last taken up.
        self._job: Iterator[None] | None = None
        # A profiling run's policy is of no interest, and an earlier monitor may have finished evaluating.
        self._closing = plan.profiling or bool(arena.flags[Flag.EVALUATED])
        if not self.solved and (unfinished := self._journal.take_over(arena.seed(-1, "spare episode"))):
            self.confirming = True
            self._job = self._take_over(*unfinished)
        else:
            self._journal.end()

    def _note_solved(self, steps: int) -> None:
        self.solved = True
        self._arena.arrays["solved_at"][0] = max(1, steps)
        if self._arena.plan.settings.stop_at_target:
            self._arena.flags[Flag.STOP] = 1

    def _take_over(self, snapshot: Snapshot, fewest: float, scores: Scores) -> Iterator[None]:
        """Finish what an earlier monitor began. If that was the last evaluation, there is nothing after it."""
        self._closing = bool(self._arena.flags[Flag.STOPPED]) and self._is_last(snapshot, fewest)
        yield from self._play_in_full(snapshot, fewest, scores)
        self.confirming = False

    def _is_last(self, snapshot: Snapshot, fewest: float) -> bool:
        return fewest == math.inf and snapshot.env_steps == self._arena.steps()

    def _open(self, opened: contextlib.ExitStack, with_workers: bool) -> Evaluator:
        arena, plan = self._arena, self._arena.plan
        make_env = plan.for_evaluation()
        env = opened.enter_context(contextlib.closing(simulators.for_scoring(make_env)))
        evaluator = Evaluator(env, plan.settings, arena.seed(-1, "evaluation"), self._beat)
        if self._settings.every_steps and (twin := simulators.for_screening(make_env)) is not None:
            opened.callback(twin.close)
            self._twin = Evaluator(twin, plan.settings, arena.seed(-1, "screening"), self._beat)
        if with_workers and (shared := SharedEvaluation.of(arena)):
            self._coordinator = Coordinator(arena, shared, evaluator, self._journal, machine.usable_cores())
            opened.callback(self._coordinator.release)
        return evaluator

    def _beat(self) -> None:
        self._counters[Counter.HEARTBEAT] += 1

    @property
    def best_score(self) -> float | None:
        return self._best["mean"] if self._best else None

    @property
    def done(self) -> bool:
        return (self.solved and not self._outlasts_target) or (self._closing and self._job is None)

    def take_screened(self) -> list[dict[str, float]]:
        """Return the screenings since the last call."""
        screenings, self._screenings = self._screenings, []
        return screenings

    @property
    def busy(self) -> bool:
        return bool(self.waiting) or self._job is not None

    def take_snapshot(self) -> Snapshot:
        arena = self._arena
        weights = arena.policy_weights()
        # Read after the copy, so that the time to the target is never understated.
        # A worker in mid-turn has taken steps since the latest that it timed.
        between_turns = arena.plan.settings.serial and not arena.plan.settings.simulated_clock
        seconds = arena.seconds_trained() if between_turns else arena.seconds()
        return Snapshot(weights, arena.steps(), seconds)

    def turn(self) -> bool:
        """Play a few steps of a waiting snapshot, or of the last once training is over. Returns whether it did."""
        stopped = self._arena.flags[Flag.STOPPED]
        if self.done:
            return False
        if self._job is None:
            if self.waiting:
                self._job = self._screen(self.waiting.popleft())
            elif stopped:
                self._closing = True
                self._job = self._close()
            else:
                return False
        # A screening that the end of the run overtakes is finished as part of the last evaluation.
        screening = not (self.confirming or stopped)
        began = time.process_time()
        try:
            next(self._job)
        except StopIteration:
            self._job = None
        self._counters[Counter.SCREENING if screening else Counter.CONFIRMING] += time.process_time() - began
        before, self._cost = self._cost, self._cost_in_steps()
        if screening:
            self.screening_steps += self._cost - before
        return not (isinstance(self._evaluator, Borrower) and self._evaluator.waiting)

    def _cost_in_steps(self) -> int:
        """Return a bound on the cost of all evaluation so far, in steps of training, for a run that reads no clock."""
        if self._twin is None:
            return self._evaluator.steps  # Playing a step is cheaper than training on one.
        # Training is on the twin too, where one call steps all the rows.
        return self._twin.batches + _TWIN_SPEEDUP * self._evaluator.steps

    def _screen(self, snapshot: Snapshot) -> Iterator[None]:
        actor, episodes = self._arena.plan.actor(snapshot.weights), self._settings.screen_episodes
        if self._twin:
            scores = yield from self._play_twin(actor, episodes)
        else:
            scores = yield from self._play(snapshot, actor, episodes, _FEWEST_TO_SCREEN_OUT, self._overtaken)
        self._screened += len(scores)
        self.latest_score = scores.mean
        when = {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds}
        self._screenings.append(when | {"score": scores.mean, "episodes": len(scores)})
        if self.solved:
            return
        if self._target is not None and scores.mean >= self._target and not self._hopeless(scores):
            self.confirming = True
            yield  # From here on the time counts as confirming.
            if self._twin:
                scores = yield from self._play_twin(actor, self._settings.episodes)
            ranked = False
            if not self._twin or (len(scores) == self._settings.episodes and scores.meets(self._target)):
                scores = yield from self._play_in_full(snapshot, _FEWEST_TO_GIVE_UP)
                ranked = len(scores) == self._settings.episodes
            self.confirming = False
            if ranked:
                return
        if self._runner_up is None or scores.mean >= self._runner_up[0]:
            self._runner_up = scores.mean, snapshot
        # Playing it holds up the screening, which with a target to find is the more urgent.
        rarity = 1 if self._target is None else _RARER_WITH_TARGET * (_TWIN_SPEEDUP if self._twin else 1)
        if self._screened >= self._settings.episodes * rarity:
            yield from self._take_up_runner_up()

    def _close(self) -> Iterator[None]:
        """Play the last snapshot in full, and the runner-up too if it may be better."""
        if self.solved:
            return
        self.confirming = True
        last = self.take_snapshot()
        allowance = self._allowance()
        yield from self._play_in_full(last)
        # Where even the fewest episodes went far past the allowance, a second policy is not worth as much again.
        affordable = allowance.used < _MOST_OVERRUN
        if not self.solved and affordable and self._runner_up and self._runner_up[1].env_steps < last.env_steps:
            yield from self._take_up_runner_up()
        self.confirming = False

    def _take_up_runner_up(self) -> Iterator[None]:
        """Play it in full if it may beat the saved policy, and start looking for the next."""
        assert self._runner_up
        score, snapshot = self._runner_up
        self._runner_up = None
        self._screened = 0
        if self.best_score is None or score > self.best_score:
            yield from self._play_in_full(snapshot)

    def _allowance(self) -> Allowance:
        return Allowance(self._arena, lambda: self._evaluator.steps)

    def _play_in_full(
        self, snapshot: Snapshot, fewest: float = math.inf, earlier: Scores | None = None
    ) -> Generator[None, None, Scores]:
        """Play the full number of episodes, and rank the snapshot unless it gave up after at least the `fewest`.

        One that may not give up still ends with its allowance, unless it may solve the task.
        """
        actor, allowance = self._arena.plan.actor(snapshot.weights), self._allowance()
        may_give_up = fewest < math.inf

        def enough(scores: Scores) -> bool:
            may_solve = self._target is not None and not self._hopeless(scores)
            return not may_give_up and allowance.is_spent(len(scores)) and not may_solve

        watch = self._evaluator.watch if isinstance(self._evaluator, Evaluator) else None
        if watch:
            watch.reset()
        if earlier is None:
            self._journal.begin(snapshot, fewest)
        scores = yield from self._play(snapshot, actor, self._settings.episodes, fewest, enough, earlier)
        if len(scores) == self._settings.episodes or not may_give_up:
            self._rank(snapshot, scores, watch.only_action if watch and earlier is None else None)
        self._journal.end()
        if self._coordinator:
            self._coordinator.release()  # After the verdict, so that a run that is solved takes no further step.
        return scores

    def _play(
        self,
        snapshot: Snapshot,
        actor: Actor,
        episodes: int,
        fewest: float,
        enough: Callable[[Scores], bool],
        earlier: Scores | None = None,
    ) -> Generator[None, None, Scores]:
        """Play `episodes` or `enough`, or give up after at least `fewest` if the target looks out of reach."""
        scores = self.playing = Scores() if earlier is None else earlier

        def give_up() -> bool:
            return bool(scores) and ((len(scores) >= fewest and self._hopeless(scores)) or enough(scores))

        # Most confirmations that fail do so at the first chance, so until then training goes on.
        alone = 0 if self._twin or fewest == math.inf else fewest
        while len(scores) < episodes and not give_up():
            wanted = int(min(fewest, episodes) if len(scores) < fewest else episodes) - len(scores)
            if isinstance(self._evaluator, Borrower):
                # Between two loans the worker trains for an episode, unless training is over.
                most = 1 if self._arena.flags[Flag.STOP] else min(wanted, _FEWEST_TO_GIVE_UP)
                yield from self._evaluator.play(snapshot.weights, scores, most)
            elif (owed := self._journal.owed(len(scores))) is not None:
                yield from self._play_seeds(actor, scores, [owed])  # Alone, so that a crash is known to be its own.
            elif self.confirming and len(scores) >= alone and self._coordinator and self._coordinator.available:
                yield from self._coordinator.play(snapshot.weights, actor, scores, episodes - len(scores), give_up)
            else:
                seeds = [self._evaluator.fresh_seed() for _ in range(min(wanted, self._evaluator.rows(actor)))]
                self._journal.deal(len(scores), seeds)
                yield from self._play_seeds(actor, scores, seeds)
            self._journal.record(scores)
        return scores

    def _play_seeds(self, actor: Actor, scores: Scores, seeds: list[int]) -> Iterator[None]:
        assert isinstance(self._evaluator, Evaluator)
        for outcome in (yield from self._evaluator.play_seeds(actor, seeds)):
            scores.add(outcome)
        # Episodes may be too short to have a pause in them.
        if self._closing or len(scores) > _MOST_WITHOUT_A_PAUSE:
            yield

    def _overtaken(self, scores: Scores) -> bool:
        """Return whether a screening should leave the time to the last evaluation."""
        return bool(self._settings.time_share and self._arena.flags[Flag.STOPPED]) or self._overlong(scores)

    def _overlong(self, scores: Scores) -> bool:
        """Return whether training is over, and a screening has already played more than any evaluation would."""
        return bool(self._arena.flags[Flag.STOPPED]) and len(scores) > max(self._settings.episodes, _LONG_SCREENING)

    def _play_twin(self, actor: Actor, episodes: int) -> Generator[None, None, Scores]:
        """Play `episodes` on all the twin's rows at once, or give up between batches as a confirmation would."""
        assert self._twin
        scores = Scores()
        while len(scores) < episodes and not (len(scores) >= _FEWEST_TO_GIVE_UP and self._hopeless(scores)):
            yield from self._twin.play(actor, scores, episodes - len(scores), _TWIN_STEPS_PER_PAUSE)
            if self._overlong(scores):
                break
            if len(scores) > _MOST_WITHOUT_A_PAUSE:
                yield
        return scores

    def _hopeless(self, scores: Scores) -> bool:
        return self._target is not None and not scores.may_meet(self._target, self._settings.episodes)

    def _beats_the_best(self, scores: Scores) -> bool:
        """With fewer episodes a higher mean is more likely luck, so then its lower bound has to be higher too."""
        best = self._best
        if best is None:
            return True
        fewer = len(scores) < min(best["episodes"], self._settings.episodes)
        return bool(scores.mean > best["mean"] and (not fewer or scores.lower_bound > best["lower_bound"]))

    def _rank(self, snapshot: Snapshot, scores: Scores, only_action: list[float] | None) -> None:
        """Save a snapshot that has been evaluated, if it solves the task or is the best so far."""
        complete = len(scores) == self._settings.episodes
        self.latest_score = scores.mean
        if complete and self._target is not None and scores.meets(self._target):
            self._note_solved(snapshot.env_steps)
        if self.solved or self._beats_the_best(scores):
            when = {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds}
            verdict = {"lower_bound": scores.lower_bound, "solved": self.solved, "complete": complete}
            evaluation = scores.as_plain() | when | verdict | {"only_action": only_action}
            self._best = evaluation
            about = self._arena.plan.as_plain() | {"evaluation": evaluation}
            checkpoints.save_best(self._folder, checkpoints.Checkpoint(snapshot.weights, about))

    def close(self) -> None:
        self._opened.close()
