"""Asking a frozen policy for the actions of many observations at once."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any, TypeGuard, cast

from numpy.typing import NDArray

from hogwild.components.policies import BatchPolicy, RecurrentActor
from hogwild.interfaces import Actor, BatchActor, Floats, Frozen, Recurrent, Remembering
from hogwild.kernels import randomness
from hogwild.nets import activations
from hogwild.runs.recipe import Recipe

_BLOCK_FLOATS = 2**19  # Of a block's observations and activations, which then stay near the second cache.
# With fewer rows a large matrix is read too often, and with more no further Python is saved.
_FEWEST_ROWS, _MOST_ROWS = 32, 4096


def takes_batches(actor: Actor) -> TypeGuard[BatchActor]:
    """An outside algorithm may have replaced only a built-in actor's `best`, and then that is the policy to play."""
    if not isinstance(actor, BatchActor):
        return False
    namespaces = [getattr(owner, "__dict__", {}) for owner in (actor, *type(actor).__mro__)]
    nearest = next((names for names in namespaces if "best" in names or "best_actions" in names), {})
    return "best_actions" in nearest


def _samples_batches(actor: Actor) -> bool:
    """Return whether its `sample` is one of those that only call `sample_actions`."""
    return getattr(actor.sample, "__func__", None) in (BatchPolicy.sample, RecurrentActor.sample)


def _power_of_two(limit: int) -> int:
    return 1 << limit.bit_length() - 1


def block_rows(recipe: Recipe) -> int:
    """Return how many observations of a large batch to encode and pass through the policy at a time."""
    blueprint = recipe.blueprint
    shapes = [block.shape for name, block in blueprint.blocks.items() if name in blueprint.policy]
    floats = recipe.task.observation_size + sum(activations.forward(each, recipe.settings.backend) for each in shapes)
    candidates = blueprint.readout.neighbours if blueprint.readout else 0  # Each is a row for the critic.
    return _power_of_two(min(max(_BLOCK_FLOATS // (floats * max(1, candidates) + 1), _FEWEST_ROWS), _MOST_ROWS))


def _pieces(rows: int) -> Iterator[slice]:
    """A network keeps arrays for each number of rows that it has seen, so it is shown only powers of two."""
    start = 0
    while start < rows:
        end = start + _power_of_two(rows - start)
        yield slice(start, end)
        start = end


class Acting:
    """An actor, with the generator for its draws. `states` has a row for each observation, and is overwritten."""

    def __init__(self, actor: Actor, networks: Frozen, seed: int) -> None:
        self._actor, self._rng = actor, random.Random(seed)
        self.memory = actor.state if isinstance(actor, Remembering) else None
        recurrent = (each for each in networks.values() if isinstance(each, Remembering) and each.state is self.memory)
        self._lstm = cast(Recurrent | None, next(recurrent, None))
        can_carry = self.memory is None or self._lstm is not None  # No other memory has a place for each row.
        self.in_batches = {True: can_carry and takes_batches(actor), False: can_carry and _samples_batches(actor)}
        """Whether it has `all_at_once`, by whether that is to be deterministic."""

    def one_by_one(self, rows: Floats, states: Any, deterministic: bool) -> list[Any]:
        actor, memory, chosen = self._actor, self.memory, []
        for row in range(len(rows)):
            x = rows[row].copy()  # An outside actor may keep it.
            if memory is not None:
                memory[:] = states[row]
            chosen.append(actor.best(x) if deterministic else actor.sample(x, self._rng))
            if memory is not None:
                states[row] = memory
        return chosen

    def all_at_once(self, rows: Floats, states: Any, deterministic: bool, out: NDArray[Any]) -> None:
        actor = cast(BatchPolicy, self._actor)
        for piece in _pieces(len(rows)):
            actor.begin(piece.stop - piece.start)
            if self._lstm is not None:
                self._lstm.states[:] = states[piece]
            if deterministic:
                actor.best_actions(rows[piece], out[piece])
            else:
                actor.sample_actions(rows[piece], randomness.seeded(self._rng.getrandbits(63)), out[piece])
            if self._lstm is not None:
                states[piece] = self._lstm.states
