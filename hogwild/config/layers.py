"""Nested and dotted settings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hogwild.errors import InputError

BUDGET_KEYS = ("steps", "episodes", "seconds")
DEEPEST = 40  # Levels of nesting. Far more would overflow the stack.


def plain_key(key: object) -> str:
    """A key may be in any case, and have - for _."""
    return str(key).strip().lower().replace("-", "_")


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings, in which later layers win key by key. A key may be dotted, in any case, and with - for _."""
    return _merged(layers, 0)


def _merged(layers: Iterable[Mapping[str, Any]], depth: int) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            _put(merged, str(key).split("."), value, depth)
    return merged


def _put(section: dict[str, Any], path: list[str], value: Any, depth: int) -> None:
    key = plain_key(path[0])
    if depth > DEEPEST:
        raise InputError(f"A key has over {DEEPEST} parts, near {key[:40]!r}. No setting is nested so deeply.")
    if len(path) > 1:
        value = {".".join(path[1:]): value}
    if not isinstance(value, Mapping):
        section[key] = value
        return
    below = section.get(key)
    below = below if isinstance(below, dict) else {}
    # An environment's or a module's arguments are its own business: a dot in one of their keys is only a dot.
    section[key] = {**below, **value} if key.endswith("_kwargs") else _merged((below, value), depth + 1)


def flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings by dotted key. The arguments in a `_kwargs` setting stay together."""
    found: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and value and not key.endswith("_kwargs"):
            found |= flat(value, f"{prefix}{key}.")
        else:
            found[prefix + key] = value
    return found


def dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def check_unique(values: Mapping[str, Any], source: str) -> None:
    """Refuse a setting that is given twice under two spellings."""

    def leaves(section: Mapping[str, Any], above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        for key, value in section.items():
            yield from leaves(value, (*above, str(key))) if isinstance(value, Mapping) else [(*above, str(key))]

    seen = set()
    for path in leaves(values, ()):
        (name,) = leaves(merge({".".join(path): 0}), ())
        if name in seen:
            raise InputError(f"Cannot read {source}: {'.'.join(name)} is set twice.")
        seen.add(name)


def lookup(values: Any, key: str, default: Any = None) -> Any:
    """Return what a dotted key leads to."""
    for part in key.split("."):
        values = values.get(part, default) if isinstance(values, dict) else default
    return values


def split_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as optimizer.lr=0.001, but got {text!r}.")
    return key.strip(), value
