"""Keeping the values of the settings that are declared PRIVATE out of the files that are handed on.

Such a file has `WITHHELD` in place of each value. Only config.yaml and a sweep's own record have the values.
"""

from __future__ import annotations

import copy
import os
import re
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hogwild import algorithms
from hogwild.config import data, layers, sources
from hogwild.config.declarations import PRIVATE, keys_with
from hogwild.config.settings import Settings
from hogwild.errors import InputError

WITHHELD = "<withheld>"
# What these algorithms declare PRIVATE besides. Asking one would make a report load Numba, so a test does the asking.
OF_BUILT_INS = {"dyna-q": ["planning.model_kwargs", "planning.order_kwargs"], "wolpertinger": ["embeddings"]}
_SHORTEST_MATCH, _LONG_MATCH = 4, 8  # Characters. Short values turn up in a message by chance.


def _keys(algo: object) -> list[str]:
    """An outside algorithm is not imported to ask it, and may derive from any built-in one."""
    name = str(algo)
    if algorithms.is_built_in(name):
        return [*keys_with(Settings, PRIVATE), *OF_BUILT_INS.get(name, ())]
    kinds = algorithms.settings_classes().values()
    return list(dict.fromkeys(key for kind in kinds for key in keys_with(kind, PRIVATE)))


def _places(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted name of each private value, the dict that holds it, and its key there."""
    for key in _keys(settings.get("algo")):
        section, _, last = key.rpartition(".")
        value = layers.lookup(settings, key)
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", value, name) for name in value)
        elif isinstance(value, list | tuple):
            for wrapper, arguments in (pair for each in value if isinstance(each, dict) for pair in each.items()):
                names = arguments if isinstance(arguments, dict) else ()
                yield from ((f"{key}.{wrapper}.{name}", arguments, name) for name in names)
        elif isinstance(value, str) and os.path.isabs(value):
            yield key, layers.lookup(settings, section) if section else settings, last


def values(settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the private values by dotted name, down into any dict. A wrapper that is used twice has two."""
    found: dict[str, list[Any]] = {}
    for name, holder, key in _places(settings):
        for inner, value in layers.dotted({name: holder[key]}):
            found.setdefault(inner, []).append(value)
    return found


def withheld(settings: Mapping[str, Any], shown: Callable[[str, Any], Any] = lambda *_: WITHHELD) -> dict[str, Any]:
    """Return nested settings in which each private value is what `shown` makes of its name and itself."""
    public = copy.deepcopy(dict(settings))
    # All are read first, since two settings may share a dict.
    for holder, key, value in [(holder, key, shown(name, holder[key])) for name, holder, key in _places(public)]:
        holder[key] = value
    return public


def _with_settings(about: Mapping[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The record of sources has a checksum of each value, from which a short one could be found."""
    now, record = layers.flat(settings), dict(about.get("sources", {}))
    for key in record.keys() & sources.differing(layers.flat(about["settings"]), now):
        record[key] = record[key] | {"crc": sources.checksum(now[key])}
    return {**about, "settings": settings} | ({"sources": record} if "sources" in about else {})


def public_header(about: Mapping[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's header or an export's description as a file may have it."""
    return _with_settings(about, withheld(about["settings"]))


def filled_header(about: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    return _with_settings(about, filled(about["settings"], known))


def filled(public: Any, known: Any) -> Any:
    """Put back each withheld value that `known` has in the same place."""
    if isinstance(public, dict) and isinstance(known, Mapping):
        return {key: filled(value, known[key]) if key in known else value for key, value in public.items()}
    if isinstance(public, list) and isinstance(known, list | tuple):
        return [*map(filled, public, known), *public[len(known) :]]
    return known if is_withheld(public) else public


def is_withheld(value: Any) -> bool:
    return isinstance(value, str) and value == WITHHELD


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(part, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part, name)
    else:
        yield name, value


def missing(settings: Any) -> list[str]:
    """Return the dotted name of each value that is withheld."""
    return list(dict.fromkeys(name for name, value in _leaves(settings) if is_withheld(value)))


def require(settings: Mapping[str, Any], way_out: str) -> None:
    """Refuse settings that lack a withheld value, for which `way_out` is the advice, or a table."""
    if names := missing(settings):
        raise InputError(
            f"There is no value for {', '.join(names)}. Checkpoints and exports keep only such names, and the values "
            f"stay in the run's config.yaml. {way_out}"
        )
    if lost := [f"{name}, which was {value}" for name, value in _leaves(settings) if data.is_lost(value)]:
        raise InputError(
            f"There is no value for {', or for '.join(lost)}. A run stores only the description of an array or a "
            "DataFrame. Give it again from Python, in env_kwargs as the run was given it, or as a keyword of make_env."
        )


def _pattern(text: str) -> str:
    """A short value has to stand alone, and a short word has to be quoted, since the message may use it anyway."""
    if len(text) >= _LONG_MATCH:
        return re.escape(text)
    before = "(?<=['\"=])" if text.isalpha() else r"(?<!\w)"
    return rf"{before}{re.escape(text)}(?!\w)"


def redacted(message: str, settings: Mapping[str, Any]) -> str:
    """Return an error's message with a name in place of each private value that it quotes."""
    names = {
        spelling: name
        for name, held in values(settings).items()
        for _, value in _leaves(held)
        if not isinstance(value, bool | None) and len(text := str(value)) >= _SHORTEST_MATCH
        for spelling in (text, repr(text)[1:-1], urllib.parse.quote_plus(text))
        if spelling in message
    }
    patterns = map(_pattern, sorted(names, key=len, reverse=True))
    return re.sub("|".join(patterns), lambda found: f"<{names[found[0]]}>", message) if names else message
