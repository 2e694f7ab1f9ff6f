"""What the user asked for: flags, a file or a stored run, and a policy to start from. No rule has applied yet."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hogwild import algorithms
from hogwild.config import data, imports, layers, presets, sources
from hogwild.config.declarations import PER_TASK, Trait, keys, keys_with
from hogwild.config.rules import ANY_CHANGE, BUDGETED_CHANGE, TASK_CHANGE, Draft
from hogwild.config.sources import DEFAULT, UNKNOWN, USER, Stored, Value, Values
from hogwild.config.validation import defaults_of, problems, refuse
from hogwild.envs.making import captured, factory, instances
from hogwild.envs.making.variants import Variant
from hogwild.errors import InputError
from hogwild.runs import config_file, migrate, private
from hogwild.runs.folder import RunFolder
from hogwild.runtime.plan import machine, warm_start

DEFAULT_ALGO, DEFAULT_ENV = "dqn", "LunarLander-v3"
BY_THE_ACTIONS = "rule: actions"  # The source of an algorithm that nobody named.


@dataclass(frozen=True)
class Request:
    draft: Draft
    # For a stored run, the keys whose values have changed since, and the sources of the lines that have been deleted.
    changes: frozenset[str] | None
    env: EnvSpec | factory.EnvFunction
    objects: Mapping[str, Any]  # What was given as a class or a module, by its key. The values have only its name.
    origin: warm_start.Origin | None
    cores: int


def read(config: str | os.PathLike[str] | None) -> Values | Stored:
    """Return the values in a preset or a file."""
    if config is None:
        return {}
    path = presets.find(os.fspath(config), presets.paths(), "preset")
    if path in presets.paths().values():
        return {key: each._replace(source=each.source + sources.NAMED) for key, each in presets.load(path.stem).items()}
    found = config_file.read_to_use(RunFolder(path).config if path.is_dir() else path)
    if found.switches and found.record is not None:  # A new run begins with the first attempt, as that one did.
        stored = found.stored()
        return sources.lasting(stored.values, ("seed", "workers")) | stored.edits
    return sources.labelled(found.settings, USER) if found.record is None else found.stored()


def gather(
    config: Values | Stored,
    overrides: Mapping[str, Any],
    kept: Mapping[str, Any],
    resumed: bool,
    cores: int | None,
    algo: str = DEFAULT_ALGO,
) -> Request:
    """The `kept` values go between the `config` and the `overrides`. The run has `algo` if none of them names one."""
    stored = config if isinstance(config, Stored) else None
    written, edits = (config.values, config.edits) if isinstance(config, Stored) else (config, {})
    flags, objects = _with_names(sources.labelled(migrate.hand_written(overrides), USER))
    written, edits = _with_names(written)[0], _with_names(edits)[0]
    given = sources.stack(sources.labelled(kept, UNKNOWN), flags)

    asked = sources.stack(written | edits, given)
    origin = None if resumed or "init_from" not in asked else warm_start.read(asked["init_from"].value)
    if origin:
        given["init_from"] = asked["init_from"]._replace(value=str(origin.path))
    beneath = {"algo": Value(algo, BY_THE_ACTIONS), "env": Value(DEFAULT_ENV, DEFAULT)}
    beneath |= origin.inherited(asked) if origin else {}
    private.require(sources.plain(sources.stack(beneath, asked)), "Give them with --set, or from Python as keywords.")
    cores = cores or machine.usable_cores()
    name, env = _environment(beneath | asked, cores)
    given["env"] = (beneath | asked)["env"]._replace(value=name)

    def drafted(layer: Values) -> Draft:
        return _draft(sources.stack(beneath, layer | edits, given), cores)

    changes = _changes(drafted(written), stored) if stored else None
    if resumed:
        return Request(drafted(written), changes, env, objects, origin, cores)
    stale = (
        written_for_another_task(written, drafted(written), env)
        if changes is None
        else _stale(drafted(written), changes)
    )
    for key in stale.keys() & written.keys() - given.keys():
        if written[key].is_pinned and written[key].value is not None:
            warm_start.warn_of_stale(key, stale[key])
    written = {key: each for key, each in written.items() if key not in stale}
    if changes and not changes.isdisjoint(("algo", "env", "defaults")):
        written, changes = _chosen_by_the_user(written, drafted(written), "algo" in changes), None
    return Request(drafted(written), changes, env, objects, origin, cores)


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


def _draft(values: Values, cores: int) -> Draft:
    kind: Any = algorithms.find(values["algo"].value).settings_class
    if "max_return" not in keys(kind) and sources.plain(values).get("max_return", 0) is None:
        del values["max_return"]  # So that one flag turns it off in a sweep of several algorithms.
    return Draft(kind, values, {"workers": cores, "seed": 0}, algorithms.settings_classes)


def _environment(values: Values, cores: int) -> tuple[str, Any]:
    """Return the name that the run's files have for it, and its spec or its function."""
    env = values["env"].value
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        env = instances.Copies(env)
    if callable(env):
        return factory.function_name(env), captured.with_prototypes(env)
    if not isinstance(env, str):
        raise InputError(
            f"env cannot be {env!r}. Give an id such as CartPole-v1 or, from Python, a gymnasium.Env or a function "
            "that returns one. In place of a VecEnv of Stable-Baselines3, give the function that it was made from."
        )
    try:
        spec = factory.find(env, sources.plain(values).get("simulator"))
    except InputError as error:
        draft, is_named = _draft(values, cores), values["algo"].source != BY_THE_ACTIONS
        others = problems(draft.kind, {**draft.placeholders, **sources.nested(values)}, draft.others(), {})
        # With no environment there are no actions to choose an algorithm, so any algorithm's settings may be right.
        refuse([str(error), *(other for other in others if is_named or "It belongs to" not in other)])
        raise
    if data.has_table(spec.kwargs):
        spec = replace(spec, kwargs={name: data.held(value) for name, value in spec.kwargs.items()})
    return env if ":" in env else spec.id, spec


