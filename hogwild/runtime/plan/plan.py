"""From what the user gave to a checked plan. All bad input is found here, before any process starts."""

from __future__ import annotations

import inspect
import operator
import os
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from hogwild import algorithms
from hogwild.components import advice
from hogwild.config import imports, layers
from hogwild.config.settings import Settings
from hogwild.config.validation import validate
from hogwild.envs import choice, factory, masks, simulators, suites
from hogwild.envs.observations import Layout
from hogwild.errors import InputError
from hogwild.interfaces import Algorithm, Queue, Totals, UpdateRule
from hogwild.nets import backends, update_rules
from hogwild.runs.recipe import Recipe, examine_module
from hogwild.runtime.plan import adapting, checks, defaults, hindsight, limits, probing, targets, unused
from hogwild.runtime.plan.profile import Profile
from hogwild.runtime.plan.request import Request, gather
from hogwild.runtime.plan.topology import MONITOR, Topology

_COMMON = Settings.model_fields.keys() - {"network", "optimizer"}  # The settings that mean the same to every algorithm.


@dataclass(frozen=True)
class Earlier:
    """What a resumed run brings along, beside the contents of its arena."""

    resumes: int = 0
    restarts: int = 0
    seconds: float = 0.0
    reports: Mapping[str, Totals] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan(Recipe):
    make_env: factory.EnvFactory
    earlier: Earlier = Earlier()
    topology: Topology = field(default_factory=Topology)
    brought: Mapping[str, NDArray[Any]] | None = None  # Starting arrays, read on the machine that has their files.
    chose_algo: bool = False  # Whether the actions, and not the user, ruled the default algorithm out.
    make_rule: Callable[[], UpdateRule] | None = None  # Of `update_rule`.
    classes: Mapping[str, type] = field(default_factory=dict)  # What the settings' `plug_ins` name.
    profile: Profile | None = None  # For a simulated clock. Unless the user names one, the launcher measures it.
    given: frozenset[str] = frozenset()  # The dotted keys of the settings that the user gave, at any start of the run.
    profiling: bool = False  # Whether the run's only purpose is to measure a profile.

    def seed(self, role: str, rank: int, purpose: str, restarts: int = 0) -> int:
        """A seed of its own for each use in each life of each process, derived from the run's."""
        life = (self.earlier.resumes, restarts) if self.earlier.resumes or restarts else ()
        key = (zlib.crc32(role.encode()), rank, zlib.crc32(purpose.encode()), *life, *self.topology.seed_key)
        return int(np.random.SeedSequence(self.settings.seed, spawn_key=key).generate_state(1)[0])

    def identity(self, index: int) -> tuple[str, int]:
        """The role and rank of the process that has this row of counters."""
        return self.learners[index] if index >= 0 else (("monitor", *self.topology.roles)[MONITOR - index], 0)

    @property
    def processes(self) -> list[int]:
        """Those that this launcher starts."""
        return self.topology.processes(len(self.learners))

    def reseeded(self, seed: int) -> Plan:
        settings = self.settings.model_copy(update={"seed": seed})
        return replace(self, settings=settings, make_env=replace(self.make_env, settings=settings))

    def for_worker(self, rank: int) -> factory.EnvFactory:
        """Return what makes a worker's first environment. `env_index` counts the workers' environments first."""
        return self.make_env.shifted(rank * self.settings.envs_per_worker)

    def for_evaluation(self) -> factory.EnvFactory:
        return self.for_worker(self.settings.nodes * self.settings.workers).for_evaluation()

    def for_viewer(self, number: int) -> factory.EnvFactory:
        return self.for_evaluation().shifted(simulators.evaluation_rows(self.make_env) + number)

    def channels(self, queue: Queue) -> int:
        return self.settings.workers if queue.count is None else queue.count


