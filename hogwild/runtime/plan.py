"""From what the user gave to a checked plan. All bad input is found here, before any process starts."""

from __future__ import annotations

import math
import os
import secrets
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil

from hogwild import algorithms
from hogwild.config import layers, presets
from hogwild.config.validation import validate
from hogwild.envs import factory, spaces
from hogwild.errors import InputError
from hogwild.interfaces import Blueprint, Queue
from hogwild.nets import layout
from hogwild.runs.policy import Recipe
from hogwild.runtime import machine

_DEFAULTS = {"algo": "dqn", "env": "LunarLander-v3", "steps": 1_000_000}
_COPIES_PER_WORKER = 4  # Of a block: private weights, gradient, and up to two optimizer statistics.


@dataclass(frozen=True)
class Plan(Recipe):
    make_env: factory.EnvFactory

    def seed(self, role: str, rank: int, purpose: str) -> int:
        """A seed of its own for each use in each process, derived from the run's."""
        key = (zlib.crc32(role.encode()), rank, zlib.crc32(purpose.encode()))
        return int(np.random.SeedSequence(self.settings.seed, spawn_key=key).generate_state(1)[0])

    def reseeded(self, seed: int) -> Plan:
        settings = self.settings.model_copy(update={"seed": seed})
        return replace(self, settings=settings, make_env=replace(self.make_env, settings=settings))

    def channels(self, queue: Queue) -> int:
        return self.settings.workers if queue.count is None else queue.count

    @property
    def learners(self) -> list[tuple[str, int]]:
        """The (role, rank) of every process that may update the networks. Workers come first."""
        counts = {"worker": self.settings.workers} | {n: role.count for n, role in self.blueprint.roles.items()}
        return [(role, rank) for role, count in counts.items() for rank in range(count)]


def make_plan(config: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> Plan:
    given = [{} if config is None else presets.load(config), overrides]
    chosen = layers.stack(_DEFAULTS, *given)
    algo, env = str(chosen["algo"]).lower(), chosen["env"]
    algorithm = algorithms.find(algo)
    if isinstance(env, str):
        spec = factory.find(env)
        source: Any = spec
        env, tuned = env if ":" in env else spec.id, presets.tuned(algo, spec.id)
    elif callable(env):
        source, env, tuned = env, factory.function_name(env), {}
    else:
        raise InputError(
            f"env cannot be {env!r}. Give an id such as CartPole-v1 or, from Python, a function that returns "
            "an environment: each worker needs its own."
        )

    values = layers.stack(_DEFAULTS, tuned, *given, {"algo": algo, "env": env})
    if values.get("workers") is None:
        values["workers"] = machine.usable_cores()
    if values.get("seed") is None:
        values["seed"] = secrets.randbelow(2**31)
    if values.get("target_score") == "none":
        values["target_score"] = None
    settings = validate(
        algorithm.settings_class, values, {n: a.settings_class for n, a in algorithms.ALGORITHMS.items()}
    )

    with factory.EnvFactory(source, settings).checked() as probe:
        seen, taken = getattr(probe, "observation_space", None), getattr(probe, "action_space", None)
        if settings.envs_per_worker > 1 and callable(source):
            _check_fresh(factory.EnvFactory(source, settings), probe)
        values.setdefault("target_score", probe.spec and probe.spec.reward_threshold)
    if seen is None or taken is None:
        raise InputError(f"{env} must set both observation_space and action_space.")
    if settings.backend == "auto":
        values["backend"] = "compiled"
    if settings.optimizer.schedule != "constant" and not settings.optimizer.schedule_steps:
        values = layers.merge(values, {"optimizer.schedule_steps": settings.steps})

    # Going through the saved form proves now that the policy will load later.
    seen, taken = (spaces.rebuild(spaces.describe(space)) for space in (seen, taken))
    values = layers.merge(Recipe(algorithm, settings, seen, taken).blueprint.defaults, values)
    settings = validate(algorithm.settings_class, values)
    plan = Plan(algorithm, settings, seen, taken, factory.EnvFactory(source, settings))
    _check_controls(plan)
    _check_evaluation(plan)
    _check_memory(plan)
    return plan


def why_not_sync(blueprint: Blueprint, sync: str) -> str | None:
    """Why this value of `sync` cannot work for the blueprint, if it cannot."""
    if sync in ("locked", "synchronous") and not any(block.optimizer for block in blueprint.blocks.values()):
        return "it acts on the gradients of networks, and this run has none"
    if sync in ("synchronous", "independent") and blueprint.roles:
        return f"it is for workers alone, and this run also has a {next(iter(blueprint.roles))} process"
    if sync == "synchronous" and not blueprint.in_step:
        return "this run's workers do not all make the same updates in the same order"
    return None


def _check_controls(plan: Plan) -> None:
    settings, blueprint = plan.settings, plan.blueprint
    if reason := why_not_sync(blueprint, settings.sync):
        raise InputError(f"sync cannot be {settings.sync}: {reason}. Use hogwild.")
    if settings.gradient_delay and not blueprint.blocks:
        raise InputError("gradient_delay acts on the gradients of networks, and this run has none. Set it to null.")
    if settings.pin and not machine.allowed_cores():
        raise InputError("This system cannot pin a process to a core. Set pin to false.")


def _check_evaluation(plan: Plan) -> None:
    if not plan.settings.eval.env_kwargs:
        return
    with plan.make_env.for_evaluation().checked() as probe:
        for name in ("observation_space", "action_space"):
            if spaces.describe(getattr(probe, name)) != spaces.describe(getattr(plan, name)):
                raise InputError(f"eval.env_kwargs changes the {name} of {plan.settings.env}, so no policy could play.")


def _check_fresh(make_env: factory.EnvFactory, first: factory.Env) -> None:
    with make_env.checked() as second:
        if second.unwrapped is first.unwrapped:
            raise InputError(
                f"{make_env.settings.env} returns the same environment each time, so envs_per_worker would mix "
                "several episodes up in it. Make a new one inside the function."
            )


def _check_memory(plan: Plan) -> None:
    blueprint = plan.blueprint
    weights = sum(layout.size(block.shape) for block in blueprint.blocks.values() if block.optimizer)
    networks = 4 * weights * (_COPIES_PER_WORKER * len(plan.learners) + (plan.settings.gradient_delay or 0))
    buffers = blueprint.private_bytes + sum(8 * math.prod(array.shape) for array in blueprint.arrays.values())
    buffers += sum(8 * q.width * q.capacity * plan.channels(q) for q in blueprint.queues.values())
    memory = psutil.virtual_memory().total
    if networks + buffers > memory:
        raise InputError(
            f"This run needs about {networks / 1e9:,.1f} GB for networks and {buffers / 1e9:,.1f} "
            f"GB for buffers, but the machine has {memory / 1e9:,.1f} GB. "
            "Lower network.hidden, workers, replay.capacity or another capacity."
        )
