"""Whether a stored run's task is still the same. Its data or its code may have been edited."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hogwild.envs.making.factory import EnvFactory
from hogwild.envs.making.randomness import seeded_globals
from hogwild.evaluation.entrants import play_actor
from hogwild.evaluation.playing import as_played, step_limit
from hogwild.kernels import jit
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.recipe import Recipe

_FEWEST_FOR_A_RANGE = 5  # Episodes.


class Recheck(NamedTuple):
    differs: bool = False  # That is also so in an environment that does not follow its seeds.
    has_changed: bool = False  # Whether the scores lie so far from all the stored ones that chance cannot explain it.


def recheck(recipe: Recipe, make_env: EnvFactory, best: Checkpoint | None) -> Recheck:
    """Play the saved policy's worst and best episodes again."""
    if not (best and (extremes := best.about["evaluation"].get("extremes"))):
        return Recheck()
    jit.load(recipe.blueprint.kernels)
    seeds, (low, high) = zip(*extremes, strict=True)
    actor = as_played(recipe.actor(best.arrays), best.about["deterministic"])
    with seeded_globals(0), make_env.blamed():
        again = play_actor(make_env, actor, seeds, step_limit(recipe.settings, best.about["longest_episode"])).values
    if np.allclose(again, (low, high)):
        return Recheck()
    are_far = not any(2 * low - high <= score <= 2 * high - low for score in again)
    return Recheck(True, are_far and best.about["evaluation"]["episodes"] >= _FEWEST_FOR_A_RANGE)
