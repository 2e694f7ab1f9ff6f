"""Telling the user what a run will do, and where its settings came from."""

from __future__ import annotations

import json
from typing import Any

from hogwild.config import layers, sources
from hogwild.config.settings import Settings
from hogwild.config.validation import defaults_of
from hogwild.runtime.plan import unused
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.request import BY_THE_ACTIONS, DEFAULT_ALGO
from hogwild.runtime.plan.rules import GENERAL, MANY_WORKERS, OWN_CLASS

_WIDEST_VALUE = 40  # Characters.


def headline(plan: Plan) -> str:
    """Return a run's first lines."""
    settings, lines = plan.settings, []
    if plan.values["algo"].source == BY_THE_ACTIONS and settings.algo != DEFAULT_ALGO and not plan.earlier.resumes:
        lines.append(
            f"No --algo was given, and {settings.algo} suits your settings and the actions, {plan.action_space}."
        )
    algo = f"{settings.algo} with hindsight replay" if settings.relabels_goals else settings.algo
    kind = "simulated " if settings.simulated_clock else "serial " * settings.serial
    workers = f"{settings.workers} {kind}worker{'s' * (settings.workers > 1)}"
    helpers = "".join(f", {role.count} {name}{'s' * (role.count > 1)}" for name, role in plan.blueprint.roles.items())
    target = "no target" if settings.target_score is None else f"target {settings.target_score:g}"
    lines += [
        f"{algo} on {settings.env}: {workers}{helpers}{plan.topology.whereabouts(settings)}, {settings.backend} back "
        f"end, {plan.make_env.simulator.family} simulator, {target}, seed {settings.seed}",
        f"Preset: {_preset(plan)}. Budget: {_budget(settings)}{' in all' * bool(plan.earlier.resumes)}.",
    ]
    if adapted := [f"{key}={_spelled(v.value)}" for key, v in plan.values.items() if v.source == MANY_WORKERS.source]:
        lines.append(f"Adapted to {settings.workers} workers: {', '.join(adapted)}")
    return "\n".join(lines)


def _preset(plan: Plan) -> str:
    if names := sources.presets_in(plan.values):
        return " and ".join(names)
    if sources.keys_from(plan.values, sources.UNKNOWN):
        return "not recorded"
    return "none, so the general defaults apply" if sources.keys_from(plan.values, GENERAL.source) else "none"


def _budget(settings: Settings) -> str:
    limits = [f"{round(limit, 2):,.15g} {unit}" for unit in layers.BUDGET_KEYS if (limit := getattr(settings, unit))]
    return " or ".join(limits) or "none"


def table(plan: Plan) -> str:
    """List each value that the user gave, or that differs from its plain default, with its source."""
    usual, idle = layers.flat(defaults_of(type(plan.settings))), unused.reasons(plan, plan.values)
    rows = [("setting", "value", "from")]
    for key, each in plan.values.items():
        if (
            each.source in (sources.USER, OWN_CLASS.source)
            or each.replaced
            or key not in usual
            or each.value != usual[key]
        ):
            note = f" (it has {idle[key].otherwise} in this run)" if key in idle else ""
            rows.append((key, _spelled(each.value), _history(each) + note))
    for key, value in plan.settings.in_effect().items():
        if value != layers.lookup(plan.settings.as_plain(), key) and not unused.reasons(plan, [key]):
            rows.append((key, f"{value:g}", "what the workers use in effect"))
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    lines = (f"{key:{widths[0]}}  {value:{widths[1]}}  {source}" for key, value, source in rows)
    return "\n".join([*lines, "Every other setting has its plain default, which docs/settings.md gives."])


def _history(each: sources.Value) -> str:
    before = each.replaced
    return each.source + (f", in place of {_spelled(before.value)} from {_history(before)}" if before else "")


def _spelled(value: Any) -> str:
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    return text if isinstance(value, str) or len(text) <= _WIDEST_VALUE else f"{text[: _WIDEST_VALUE - 3]}..."
