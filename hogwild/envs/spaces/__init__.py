"""Gymnasium's spaces: their bounds, their parts, and their saved form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hogwild.errors import InputError
from hogwild.interfaces import Doubles

# Some environments say "unbounded" with the largest float rather than with infinity.
_UNBOUNDED = 1e30


class Omitted(spaces.Box):
    """Stands for a text part in a saved policy's observations. The policy does not look at it."""

    def __init__(self) -> None:
        super().__init__(0, 0, (0,), np.float32)

    def __repr__(self) -> str:
        return "Omitted()"


class Leaf(NamedTuple):
    """A part of a space that is neither a Dict nor a Tuple."""

    path: tuple[Any, ...]  # The keys that lead to it.
    space: spaces.Space[Any]

    def name(self, whole: str) -> str:
        return ".".join(map(str, (whole, *self.path)))

    def of(self, value: Any) -> Any:
        """Return this part of a value of the whole space, or of a batch of them."""
        for key in self.path:
            value = value[key]
        return value


def children(space: spaces.Space[Any]) -> list[tuple[Any, spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict):
        return list(space.items())
    return list(enumerate(space)) if isinstance(space, spaces.Tuple) else []


def is_nested(space: spaces.Space[Any] | None) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def is_text(space: spaces.Space[Any]) -> bool:
    return isinstance(space, Omitted) or (space.dtype is not None and space.dtype.kind in "US")


def leaves(space: spaces.Space[Any], path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    """Yield the parts that are not text, in Gymnasium's flat order."""
    if is_nested(space):
        for key, part in children(space):
            yield from leaves(part, (*path, key))
    elif not is_text(space):
        yield Leaf(path, space)


def text_parts(space: spaces.Space[Any]) -> list[str]:
    """Return the keys of the top-level parts that are text, or that have text in them."""
    return [str(key) for key, part in children(space) if is_text(part) or text_parts(part)]


def assemble(space: spaces.Space[Any], parts: Iterable[Any]) -> Any:
    """Build a value of the space from a value for each of its leaves."""
    remaining = iter(parts)
    if not is_nested(space):
        return next(remaining)
    built = {key: assemble(part, remaining) for key, part in children(space)}
    return built if isinstance(space, spaces.Dict) else tuple(built.values())


def stack(space: spaces.Space[Any], values: list[Any]) -> Any:
    """Turn values of the space into one batch, as a vector environment takes it."""
    arrays = (
        np.array([leaf.of(value) for value in values], leaf.space.dtype).reshape(len(values), *leaf.space.shape or ())
        for leaf in leaves(space)
    )
    return assemble(space, arrays)


def is_bounded(box: spaces.Box) -> bool:
    return bool((np.abs(np.array([box.low, box.high], np.float64)) < _UNBOUNDED).all())


def middle_and_half_width(box: spaces.Box) -> tuple[Doubles, Doubles]:
    """Of each dimension, flat. One that has no finite range gets 0 and 1."""
    low, high = box.low.astype(np.float64).ravel(), box.high.astype(np.float64).ravel()
    bounded = (low > -_UNBOUNDED) & (high < _UNBOUNDED) & (low < high)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return (low + high) / 2, (high - low) / 2


def discrete_parts(space: spaces.Space[Any] | None) -> list[int] | None:
    """The size of each one-hot part of a flat observation, with 0 for a single bit. None if any is continuous."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.flat]
    if isinstance(space, spaces.MultiBinary):
        return [0] * spaces.flatdim(space)
    if space is None or not is_nested(space):
        return None
    sizes = []
    for leaf in leaves(space):
        if (part := discrete_parts(leaf.space)) is None:
            return None
        sizes += part
    return sizes


def describe(space: spaces.Space[Any]) -> dict[str, Any]:
    """A space as JSON, so that a saved policy needs no environment to load."""
    if is_text(space):
        return {"type": "Omitted"}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, describe(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe(part) for part in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.Box):
        # As text, since JSON has no infinity.
        kind, fields = "Box", {"low": space.low.astype(str), "high": space.high.astype(str)}
    elif isinstance(space, spaces.Discrete):
        kind, fields = "Discrete", {"n": np.asarray(space.n), "start": np.asarray(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        kind, fields = "MultiDiscrete", {"nvec": space.nvec, "start": space.start}
    else:
        raise InputError(
            f"{space} has no fixed size, so a network cannot use it. Wrap the environment so that its spaces "
            "are Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of those."
        )
    return {"type": kind, "dtype": str(space.dtype)} | {key: part.tolist() for key, part in fields.items()}


def rebuild(saved: Mapping[str, Any]) -> spaces.Space[Any]:
    """The inverse of `describe`."""
    kind = saved["type"]
    if kind == "Omitted":
        return Omitted()
    if kind == "Dict":
        return spaces.Dict([(key, rebuild(part)) for key, part in saved["spaces"]])
    if kind == "Tuple":
        return spaces.Tuple([rebuild(part) for part in saved["spaces"]])
    if kind == "MultiBinary":
        return spaces.MultiBinary(saved["n"])
    dtype = np.dtype(saved["dtype"]).type
    if kind == "Discrete":
        return spaces.Discrete(saved["n"], start=saved["start"], dtype=dtype)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(saved["nvec"], start=saved["start"], dtype=dtype)
    low, high = (np.array(saved[side]) for side in ("low", "high"))
    if dtype is np.bool_:
        low, high = low == "True", high == "True"
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
