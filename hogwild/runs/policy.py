"""A saved policy."""

from __future__ import annotations

import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from hogwild import algorithms
from hogwild.config.settings import Settings
from hogwild.config.validation import validate
from hogwild.envs import masks, spaces
from hogwild.errors import InputError
from hogwild.interfaces import Actor, Algorithm, Blueprint, Floats, Frozen, Task
from hogwild.kernels import jit
from hogwild.nets.backends import make_network
from hogwild.runs.checkpoints import Checkpoint


@dataclass(frozen=True)
class Recipe:
    """All that it takes to turn weights into a policy. Every checkpoint carries it."""

    algorithm: Algorithm[Any]
    settings: Settings
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]

    @classmethod
    def from_plain(cls, saved: Mapping[str, Any]) -> Recipe:
        algorithm = algorithms.find(saved["settings"]["algo"])
        settings = validate(algorithm.settings_class, saved["settings"])
        seen, taken = spaces.rebuild(saved["observation_space"]), spaces.rebuild(saved["action_space"])
        return cls(algorithm, settings, seen, taken)

    def as_plain(self) -> dict[str, Any]:
        return {
            "settings": self.settings.as_plain(),
            "observation_space": spaces.describe(self.observation_space),
            "action_space": spaces.describe(self.action_space),
        }

    @property
    def task(self) -> Task:
        seen, taken = self.observation_space, self.action_space
        mask = masks.mask_size(taken) if self.settings.action_masks else 0
        size = gym.spaces.flatdim(seen) + mask
        return Task(self.settings.env, size, spaces.for_agents(taken), seen, spaces.action_parts(taken), mask)

    @property
    def blueprint(self) -> Blueprint:
        declared = self.algorithm.blueprint(self.settings, self.task)
        if self.settings.action_masks and declared.kernels is not None:
            return replace(declared, kernels=(*declared.kernels, "masks"))
        return declared

    @property
    def learners(self) -> list[tuple[str, int]]:
        """The (role, rank) of every process that may update the networks. Workers come first."""
        counts = {"worker": self.settings.workers} | {n: role.count for n, role in self.blueprint.roles.items()}
        return [(role, rank) for role, count in counts.items() for rank in range(count)]

    def actor(self, arrays: Mapping[str, Floats]) -> Actor:
        """The policy whose blocks are arrays["weights/<name>"], and whose arrays are arrays["arrays/<name>"]."""
        blueprint, backend = self.blueprint, self.settings.backend
        networks = {
            name: make_network(backend, blueprint.blocks[name].shape, arrays[f"weights/{name}"])
            for name in blueprint.policy
            if name in blueprint.blocks
        }
        plain = {name: arrays[f"arrays/{name}"] for name in blueprint.policy if name in blueprint.arrays}
        return self.algorithm.actor(self.settings, self.task, Frozen(networks, plain))


class Policy:
    """A trained policy, from `hogwild.load`. It takes and gives what its environment does."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        recipe = Recipe.from_plain(checkpoint.about)
        jit.load(recipe.blueprint.kernels)
        self.observation_space = recipe.observation_space
        self.action_space = recipe.action_space
        self._actor = recipe.actor(checkpoint.arrays)
        self._encode = spaces.observation_encoder(self.observation_space, recipe.settings.rescale_observations)
        self._decode = spaces.action_decoder(self.action_space)
        self._masker = masks.Masker(self.action_space) if recipe.settings.action_masks else None
        self._rng = random.Random(recipe.settings.seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self._checkpoint,)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[NDArray[Any], Any]:
        """The action for one observation, or the actions for a batch, and `state` unchanged.

        The signature is Stable-Baselines3's. Scores are measured with `deterministic=True`; without it, the
        policy explores: an actor-critic samples, and the others use their lowest final rate.
        `action_masks` is the observation's `info["action_mask"]`, or one for each observation of a batch.
        """
        items, batched = spaces.split_batch(self.observation_space, observation)
        inputs = list(map(self._encode, items))
        if self._masker:
            given = action_masks if batched and action_masks is not None else [action_masks] * len(items)
            if len(given) != len(items):
                raise InputError(f"A batch of {len(items)} observations needs as many action masks, not {len(given)}.")
            inputs = list(map(self._masker.append, inputs, given))
        elif action_masks is not None:
            raise InputError("This policy was trained without action masks, so it takes none.")
        actions = [
            self._decode(self._actor.best(x) if deterministic else self._actor.sample(x, self._rng)) for x in inputs
        ]
        shape = (len(actions),) * batched + (self.action_space.shape or ())
        return np.array(actions, self.action_space.dtype).reshape(shape), state
