"""What the user asked for, laid over the presets: all that is known before an environment is made."""

from __future__ import annotations

import os
import secrets
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from hogwild import algorithms
from hogwild.config import imports, layers, presets
from hogwild.envs import factory, instances, suites
from hogwild.errors import InputError
from hogwild.runtime.plan import adapting, machine, warm_start

DEFAULTS = {"algo": "dqn", "env": "LunarLander-v3", "steps": 1_000_000}
_GPU_WORKERS = 4  # Unless told otherwise, since each opens a CUDA context of its own.


@dataclass(frozen=True)
class Request:
    values: dict[str, Any]  # All the layers, stacked.
    own: dict[str, Any]  # Those that no preset gave.
    typed: dict[str, Any]  # The same, but without a file that a run wrote, which has every setting.
    source: Any  # An environment's spec, or a function that makes one.
    module: Any  # `network.module`, as it was given.
    origin: warm_start.Origin | None
    names_algo: bool
    is_tuned: bool  # Whether a preset for this very algorithm and environment applies.
    has_preset: bool  # Whether any does.
    is_atari: bool
    rule: type | None  # `update_rule`, if it was given as a class.
    classes: dict[str, type]  # Those of the settings' `plug_ins` that were given as classes.


def _read_config(config: str | os.PathLike[str] | None, edition: object) -> dict[str, Any]:
    values = {} if config is None else layers.merge(presets.load(config, edition))
    # A run's config.yaml has every setting, so one without `edition` is from the first release.
    return {"edition": 1, **values} if _is_whole(values) else values


def _is_whole(values: Mapping[str, Any]) -> bool:
    return {"adapt_to_workers", "checkpoint", "exchange", "restart", "video"} <= values.keys()


def _object_to_empty(config: str | os.PathLike[str], names_task: bool) -> None:
    if not names_task:
        raise InputError(f"{config} has no settings in it. Was it saved? For the default task, leave out --config.")
    warnings.warn(f"{config} has no settings in it.", stacklevel=1)


def _function(env: Any) -> Any:
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return instances.Copies(env)
    if not callable(env):
        raise InputError(
            f"env cannot be {env!r}. Give an id such as CartPole-v1 or, from Python, a gymnasium.Env or a function "
            "that returns one. In place of a VecEnv of Stable-Baselines3, give the function that it was made from."
        )
    return env


def _workers(values: Mapping[str, Any], cores: int | None) -> int:
    cores = cores or machine.usable_cores()
    return min(cores, _GPU_WORKERS) if str(values.get("device")).lower() == "cuda" else cores


def _take_classes(values: dict[str, Any], keys: tuple[str, ...]) -> dict[str, type]:
    """Return the classes that these settings have, and leave their names in `values`."""
    classes = {key: given for key in keys if isinstance(given := layers.lookup(values, key), type)}
    values |= layers.merge(values, {key: imports.name_of(kind) for key, kind in classes.items()})
    return classes


