"""What a new run starts from: with `init_from`, a saved policy."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hogwild import algorithms
from hogwild.config import layers
from hogwild.config.validation import keys
from hogwild.envs import factory
from hogwild.errors import InputError
from hogwild.interfaces import NetworkSpec
from hogwild.nets import layout
from hogwild.runs import checkpoints
from hogwild.runs.checkpoints import Arrays, Checkpoint
from hogwild.runs.folder import RunFolder
from hogwild.runs.recipe import Recipe

# The settings that say what a policy's weights mean.
OF_THE_POLICY = (
    "network",
    "dueling",
    "dueling_hidden",
    "quantiles",
    "critic_hidden",
    "embeddings",
    "embedding_width",
    "rescale_observations",
    "normalize_observations",
    "normalize_rewards",
    "observation_offsets",
    "frame_stack",
    "atari",
    "edition",
)
_UNSEEN_IN_SHAPES = (
    "dueling",
    "embeddings",
    "rescale_observations",
    "normalize_observations",
    "normalize_rewards",
    "observation_offsets",
    "network.channels",
    "edition",
)
_OF_THE_ENVIRONMENT = ("env_kwargs", "eval.env_kwargs", "max_episode_steps", "wrappers", "action_masks")


def _same(given: Any, saved: str, simulator: object) -> bool:
    """Whether the run is in the saved environment, however its id is spelled."""
    if callable(given):
        return factory.function_name(given) == saved
    return not isinstance(given, str) or given == saved or factory.find(given, simulator).id == saved.rpartition(":")[2]


def _outline(shape: NetworkSpec) -> str:
    widths = "-".join(map(str, (shape.inputs, *shape.hidden, shape.outputs)))
    further = f", an LSTM of {shape.lstm_size}" * bool(shape.lstm_size) + ", a trunk" * bool(shape.trunk)
    further += ", layer norm" * shape.layer_norm + f", dueling streams of {list(shape.streams)}" * bool(shape.streams)
    return f"{widths} ({shape.activation}{further}, {layout.size(shape):,} weights)"


def _outlines(recipe: Recipe) -> dict[str, str]:
    """Of each block, and of each of the policy's arrays. Equal ones can take each other's numbers."""
    blueprint = recipe.blueprint
    arrays = {name: array for name, array in blueprint.arrays.items() if name in blueprint.policy}
    return {name: _outline(block.shape) for name, block in blueprint.blocks.items()} | {
        name: str(array.shape[bool(array.regroup) :]) for name, array in arrays.items()
    }


@dataclass(frozen=True)
class Origin:
    path: Path
    saved: Checkpoint

    @property
    def recipe(self) -> Recipe:
        return Recipe.from_plain(self.saved.about)

    def inherited(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that the new run has, unless it is `given` others."""
        before = self.recipe.settings
        wanted = (
            "algo",
            "env",
            "neighbours",
            *OF_THE_POLICY,
            *_OF_THE_ENVIRONMENT * _same(given.get("env"), before.env, given.get("simulator")),
        )
        algorithm = algorithms.find(algorithms.name_of(given.get("algo", before.algo)))
        shared = set(keys(algorithm.settings_class)) & set(keys(type(before)))
        plain = before.as_plain()
        return {key: layers.lookup(plain, key) for key in shared if key in wanted or key.split(".")[0] in wanted}

    def check_fits(self, new: Recipe) -> None:
        old, refusal = self.recipe, f"init_from cannot be {self.path}"
        rules = [each.blueprint.readout and each.blueprint.readout.rule for each in (old, new)]
        if rules[0] != rules[1] or old.blueprint.policy[0] != new.blueprint.policy[0]:
            raise InputError(
                f"{refusal}: its {old.settings.algo} policy is of another kind than this {new.settings.algo} run's. "
                "Use the algorithm that it was trained with, and its config.yaml with --config."
            )
        for key in _UNSEEN_IN_SHAPES:
            was, now = (layers.lookup(each.settings.as_plain(), key) or False for each in (old, new))
            if was != now:
                raise InputError(
                    f"{refusal}: it was trained with {key}={str(was).lower():.60}, and so must this run be."
                )
        if not all(np.isfinite(self.saved.arrays[name]).all() for name in old.policy_names):
            raise InputError(f"{refusal}: some of its weights are not finite.")
        had, needed = _outlines(old), _outlines(new)
        for name in new.blueprint.policy:
            if had.get(name) != needed[name]:
                raise InputError(
                    f"{refusal}: its {name} is {had.get(name, 'missing')}, but this run's would be {needed[name]}. "
                    "Keep the network's settings, and the sizes of observations and actions."
                )

    def arrays(self, new: Recipe) -> Arrays:
        """The policy, and from a run's latest state whatever other networks fit: a new critic would mislead it."""
        found: dict[str, Any] = {}
        with contextlib.suppress(InputError):
            state = checkpoints.read_state(RunFolder(self.path))[0] if self.path.is_dir() else self.saved
            had, needed = _outlines(self.recipe), _outlines(new)
            fitting = {f"weights/{name}" for name in needed if had.get(name) == needed[name]}
            found = {name: array for name, array in (state.arrays if state else {}).items() if name in fitting}
        return found | {name: self.saved.arrays[name] for name in new.policy_names}


def read(given: Mapping[str, Any]) -> Origin | None:
    """From a run folder, a checkpoint or a torch export, if the settings name one."""
    named = given.get("init_from")
    if named is None:
        return None
    path = Path(os.fspath(named) if isinstance(named, os.PathLike) else str(named)).expanduser().absolute()
    if not path.is_file():
        return Origin(path, checkpoints.read_policy(RunFolder(path)))
    if path.suffix == ".safetensors":
        return Origin(path, checkpoints.read_file(path))
    from hogwild.exporting import files  # Importing torch takes seconds.

    return Origin(path, files.read_back(path))


def _policy(new: Recipe) -> dict[str, Any]:
    origin = read({"init_from": new.settings.init_from})
    if origin is None:
        return {}
    origin.check_fits(new)
    return dict(origin.arrays(new))


def gather(new: Recipe) -> Arrays:
    """All that a new run reads from files, for a machine that lacks them."""
    declared = new.blueprint.arrays.items()
    return {f"arrays/{name}": array.initial() for name, array in declared if array.initial} | _policy(new)


def fill(arrays: Arrays, new: Recipe, gathered: Arrays | None = None) -> None:
    """Put the run's starting policy, if it has one, into a new arena's arrays."""
    found, blueprint = _policy(new) if gathered is None else gathered, new.blueprint
    if not found:
        return
    for name, saved in found.items():
        if saved.shape == arrays[name].shape:
            arrays[name][:] = saved
        else:
            regroup = blueprint.arrays[name.partition("/")[2]].regroup
            assert regroup
            regroup(saved, arrays[name])
    for name, block in blueprint.blocks.items():
        if block.copy_of:
            arrays[f"weights/{name}"][:] = arrays[f"weights/{block.copy_of}"]
