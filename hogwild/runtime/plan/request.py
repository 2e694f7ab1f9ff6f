"""What the user asked for: flags, a file or a stored run, and a policy to start from. No rule has applied yet."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hogwild import algorithms
from hogwild.config import imports, layers, presets, sources
from hogwild.config.declarations import PER_TASK, Trait, keys, keys_with
from hogwild.config.rules import ANY_CHANGE, TASK_CHANGE, Draft
from hogwild.config.sources import DEFAULT, USER, Stored, Value, Values
from hogwild.config.validation import defaults_of, problems, refuse
from hogwild.envs import factory, instances
from hogwild.envs.variants import Variant
from hogwild.errors import InputError
from hogwild.runs import config_file, migrate
from hogwild.runtime.plan import machine, warm_start

DEFAULT_ALGO, DEFAULT_ENV = "dqn", "LunarLander-v3"
BY_THE_ACTIONS = "rule: actions"  # The source of an algorithm that nobody named.
Config = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Request:
    draft: Draft
    # For a stored run, the keys whose values have changed since, and the sources of the lines that have been deleted.
    changes: frozenset[str] | None
    source: EnvSpec | factory.EnvFunction
    objects: Mapping[str, Any]  # What was given as a class or a module, by its key. The values have only its name.
    origin: warm_start.Origin | None
    cores: int
    given_now: frozenset[str]  # The keys in the user's flags, file and edits.


def _read(config: Config) -> Values | Stored:
    if config is None:
        return {}
    path = presets.find(os.fspath(config), presets.paths(), "preset")
    if path in presets.paths().values():
        return presets.load(path.stem)
    read = config_file.read(path)
    return sources.labelled(read.settings, USER) if read.record is None else read.stored()


def _with_names(values: Values) -> tuple[Values, dict[str, Any]]:
    """Put a name, which a file can hold, in place of each class and module. Also return what the names stand for."""
    named, objects = dict(values), {}
    for key, (value, source, _) in values.items():
        if key == "algo":
            named[key] = Value(algorithms.name_of(value), source)
        elif key == "network.module" and not isinstance(value, str | None):
            from hogwild.nets import own_module  # Importing torch takes seconds.

            named[key], objects[key] = Value(own_module.name_of(value), source), value
        elif key == "update_rule" and callable(value) and not isinstance(value, type):
            raise InputError(f"update_rule cannot be {value!r}. Pass a class, and its arguments as update_rule_kwargs.")
        elif isinstance(value, type) and key not in ("env", "wrappers"):
            named[key], objects[key] = Value(imports.name_of(value), source), value
        elif key == "clock_profile" and isinstance(value, str | os.PathLike) and str(value).lower() != "none":
            named[key] = Value(os.path.abspath(os.path.expanduser(value)), source)  # So that it resumes from anywhere.
    return named, objects


def _environment(env: Any, simulator: object) -> tuple[str, Any]:
    """Return the name that the run's files have for it, and its spec or its function."""
    if isinstance(env, str):
        spec = factory.find(env, simulator)
        return env if ":" in env else spec.id, spec
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        env = instances.Copies(env)
    if not callable(env):
        raise InputError(
            f"env cannot be {env!r}. Give an id such as CartPole-v1 or, from Python, a gymnasium.Env or a function "
            "that returns one. In place of a VecEnv of Stable-Baselines3, give the function that it was made from."
        )
    return factory.function_name(env), env


def _starts_afresh(stored: Values, given: Values) -> bool:
    """What was chosen for one algorithm, or under one kind of defaults, says nothing about another."""
    before = {"algo": None, "defaults": "auto"} | sources.plain(stored)
    return any(
        str(given[key].value).lower() != str(before[key]).lower() for key in ("algo", "defaults") if key in given
    )


