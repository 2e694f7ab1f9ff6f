"""From what the user gave to a checked plan. All bad input is found here, before any process starts."""

from __future__ import annotations

import functools
import math
import operator
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from gymnasium.spaces import Box

from hogwild import algorithms
from hogwild.components import advice
from hogwild.config import data, imports, layers, sources
from hogwild.config.declarations import FIXED, Trait, keys, keys_with
from hogwild.config.rules import TASK_CHANGE, Draft, Rule, apply
from hogwild.config.settings import Settings
from hogwild.config.sources import Stored, Value, Values
from hogwild.config.validation import defaults_of
from hogwild.envs.making import edits, factory
from hogwild.envs.simulators import choice
from hogwild.envs.spaces import actions
from hogwild.errors import InputError
from hogwild.nets import backends, update_rules
from hogwild.runs.recipe import Recipe
from hogwild.runtime.plan import checks, limits, probing, rules
from hogwild.runtime.plan.attempts import Attempts
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.profile import Profile
from hogwild.runtime.plan.request import BY_THE_ACTIONS, Request, gather, read

_Facts = TypeVar("_Facts")
_MOST_FOR_DQN = 128  # Combinations of several parts. It has to try each, where PPO learns the parts one by one.


def make_plan(
    config: str | os.PathLike[str] | Stored | Values | None,
    overrides: Mapping[str, Any],
    kept: Mapping[str, Any] | None = None,
    resumed: Recipe | None = None,
    cores: int | None = None,
    attempts: Attempts | None = None,
    may_switch: bool = True,
) -> Plan:
    """`kept` has what a sweep or a search began with and today's rules would not choose. `resumed` is the run so far.

    `cores` are those of the machine that the plan is for, if that is not this one. The schedules fit what the other
    `attempts` leave of the budget. Unless the run `may_switch`, only the user can turn `remedies` on.
    """
    overrides = data.in_settings(overrides)
    written = config if isinstance(config, Stored | dict) else read(config)
    request = gather(written, overrides, kept or {}, bool(resumed), cores)
    if request.changes is None and request.draft.values["algo"].source == BY_THE_ACTIONS:
        same_env = {**overrides, "env": request.env} if callable(request.env) else overrides
        request, found = _choose_algorithm(
            request, functools.partial(gather, written, same_env, kept or {}, False, cores)
        )
    else:
        request = _ready_to_probe(request, bool(resumed))
        found = _probe(request, resumed)
    facts = rules.Facts(request, found, attempts or Attempts())
    draft = apply(_due(rules.AFTER_PROBING, request), facts, request.draft)
    if not may_switch:
        draft = draft.with_values(sources.undo(draft.values, [rules.REMEDIES.source]))
    return _checked(facts, draft, resumed)


def _due(listed: list[Rule[_Facts]], request: Request) -> list[Rule[_Facts]]:
    """A new run gets every rule, and a stored one those that follow what has changed."""
    changes = request.changes
    return [rule for rule in listed if changes is None or not changes.isdisjoint((*rule.follows, rule.source))]


def _ready_to_probe(request: Request, resumed: bool = False) -> Request:
    """Undo the rules that are due, apply the first of them, and report all the mistakes that show by then."""
    draft = request.draft
    if resumed and request.changes:  # Another task is refused later, and an id that stands in for a function is none.
        request = replace(request, changes=request.changes - {TASK_CHANGE})
    due: list[Rule[Any]] = [*_due(rules.BEFORE_PROBING, request), *_due(rules.AFTER_PROBING, request)]
    fixed = {key: draft.values[key] for key in keys_with(draft.kind, FIXED) if key in draft.values} if resumed else {}
    draft = draft.with_values(sources.undo(draft.values, (rule.source for rule in due)) | fixed)
    draft = apply(_due(rules.BEFORE_PROBING, request), request, draft)
    draft.checked()
    return replace(request, draft=draft)


def _probe(request: Request, resumed: Recipe | None = None) -> probing.Probe:
    backends.check_device(request.draft.settings.device)
    earlier = resumed or (request.origin and request.origin.recipe)
    unbounded = bool(earlier and isinstance(earlier.action_space, Box) and not earlier.action_space.is_bounded())
    return probing.probe(factory.EnvFactory(request.env, request.draft.settings, unbounded_policy=unbounded))


