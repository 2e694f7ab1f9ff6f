"""What a new run starts from: with `init_from`, a saved policy."""

from __future__ import annotations

import contextlib
import os
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hogwild import algorithms
from hogwild.components.anchor import START_MOMENTS
from hogwild.components.normalization import MOMENTS, pool_moments, reweighted
from hogwild.config import layers, sources
from hogwild.config.declarations import INHERITED, Trait, keys, keys_with
from hogwild.envs.making import factory
from hogwild.errors import InputError
from hogwild.interfaces import NetworkSpec
from hogwild.nets import layout
from hogwild.runs import checkpoints, private
from hogwild.runs.checkpoints import Arrays, Checkpoint
from hogwild.runs.folder import RunFolder
from hogwild.runs.recipe import Recipe

# The policy's statistics count as so many observations at least, or they would shift faster than learning can follow.
_FEWEST_COUNTED = 20_000


def warn_of_stale(key: str, change: str) -> None:
    warnings.warn(
        f"{key} is left out, since it was set for another task: {change} has changed. To keep it, give it again.",
        stacklevel=1,
    )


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

    def inherited(self, asked: sources.Values) -> sources.Values:
        """Return the settings that the new run has, unless it has `asked` for others."""
        before, given = self.recipe.settings, sources.plain(asked)
        kind, plain = type(before), layers.flat(before.as_plain())
        wanted = {"algo", "env", *keys_with(kind, INHERITED)}
        if _same(given.get("env"), before.env, given.get("simulator")):
            wanted.update(keys_with(kind, Trait.DEFINES_TASK))
            arguments = given.get("env_kwargs")
            trained = private.filled(before.env_kwargs, arguments)
            if isinstance(arguments, dict) and trained | arguments != trained:
                wanted.remove("eval.env_kwargs")  # They would override the new ones, and so score the old task.
                if before.eval.env_kwargs and "eval.env_kwargs" not in given:
                    warn_of_stale("eval.env_kwargs", "env_kwargs")
        new_kind: Any = algorithms.find(given.get("algo", before.algo)).settings_class
        wanted.intersection_update(keys(new_kind))
        return {key: sources.Value(value, sources.ORIGIN) for key, value in plain.items() if key in wanted}

    def check_fits(self, new: Recipe) -> None:
        old, refusal = self.recipe, f"init_from cannot be {self.path}"
        rules = [each.blueprint.readout and each.blueprint.readout.rule for each in (old, new)]
        if rules[0] != rules[1] or old.blueprint.policy[0] != new.blueprint.policy[0]:
            raise InputError(
                f"{refusal}: its {old.settings.algo} policy is of another kind than this {new.settings.algo} run's. "
                "Use the algorithm that it was trained with, and its config.yaml with --config."
            )
        for key in dict.fromkeys(key for each in (old, new) for key in keys_with(type(each.settings), Trait.MATCHED)):
            was, now = (layers.lookup(each.settings.as_plain(), key) or False for each in (old, new))
            if was != now and not private.is_withheld(was):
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


def read(named: object) -> Origin | None:
    """From the run folder, the checkpoint or the torch export that `init_from` names, if it names one."""
    if named is None:
        return None
    path = Path(os.fspath(named) if isinstance(named, os.PathLike) else str(named)).expanduser().absolute()
    return Origin(path, read_policy(path))


def read_policy(named: str | os.PathLike[str]) -> Checkpoint:
    """From a run folder, a checkpoint or a torch export."""
    path = Path(named).expanduser()
    if not path.is_file() or path.suffix == ".safetensors":
        return checkpoints.read_named(path)
    if not zipfile.is_zipfile(path):  # As torch's files are.
        raise InputError(f"{path} is neither a checkpoint nor a whole export with --format torch.")
    from hogwild.exporting import files  # Importing torch takes seconds.

    return files.read_back(path)


def _policy(new: Recipe) -> dict[str, Any]:
    origin = read(new.settings.init_from)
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
        new.fill(name, saved, arrays[name])
    if START_MOMENTS in blueprint.arrays:
        moments = arrays[f"arrays/{MOMENTS}"]
        arrays[f"arrays/{START_MOMENTS}"][:] = reweighted(pool_moments(moments))
        moments[:, 2:] *= max(1, _FEWEST_COUNTED / max(1, moments[:, 2, 0].sum()))
    for name, block in blueprint.blocks.items():
        if block.copy_of:
            arrays[f"weights/{name}"][:] = arrays[f"weights/{block.copy_of}"]
