"""What a setting declares about itself, in its `Annotated` type. A section declares it for all of its settings."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

_Declaration = TypeVar("_Declaration")


class Circumstances(NamedTuple):
    """What a condition may look at."""

    settings: Any
    blueprint: Any
    on_cluster: bool
    limited: bool  # Whether its episodes are known to have a step limit.
    has_image: bool
    resumed: bool


@dataclass(frozen=True)
class Needs:
    """The setting has no effect, or only the one that `otherwise` names, unless a condition holds."""

    condition: str  # It ends the sentence "... has no effect unless".
    holds: Callable[[Circumstances], object]
    otherwise: str = "no effect"


def when_on(key: str) -> Needs:
    return Needs(f"{key} is set", lambda run: operator.attrgetter(key)(run.settings))


def when(key: str, *values: str) -> Needs:
    choices = f"{', '.join(values[:-1])} or {values[-1]}" if len(values) > 1 else values[0]
    return Needs(f"{key} is {choices}", lambda run: operator.attrgetter(key)(run.settings) in values)


NETWORK = Needs("the run learns a network, and this one learns a Q-table", lambda run: run.blueprint.blocks)


class Trait(enum.Flag):
    FIXED = enum.auto()  # It cannot change on resuming.
    INHERITED = enum.auto()  # A run takes it from the policy that it starts from.
    MATCHED = enum.auto()  # Under another value that policy's weights would still fit, but mean something else.
    DEFINES_TASK = enum.auto()  # Under another value the scores would be those of another task.
    PER_TASK = enum.auto()  # Its value holds only for the task that it was written for.
    TIMED = enum.auto()  # It decides how long a worker's steps and updates take.
    DIVIDED = enum.auto()  # It is a total over all the workers, so the nodes of a cluster divide it.
    PRIVATE = enum.auto()  # Its arguments' values, or its absolute path, are in no file that is handed on.


FIXED, INHERITED, PER_TASK, TIMED, DIVIDED = Trait.FIXED, Trait.INHERITED, Trait.PER_TASK, Trait.TIMED, Trait.DIVIDED
PRIVATE = Trait.PRIVATE
POLICY_SHAPE = FIXED | INHERITED
POLICY_MEANING = POLICY_SHAPE | Trait.MATCHED
TASK = FIXED | Trait.DEFINES_TASK


@dataclass(frozen=True)
class Outdates:
    """The setting may change on resuming, but these saved arrays were gathered under it, and then start afresh."""

    description: str
    prefixes: tuple[str, ...]  # Of the arrays' names.


OUTDATES_REPLAY = Outdates("the saved replay", ("replay",))


@dataclass(frozen=True)
class FixedIf:
    """The setting cannot change on resuming if this holds of its new value and the names of the saved arrays."""

    holds: Callable[[Any, Collection[str]], bool]


def is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


@functools.cache
def keys(model: Any) -> tuple[str, ...]:
    """Return every setting's dotted name."""
    found: list[str] = []
    for name, field in model.model_fields.items():
        if is_section(field.annotation):
            found += (f"{name}.{key}" for key in keys(field.annotation))
        elif not field.exclude:
            found.append(name)
    return tuple(found)


def owners(model: Any, key: str) -> Iterator[tuple[str, type[BaseModel]]]:
    """Yield the key of each section around a setting, and then its own, with each class that annotates that one."""
    parts = key.split(".")
    for depth, name in enumerate(parts, 1):
        if not (is_section(model) and name in model.model_fields):
            return
        yield from ((".".join(parts[:depth]), kind) for kind in _annotating(model, name))
        model = model.model_fields[name].annotation


@functools.cache
def _annotating(model: type[BaseModel], name: str) -> list[type[BaseModel]]:
    return [kind for kind in reversed(model.__mro__) if name in _own_fields(kind)]


@functools.cache
def _own_fields(kind: Any) -> set[str]:
    return kind.model_fields.keys() & inspect.get_annotations(kind).keys() if is_section(kind) else set()


def declared(model: Any, key: str, sort: type[_Declaration]) -> Iterator[tuple[str, type[BaseModel], _Declaration]]:
    """Yield a setting's declarations of one sort, outermost first, each with the key and the class that have it.

    A subclass that gives a setting another default keeps its declarations.
    """
    for place, kind in owners(model, key):
        metadata = kind.model_fields[place.rpartition(".")[2]].metadata
        yield from ((place, kind, each) for each in metadata if isinstance(each, sort))


def keys_with(model: type[BaseModel], trait: Trait) -> list[str]:
    return [key for key, traits in _traits(model).items() if trait in traits]


@functools.cache
def _traits(model: type[BaseModel]) -> dict[str, Trait]:
    each = ((key, (trait for *_, trait in declared(model, key, Trait))) for key in keys(model))
    return {key: functools.reduce(operator.or_, traits, Trait(0)) for key, traits in each}
