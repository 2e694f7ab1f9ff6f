"""Moving a run from one attempt to the next. `plan/stalls.py` decides when, and to which.

The newest state lists all the attempts, so saving the next attempt's first state is what makes a switch. A run that
is killed before that resumes the attempt that it was leaving.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from hogwild.config.prototypes import Prototype
from hogwild.envs.spaces import actions
from hogwild.errors import InputError, StorageError
from hogwild.runs import checkpoints
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.folder import RunFolder, write_atomically
from hogwild.runtime.launch import changes
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import replanning, stalls, unused
from hogwild.runtime.plan.attempts import Attempt, Attempts, Score, leader
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.stalls import Begin, Evidence, GoBack, Situation
from hogwild.runtime.shared import samples, state
from hogwild.runtime.shared.arena import Arena, Flag
from hogwild.runtime.shared.samples import ScoreSample

Prepare = Callable[[Plan], tuple[Arena, Prototype]]


class Next(NamedTuple):
    arena: Arena
    pickled: Prototype
    folder: RunFolder
    message: str | None


def _evidence(plan: Plan, attempt: Attempt, arrays: checkpoints.Arrays) -> Evidence:
    episodes, screenings = (ScoreSample(arrays, name).rows() for name in (samples.EPISODES, samples.SCREENINGS))
    share = attempt.spent.share(plan.settings)
    return Evidence(attempt.remedy, attempt.spent.steps, share, episodes, screenings, attempt.best)


class Switcher:
    """It lasts from one switch to the next. `skipped` has the names of unusable remedies, and it adds to them."""

    def __init__(self, arena: Arena, folder: RunFolder, prepare: Prepare, skipped: set[str], quiet: bool) -> None:
        plan = self._plan = arena.plan
        self._arena, self._folder, self._prepare, self._skipped, self._quiet = arena, folder, prepare, skipped, quiet
        self._is_on = plan.settings.remedies and not unused.reasons(plan, ["remedies"])
        self._checks = self._checks_passed()
        self._asked_to_leave = False
        self._failure: str | None = None
        self._parked: dict[int, Evidence] = {}

    def _checks_passed(self) -> int:
        return math.floor(self._arena.spent().share(self._plan.settings) * stalls.CHECKS + 1e-9)

    @property
    def _is_solved(self) -> bool:
        return bool(self._arena.arrays["solved_at"][0])

    def poll(self) -> None:
        """Stop the workers if it is time for another attempt."""
        flags = self._arena.flags
        if not self._is_on or flags[Flag.STOP] or self._is_solved or (passed := self._checks_passed()) <= self._checks:
            return
        self._checks = passed
        if passed < stalls.CHECKS and self._decide():
            self._asked_to_leave = True
            flags[Flag.LEAVING] = flags[Flag.STOP] = 1

    def _attempts(self) -> Attempts:
        best = Score.of(checkpoints.best_evaluation(self._folder))
        return self._plan.attempts.updated(self._plan.settings.algo, self._arena.spent(), best)

    def _situation(self) -> Situation:
        plan, attempts = self._plan, self._attempts()
        known = []
        for index, attempt in enumerate(attempts.made):
            if index == attempts.active:
                known.append(_evidence(plan, attempt, self._arena.arrays))
                continue
            if index not in self._parked:
                parked = Checkpoint({}, {})
                with contextlib.suppress(InputError):
                    parked = checkpoints.read_parked(self._folder.of_attempt(index + 1))
                self._parked[index] = _evidence(plan, attempt, parked.arrays)
            known.append(self._parked[index])
        used, continuous = self._arena.spent().share(plan.settings), not actions.action_parts(plan.action_space)
        return Situation(known, attempts.active, used, continuous, frozenset(self._skipped))

    def _decide(self) -> Begin | GoBack | None:
        """Return the first answer that is not known to be of no use."""
        while (answer := stalls.decide(self._situation())) and _name(answer) not in self._skipped:
            if isinstance(answer, GoBack):
                return answer if answer.to != self._plan.attempts.active else None
            with self._skipping(answer):
                settings = replanning.fitted(self._plan, answer.settings)
                replanning.check_remedy(self._plan, settings)
                return answer._replace(settings=settings)
        return None

    @contextlib.contextmanager
    def _skipping(self, answer: Begin | GoBack) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._skipped.add(_name(answer))
            if not self._quiet:
                say(f"Skipping {_name(answer)}: {self._plan.redacted(str(error)).splitlines()[0].rstrip('.')}.")

    @contextlib.contextmanager
    def surviving_a_remedy(self, is_final: Callable[[], object]) -> Iterator[None]:
        """A remedy may ask more of the environment than it can give. Then leave it, unless the failure `is_final`."""
        try:
            yield
        except (StorageError, SystemExit):
            raise
        except Exception as error:
            attempts = self._attempts()
            if is_final() or not attempts.active or leader([each.best for each in attempts.made]) == attempts.active:
                raise
            cause = self._plan.redacted(str(error) or repr(error)).strip().splitlines()[-1].rstrip(".")
            self._failure = f"Attempt {attempts.number} failed: {cause}."
            self._arena.flags[Flag.LEAVING], self._arena.flags[Flag.ABORT] = 1, 0

    def switch(self) -> Next:
        """Park the attempt whose processes have ended, and put the folder in the hands of the next."""
        arena, attempts = self._arena, self._attempts()
        state.save(arena, self._folder)
        left = state.capture(arena)
        checkpoints.park(self._folder, self._folder.of_attempt(attempts.active + 1), left)
        following = self._choose(attempts, left)
        new = following.arena
        new.arrays["episodes"][0] = arena.progress().episodes
        new.flags[Flag.CALLED_OFF] = arena.flags[Flag.CALLED_OFF]
        new.flags[Flag.STOP] = int(new.plan.attempts.only_reports)
        return following

    def _choose(self, attempts: Attempts, left: Checkpoint) -> Next:
        arena, settings = self._arena, self._plan.settings
        has_budget = self._asked_to_leave and arena.spent().share(settings) < 1 and not arena.flags[Flag.CALLED_OFF]
        if self._failure:
            best, is_over = leader([each.best for each in attempts.made]), arena.spent().share(settings) >= 1
            return self._go_back(attempts.switched(best, only_reports=is_over), left, self._failure)
        if self._is_solved:
            return self._go_back(attempts.switched(attempts.active, settings.stop_at_target or not has_budget), left)
        if not has_budget:
            return self._to_the_best(attempts, left)
        while answer := self._decide():
            with self._skipping(answer):
                if isinstance(answer, Begin):
                    return self._begin(attempts, answer, left)
                return self._go_back(attempts.switched(answer.to), left, answer.why)
        return self._go_back(attempts.switched(attempts.active), left)

    def _to_the_best(self, attempts: Attempts, left: Checkpoint) -> Next:
        scores = [each.best for each in attempts.made]
        while any(scores) and (index := leader(scores)) != attempts.active:
            why = "No other attempt has done clearly better, so its policy is the one to be saved."
            with self._skipping(GoBack(index, why)):
                return self._go_back(attempts.switched(index, only_reports=True), left, why)
            scores[index] = None
        return self._go_back(attempts.switched(attempts.active, only_reports=True), left)

    def _begin(self, attempts: Attempts, answer: Begin, left: Checkpoint) -> Next:
        attempt = Attempt("", answer.remedy, dict(answer.settings), answer.why)
        plan = replanning.for_remedy(self._plan, attempts.switched(attempt))
        plan = replace(plan, attempts=attempts.switched(attempt._replace(algo=plan.settings.algo)))
        arena, pickled = self._prepare(replace(plan, earlier=state.earlier_attempts(left, Checkpoint({}, {}))))
        arena.fill_initial_arrays()
        state.restore_counters(arena, left)
        folder = self._folder.of_attempt(plan.attempts.number)
        checkpoints.remove_attempt(folder)
        changed = ", ".join(f"{key}={value}" for key, value in answer.settings.items())
        told = f"{answer.why} At {arena.steps():,} steps, attempt {folder.attempt} starts afresh with {answer.remedy}"
        return Next(arena, pickled, folder, f"{told} ({changed}), and the best policy so far is kept.")

    def _go_back(self, attempts: Attempts, left: Checkpoint, why: str | None = None) -> Next:
        """With no reason `why`, it is to the attempt that was just left."""
        folder = self._folder.of_attempt(attempts.number)
        if attempts.active == self._plan.attempts.active:
            plan, parked, learners = replace(self._plan, attempts=attempts), left, self._plan.learners
        else:
            parked = checkpoints.read_parked(folder)
            if not checkpoints.read_best(folder):
                raise InputError(f"{checkpoints.best_path(folder)} is missing or damaged")
            plan, before = replanning.for_parked(self._plan, parked.about, attempts)
            parked, learners = changes.check(before, plan, parked), before.learners
            if attempts.made[attempts.active].best_score is None:  # The environment has changed since.
                parked = changes.without_old_rewards(plan, parked)
        arena, pickled = self._prepare(replace(plan, earlier=state.earlier_attempts(left, parked)))
        state.restore_learning(arena, parked, learners)
        state.restore_counters(arena, left)
        state.restore_replay(arena, parked, folder)
        name = attempts.made[attempts.active].remedy or "the first settings"
        told = f"At {arena.steps():,} steps, the run goes back to attempt {folder.attempt}, with {name}. {why}"
        return Next(arena, pickled, folder, why and told)


def _name(answer: Begin | GoBack) -> str:
    return answer.remedy if isinstance(answer, Begin) else f"attempt {answer.to + 1}"


def commit(arena: Arena, folder: RunFolder) -> None:
    """Make the switch to this arena's attempt last."""
    state.save(arena, folder)
    for older in checkpoints.state_paths(folder)[1:]:  # They know nothing of the switch.
        older.unlink()
    write_atomically(folder.config, arena.plan.config.as_bytes())
