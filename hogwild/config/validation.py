"""Turning plain values into typed settings, or into one message that says what is wrong."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hogwild.config import foreign
from hogwild.errors import InputError, suggest

Model = TypeVar("Model", bound=BaseModel)
Models = Mapping[str, type[BaseModel]]


def keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Every setting's dotted name."""
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def defaults_of(model: type[BaseModel]) -> dict[str, Any]:
    """Return the default of every setting that has one, nested, and in the types that JSON has."""
    plain: dict[str, Any] = json.loads(json.dumps(model.model_construct().model_dump()))
    return plain


def validate(model: type[Model], values: Mapping[str, Any], others: Callable[[], Models] = dict) -> Model:
    """`others` gives the algorithms' models by name, for a message about a key that belongs to another."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(model, error.errors()[0], others())) from None


def _instead_of(key: str, known: list[str], others: Models) -> str:
    if advice := foreign.setting(key, known):
        return advice
    meant = {key, *foreign.counterparts(key)}
    if owners := [name for name, other in others.items() if not meant.isdisjoint(keys(other))]:
        theirs = next(each for each in keys(others[owners[0]]) if each in meant)
        owners = [name for name in owners if theirs in keys(others[name])]
        return f"It belongs to --algo {', '.join(owners)}{'' if theirs == key else f', as {theirs}'}."
    namesakes = [name for name in known if name.endswith(f".{key.rsplit('.', 1)[-1]}")]
    near = namesakes if len(namesakes) == 1 else difflib.get_close_matches(key, known, n=1, cutoff=0.75)
    return f"Did you mean {near[0]}?" if near else "The manual lists them all, in docs/settings.md."


def _explain(model: type[BaseModel], problem: Mapping[str, Any], others: Models) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    value, known = problem["input"], list(keys(model))
    if problem["type"] == "extra_forbidden":
        while isinstance(value, dict) and value:
            inner, value = next(iter(value.items()))
            key = f"{key}.{inner}"
        return f"There is no setting named {key}. {_instead_of(key, known, others)}"
    if problem["type"] == "model_type":
        inside = [name for name in known if name.startswith(f"{key}.")]
        if value is None:
            return f"{key} has no settings under it. Indent them, or remove the line."
        return f"{key} is a group of settings, so it cannot be {value!r}. Set one of: {', '.join(inside)}."
    if problem["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return f"{key} cannot be {value!r}. {suggest(str(value), choices)}"
    if problem["type"] == "tuple_type":
        return f"{key} cannot be {value!r}: it should be a list, such as [64, 64]."
    reason = re.sub(r"^Input ", "it ", problem["msg"].removeprefix("Value error, "))
    if key not in known:
        return f"{reason}." if reason.split()[0] in known else f"{reason[0].upper()}{reason[1:]}."
    return f"{key} cannot be {value!r}: {reason}."