def gather(
    config: Config,
    overrides: Mapping[str, Any],
    stored: Stored | None = None,
    resumed: bool = False,
    cores: int | None = None,
    algo: str = DEFAULT_ALGO,
) -> Request:
    """`stored` goes below `config`. The run has `algo` if none of them names one."""
    from_file = _read(config)
    if isinstance(from_file, Stored):
        pinned = {key: each for key, each in from_file.values.items() if each.is_pinned}
        stored, from_file = (stored, pinned | from_file.edits) if stored else (from_file, {})
    elif stored:  # The stored run has the values that its preset had then.
        from_file = {key: each for key, each in from_file.items() if each.source == USER}
    flags, objects = _with_names(sources.labelled(migrate.hand_written(overrides), USER))
    from_file, given = _with_names(from_file)[0], sources.stack(_with_names(stored.edits)[0] if stored else {}, flags)
    below = stored.values if stored else {}
    if stored and not resumed and _starts_afresh(below, from_file | given):
        below, stored = {key: each for key, each in below.items() if each.source in (USER, sources.UNKNOWN)}, None

    asked = sources.stack(below, from_file, given)
    origin = None if resumed or "init_from" not in asked else warm_start.read(asked["init_from"].value)
    if origin:
        given["init_from"] = Value(str(origin.path), asked["init_from"].source)
    defaults = {"algo": Value(algo, BY_THE_ACTIONS), "env": Value(DEFAULT_ENV, DEFAULT)}
    inherited = origin.inherited(asked) if origin else {}
    values = sources.stack(defaults, inherited, below, from_file, given)

    cores = cores or machine.usable_cores()
    kind: Any = algorithms.find(values["algo"].value).settings_class
    placeholders = {"workers": cores, "seed": 0}
    if "max_return" not in keys(kind) and sources.plain(values).get("max_return", 0) is None:
        del values["max_return"]  # So that one flag turns it off in a sweep of several algorithms.
    try:
        name, source = _environment(values["env"].value, sources.plain(values).get("simulator"))
    except InputError as error:
        others = problems(kind, placeholders | sources.nested(values) | {"env": ""}, algorithms.settings_classes(), {})
        # With no environment there are no actions to choose an algorithm, so any algorithm's settings may be right.
        refuse([str(error), *(other for other in others if "algo" in asked or "It belongs to" not in other)])
        raise
    values["env"] = values["env"]._replace(value=name)
    draft = Draft(kind, values, placeholders, algorithms.settings_classes)
    changes = _changes(draft, stored) if stored else None
    if not resumed:
        stale = _stale(draft, below, changes or ()) | written_for_another_task(from_file, draft, source)
        stale = {key: change for key, change in stale.items() if key not in given}
        for key, change in stale.items():
            if values[key].is_pinned and values[key].value is not None:
                warm_start.warn_of_stale(key, change)
        draft = draft.with_values({key: each for key, each in values.items() if key not in stale})
    return Request(draft, changes, source, objects, origin, cores, sources.keys_from(from_file | given, USER))


def _changes(draft: Draft, stored: Stored) -> frozenset[str]:
    usual, now = layers.flat(defaults_of(draft.kind)), layers.flat(draft.settings.as_plain())
    before = usual | sources.plain(stored.values)
    changed = {key for key, value in now.items() if sources.checksum(before.get(key)) != sources.checksum(value)}
    changed |= {*stored.edits, *filter(draft.lacks, draft.placeholders)} | ({"backend"} - stored.values.keys())
    if not draft.settings.has_budget:  # Schedules have nothing to follow, so they stay as they are.
        changed -= {*layers.BUDGET_KEYS}
    changed |= {ANY_CHANGE} if changed - {"seed"} else set()
    changed |= {TASK_CHANGE} if changed.intersection(keys_with(draft.kind, Trait.DEFINES_TASK)) else set()
    return frozenset(changed | {each.source for each in stored.deleted.values()})


def _stale(draft: Draft, stored: Values, changes: Collection[str]) -> dict[str, str]:
    """Return each stored setting that does not outlive these changes to the task, with the change that ends it."""
    differing = [key for key in keys_with(draft.kind, Trait.DEFINES_TASK) if key in changes]
    stale = {key: change for change in differing for key in _ended_by(change, stored, draft)}
    held_out = stored.get("eval.env_kwargs")
    if "env_kwargs" in changes and held_out and held_out.value and held_out.is_pinned:
        stale["eval.env_kwargs"] = "env_kwargs"  # They would override the new ones, and so score the old task.
    return stale


def _ended_by(change: str, layer: Values, draft: Draft) -> list[str]:
    """The user's own target outlives a change of arguments or of the step limit, which a study may be varying."""
    bound = {key: layer[key] for key in keys_with(draft.kind, PER_TASK) if key in layer}
    another_task = change in ("env", "wrappers")
    return [key for key, each in bound.items() if each.source != USER or (another_task and each.value is not None)]


def written_for_another_task(layer: Values, draft: Draft, source: object) -> dict[str, str]:
    """Return each setting of a preset or a file that holds only for its own task, with what makes the run's another."""
    if "env" not in layer or layer.keys().isdisjoint(keys_with(draft.kind, PER_TASK)):
        return {}
    named = {key: draft.values[key] for key in ("algo", "env")}
    task = [key for key in keys_with(draft.kind, Trait.DEFINES_TASK) if key != "env"]
    now, then = (
        {key: each[key] for key in task if key in each} for each in (sources.stack(layer, draft.values), layer)
    )
    change = None
    if not _same_id(layer["env"].value, named["env"].value):
        change = "env"
    elif now != then and isinstance(source, EnvSpec):
        own, theirs = (Variant.evaluated(source, draft.with_values(named | each).settings) for each in (now, then))
        change = own.difference(theirs)
    return dict.fromkeys(_ended_by(change, layer, draft), change) if change else {}


def _same_id(written: object, resolved: str) -> bool:
    """An id may be written with its module, or without its version."""
    own, full = (str(name).rpartition(":")[2] for name in (written, resolved))
    return own in (full, full.rsplit("-v", 1)[0])
