"""An environment's actions as agents see them, and the way back.

Agents see the discrete parts of an action first, each counted from 0, and then the numbers of its boxes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from numpy.typing import NDArray

from hogwild.envs import spaces

MOST_JOINT_ACTIONS = 4096


def action_parts(space: Space[Any]) -> tuple[int, ...]:
    """Return how many values each discrete part has."""
    return tuple(size or 2 for leaf in spaces.leaves(space) for size in spaces.discrete_parts(leaf.space) or ())


def continuous_part(space: Space[Any]) -> Box | None:
    """Return all the boxes as one, or None if there are none."""
    if isinstance(space, Box):
        return space
    boxes = [leaf.space for leaf in spaces.leaves(space) if isinstance(leaf.space, Box)]
    if not boxes:
        return None
    low = np.concatenate([box.low.ravel() for box in boxes], dtype=np.float64)
    high = np.concatenate([box.high.ravel() for box in boxes], dtype=np.float64)
    return Box(low, high, dtype=np.float64)


def for_agents(space: Space[Any]) -> Space[Any]:
    """Return a Discrete, a Box, a space of several discrete parts, or a Tuple of a MultiDiscrete and a Box.

    If an action is all discrete and has few enough combinations, each of them is listed as one action.
    """
    parts, box = action_parts(space), continuous_part(space)
    if box is not None:
        return Tuple([MultiDiscrete(list(parts)), box]) if parts else box
    if isinstance(space, Discrete) or not parts:
        return space
    if math.prod(parts) <= MOST_JOINT_ACTIONS:
        return Discrete(math.prod(parts))
    return MultiDiscrete(list(parts)) if spaces.is_nested(space) else space


def columns(space: Space[Any]) -> Iterator[tuple[spaces.Leaf, slice]]:
    """Yield each leaf with its place in a row of the discrete parts and then the boxes' numbers."""
    used = {False: 0, True: len(action_parts(space))}
    for leaf in spaces.leaves(space):
        is_box, size = isinstance(leaf.space, Box), math.prod(leaf.space.shape or ())
        yield leaf, slice(used[is_box], used[is_box] + size)
        used[is_box] += size


def _leaf_decoder(space: Space[Any], batched: bool = False) -> Callable[[Any], Any]:
    shape, dtype, start = space.shape or (), space.dtype, np.ravel(getattr(space, "start", 0))
    rounds = not (isinstance(space, Box) and np.issubdtype(dtype, np.floating))

    def decode(numbers: Any) -> Any:
        values = np.array(start + np.rint(numbers).astype(np.int64) if rounds else numbers, dtype)
        if batched:
            return values.reshape(len(values), *shape)
        # Indexing by () makes a Discrete's value a scalar, and leaves any other array as it is.
        return values.reshape(shape)[()] if rounds else values.reshape(shape)

    return decode


def _listed(space: Space[Any]) -> NDArray[np.int64] | None:
    """Return the parts of each combination, if agents see each of those as one action."""
    listed = isinstance(for_agents(space), Discrete)
    return np.array(list(itertools.product(*map(range, action_parts(space))))) if listed else None


def decoder(space: Space[Any]) -> Callable[[Any], Any]:
    """Return a function from an agent's action to the environment's, in the space's own dtypes and offsets."""
    if isinstance(space, Discrete):
        return list((int(space.start) + np.arange(int(space.n))).astype(space.dtype)).__getitem__
    if isinstance(space, Box):
        return _leaf_decoder(space)
    decoders, table = [(_leaf_decoder(leaf.space), place) for leaf, place in columns(space)], _listed(space)

    def decode(action: Any) -> Any:
        row = table[action] if table is not None and np.ndim(action) == 0 else np.ravel(action)
        return spaces.assemble(space, [decode_leaf(row[place]) for decode_leaf, place in decoders])

    return decode


def batch_decoder(space: Space[Any]) -> Callable[[NDArray[Any]], Any]:
    """Return a function from the agents' actions to a new batch of the environment's."""
    if isinstance(space, Discrete):
        return (int(space.start) + np.arange(int(space.n))).astype(space.dtype).take
    if isinstance(space, Box):
        return _leaf_decoder(space, batched=True)
    decoders, table = [(_leaf_decoder(leaf.space, True), place) for leaf, place in columns(space)], _listed(space)

    def decode(actions: NDArray[Any]) -> Any:
        rows = table.take(actions, 0) if table is not None and actions.ndim == 1 else actions
        return spaces.assemble(space, [decode_leaf(rows[:, place]) for decode_leaf, place in decoders])

    return decode


def empty_actions(space: Space[Any], count: int) -> NDArray[Any]:
    """Return room for so many actions as agents give them, in the layout that `Transitions` describes.

    Each is already an action that the space holds.
    """
    if isinstance(for_agents(space), Discrete):
        return np.zeros(count, np.int64)
    parts, box = action_parts(space), continuous_part(space)
    if box is None:
        return np.zeros((count, len(parts)), np.int64)
    row = np.concatenate([np.zeros(len(parts)), np.clip(0, box.low, box.high).ravel()])
    return np.tile(row, (count, 1))


def write_action(action: Any, parts: tuple[int, ...], out: NDArray[Any]) -> None:
    """Put one action into the first row of a batch. A listed combination may also be given as its parts."""
    if out.ndim > 1:
        out[0] = np.ravel(action)
    elif isinstance(action, int) or np.ndim(action) == 0:
        out[0] = action
    else:
        out[0] = np.ravel_multi_index(tuple(action), parts)
