"""A run's policy at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from hogwild.evaluation.playing import as_played
from hogwild.interfaces import Actor, Floats
from hogwild.runs.recipe import Recipe
from hogwild.runtime.shared.arena import Arena


class Snapshot(NamedTuple):
    weights: Mapping[str, Floats]
    env_steps: int = 0
    seconds: float = 0.0
    deterministic: bool = True  # Whether it takes its best action, or draws one.

    @classmethod
    def take(cls, arena: Arena) -> Snapshot:
        weights = arena.policy_weights()
        # Read after the copy, so that the time to the target is never understated.
        # A worker in mid-turn has taken steps since the latest that it timed.
        between_turns = arena.plan.settings.serial and not arena.plan.settings.simulated_clock
        seconds = arena.seconds_trained() if between_turns else arena.seconds()
        return cls(weights, arena.steps(), seconds)

    def actor(self, recipe: Recipe) -> Actor:
        return as_played(recipe.actor(self.weights), self.deterministic)
