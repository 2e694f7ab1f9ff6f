"""Turning plain values into typed settings, or into one message that has all that is wrong with them."""

from __future__ import annotations

import copy
import difflib
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hogwild.config import foreign, layers, sources
from hogwild.config.declarations import keys
from hogwild.config.settings import Section
from hogwild.errors import InputError, suggest

Model = TypeVar("Model", bound=BaseModel)
Models = Mapping[str, type[BaseModel]]
_MOST_SHOWN = 20  # Mistakes.


@functools.cache
def defaults_of(model: type[BaseModel]) -> dict[str, Any]:
    """Return the plain default of every setting that has one, nested, and in the types that JSON has."""
    plain: dict[str, Any] = json.loads(json.dumps(model.model_construct().model_dump()))
    return plain


def sections(model: BaseModel, prefix: str = "") -> Iterator[tuple[str, Section]]:
    """Yield the settings and each section inside them, with what their keys begin with."""
    if isinstance(model, Section):
        yield prefix, model
    for name, value in vars(model).items():
        if isinstance(value, BaseModel):
            yield from sections(value, f"{prefix}{name}.")


def mistakes(model: BaseModel) -> list[str]:
    """Return a message for each case of settings that do not go together."""
    return [mistake for _, section in sections(model) for mistake in section.mistakes()]


def refuse(messages: Sequence[str]) -> None:
    """Raise one error with all of these, if there are any."""
    messages = list(dict.fromkeys(messages))
    if len(messages) > 1:
        lines = [*messages[:_MOST_SHOWN], *["And more."] * (len(messages) > _MOST_SHOWN)]
        raise InputError(f"The settings have {len(messages)} mistakes:" + "".join(f"\n- {line}" for line in lines))
    if messages:
        raise InputError(messages[0])


def validate(
    model: type[Model],
    values: Mapping[str, Any],
    others: Callable[[], Models] = dict,
    source_of: Mapping[str, str] | None = None,
    together: bool = True,
) -> Model:
    """Return the typed settings. Unless they have to go `together`, it is enough that each is right by itself.

    `others` gives the algorithms' models by name, for a message about a key that belongs to another. With `source_of`,
    a message can name the preset that gave a value.
    """
    try:
        found = model.model_validate(values)
    except ValidationError:
        pass
    else:
        if not (together and mistakes(found)):
            return found
    refuse(list(problems(model, values, others(), source_of or {})))
    raise AssertionError


def problems(
    model: type[BaseModel], values: Mapping[str, Any], others: Models, source_of: Mapping[str, str]
) -> Iterator[str]:
    """Yield a message for each wrong value, and then for each conflict among the rest."""
    try:
        found = model.model_validate(values)
    except ValidationError as error:
        rest = dict(values)
        strays: dict[str, list[str]] = {}  # By the preset that has them, which must be for another algorithm.
        for problem in error.errors():
            for key, message in _explain(model, problem, others):
                if key not in keys(model) and source_of.get(key, "").startswith(sources.PRESET):
                    strays.setdefault(source_of[key].removesuffix(sources.NAMED), []).append(key)
                else:
                    yield message + _blame([key], source_of)
            rest = _without(rest, problem["loc"])
        for preset, lacking in strays.items():
            yield (
                f"The {preset} is for another algorithm, and {values.get('algo')} has no {', '.join(lacking)}. "
                "Leave out --algo, or give --env in place of --config."
            )
        try:
            found = model.model_validate(rest)
        except ValidationError:  # One that has no default was among them.
            return
    for mistake in mistakes(found):
        named = re.findall(r"[\w.]*\w", mistake.partition(". ")[0])
        yield _sentence(mistake, keys(model)) + _blame(named, source_of)


def _without(values: Any, path: Sequence[Any]) -> Any:
    """Leave out the setting that a path leads into."""
    if not (path and isinstance(values, dict) and path[0] in values):
        return values
    rest = copy.copy(values)
    if len(path) > 1 and isinstance(rest[path[0]], dict):
        rest[path[0]] = _without(rest[path[0]], path[1:])
    else:
        del rest[path[0]]
    return rest


def _blame(named: Sequence[str], source_of: Mapping[str, str]) -> str:
    """Say which of these settings are not the user's own."""
    by_source: dict[str, list[str]] = {}
    for key in dict.fromkeys(named):
        if source_of.get(key, "").startswith((sources.PRESET, sources.ORIGIN, sources.UNKNOWN)):
            by_source.setdefault(source_of[key].removesuffix(sources.NAMED), []).append(key)
    return "".join(
        f" {'' if source == sources.ORIGIN else 'The '}{source} sets {' and '.join(given)}."
        for source, given in by_source.items()
    )


def _sentence(reason: str, known: Sequence[str]) -> str:
    """It begins with a capital, unless it begins with a setting's name."""
    return f"{reason}." if re.split("[ =]", reason)[0] in known else f"{reason[0].upper()}{reason[1:]}."


def _instead_of(key: str, known: Sequence[str], others: Models) -> str:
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


def _explain(model: type[BaseModel], problem: Mapping[str, Any], others: Models) -> Iterator[tuple[str, str]]:
    """Yield each key that one of pydantic's errors is about, with a message."""
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] != "extra_forbidden":
        yield key, _why_wrong(key, problem, keys(model))
        return
    for unknown, _ in layers.dotted({key: problem["input"]}):
        shown = unknown if unknown.isprintable() else ascii(unknown)
        yield unknown, f"There is no setting named {shown}. {_instead_of(unknown, keys(model), others)}"


def _why_wrong(key: str, problem: Mapping[str, Any], known: Sequence[str]) -> str:
    value = problem["input"]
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
    return f"{key} cannot be {value!r}: {reason}." if key in known else _sentence(reason, known)
