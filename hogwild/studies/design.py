"""What a sweep is to run: conditions, each with its settings, and the seeds that all of them share."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from hogwild.config import layers
from hogwild.errors import InputError
from hogwild.studies.outcomes import Outcome, check

# A report reads a study without planning it, and should not load the runtime.
if TYPE_CHECKING:
    from hogwild.runtime.plan.plan import Plan

MOST_CONDITIONS, MOST_RUNS = 1000, 20_000
# Evaluation would otherwise take cores from some conditions, and not from those that leave one free.
DEFAULTS = {"eval.stop_clock": True, "log.every_seconds": 0.25}


@dataclass(frozen=True)
class Condition:
    name: str
    varied: dict[str, Any]  # The settings that set it apart, by dotted key.
    settings: dict[str, Any]  # All that are given. `config` among them names a preset or a file.
    group: str | None = None  # The panel that shows it. With none, all do.

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}" if self.group else self.name

    def plan(self, seed: int, kept: Mapping[str, Any] | None = None) -> Plan:
        """`kept` is as in `make_plan`."""
        from hogwild.runtime.plan.resolve import make_plan

        settings = layers.merge(self.settings, {"seed": seed})
        return make_plan(settings.pop("config", None), settings, kept, may_switch=False)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f'In the condition "{self.title}": {error}') from None


@dataclass(frozen=True)
class Study:
    kind: Literal["study", "scale", "runs"]
    title: str
    conditions: list[Condition]
    seeds: list[int]
    description: str = ""
    curves: dict[str, list[str]] = field(default_factory=dict)  # By group, with "" for all that are not named.
    outcomes: dict[str, dict[str, Any]] = field(default_factory=dict)  # Each is an `Outcome`, in plain values.
    shipped: str | None = None  # The name of the shipped study that it is.

    def chosen(self) -> dict[str, Outcome]:
        return {name: Outcome(**values) for name, values in self.outcomes.items()}

    def order(self) -> Iterator[tuple[int, int]]:
        """(condition, seed) in rounds. Each has every condition once, shuffled, so that drift favours none."""
        for seed in self.seeds:
            indices = list(range(len(self.conditions)))
            random.Random(seed).shuffle(indices)
            yield from ((index, seed) for index in indices)

    def plans(self, kept: Sequence[Mapping[str, Any]] = ()) -> list[Plan]:
        """Each condition's, for the first seed. Raises InputError, naming the condition, if one cannot run."""
        from hogwild.runtime.plan import unused

        plans = []
        for condition, values in itertools.zip_longest(self.conditions, kept):
            with condition.blamed():
                plan = condition.plan(self.seeds[0], values)
                check_one_node(plan)
                if not plan.settings.has_budget:
                    raise InputError("it might never end. Give it a budget of steps, episodes or seconds.")
            plans.append(plan)
        for name, outcome in self.chosen().items():
            groups = (None, *outcome.groups)
            own = [plan for plan, each in zip(plans, self.conditions, strict=True) if each.group in groups]
            check(name, outcome, own if outcome.groups else plans)
        unused.warn(plans)
        return plans


def check_one_node(plan: Plan) -> None:
    if plan.settings.nodes > 1:
        raise InputError("nodes is for train. In a sweep or a search, each run has one node.")


def check_size(conditions: int, seeds: int) -> None:
    if conditions > MOST_CONDITIONS or conditions * seeds > MOST_RUNS:
        raise InputError(
            f"That makes {conditions:,} conditions and {conditions * seeds:,} runs. The most are {MOST_CONDITIONS:,} "
            f"and {MOST_RUNS:,}. Vary one setting at a time, or use fewer seeds."
        )


def check_distinct(what: str, values: Sequence[Any]) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise InputError(f"{what} {value!r} is there twice. Each must differ from the others.")
        seen.add(value)
