"""What a run's settings and spaces make: its task, its blueprint, and from weights, its policy."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
from numpy.typing import NDArray

from hogwild import algorithms
from hogwild.components import normalization
from hogwild.config.settings import Settings
from hogwild.config.validation import validate
from hogwild.envs import spaces
from hogwild.envs.spaces import actions, masks
from hogwild.envs.spaces.observations import DESIRED, Layout, has_goals
from hogwild.errors import InputError
from hogwild.interfaces import Actor, Algorithm, FeatureExtractor, Frozen, Task
from hogwild.nets import compiled, convolutions, precision
from hogwild.nets.backends import make_network
from hogwild.roles import RoleBlueprint


def _input_shape(space: gym.Space[Any], settings: Settings) -> tuple[int, ...]:
    if image := Layout(space, settings).image:
        return image.height, image.width, image.channels
    return space.shape if isinstance(space, gym.spaces.Box) and space.shape else (gym.spaces.flatdim(space),)


def _build(module: Any, settings: Settings, space: gym.Space[Any]) -> Any:
    """The module is told of the observations as it will get them."""
    from hogwild.nets import own_module  # Importing torch takes seconds.

    if image := Layout(space, settings).image:
        assert isinstance(space, gym.spaces.Box)
        low, high = (float(bound) * image.gain for bound in (space.low.min(), space.high.max()))
        space = gym.spaces.Box(low, high, (image.channels, image.height, image.width))
    elif not (isinstance(space, gym.spaces.Box) and space.shape):
        space = gym.spaces.flatten_space(space)
    return own_module.build(module, settings.network, space)


def examine_module(module: Any, settings: Settings, space: gym.Space[Any]) -> FeatureExtractor:
    from hogwild.nets import own_module

    make = functools.partial(_build, own_module.resolve(module), settings, space)
    return own_module.examine(make, _input_shape(space, settings), Layout(space, settings).image)


@dataclass(frozen=True)
class Recipe:
    """All that it takes to turn weights into a policy. Every checkpoint carries it."""

    algorithm: Algorithm[Any]
    settings: Settings
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    own_trunk: FeatureExtractor | None = field(default=None, kw_only=True)  # Of `network.module`.

    @classmethod
    def from_plain(cls, saved: Mapping[str, Any], module: Any = None) -> Recipe:
        """`module` stands in for the saved name of the user's, which is not imported until a network is made."""
        algorithm = algorithms.find(saved["settings"]["algo"])
        settings = validate(algorithm.settings_class, saved["settings"]).with_offsets(saved["observation_offsets"])
        seen, taken = spaces.rebuild(saved["observation_space"]), spaces.rebuild(saved["action_space"])
        trunk = None
        if about := saved.get("module"):
            tensors = tuple((name, tuple(shape)) for name, shape in about["tensors"])
            make = functools.partial(_build, settings.network.module if module is None else module, settings, seen)
            shape, image = _input_shape(seen, settings), Layout(seen, settings).image
            trunk = FeatureExtractor(shape, about["features"], tensors, image, build=make, digest=about["digest"])
        elif module is not None:
            raise InputError("This run was trained with no module of your own, so it takes none.")
        return cls(algorithm, settings, seen, taken, own_trunk=trunk)

    def as_plain(self) -> dict[str, Any]:
        own = self.own_trunk
        return {
            **({"module": {"features": own.features, "tensors": own.tensors, "digest": own.digest}} if own else {}),
            "settings": self.settings.as_plain(),
            "observation_offsets": self.settings.column_offsets,
            "observation_space": spaces.describe(self.observation_space),
            "action_space": spaces.describe(self.action_space),
        }

    @property
    def layout(self) -> Layout:
        return Layout(self.observation_space, self.settings)

    @functools.cached_property
    def task(self) -> Task:
        seen, taken, layout = self.observation_space, self.action_space, self.layout
        mask = masks.mask_size(taken) if self.settings.action_masks else 0
        trunk, name = self.own_trunk, self.settings.network.convolutions
        if name and layout.image:
            trunk = convolutions.trunk(name, layout.image)
        groups = layout.groups() if self.settings.standardizes_by_kind else None
        parts = actions.action_parts(taken)
        goal, size = layout.columns(DESIRED) if has_goals(seen) else None, layout.size + mask
        return Task(self.settings.env, size, actions.for_agents(taken), seen, parts, mask, trunk, groups, goal)

    def __getstate__(self) -> dict[str, Any]:
        """The blueprint depends on the processor, so whoever gets a copy works it out again."""
        return {name: value for name, value in vars(self).items() if name != "blueprint"}

    @property
    def declares_roles(self) -> bool:
        return isinstance(self.algorithm.blueprint(self.settings, self.task), RoleBlueprint)

    @functools.cached_property
    def blueprint(self) -> RoleBlueprint:
        """A plain blueprint is one with no roles, queues or reports, so the runtime builds both kinds alike."""
        own = self.algorithm.blueprint(self.settings, self.task)
        declared = RoleBlueprint.extending(normalization.with_statistics(own, self.settings, self.task))
        if declared.kernels is None:
            return declared
        whitens = any(block.optimizer and block.optimizer.whiten for block in declared.blocks.values())
        further = {"masks": self.settings.action_masks, "whitening": whitens}
        needed = {name for name, wanted in further.items() if wanted}
        if self.settings.backend != "torch":
            needed = needed.union(*(compiled.kernels(block.shape) for block in declared.blocks.values()))
        needed |= precision.kernels(self.settings, declared)
        return replace(declared, kernels=(*declared.kernels, *sorted(needed)))

    @property
    def learners(self) -> list[tuple[str, int]]:
        """The (role, rank) of every process that may update the networks. Workers come first."""
        counts = {"worker": self.settings.workers} | {n: role.count for n, role in self.blueprint.roles.items()}
        return [(role, rank) for role, count in counts.items() for rank in range(count)]

    @property
    def policy_names(self) -> list[str]:
        """What the arena and the checkpoints call the blocks and arrays that acting needs."""
        blueprint = self.blueprint
        return [f"{'weights' if name in blueprint.blocks else 'arrays'}/{name}" for name in blueprint.policy]

    def fill(self, name: str, saved: NDArray[Any], out: NDArray[Any]) -> None:
        """Copy a saved array. It may have a row for each worker, and its run may have had another number of them."""
        if saved.shape == out.shape:
            out[:] = saved
        else:
            regroup = self.blueprint.arrays[name.partition("/")[2]].regroup
            assert regroup
            regroup(saved, out)

    def actor(self, arrays: Mapping[str, NDArray[Any]]) -> Actor:
        """The policy whose blocks are arrays["weights/<name>"], and whose arrays are arrays["arrays/<name>"]."""
        return self.algorithm.actor(self.settings, self.task, self.frozen(arrays))

    def frozen(self, arrays: Mapping[str, NDArray[Any]]) -> Frozen:
        """The networks and arrays that `actor` is made of."""
        blueprint, backend = self.blueprint, self.settings.backend
        networks = {
            name: make_network(backend, blueprint.blocks[name].shape, arrays[f"weights/{name}"], learns=False)
            for name in blueprint.policy
            if name in blueprint.blocks
        }
        plain = {name: arrays[f"arrays/{name}"] for name in blueprint.policy if name in blueprint.arrays}
        for name, network in networks.items():
            if blueprint.blocks[name].shape.standardized:
                moments = normalization.pool_moments(plain[normalization.MOMENTS])
                network.scaling = normalization.ObservationScaling(self.task.groups)(moments)
        return Frozen(networks, plain)
