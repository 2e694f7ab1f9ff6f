"""The plan for a run's next attempt. It is refused if it would change anything that the user set."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hogwild import algorithms
from hogwild.config import layers, sources
from hogwild.config.declarations import FIXED, Trait, keys, keys_with
from hogwild.config.sources import Stored, Value, Values
from hogwild.errors import InputError
from hogwild.evaluation import remedies
from hogwild.runs import private
from hogwild.runs.config_file import Config
from hogwild.runs.recipe import Recipe
from hogwild.runtime.plan import unused
from hogwild.runtime.plan.attempts import Attempts
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.resolve import make_plan

_OF_THE_RUN = "seed", "workers", "remedies", *layers.BUDGET_KEYS
_WITH_DATA = "env_kwargs", "eval.env_kwargs", "wrappers"


def _carried(plan: Plan) -> Values:
    """Return what every attempt has: the user's values, and those that belong to the run whoever chose them."""
    return sources.lasting(plan.values, _OF_THE_RUN)


def fitted(plan: Plan, changed: Mapping[str, Any]) -> dict[str, Any]:
    """Return a remedy's settings, less the secondary ones that the user has set."""
    left_to_the_user = remedies.SECONDARY & _carried(plan).keys()
    return {key: value for key, value in changed.items() if key not in left_to_the_user}


def check_remedy(plan: Plan, changed: Mapping[str, Any]) -> None:
    """Refuse it for any reason that shows without making an environment."""
    kind: Any = algorithms.find(changed["algo"]).settings_class if "algo" in changed else None
    for key in _carried(plan):
        if key in changed:  # With the user's own value it would only start the same thing again.
            raise InputError(f"it would change {key}, which you set")
        if kind and key not in keys(kind):
            raise InputError(f"{changed['algo']} has no {key}, which you set")


def for_remedy(plan: Plan, attempts: Attempts) -> Plan:
    """Return the plan for the new attempt that is the active one of `attempts`."""
    attempt = attempts.made[attempts.active]
    check_remedy(plan, attempt.changed)
    values = sources.labelled(attempt.changed, f"{sources.REMEDY}{attempt.remedy}") | _carried(plan)
    new = _planned(plan, values, attempts)
    before, after = (layers.flat(each.settings.as_plain()) for each in (plan, new))
    for key in (*_OF_THE_RUN, "target_score", *keys_with(type(plan.settings), Trait.DEFINES_TASK)):
        if sources.checksum(before[key]) != sources.checksum(after[key]):
            raise InputError(f"it would change {key}")
    if idle := unused.reasons(new, plan.given).keys() - unused.reasons(plan, plan.given).keys():
        raise InputError(f"{min(idle)} would have no effect, and you set it")
    return new


def for_parked(plan: Plan, about: Mapping[str, Any], attempts: Attempts) -> tuple[Plan, Recipe]:
    """Return the plan for an attempt whose state has this header, and the recipe that it was parked with.

    It takes up what the user has set since, and its schedules are fitted to the budget that is left.
    """
    about = private.filled_header(about, plan.settings.as_plain())
    before, stored = Recipe.from_plain(about), Config(about["settings"], about["sources"]).stored()
    old, carried = layers.flat(about["settings"]), _carried(plan)
    if attempts.only_reports:  # Nothing more is learned, so a setting that this attempt cannot take does not matter.
        fixed = keys_with(type(before.settings), FIXED)
        carried = {key: each for key, each in carried.items() if key in old and key not in fixed}
    changed = {*sources.differing(old, sources.plain(carried)), *layers.BUDGET_KEYS}
    edits = stored.edits | {key: each for key, each in carried.items() if key in changed}
    passing = {*layers.BUDGET_KEYS, "render", "nodes"} - carried.keys()
    values = {key: each for key, each in (stored.values | carried).items() if key not in passing}
    values |= {key: Value(old[key], carried[key].source) for key in edits.keys() & old.keys() & carried.keys()}
    return _planned(plan, Stored(values, edits, {}), attempts, before), before


def _planned(plan: Plan, config: Values | Stored, attempts: Attempts, resumed: Recipe | None = None) -> Plan:
    """What no file can hold is given again, as a caller who resumes would give it."""
    objects = {key: operator.attrgetter(key)(plan.settings) for key in _WITH_DATA if key in plan.given}
    objects |= {**plan.objects, **({"env": plan.make_env.source} if callable(plan.make_env.source) else {})}
    with warnings.catch_warnings(action="ignore"):  # The user has had them once.
        new = make_plan(config, objects, resumed=resumed, attempts=attempts)
    return replace(new, earlier=plan.earlier)
