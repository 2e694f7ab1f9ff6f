"""The conditions under which a setting has any effect. Each setting declares its own, with `Needs`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel


class Run(NamedTuple):
    """What a condition may look at."""

    settings: Any
    blueprint: Any
    on_cluster: bool
    limited: bool  # Whether its episodes are known to have a step limit.
    has_image: bool
    resumed: bool


@dataclass(frozen=True)
class Needs:
    """In the `Annotated` type of a setting or a section, this says that it has no effect unless `condition` holds."""

    condition: str  # It ends the sentence "... has no effect unless".
    holds: Callable[[Run], object]


def when_on(key: str) -> Needs:
    return Needs(f"{key} is set", lambda run: operator.attrgetter(key)(run.settings))


def when(key: str, *values: str) -> Needs:
    choices = f"{', '.join(values[:-1])} or {values[-1]}" if len(values) > 1 else values[0]
    return Needs(f"{key} is {choices}", lambda run: operator.attrgetter(key)(run.settings) in values)


NETWORK = Needs("the run learns a network, and this one learns a Q-table", lambda run: run.blueprint.blocks)


def needs_of(model: Any, key: str) -> Iterator[tuple[type, Needs]]:
    """Yield a dotted setting's conditions, outermost first, each with the class that declares it.

    A subclass that gives a setting another default keeps its conditions.
    """
    for name in key.split("."):
        if not (isinstance(model, type) and issubclass(model, BaseModel) and name in model.model_fields):
            return
        found: dict[Needs, type] = {}
        for kind in (kind for kind in reversed(model.__mro__) if issubclass(kind, BaseModel)):
            for need in kind.model_fields[name].metadata if name in kind.model_fields else ():
                if isinstance(need, Needs):
                    found.setdefault(need, kind)
        yield from ((kind, need) for need, kind in found.items())
        model = model.model_fields[name].annotation
