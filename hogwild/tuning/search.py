"""The trials of a search, and what it leaves in its folder."""

from __future__ import annotations

import csv
import functools
import io
import math
import shlex
import statistics
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from hogwild.errors import InputError
from hogwild.runs.folder import RunFolder
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan.plan import Plan
from hogwild.studies import outputs
from hogwild.studies.attempts import Executor, make_run
from hogwild.studies.folder import holding
from hogwild.studies.labels import label
from hogwild.studies.records import Run
from hogwild.tuning import manifest, space
from hogwild.tuning.problem import Problem

_AT_RANDOM, _BEFORE_PRUNING = 8, 4  # Trials.
_NAME = "hogwild"  # Of the study in the database.
_WAVES = 4  # Trials that all began at once could learn nothing from each other.


def run(problem: Problem, executor: Executor, out: str, trials: int, confirm: int, quiet: bool) -> str | None:
    """Do the trials that the folder lacks. Returns what they found, or None if every one failed."""
    path = Path(out).expanduser().absolute()
    with holding(manifest.path_in(out), ("best.yaml", "trials.csv", "optuna.db")) as note:
        note(manifest.Manifest(problem.as_plain(), problem.plan({}).config).as_plain())
        search = _Search(problem, executor, path, (lambda text: None) if quiet else say)
        if not quiet:
            say(f"Searching {', '.join(problem.space)}: {trials} trials of {len(problem.seeds)} seeds.")
        earlier = filter(None, (Run.finished(RunFolder(place)) for place in path.glob("runs/trial-000/*")))
        executor.prepare([problem.plan({})], list(earlier))
        jobs = [functools.partial(search.try_next, trials)] * (trials - len(search.ended()))
        executor.perform(jobs, most=max(_AT_RANDOM, trials // _WAVES))
        return search.conclude(confirm)


def _named(point: Mapping[str, Any]) -> str:
    return label(point) or "the starting settings"


class _Behind(optuna.pruners.BasePruner):
    """Optuna's MedianPruner goes by a trial's best report, so one lucky seed would save it. This takes the latest."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        step, whole = trial.last_step or 0, study.get_trials(False, (TrialState.COMPLETE,))
        others = [other.intermediate_values[step] for other in whole]
        return len(others) >= _BEFORE_PRUNING and trial.intermediate_values[step] > statistics.median(others)


class _Search:
    def __init__(self, problem: Problem, executor: Executor, path: Path, tell: Callable[[str], None]) -> None:
        self._problem, self._executor, self._path, self._tell = problem, executor, path, tell
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        from sqlalchemy import URL  # Optuna's own dependency. It escapes what a path may hold.

        url = URL.create("sqlite", database=str(path / "optuna.db")).render_as_string()
        storage = self._storage = optuna.storages.RDBStorage(url)
        self._study = optuna.create_study(storage=storage, pruner=_Behind(), study_name=_NAME, load_if_exists=True)
        self._interrupted = self._study.get_trials(False, (TrialState.RUNNING,))

    def ended(self) -> list[FrozenTrial]:
        return self._study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL))

    def _best(self) -> FrozenTrial | None:
        whole = (t for t in self._study.get_trials(False, (TrialState.COMPLETE,)) if not t.user_attrs.get("error"))
        return min(whole, key=lambda trial: trial.values[0], default=None)

    def _ask(self) -> optuna.Trial:
        """One that was interrupted, if any. Its sampler's seed is its own, so it draws the same either way."""
        study = self._study
        if self._interrupted:
            place = self._storage.get_study_id_from_name(_NAME), self._interrupted.pop(0).number
            trial = optuna.Trial(study, self._storage.get_trial_id_from_study_id_trial_number(*place))
        else:
            trial = study.ask()
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            seed = (self._problem.seeds[0] + trial.number) % 2**32
            together = self._executor.width > 1  # Then it keeps away from the trials that are under way.
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=_AT_RANDOM, seed=seed, multivariate=True, group=True, constant_liar=together
            )
        return trial

    def try_next(self, trials: int) -> None:
        """Trial 0 has the starting settings, so that the others have those to beat."""
        trial, problem = self._ask(), self._problem
        point = space.draw(problem.space, trial) if trial.number else {}
        trial.set_user_attr("settings", point)
        try:
            plan = problem.plan(point)
        except InputError as refusal:  # The settings do not go together.
            state, runs, outcome, error = TrialState.FAIL, list[Run](), "refused", str(refusal)
        else:
            state, runs = self._run_seeds(trial, plan)
            outcome, error = problem.describe(runs), next((run.last_words for run in runs if run.failed), "")
        trial.set_user_attr("outcome", outcome)
        trial.set_user_attr("error", error)
        self._study.tell(trial, problem.cost(runs) if state == TrialState.COMPLETE else None, state)
        best = self._best()
        remark = " Best so far." if best and best.number == trial.number else " Pruned." * (state == TrialState.PRUNED)
        self._tell(f"[{trial.number + 1}/{trials}] {_named(point)}\n  {outcome}.{remark} {error}")
        self._write_trials()
        if best:
            self._write_preset(best)

    def _run_seeds(self, trial: optuna.Trial, plan: Plan) -> tuple[TrialState, list[Run]]:
        problem, best, runs = self._problem, self._best(), list[Run]()
        # Once a trial has used as much as the best one took for all its seeds, it cannot win.
        allowance = best.values[0] * len(problem.seeds) if best and problem.used else math.inf
        for seed in problem.seeds:
            spent = problem.cost(runs) * len(runs) if runs else 0
            if runs and (spent >= allowance or trial.should_prune()):
                return TrialState.PRUNED, runs
            runs.append(self._run(plan, trial.number, seed, allowance - spent))
            with warnings.catch_warnings(action="ignore"):  # An interrupted trial has reported it before.
                trial.report(problem.cost(runs), len(runs))
            if runs[-1].figure("stopped_by_callback") and not runs[-1].reached:
                return TrialState.PRUNED, runs
        return TrialState.COMPLETE, runs

    def _run(self, plan: Plan, number: int, seed: int, allowance: float = math.inf) -> Run:
        used = self._problem.used or ""

        def may_win(kind: str, data: Mapping[str, Any]) -> bool:
            return bool(data[used] <= allowance)

        place = RunFolder(self._path / "runs" / f"trial-{number:03}" / f"seed-{seed}")
        callback = may_win if allowance < math.inf else None
        return Run.finished(place) or make_run(self._executor, plan.reseeded(seed), place, callback)

    def conclude(self, confirm: int) -> str | None:
        """The winner was picked for its luck too, so it is measured again on seeds that the search never saw."""
        best, problem = self._best(), self._problem
        if best is None:
            return None
        fresh, lines = range(problem.seeds[-1] + 1, problem.seeds[-1] + 1 + confirm), []
        if best.number and fresh:
            self._tell(f"Running trial {best.number} and the starting settings on fresh seeds.")
            plans = {best.number: problem.plan(best.user_attrs["settings"]), 0: problem.plan({})}
            jobs = [
                functools.partial(self._run, plan, number, seed) for seed in fresh for number, plan in plans.items()
            ]
            self._executor.perform(jobs)
            new, old = ([read() for read in jobs[side::2]] for side in (0, 1))  # A run that has ended is only read.
            lines = [f"On fresh seeds: {problem.describe(new)}.", f"The starting settings: {problem.describe(old)}."]
            if problem.cost(new) >= problem.cost(old):
                lines.append("So its lead did not hold. Search with more --seeds, or keep the starting settings.")
            elif not problem.wins_clearly(new, old):
                lines.append("These seeds cannot tell that lead from luck. Repeat the command with a higher --confirm.")
        if "unsolved" in best.user_attrs["outcome"]:
            lines.append("No trial reached the target on every seed. Give a larger budget, or use --objective score.")
        self._write_trials()
        header, preset = self._write_preset(best, *lines)
        return "\n".join([*header, f"To train with it: hogwild --config {shlex.quote(str(preset))}"])

    def _write_preset(self, best: FrozenTrial, *remarks: str) -> tuple[list[str], Path]:
        problem, point = self._problem, best.user_attrs["settings"]
        preset = problem.preset(point)
        aim = "final score" if problem.objective == "score" else f"{problem.objective} to the target"
        header = [
            f"{preset.settings['algo']} tuned for {preset.settings['env']}, by {aim}.",
            f"The best of {len(self.ended())} trials is trial {best.number}: {_named(point)}.",
            f"On the search's seeds, where it was picked partly for its luck: {best.user_attrs['outcome']}.",
            *remarks,
        ]
        content = "".join(f"# {line}\n" for line in header).encode() + preset.as_bytes()
        return header, outputs.write(self._path, {"best.yaml": content}, reserved=True) / "best.yaml"

    def _write_trials(self) -> None:
        text, keys = io.StringIO(), list(self._problem.space)
        table = csv.writer(text)
        table.writerow(["trial", "state", "cost", *keys, "outcome", "error"])
        for trial in self.ended():
            noted, cost = trial.user_attrs, trial.value if trial.state == TrialState.COMPLETE else None
            varied = map(noted["settings"].get, keys)
            table.writerow([trial.number, trial.state.name.lower(), cost, *varied, noted["outcome"], noted["error"]])
        outputs.write(self._path, {"trials.csv": text.getvalue().encode()}, reserved=True)
