"""Choosing the policy to save, confirming that it solves the task, and scoring it afresh once it is chosen."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Collection, Generator, Iterator
from typing import Any

from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.playing import TRIAL
from hogwild.evaluation.scores import Scores
from hogwild.evaluation.training.best import Best
from hogwild.evaluation.training.budget import Budget
from hogwild.evaluation.training.dealer import Dealer
from hogwild.evaluation.training.journal import Purpose
from hogwild.evaluation.training.sampling import SamplingChoice
from hogwild.evaluation.training.screening import Screening
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared.arena import Arena, Counter, Flag

REMEMBERED_EPISODES = 2000  # Of training, and of failed confirmations. Their spread sizes a confirmation.
_STEPS_TO_SEE = 2000  # Before "solved". Short episodes are cheap, so a run can afford to look for rare losses in more.
_EPISODES_TO_GIVE_UP = 10
_ERRORS_TO_GIVE_UP = 2
_RARER_WITH_TARGET = 3
_MOST_OVERRUN = 3
_TRIAL_SECONDS = 2.0  # For an episode that may never end, or else as long as training took.
_AS_LONG_AS_TRAINING = 4  # Usual budgets.
# A confirmation can be half of a short run's cost, so the score that follows it gets less than other evaluations.
_SOLVED_BUDGET, _SOLVED_EPISODES, _SOLVED_SECONDS = 0.4, 0.25, 0.05


class Selection:
    """Snapshots are screened on a few episodes. The best of them are compared with the saved policy on more, and one
    that may meet the target is confirmed. All of those episodes take part in a choice, so none of them is reported.

    Where the environment has a cheaper twin, only confirmations and the reported episodes play the real one.
    """

    def __init__(self, arena: Arena, folder: RunFolder, training: Collection[float], with_workers: bool) -> None:
        """`training` has the scores of the latest training episodes, and follows the run."""
        settings = arena.plan.settings
        self.solved = False
        self.urgent = False  # Whether its job goes on whatever screening has cost.
        self.waiting: collections.deque[Snapshot] = collections.deque()
        self._arena, self._settings, self._target = arena, settings.eval, settings.target_score
        self._training = training
        self._undecided = 0  # Rehearsals that were too short to pass or fail.
        self._failed: collections.deque[float] = collections.deque(maxlen=REMEMBERED_EPISODES)
        # With the clock stopped, screening a solved run's later snapshots costs it nothing, and completes its curve.
        self._outlasts_target = settings.eval.stop_clock and not settings.stop_at_target
        self._counters = arena.counters[-1].data
        self.best = Best(arena, folder)
        self.dealer = Dealer(arena, with_workers)
        self._sampling = SamplingChoice(arena, self.dealer, training)
        self.screening = Screening(arena, self.dealer, self._sampling)
        # What screening has cost, in steps of training. A resumed run begins with its share spent.
        self.screening_steps = (settings.eval.screen_share or 0) * arena.steps()
        self._cost = self.dealer.cost()
        # A profiling run's policy is of no interest, and an earlier monitor may have finished evaluating.
        self._closing = arena.plan.profiling or bool(arena.flags[Flag.EVALUATED])
        if checkpoints.solves(self.best.record, self._target):
            self._note_solved(self.best.record["env_steps"], for_certain=not self.best.needs_scores)
        unfinished = self.dealer.journal.take_over(arena.seed(-1, "spare episode"))
        self._job: Iterator[Any] | None = None
        if not self._closing:
            start = self._starting_snapshot()
            if start and not self.best.snapshot:
                self.best.save(start, None)
            if unfinished or self.best.needs_scores:
                self.urgent = True
                self._job = self._finish(*unfinished) if unfinished else self._open(start)

    def _starting_snapshot(self) -> Snapshot | None:
        """Return the weights that training is about to change, if they may be good and have not been compared."""
        arena, record = self._arena, self.best.record
        if self._counters[Counter.RESTARTS] or not (arena.plan.settings.init_from or arena.attempt_steps()):
            return None
        if record and arena.steps() == arena.plan.attempts.switched_at > 0:  # They were compared as they were left.
            return None
        if record.get("reported", "mean" in record) or record.get("env_steps") == arena.steps():
            return None
        return self._sampling.latest(Snapshot.take(arena))

    @property
    def done(self) -> bool:
        return self._closing and self._job is None

    @property
    def wants_snapshots(self) -> bool:
        return not self._closing and (self._outlasts_target or not self.solved)

    @property
    def busy(self) -> bool:
        return bool(self.waiting) or self._job is not None

    def turn(self) -> bool:
        """Play a few steps of whatever is next, and return whether there was anything to play."""
        stopped = self._arena.flags[Flag.STOPPED]
        if self._job is None:
            if self.waiting and self.wants_snapshots:
                self._job = self._consider(self.waiting.popleft())
            elif not self._closing and (stopped or (self.solved and self._arena.plan.settings.stop_at_target)):
                self._closing = self.urgent = True
                self._job = self._close()
            else:
                self.waiting.clear()
                return False
        # A screening that the end of the run overtakes is finished as part of the last evaluation.
        screening = not (self.urgent or stopped)
        began = time.process_time()
        try:
            next(self._job)
        except StopIteration:
            self._job, self.urgent = None, self.solved and not self._closing and bool(self._arena.flags[Flag.STOP])
        self._counters[Counter.SCREENING if screening else Counter.CONFIRMING] += time.process_time() - began
        before, self._cost = self._cost, self.dealer.cost()
        if screening:
            self.screening_steps += self._cost - before
        return not self.dealer.waiting

    def _finish(self, purpose: Purpose, snapshot: Snapshot, scores: Scores) -> Iterator[Any]:
        """Finish what an earlier monitor began."""
        if purpose is Purpose.REPORTING:
            self._closing = True
            yield from self._report(scores)
        elif purpose is Purpose.RESCORING:
            yield from self._rescore(scores)
        elif not self.solved:
            yield from (self._confirm if purpose is Purpose.CONFIRMING else self._compare)(snapshot, scores)
        self.dealer.finish()

    def _consider(self, taken: Snapshot) -> Iterator[None]:
        snapshot, scores = yield from self.screening.screen(taken, self._may_solve)
        if self.solved:
            return
        if self._target is not None and scores.mean >= self._target and self._may_solve(scores):
            self.urgent = True
            yield  # From here on the time counts as confirming.
            scores = yield from self._confirm(snapshot)
            self.urgent = False
            if self.solved or len(scores) >= self._settings.episodes:
                return
        self.screening.propose(snapshot, scores)
        # A comparison holds up the screening, which with a target to find is the more urgent.
        rarity = 1 if self._target is None or self.dealer.has_twin else _RARER_WITH_TARGET
        if self.screening.episodes >= self._settings.episodes * rarity:
            yield from self._compare_challenger()

    def _open(self, start: Snapshot | None) -> Iterator[None]:
        yield from self._rescore()
        if start and self.best.snapshot and start.weights is not self.best.snapshot.weights:
            yield from self._compare(start)

    def _close(self) -> Iterator[None]:
        """Compare the last snapshot and the challenger with the saved policy, and then report on the winner.

        If another attempt is to follow, or has a better policy, the report is left to that one.
        """
        flags, attempts = self._arena.flags, self._arena.plan.attempts
        if not (self.solved or attempts.only_reports):
            yield from self._choose_finally()
            if self.best.needs_scores and (flags[Flag.LEAVING] or self.best.is_behind):
                yield from self._rescore()
            if not self.solved and self.best.is_behind:
                flags[Flag.LEAVING] = 1
        if not flags[Flag.LEAVING] and (self.best.needs_scores or not self.best.record["reported"]):
            yield from self._report()

    def _choose_finally(self) -> Iterator[None]:
        """A stage that an earlier monitor began is not begun again, in case it was what crashed that one."""
        last, enters = Snapshot.take(self._arena), self.dealer.journal.enters
        budget, challenger = Budget(self._arena, self.dealer.steps), self.screening.challenger
        has_challenger = challenger is not None and challenger[1].env_steps < last.env_steps
        if self._sampling.is_open and enters(1):
            yield from self._sampling.choose(last)
        last = self._sampling.latest(last)
        if not self._arena.longest_episode() and self.dealer.may_cut_off and enters(2):
            yield from self._find_length(last)
        has_rivals = self._arena.flags[Flag.LEAVING] or self._arena.plan.attempts.made
        if self.best.snapshot or has_challenger or has_rivals:
            if enters(3) or self.dealer.has_twin or not self.best.snapshot:  # A twin's episodes are in no journal.
                yield from self._compare(last)
            # Where even the fewest episodes went far past the budget, another policy is not worth as much again.
            if has_challenger and budget.used < _MOST_OVERRUN:
                yield from self._compare_challenger()
        elif self._target is not None and self._settings.time_share:  # Only to see whether it may be solved.
            yield from self._compare(last, most=_EPISODES_TO_GIVE_UP)
        else:
            self.best.save(last, None)

    def _find_length(self, snapshot: Snapshot) -> Iterator[None]:
        """No training episode has ended. So play one far past the usual limit, to see whether episodes do."""
        longest, scores = self._arena.arrays["longest_episode"], Scores()
        patience = math.inf if self._arena.plan.settings.serial else max(_TRIAL_SECONDS, self._arena.seconds())
        deadline = time.monotonic() + patience
        longest[0] = TRIAL * self._settings.max_episode_steps // 2
        try:
            for _ in self.dealer.play(snapshot, scores, 1):
                if time.monotonic() > deadline:
                    break
                yield
        finally:
            longest[0] = sum(episode.length for episode in scores.episodes if not episode.cut_off)

    def _confirmation(self, rehearsed: int = 0) -> Confirmation:
        arena, training = self._arena, self._training
        failures = int(arena.arrays["failed_confirmations"][0])
        to_see = _STEPS_TO_SEE * len(training) // max(1, arena.steps()) if self._settings.time_share else 0
        return Confirmation(self._target, self._settings.episodes, failures, training, self._failed, rehearsed, to_see)

    def _decide(self, test: Confirmation, snapshot: Snapshot, scores: Scores) -> Iterator[None]:
        """Play on until the test is decided. Once the run's budget is used, that may take as long as training did."""
        arena, budget = self._arena, Budget(self._arena, self.dealer.steps, _AS_LONG_AS_TRAINING, test.fewest)

        def is_over(scores: Scores) -> bool:
            is_late = arena.flags[Flag.STOP] or arena.seconds_left() <= 0
            return test.is_decided(scores) or bool(is_late and budget.is_spent(len(scores)))

        return self.dealer.play(snapshot, scores, test.most, is_over, alone=0)

    def _may_solve(self, scores: Scores) -> bool:
        return self._target is None or Confirmation(self._target, self._settings.episodes).may_pass(scores)

    def _begin(self, purpose: Purpose, snapshot: Snapshot, earlier: Scores | None) -> Scores:
        if earlier is None:
            self.dealer.journal.begin(purpose, snapshot)
        return Scores() if earlier is None else earlier

    def _confirm(self, snapshot: Snapshot, earlier: Scores | None = None) -> Generator[None, None, Scores]:
        """Test it against the target, after a rehearsal on any twin. Giving up early can only delay "solved"."""
        test = self._confirmation(rehearsed=self._settings.episodes if self.dealer.has_twin else 0)
        scores, first = Scores(), _EPISODES_TO_GIVE_UP
        rehearses = self.dealer.has_twin and earlier is None
        if rehearses:
            # A policy that needs many episodes here would need them in the real one too. Training on is often quicker,
            # so rehearsals grow longer only as that fails to help.
            most = min(test.most, test.fewest + self._undecided * test.fewest // 2)
            yield from self.dealer.play(snapshot, scores, most, test.is_decided, first=first, on_twin=True)
            self._undecided += not test.is_decided(scores)
        if not rehearses or test.passes(scores):
            scores = self._begin(Purpose.CONFIRMING, snapshot, earlier)
            # Most confirmations that fail do so at the first chance, so until then training goes on.
            alone = 0 if self.dealer.has_twin else first
            yield from self.dealer.play(snapshot, scores, test.fewest, test.is_decided, first=first, alone=alone)
            yield from self._decide(test, snapshot, scores)
            if test.passes(scores):
                self.best.save(snapshot, scores, lower_bound=test.lower_bound(scores), complete=True)
                self._note_solved(snapshot.env_steps)
            elif test.was_a_chance(scores):
                self._arena.arrays["failed_confirmations"][0] += 1
            self.dealer.finish()
        self.screening.latest_score = scores.mean
        if not self.solved:
            self._failed.extend(scores.values)
            if len(scores) >= test.fewest and not self.best.needs_scores:
                self._keep_if_better(snapshot, scores)
        return scores

    def _note_solved(self, steps: int, for_certain: bool = True) -> None:
        """Even before it is certain, the schedules do not start over."""
        self.solved = for_certain
        self._arena.arrays["solved_at"][0] = max(1, steps)
        if for_certain and self._arena.plan.settings.stop_at_target:
            self._arena.flags[Flag.STOP] = 1

    @property
    def _episodes_to_compare(self) -> int:
        return max(2, math.ceil(self._settings.episodes / 2))

    def _play_to_compare(
        self, purpose: Purpose, snapshot: Snapshot, earlier: Scores | None, most: int, budget: Budget
    ) -> Generator[None, None, Scores]:
        def is_lost(scores: Scores) -> bool:
            lead = self.best.lead_over(scores, self._is_last(snapshot))
            return purpose is Purpose.COMPARING and lead > _ERRORS_TO_GIVE_UP * scores.standard_error

        on_twin = self.dealer.has_twin
        scores = Scores() if on_twin else self._begin(purpose, snapshot, earlier)
        alone = 0 if self._arena.flags[Flag.STOP] else math.inf
        playing = self.dealer.play(
            snapshot, scores, most, is_lost, first=_EPISODES_TO_GIVE_UP, on_twin=on_twin, alone=alone
        )
        yield from budget.limit(playing, scores)
        return scores

    def _is_last(self, snapshot: Snapshot) -> bool:
        return bool(self._arena.flags[Flag.STOPPED]) and snapshot.env_steps == self._arena.steps()

    def _compare(self, snapshot: Snapshot, earlier: Scores | None = None, most: float = math.inf) -> Iterator[None]:
        """Play it, and save it if it beats the saved policy."""
        if self.best.needs_scores and earlier is None:
            yield from self._rescore()
        if self.solved:
            return
        most, budget = int(min(most, self._episodes_to_compare)), Budget(self._arena, self.dealer.steps)
        scores = yield from self._play_to_compare(Purpose.COMPARING, snapshot, earlier, most, budget)
        if self._is_last(snapshot):
            self.screening.log(snapshot, scores)  # So that the curve of frozen scores reaches the run's end.
        if self.best.needs_scores:  # The step limit has risen meanwhile.
            self.dealer.finish()
            yield from self._rescore()
        if not self.solved:
            self._keep_if_better(snapshot, scores)
        self.dealer.finish()

    def _keep_if_better(self, snapshot: Snapshot, scores: Scores) -> None:
        is_last = self._is_last(snapshot)
        lead = self.best.lead_over(scores, is_last)
        if len(scores) < min(self.best.record.get("episodes", 0), self._episodes_to_compare):
            lead += scores.standard_error  # With fewer episodes, a higher mean is more likely luck.
        if lead < 0 or (lead == 0 and is_last):
            self.best.save(snapshot, scores, promising=self._may_solve(scores))

    def _compare_challenger(self) -> Iterator[None]:
        score, snapshot = self.screening.take_challenger()
        if self.best.mean is None or score > self.best.mean:
            yield from self._compare(snapshot)

    def _rescore(self, earlier: Scores | None = None) -> Iterator[None]:
        """Score the saved policy on today's task, and confirm it again if it may still solve that."""
        snapshot, had_solved = self.best.snapshot, checkpoints.solves(self.best.record, self._target)
        assert snapshot
        if "mean" not in self.best.record and self._sampling.is_open and earlier is None:
            snapshot, _ = yield from self._sampling.choose(snapshot)
        budget, most = Budget(self._arena, self.dealer.steps, part=0), self._episodes_to_compare
        scores = yield from self._play_to_compare(Purpose.RESCORING, snapshot, earlier, most, budget)
        self.best.save(snapshot, scores, promising=self._may_solve(scores))
        self.dealer.finish()
        if self._target is not None and (had_solved or scores.mean >= self._target):
            yield from self._confirm(snapshot)
        if not self.solved:
            self._arena.arrays["solved_at"][0] = 0

    def _report(self, earlier: Scores | None = None) -> Iterator[None]:
        """Play the episodes whose mean is the run's score. Neither the policy nor their number depends on them."""
        snapshot, chosen, target, test = self.best.snapshot, self.best.record, self._target, self._confirmation()
        assert snapshot
        fewest, most = self._settings.episodes, test.for_a_mean if self._settings.time_share else test.fewest
        if self.solved:
            most = min(most, max(fewest, chosen["episodes"]))
            fewest = math.ceil(_SOLVED_EPISODES * fewest)
            budget = Budget(self._arena, self.dealer.steps, _SOLVED_BUDGET, fewest, _SOLVED_SECONDS)
        else:
            may_solve = target is not None and chosen.get("promising", True)
            budget = Budget(self._arena, self.dealer.steps, fewest=fewest if may_solve else 0)
        scores = self._begin(Purpose.REPORTING, snapshot, earlier)
        yield from budget.limit(self.dealer.play(snapshot, scores, most, alone=0), scores)
        only_action = self.dealer.only_action if earlier is None else None
        self.screening.latest_score = scores.mean

        if self.solved:
            # Together with the confirmation's, they must still be above the target.
            total = chosen["mean"] * chosen["episodes"] + scores.mean * len(scores)
            together = total / (chosen["episodes"] + len(scores))
            withdrawn = bool(scores.cut_off) or (target is not None and together < target)
            verdict = {"lower_bound": min(chosen["lower_bound"], together), "complete": not withdrawn}
            verdict |= {"withdrawn": True} if withdrawn else {}
        else:  # They are a confirmation too, which may need more episodes than are reported.
            tested = Scores(list(scores.episodes))
            if target is not None and len(scores) >= test.fewest:
                yield from self._decide(test, snapshot, tested)
            verdict = {"lower_bound": test.lower_bound(tested), "complete": test.applies_to(tested)}
            verdict |= {"may_have_missed_losses": True} if test.may_have_missed_losses(scores) else {}
            if verdict["complete"] and not test.passes(tested) and test.was_a_chance(tested):
                self._arena.arrays["failed_confirmations"][0] += 1
        self.best.save(snapshot, scores, reported=True, only_action=only_action, **verdict)
        if checkpoints.solves(self.best.record, target):
            self._note_solved(snapshot.env_steps)
        self.dealer.finish()
