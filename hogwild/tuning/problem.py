"""What a search is asked to do: its starting settings, its space, and what a run costs."""

from __future__ import annotations

import contextlib
import json
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hogwild.config import layers, sources
from hogwild.errors import InputError
from hogwild.runs.config_file import Config
from hogwild.runtime.plan import unused
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.resolve import make_plan
from hogwild.studies.design import DEFAULTS, check_one_node
from hogwild.studies.folder import as_begun
from hogwild.studies.records import Run
from hogwild.studies.statistics import Sample, difference
from hogwild.tuning import manifest
from hogwild.tuning import space as spaces

# What a run costs if it misses the target or fails: more than any other. The sampler and the pruner go by rank.
MISSED = 1e12
_FIRST_SEED = 1000  # Away from those that people try first, so that theirs are a fair test.
_USED = {"time": "seconds", "steps": "env_steps"}
_TO_TARGET = {"time": "seconds_to_target", "steps": "steps_to_target"}
# Only the last policy is played, so that no snapshot is chosen for its luck.
_FOR_A_SCORE = {"target_score": None, "eval.every_steps": None}


@dataclass(frozen=True)
class Problem:
    config: str | None
    given: dict[str, Any]
    objective: str
    space: spaces.Space
    seeds: list[int]
    kept: Mapping[str, Any] = field(default_factory=dict)  # As in `make_plan`.

    @property
    def _aim(self) -> Mapping[str, Any]:
        return _FOR_A_SCORE if self.objective == "score" else {"stop_at_target": True}

    def plan(self, point: Mapping[str, Any]) -> Plan:
        settings = layers.merge(DEFAULTS, self.given, point, self._aim, {"seed": self.seeds[0]})
        plan = make_plan(self.config, settings, self.kept, may_switch=False)
        check_one_node(plan)
        return plan

    def preset(self, point: Mapping[str, Any]) -> Config:
        """All that is not a plain default, so that it does not depend on a shipped preset staying as it is."""
        given = layers.merge(self.given, point)
        values = make_plan(self.config, given, self.kept, may_switch=False).values
        unsaid = {"seed", "workers", "backend"} - given.keys()
        values = {key: each for key, each in values.items() if key not in unsaid}
        settings = layers.merge(sources.plain(values))
        return Config(settings, sources.record(values, settings))

    def as_plain(self) -> dict[str, Any]:
        """What has to be the same for a search to go on, beside its starting settings."""
        space = {key: axis if isinstance(axis, list) else axis.model_dump() for key, axis in self.space.items()}
        return {"objective": self.objective, "seeds": self.seeds, "the space": json.dumps(space, sort_keys=True)}

    @property
    def used(self) -> str | None:
        """The figure of metrics.jsonl that a run's cost grows with, if there is one."""
        return _USED.get(self.objective)

    def figure(self, run: Run) -> float | None:
        """None if it failed, or missed the target."""
        found: float | None = None if run.failed else run.figure(_TO_TARGET.get(self.objective, "eval_score"))
        return found

    def cost(self, runs: Sequence[Run]) -> float:
        """The mean, of which less is better. Among misses, a higher score is."""
        figures, sign = [self.figure(run) for run in runs], -1 if self.objective == "score" else 1
        return statistics.fmean(
            MISSED - math.asinh(run.figure("eval_score") or 0) + run.failed * 1e3 if figure is None else sign * figure
            for run, figure in zip(runs, figures, strict=True)
        )

    def wins_clearly(self, runs: Sequence[Run], others: Sequence[Run]) -> bool:
        """Whether a report's interval of the lead over runs of the same seeds would lie above 0."""
        mine, theirs = (Sample.of([self.cost([run]) for run in side]) for side in (runs, others))
        lead = difference(theirs, mine, paired=True)
        return bool(lead and lead.low and lead.low > 0)

    def describe(self, runs: Sequence[Run]) -> str:
        form, unit = {"time": (".2f", " s"), "steps": (",.0f", " steps"), "score": (".1f", "")}[self.objective]
        figures = [self.figure(run) for run in runs]
        if self.objective == "score" and all(abs(figure or 0) < 10 for figure in figures):
            form = "#.3g"  # Or small scores would all look alike.
        each = "; ".join(
            format(figure, form) if figure is not None else "failed" if run.failed else "unsolved"
            for run, figure in zip(runs, figures, strict=True)
        )
        reached = [figure for figure in figures if figure is not None]
        return f"mean {statistics.fmean(reached):{form}}{unit} ({each})" if len(reached) == len(runs) else each


def pose(
    config: str | None, given: dict[str, Any], objective: str | None, space: str | None, seeds: int, out: str
) -> Problem:
    """Raises InputError if any run could not start, as far as each setting's own range shows.

    A search that is begun in `out` keeps the settings that it began with.
    """
    begun, kept = manifest.read(out), dict[str, Any]()
    if begun:
        objective = objective or begun.search["objective"]
        asked = Problem(config, given, objective, {}, begun.search["seeds"])
        kept, reasons = as_begun(begun.config, lambda values: replace(asked, kept=values).plan({}))
        manifest.refuse_another(out, [*begun.departures({"objective": objective}), *reasons])
    start = make_plan(config, {"seed": _FIRST_SEED} | given, kept, may_switch=False)
    check_one_node(start)
    settings, given = start.settings, {key: value for key, value in given.items() if key != "seed"}
    objective = objective or ("score" if settings.target_score is None else "time")
    if objective != "score" and settings.target_score is None:
        raise InputError(f"{settings.env} has no target to reach. Give --target-score, or use --objective score.")
    if not settings.has_budget:
        raise InputError("A trial might never end. Give a budget of --steps, --episodes or --seconds.")
    axes = spaces.usual(start) if space is None else spaces.read(space)
    fixed = [key for key in axes if layers.lookup(given, key) is not None]
    if fixed and space is not None:
        raise InputError(f"{fixed[0]} is both set and in the space. Keep one.")
    if not (axes := {key: axis for key, axis in axes.items() if key not in fixed}):
        raise InputError("Nothing is left to vary. Name the settings to search in a file, with --space.")

    problem = Problem(config, given, objective, axes, [settings.seed + index for index in range(seeds)], kept)
    for key, axis in axes.items():
        for value in spaces.extremes(axis):
            try:
                held = layers.lookup(problem.plan({key: value}).settings.as_plain(), key)
                if isinstance(axis, spaces.Range) and isinstance(held, float) and key in problem.space:
                    problem.space[key] = axis.model_copy(update={"low": float(axis.low)})  # Even from 0 to 1.
            except InputError as error:
                if space is not None:
                    raise InputError(f"In the space, with {key}={value}: {error}") from None
                problem = replace(problem, space={k: a for k, a in problem.space.items() if k != key})
    manifest.refuse_another(out, begun.departures(problem.as_plain()) if begun else [])
    unused.warn([start, *(_corners(problem) if space else ())])
    return problem


def _corners(problem: Problem) -> Iterator[Plan]:
    """Yield plans that have all the settings of the space, with each in turn at its extremes."""
    first = {key: spaces.extremes(axis)[0] for key, axis in problem.space.items()}
    for key, axis in problem.space.items():
        for value in spaces.extremes(axis):
            with contextlib.suppress(InputError):  # They may not go together.
                yield problem.plan(first | {key: value})