def _changes(draft: Draft, stored: Stored) -> frozenset[str]:
    before = sources.plain(stored.values)
    if draft.values["algo"].value != before.get("algo"):  # The stored settings may be none of the new algorithm's.
        task = {key: each for key, each in draft.values.items() if key in keys_with(draft.kind, Trait.DEFINES_TASK)}
        return frozenset({"algo", *stored.edits, *sources.differing(before, sources.plain(task))})
    now = layers.flat(draft.settings.as_plain())
    changed = {*sources.differing(layers.flat(defaults_of(draft.kind)) | before, now), *stored.edits}
    changed |= {*filter(draft.lacks, ("workers", "seed", "backend"))}
    if not draft.settings.has_budget:  # Schedules have nothing to follow, so they stay as they are.
        changed -= {*layers.BUDGET_KEYS}
    if changed - {"seed"}:
        changed |= {ANY_CHANGE, BUDGETED_CHANGE} if draft.settings.has_budget else {ANY_CHANGE}
    if sources.keys_from(draft.values, USER) - sources.keys_from(stored.values, USER) - {"seed"}:
        changed.add(ANY_CHANGE)  # To give a setting may imply others, even with the value that it had.
    if changed.intersection(keys_with(draft.kind, Trait.DEFINES_TASK)):
        changed.add(TASK_CHANGE)
    return frozenset(changed | {each.source for each in stored.deleted.values()})


def _chosen_by_the_user(stored: Values, draft: Draft, another_algo: bool) -> Values:
    """What the rules chose for one algorithm, environment or kind of defaults says nothing about another."""
    kept = {}
    for key, each in stored.items():
        first = _first(each)
        is_named = first.source.endswith(sources.NAMED)
        if another_algo and key not in keys(draft.kind):
            if first.source == USER:
                warnings.warn(f"{key} is left out, since the new algorithm has no such setting.", stacklevel=1)
        elif first.source in (USER, UNKNOWN) or (is_named and not another_algo):
            kept[key] = first
        elif is_named and key in keys_with(draft.kind, Trait.DEFINES_TASK):  # The user named the task by its preset.
            kept[key] = Value(first.value, USER)
    return kept


def _first(value: Value) -> Value:
    return _first(value.replaced) if value.replaced else value


def _stale(draft: Draft, changes: frozenset[str]) -> dict[str, str]:
    """Return each stored setting that does not outlive these changes to the task, with the change that ends it."""
    differing = [key for key in keys_with(draft.kind, Trait.DEFINES_TASK) if key in changes]
    stale = {key: change for change in differing for key in _ended_by(change, draft.values, draft)}
    held_out = draft.values.get("eval.env_kwargs")
    if "env_kwargs" in changes and held_out and held_out.value and held_out.is_pinned:
        stale["eval.env_kwargs"] = "env_kwargs"  # They would override the new ones, and so score the old task.
    return stale


def _ended_by(change: str, layer: Values, draft: Draft) -> list[str]:
    """The user's own target outlives a change of arguments or of the step limit, which a study may be varying."""
    bound = {key: layer[key] for key in keys_with(draft.kind, PER_TASK) if key in layer}
    another_task = change in ("env", "wrappers")
    return [key for key, each in bound.items() if each.source != USER or (another_task and each.value is not None)]


def written_for_another_task(layer: Values, draft: Draft, env: object) -> dict[str, str]:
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
    elif now != then and isinstance(env, EnvSpec):
        own, theirs = (Variant.evaluated(env, draft.with_values(named | each).settings) for each in (now, then))
        change = own.difference(theirs)
    return dict.fromkeys(_ended_by(change, layer, draft), change) if change else {}


def _same_id(written: object, resolved: str) -> bool:
    """An id may be written with its module, or without its version."""
    own, full = (str(name).rpartition(":")[2] for name in (written, resolved))
    return own in (full, full.rsplit("-v", 1)[0])