def make_plan(
    config: str | os.PathLike[str] | None, overrides: Mapping[str, Any], resumed: bool = False, cores: int | None = None
) -> Plan:
    """A `resumed` run has all its settings already, and takes none from a tuned preset or from `init_from`.

    `cores` are those of the machine that it is for, if that is not this one.
    """
    request = gather(config, overrides, resumed, cores)

    if request.names_algo:
        return _plan(request, _probe(request), resumed)
    same_env = {"env": request.source} if callable(request.source) else {}
    chosen, found = _choose(
        request, lambda algo: gather(config, {**overrides, **same_env, "algo": algo}, resumed, cores)
    )
    return replace(_plan(chosen, found, resumed), chose_algo=chosen.values["algo"] != request.values["algo"])


def _choose(default: Request, under: Callable[[str], Request]) -> tuple[Request, probing.Probe]:
    """Return the request for the algorithm that suits the actions. `under` gives the request for any algorithm."""
    # Until the algorithm is known, a setting that the default one lacks is not yet a mistake.
    common = {key: value for key, value in default.values.items() if key in _COMMON}
    found = _probe(default if _is_valid(default) else replace(default, values=common))
    best = defaults.algorithm_for(found.action_space)
    # The user's settings may be for another algorithm that takes these actions. If none has them, the best one objects.
    names = dict.fromkeys([best, *advice.suitable(found.action_space)])
    requests = (default if name == default.values["algo"] else under(name) for name in names)
    chosen = next(filter(_is_valid, requests), None) or under(best)
    return chosen, found if chosen is default else _probe(chosen)


def _settings(request: Request) -> Settings:
    kind: type[Settings] = algorithms.find(request.values["algo"]).settings_class
    return validate(kind, request.values, algorithms.settings_classes)


def _is_valid(request: Request) -> bool:
    try:
        validate(algorithms.find(request.values["algo"]).settings_class, request.values)
    except InputError:
        return False
    return True


def _probe(request: Request) -> probing.Probe:
    settings = _settings(request)
    backends.check_device(settings.device)
    return probing.probe(factory.EnvFactory(request.source, settings))


def _plan(request: Request, found: probing.Probe, resumed: bool) -> Plan:
    settings = found.make_env.settings
    values = request.values | _from_environment(request, settings, found)
    if probing.wants_mask(settings):
        values["action_masks"] = masks.offered(found.action_space, found.first_mask, settings)
    if not resumed:
        probing.warn_of_omissions(found)
        values |= probing.stand_ins(found, settings)
    plan = _completed(
        algorithms.find(settings.algo), values, request, found, fresh=not resumed and settings.edition > 1
    )
    if settings.envs_per_worker == 1 and plan.settings.envs_per_worker > 1:
        probing.check_rows_are_apart(found.make_env, found.env)
    settings = plan.settings
    # An outside algorithm may have had a setting of its own by this name.
    if not any("update_rule" in inspect.get_annotations(kind) for kind in _subclasses(settings)):
        rule = update_rules.resolve(settings.update_rule, settings.update_rule_kwargs, request.rule)
        plan = replace(plan, make_rule=rule)
    plan = replace(plan, classes=_classes(settings, request), given=unused.given_in(request, settings, plan.blueprint))
    if settings.clock_profile:
        plan = replace(plan, profile=Profile.read(settings.clock_profile, settings))
    checks.check(plan)
    if plan.settings.nodes == 1:  # Otherwise each node checks its own share.
        limits.check_memory(plan)
    if request.origin:
        request.origin.check_fits(plan)
    return plan


def _classes(settings: Settings, request: Request) -> dict[str, type]:
    classes = dict(request.classes)
    for key in settings.plug_ins:
        name = operator.attrgetter(key)(settings)
        if ":" in name and key not in classes:
            classes[key] = imports.find_named(name)
            if not isinstance(classes[key], type):
                advice = f" Put it in a module, and give {key} as module:Class." if name.startswith("__main__:") else ""
                raise InputError(f"{key} is {name}, but its module has no class of that name.{advice}")
    return classes


def _subclasses(settings: Settings) -> tuple[type, ...]:
    kinds = type(settings).__mro__
    return kinds[: kinds.index(Settings)]