def _preset(algo: str, env: str, suite: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the preset that applies by itself, less what the `given` settings rule out."""
    module, rescales = layers.lookup(given, "network.module"), given.get("rescale_observations")
    # Atari's presets have small frames, and rates that suit only their own small network.
    full_size = suite == "atari" and (
        module
        or str(layers.lookup(given, "network.convolutions")).lower() == "nature"
        or layers.lookup(given, "atari.preprocess") is False
    )
    preset = presets.tuned(algo, env, suite, 1 if full_size else given.get("edition"))
    if full_size or module or rescales:
        preset.get("network", {}).pop("convolutions", None)
    if full_size:
        preset.pop("frame_stack", None)
        preset.get("atari", {}).pop("screen_size", None)
    if given.get("quantiles"):  # They have a loss of their own.
        preset.pop("loss", None)
    if suite and given.get("steps"):  # No game has a target, so the rate falls over the whole budget.
        preset.get("optimizer", {}).pop("schedule_steps", None)
    return preset


def gather(
    config: str | os.PathLike[str] | None, overrides: Mapping[str, Any], resumed: bool, cores: int | None
) -> Request:
    nested = layers.merge(overrides)
    from_file = adapting.without_given(_read_config(config, nested.get("edition")), nested)
    if config is not None and not from_file:
        _object_to_empty(config, names_task="env" in nested or "init_from" in nested)
    shipped = config is not None and presets.is_shipped(config)
    given = [from_file, overrides]
    origin = None if resumed else warm_start.read(layers.merge(*given))
    if origin:
        given = [origin.inherited(layers.merge(*given)), *given, {"init_from": str(origin.path)}]
    chosen = layers.stack(DEFAULTS, *given)
    algo, env = algorithms.name_of(chosen["algo"]), chosen["env"]
    algorithms.find(algo)
    preset: dict[str, Any] = {}
    is_atari = is_game = False
    if isinstance(env, str):
        source: Any = factory.find(env, chosen.get("simulator"))
        kwargs, preprocess = chosen.get("env_kwargs"), layers.lookup(chosen, "atari.preprocess")
        as_it_is = ":" in env or (not preprocess and suites.sets_the_screen(kwargs))
        suite = None if as_it_is else suites.suite(source, kwargs)
        env = env if ":" in env else source.id
        preset = {} if resumed else _preset(algo, source.id, suite, layers.merge(*given))
        is_atari = suite == "atari" and preprocess is not False
        is_game = is_atari or (":" not in env and suites.shows_memory(source, kwargs))
    else:
        source = _function(env)
        env = factory.function_name(source)

    fires = is_game and chosen.get("edition") != 1 and algorithms.is_built_in(algo)
    tuned = layers.merge(suites.ATARI_DEFAULTS if is_atari else {}, {"atari.fire_reset": True} if fires else {}, preset)
    for layer in () if resumed else (tuned, from_file):
        # A limit on returns holds only for the rewards that it was written for.
        elsewhere = layer.get("env", env) not in (env, chosen["env"])
        if elsewhere or (layer.get("wrappers") or None) != (chosen.get("wrappers") or None):
            layer.pop("max_return", None)
    values = adapting.undone(layers.stack(DEFAULTS, tuned, *given, {"algo": algo, "env": env}))
    if values.get("max_return") is None:
        values.pop("max_return", None)  # So that one flag turns it off in a sweep of several algorithms.
    module = layers.lookup(values, "network.module")
    if not isinstance(module, str | None):
        from hogwild.nets import own_module  # Importing torch takes seconds.

        values["network"]["module"] = own_module.name_of(module)
    rule = values.get("update_rule") if callable(values.get("update_rule")) else None
    if rule:
        if not isinstance(rule, type):
            raise InputError(f"update_rule cannot be {rule!r}. Pass a class, and its arguments as update_rule_kwargs.")
        values["update_rule"] = imports.name_of(rule)
    classes = _take_classes(values, algorithms.find(algo).settings_class.plug_ins)
    if isinstance(profile := values.get("clock_profile"), str | os.PathLike) and str(profile).lower() != "none":
        values["clock_profile"] = os.path.abspath(os.path.expanduser(profile))  # So that it resumes from anywhere.
    own = layers.merge({} if shipped else from_file, overrides)
    if str(layers.lookup(values, "eval.own_env")).lower() == "false":  # There may be room for only one instance.
        values |= {key: own.get(key) or 1 for key in ("workers", "envs_per_worker")}
    if values.get("workers") is None:
        values["workers"] = _workers(values, cores)
    if values.get("seed") is None:
        values["seed"] = secrets.randbelow(2**31)
    names_algo = "algo" in layers.merge(*given)
    is_tuned = bool(preset)
    has_preset = is_tuned or shipped
    typed = nested if _is_whole(from_file) else own
    return Request(
        values, own, typed, source, module, origin, names_algo, is_tuned, has_preset, is_atari, rule, classes
    )
