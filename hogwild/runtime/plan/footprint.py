"""The memory that a run will take at its peak, from its blueprint. `benchmarks/memory_check.py` measures the error."""

from __future__ import annotations

import contextlib
import math
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hogwild.config import layers, prototypes
from hogwild.config.declarations import keys
from hogwild.errors import InputError
from hogwild.interfaces import Array, Blueprint
from hogwild.nets import activations, layout, optimizers
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.machine import MemorySize
from hogwild.runtime.plan.plan import Plan

_FLOAT = 4  # Bytes.
_SNAPSHOTS = 3  # Evaluation's copies of the policy: the best, the one that it plays, and that one in its journal.
_FILLED_BY_STEPS = "replay.capacity", "planning.memory"


class _Libraries(NamedTuple):
    """What Python and a back end take, in bytes."""

    code: float  # All the processes share its pages.
    objects: float  # In the launcher, and again in the fork server, whose children share those.
    child: MemorySize


_COMPILED = _Libraries(70e6, 60e6, MemorySize(11e6, 110e6, 410e6))
_TORCH = _Libraries(170e6, 190e6, MemorySize(50e6, 270e6, 940e6))


class _Part(NamedTuple):
    """The bytes for one purpose: in the arena, in each learner, and once more in a process that may be another."""

    shared: float = 0
    learner: float = 0
    once: float = 0


def estimate(plan: Plan) -> dict[str, MemorySize]:
    """Return the run's memory by purpose. What is `resident` is over all processes, and the rest is in the largest."""
    learners, serial = len(plan.learners), plan.settings.serial
    used, reserved, found = _parts(as_filled(plan)), _parts(plan), {}
    for (name, part), whole in zip(used.items(), reserved.values(), strict=True):
        own = learners * whole.learner + whole.once if serial else whole.learner
        found[name] = MemorySize(part.shared + learners * part.learner + part.once, own, own + whole.shared)
    return found | {"environments": _environments(plan), "processes": _processes(plan)}


def _parts(plan: Plan) -> dict[str, _Part]:
    blueprint = plan.blueprint
    weights = {name: _FLOAT * layout.size(block.shape) for name, block in blueprint.blocks.items()}
    arrays = {name: _bytes(array) for name, array in blueprint.arrays.items()}
    queues = sum(8 * queue.width * queue.capacity * plan.channels(queue) for queue in blueprint.queues.values())
    policy = sum((weights | arrays)[name] for name in blueprint.policy)
    return {
        "networks": _networks(plan, blueprint, weights),
        "batches and their activations": _batches(plan, blueprint),
        "buffers": _Part(sum(arrays.values()) + queues, blueprint.private_bytes / len(plan.learners)),
        "snapshots": _Part(_SNAPSHOTS * policy),  # A checkpoint makes no copy.
    }


def _bytes(array: Array) -> int:
    return math.prod(array.shape) * np.dtype(array.dtype).itemsize


def _networks(plan: Plan, blueprint: Blueprint, weights: dict[str, int]) -> _Part:
    settings, learners = plan.settings, len(plan.learners)
    shared, own = float(sum(weights.values())), 0.0
    for name, block in blueprint.blocks.items():
        if block.optimizer:
            size = weights[name]
            shared += math.prod(optimizers.state_shape(block.optimizer, size, learners))
            shared += size * (learners * settings.at_barrier + (settings.gradient_delay or 0))
            own += size * (2 + 2 * bool(block.optimizer.whiten))  # The weights, their gradient, and its whitening.
    return _Part(shared, own + (0 if settings.shares_weights else sum(weights.values())))


