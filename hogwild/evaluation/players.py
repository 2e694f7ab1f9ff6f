"""Whether a run's workers can help to evaluate a snapshot."""

from __future__ import annotations

import math

import numpy as np

from hogwild.envs.making.factory import EnvFactory
from hogwild.envs.simulators import building
from hogwild.nets import layout
from hogwild.runs.recipe import Recipe

# Of a policy, since the arena and each player hold a further copy.
_MOST_BYTES_IN_TRAINING, _MOST_BYTES = 500_000, 50_000_000


def help_at_the_end(recipe: Recipe, make_env: EnvFactory) -> bool:
    """A user's environment may work through its data in order, and then each player would play the same episodes."""
    fits = not recipe.settings.serial and _policy_bytes(recipe) <= _MOST_BYTES
    return fits and building.is_known(make_env.for_evaluation()) and not recipe.settings.wrappers


def help_in_training(recipe: Recipe, make_env: EnvFactory) -> bool:
    """Return whether one more environment and one more policy in each worker are also known to be small."""
    small = not recipe.own_trunk and _policy_bytes(recipe) <= _MOST_BYTES_IN_TRAINING
    return small and building.is_cheap(make_env.for_evaluation())


def _policy_bytes(recipe: Recipe) -> int:
    blueprint = recipe.blueprint
    blocks = [block for name, block in blueprint.blocks.items() if name in blueprint.policy]
    arrays = [array for name, array in blueprint.arrays.items() if name in blueprint.policy]
    weights = sum(layout.size(block.shape) for block in blocks) * np.dtype(np.float32).itemsize
    return weights + sum(math.prod(array.shape) * np.dtype(array.dtype).itemsize for array in arrays)