def _from_environment(request: Request, settings: Settings, found: probing.Probe) -> dict[str, Any]:
    spec, rows = found.env.spec, found.make_env.fixed_rows
    values: dict[str, Any] = (
        {} if "target_score" in request.values else {"target_score": spec and spec.reward_threshold}
    )
    steps = None if callable(request.source) else suites.steps_in_a_game(request.source, settings)
    if steps and settings.edition > 1 and "max_episode_steps" not in settings.eval.model_fields_set:
        values["eval"] = request.values.get("eval", {}) | {"max_episode_steps": steps}
    if rows and "envs_per_worker" in request.values and settings.envs_per_worker != rows:
        raise InputError(
            f"envs_per_worker is {settings.envs_per_worker}, but {settings.env} always makes {rows} "
            "environments. Leave envs_per_worker out, or give the function a num_envs argument."
        )
    return values | {"envs_per_worker": rows} if rows else values


def _completed(
    algorithm: Algorithm[Any], values: dict[str, Any], request: Request, found: probing.Probe, fresh: bool
) -> Plan:
    """Fill in what `values` leaves open. Only a `fresh` run gets the defaults that came after the first edition."""
    seen, taken, kind = found.observation_space, found.action_space, algorithm.settings_class
    settings = validate(kind, values)
    values = layers.merge(defaults.network(settings, seen), values)
    settings = validate(kind, values)
    own = examine_module(request.module, settings, seen) if settings.network.module else None

    if fresh:
        values = layers.merge(defaults.for_evaluation(settings), values)
        if "target_score" not in request.values and settings.target_score is not None:
            values = layers.merge(values, targets.within_reach(found.env, settings, settings.target_score))
    if fresh and algorithms.is_built_in(settings.algo):
        values = layers.merge(hindsight.default(found.goals, settings, found.env), values)
        if request.is_atari:
            values = layers.merge(defaults.for_atari(settings), values)
        if not request.is_tuned and Recipe(algorithm, settings, seen, taken, own_trunk=own).blueprint.blocks:
            values = layers.merge(defaults.normalization(settings), values)
            general = layers.merge({} if request.has_preset else defaults.general(settings, taken), values)
            # They must not make the user's settings wrong, as a larger batch could for a small replay.
            values = general if _is_valid(replace(request, values=general)) else values
        values = layers.merge(values, defaults.for_budget(validate(kind, values), request.own))
    settings = validate(kind, values)
    adapts = settings.edition > 1 and algorithms.is_built_in(settings.algo)
    if adapts and Recipe(algorithm, settings, seen, taken, own_trunk=own).blueprint.blocks:
        rows = {"envs_per_worker": found.make_env.fixed_rows} if found.make_env.fixed_rows else {}
        values = adapting.adapt(kind, values, request.own | rows)
        settings = validate(kind, values)
    if settings.optimizer.schedule != "constant" and not settings.optimizer.schedule_steps:
        values = layers.merge(values, {"optimizer.schedule_steps": settings.steps})
    if fresh and settings.standardizes and not request.origin:
        values["observation_offsets"] = _offsets(settings, found)
        settings = validate(kind, values)
    defaults.warn_of_flat_images(settings, seen)

    blueprint = Recipe(algorithm, settings, seen, taken, own_trunk=own).blueprint
    values["backend"] = backends.choose(settings, [block.shape for block in blueprint.blocks.values()])
    settings = validate(kind, layers.merge(blueprint.defaults, values))
    made = found.env.unwrapped.spec if callable(request.source) else None
    inner = made and gym.registry.get(made.id)
    make_env = replace(found.make_env, settings=settings, inner=inner and factory.portable(inner))
    return Plan(algorithm, settings, seen, taken, choice.choose(make_env, found.env), own_trunk=own)


def _offsets(settings: Settings, found: probing.Probe) -> list[tuple[int, float]]:
    if found.first_observation is None or settings.simulator == "compiled":
        return []
    plain = settings.model_copy(update={"observation_offsets": ()})
    try:
        return Layout(found.observation_space, plain).large_numbers(found.first_observation)
    except (LookupError, TypeError, ValueError):  # It does not fit its space, which a worker will report.
        return []