def _choose_algorithm(default: Request, under: Callable[[str], Request]) -> tuple[Request, probing.Probe]:
    """Return the request for the algorithm that suits the actions. `under` gives the request for any algorithm."""

    @functools.cache
    def if_valid(algo: str) -> Request | None:
        try:
            return _ready_to_probe(default if algo == usual else under(algo))
        except InputError:
            return None

    draft, usual = default.draft, default.draft.values["algo"].value
    # Until the algorithm is known, a setting that the default one lacks is not yet a mistake.
    needed = "algo", "simulator", *keys_with(draft.kind, Trait.DEFINES_TASK)
    bare = draft.with_values({key: each for key, each in draft.values.items() if key in needed})
    found = _probe(if_valid(usual) or _ready_to_probe(replace(default, draft=bare)))
    parts = actions.action_parts(found.action_space)
    suitable = advice.suitable(found.action_space)
    best = "ppo" if len(parts) > 1 and math.prod(parts) > _MOST_FOR_DQN else suitable[0]
    # The user's settings may be for another algorithm that takes these actions. If none has them, the best one objects.
    kind: Any = algorithms.find(best).settings_class
    has_all = sources.keys_from(default.draft.values, sources.USER) <= set(keys(kind))
    chosen = next(filter(None, map(if_valid, [best] if has_all else [best, *suitable])), None) or _ready_to_probe(
        under(best)
    )
    return chosen, found if chosen is if_valid(usual) else _probe(chosen)


def _checked(facts: rules.Facts, draft: Draft, resumed: Recipe | None) -> Plan:
    request, found, settings = facts.request, facts.probe, draft.checked()
    if (rows := found.make_env.fixed_rows) and settings.envs_per_worker != rows:
        raise InputError(
            f"envs_per_worker is {settings.envs_per_worker}, but {settings.env} always makes {rows} "
            "environments. Leave envs_per_worker out, or give the function a num_envs argument."
        )
    if found.make_env.settings.envs_per_worker == 1 < settings.envs_per_worker:
        probing.check_rows_are_apart(found.make_env, found.env)
    earlier = resumed or (request.origin and request.origin.recipe)
    offsets = earlier.settings.column_offsets if earlier else probing.offsets(found, settings)
    settings = settings.with_offsets(offsets)
    if resumed and found.first_mask is not None:  # These masks do not come late, so the run has chosen about them.
        settings = settings.model_copy(update={"action_masks": settings.action_masks})
    probing.warn_of_flat_images(found, settings, rules.MOST_FLAT_NUMBERS)

    make_env = replace(found.make_env, settings=settings)
    plan = Plan(
        algorithms.find(settings.algo),
        settings,
        found.observation_space,
        found.action_space,
        choice.choose(make_env, found.env),
        own_trunk=facts.own_trunk,
        code=edits.checksums(found.env),
        values=_as_resolved(draft.values, settings),
        make_rule=update_rules.resolve(
            settings.update_rule, settings.update_rule_kwargs, request.objects.get("update_rule")
        ),
        classes={key: kind for key in settings.plug_ins if (kind := _plug_in(key, settings, request))},
        profile=Profile.read(settings.clock_profile, settings) if settings.clock_profile else None,
        env_memory=found.memory,
        objects=request.objects,
        attempts=facts.attempts,
    )
    checks.check(plan)
    if plan.settings.nodes == 1:  # Otherwise each node checks its own share.
        limits.check_memory(plan)
    if request.origin:
        request.origin.check_fits(plan)
    return plan


def _as_resolved(values: Values, settings: Settings) -> Values:
    """Return the values as validation left them. It may have set one that follows from another."""
    usual, resolved = layers.flat(defaults_of(type(settings))), {}
    for key, value in layers.flat(settings.as_plain()).items():
        if key in values or value != usual.get(key):
            resolved[key] = values.get(key, Value(value, rules.IMPLIED.source))._replace(value=value)
    return resolved


def _plug_in(key: str, settings: Settings, request: Request) -> type | None:
    name = operator.attrgetter(key)(settings)
    if ":" not in name:
        return None
    if not isinstance(kind := request.objects.get(key) or imports.find_named(name), type):
        advice = f" Put it in a module, and give {key} as module:Class." if name.startswith("__main__:") else ""
        raise InputError(f"{key} is {name}, but its module has no class of that name.{advice}")
    return kind