def _batches(plan: Plan, blueprint: Blueprint) -> _Part:
    """Return what learners hold for the rows that they act on, and for those that they learn from."""
    settings, seen, image = plan.settings, plan.task.observation_size, plan.task.trunk and plan.task.trunk.image
    envs, backend, named = settings.envs_per_worker, settings.backend, vars(settings)
    learning = [block.shape for block in blueprint.blocks.values() if block.optimizer]
    targets = [block.shape for block in blueprint.blocks.values() if not block.optimizer]
    # An algorithm learns from its rollouts, from `batch_size` rows, or from so many rows of its rollouts.
    rollouts = envs + getattr(named.get("replay"), "rollouts", 0)
    in_rollouts = rollouts * (named["rollout_steps"] + 1) if "rollout_steps" in named else None
    rows = min(filter(None, (named.get("batch_size"), in_rollouts)), default=1) if learning else 0
    # Each of these is in numbers for a row. A blueprint counts its rollouts itself.
    sample = 0 if in_rollouts else 2 * seen // (_FLOAT if image and image.is_bytes else 1)
    losses = sum(shape.outputs for shape in learning) * (4 if named.get("dueling") else 1)
    kept, passing = activations.of_targets(targets, backend)
    kept += sum(activations.kept(shape, backend) for shape in learning)
    passing += max((activations.passing(shape, backend) for shape in learning), default=0)
    acting = max((activations.forward(shape, backend) for shape in learning), default=0)
    if settings.device != "cpu":
        kept = passing = 0
    own = envs * (3 * seen + acting) + rows * (sample + losses + kept)
    if settings.serial:  # Its learners take turns with the same room.
        return _Part(learner=_FLOAT * own, once=_FLOAT * rows * passing)
    return _Part(learner=_FLOAT * (own + rows * passing))


def _environments(plan: Plan) -> MemorySize:
    settings, each = plan.settings, plan.env_memory
    in_worker = 1 if plan.make_env.vector_only else settings.envs_per_worker
    in_all = settings.workers * in_worker + settings.eval.own_env
    together = in_all if settings.serial else in_worker
    return MemorySize(in_all * each.resident, together * each.data, together * each.addresses)


def _processes(plan: Plan) -> MemorySize:
    """This process counts as it now is, with whatever its program holds."""
    settings, here, tables = plan.settings, machine.own_memory(), prototypes.shared_bytes()
    code, objects, child = _TORCH if settings.backend == "torch" else _COMPILED
    to_import = objects - _COMPILED.objects if "torch" not in sys.modules else 0
    resident = here.resident + to_import + tables + code + child.resident
    if settings.serial:
        return MemorySize(resident, max(here.data, child.data), max(here.addresses, child.addresses))
    return MemorySize(resident + objects + len(plan.learners) * child.resident, child.data, child.addresses + tables)


def _with(plan: Plan, key: str, value: Any) -> Plan:
    def changed(section: Any, path: list[str]) -> Any:
        return section.model_copy(update={path[0]: changed(getattr(section, path[0]), path[1:])}) if path else value

    return replace(plan, settings=changed(plan.settings, key.split(".")))


def as_filled(plan: Plan) -> Plan:
    """Return the plan with buffers no larger than its steps can fill, since a page costs nothing until it is used."""
    plain = plan.settings.as_plain()
    rows = (plan.settings.steps or math.inf) * (1 + layers.lookup(plain, "replay.hindsight", 0))
    for key in _FILLED_BY_STEPS:
        if layers.lookup(plain, key, 0) > rows:
            plan = _with(plan, key, int(rows))
    return plan


def halved(plan: Plan) -> dict[str, dict[str, MemorySize]]:
    """Return, for each setting that is a count or a list of counts, the estimate with half as many."""
    plain, found = plan.settings.as_plain(), {}
    for key in keys(type(plan.settings)):
        value = layers.lookup(plain, key)
        counts = value if isinstance(value, list) else [value]
        if key != "steps" and counts and all(type(count) is int and count > 1 for count in counts):
            half = tuple(count // 2 for count in counts) if counts is value else value // 2
            with contextlib.suppress(InputError):
                found[key] = estimate(_with(plan, key, half))
    return found
