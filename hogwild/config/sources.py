"""Values that know where they came from, and the record of that which a run stores."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from hogwild.config import layers

USER, ORIGIN, DEFAULT = "user", "init_from", "default"
UNKNOWN = "stored run"  # The run did not record whether the user gave it.
WHOLE_RUN = "the run's first attempt"
PRESET, NAMED = "preset ", ", from --config"  # Its name follows the first, and the second if the user named it.
RULE, REMEDY = "rule: ", "remedy: "  # Its name follows.
MANY_WORKERS = "many workers"  # The name of the rule that adapts a run to its number of workers.
# A layer that sets one setting of such a group replaces the whole group below it.
_ALTERNATIVES = layers.BUDGET_KEYS, ("planning.ratio", "planning.step_cost")


class Value(NamedTuple):
    value: Any
    source: str
    replaced: Value | None = None  # What a rule adjusted, which comes back when the rule is undone.

    @property
    def is_pinned(self) -> bool:
        """Whether rules have to leave it alone."""
        return self.source in (USER, ORIGIN, UNKNOWN) or self.source.startswith(REMEDY)

    @property
    def is_given(self) -> bool:
        """Whether it is, or may be, the user's own choice."""
        return self.source in (USER, ORIGIN, UNKNOWN) or self.source.endswith(NAMED)


Values = dict[str, Value]  # By dotted key. A setting that is not among them has its plain default.


def labelled(settings: Mapping[str, Any], source: str) -> Values:
    """Return nested or dotted settings as values from one source."""
    return {key: Value(value, source) for key, value in layers.flat(layers.merge(settings)).items()}


def plain(values: Values) -> dict[str, Any]:
    return {key: each.value for key, each in values.items()}


def nested(values: Values) -> dict[str, Any]:
    # A mistaken value for a whole section comes last, so that it stays for validation to report.
    return layers.merge({key: values[key].value for key in sorted(values, key=lambda key: -key.count("."))})


def stack(*every: Values) -> Values:
    """Lay values over each other. Later ones win, and the arguments in a `_kwargs` setting win one by one."""
    stacked: Values = {}
    for layer in every:
        for group in _ALTERNATIVES:
            if any(key in layer and layer[key].value is not None for key in group):
                stacked = {key: each for key, each in stacked.items() if key not in group}
        for key, given in layer.items():
            if key in stacked and isinstance(given.value, dict) and isinstance(stacked[key].value, dict):
                given = given._replace(value=stacked[key].value | given.value)
            stacked[key] = given
    return stacked


def combined(*settings: Mapping[str, Any]) -> dict[str, Any]:
    """As `stack`, for nested settings whose sources do not matter."""
    return nested(stack(*(labelled(each, USER) for each in settings)))


def keys_from(values: Values, *sources: str) -> frozenset[str]:
    return frozenset(key for key, each in values.items() if each.source in sources)


def lasting(values: Values, settled: Collection[str]) -> Values:
    """Return the user's values, and those of the `settled` keys under a source that no rule will take back."""
    kept = {key: each for key, each in values.items() if each.is_given}
    return {key: Value(values[key].value, WHOLE_RUN) for key in settled if key in values} | kept


def presets_in(values: Values) -> list[str]:
    names = (each.source for each in values.values() if each.source.startswith(PRESET))
    return list(dict.fromkeys(name.removeprefix(PRESET).removesuffix(NAMED) for name in names))


def checksum(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True, default=str).encode())


def differing(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return the keys of `now` that had another value `before`, or none. Here NaN equals itself."""
    return [
        key
        for key, value in now.items()
        if key not in before or (value is not before[key] and checksum(value) != checksum(before[key]))
    ]


def record(values: Values, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a run stores beside its settings.

    It has a checksum in place of each value, since a search and replace in config.yaml would change a copy too.
    """

    def entry(each: Value, **own: Any) -> dict[str, Any]:
        replaced = {"replaced": entry(each.replaced, value=each.replaced.value)} if each.replaced else {}
        return {"source": each.source, **own, **replaced}

    flat = layers.flat(settings)
    return {key: entry(values[key], crc=checksum(value)) for key, value in flat.items() if key in values}


class Stored(NamedTuple):
    """A run's settings, read back."""

    values: Values  # Those that are as the run wrote them.
    edits: Values  # Those that the user has changed since.
    deleted: Values  # Those whose lines are gone, with only their sources.

    @classmethod
    def of(cls, settings: Mapping[str, Any], entries: Mapping[str, Any], defaults: Mapping[str, Any]) -> Stored:
        """`entries` are what `record` gave. A value that has none was one of the plain `defaults`."""

        def read(entry: Mapping[str, Any], value: Any) -> Value:
            replaced = entry.get("replaced")
            return Value(value, str(entry["source"]), replaced and read(replaced, replaced["value"]))

        flat, usual, stored = layers.flat(layers.merge(settings)), layers.flat(defaults), cls({}, {}, {})
        for key, value in flat.items():
            if key in entries and entries[key]["crc"] == checksum(value):
                stored.values[key] = read(entries[key], value)
            elif key in entries or key not in usual or value != usual[key]:
                stored.edits[key] = Value(value, USER)
        stored.deleted.update((key, read(entry, None)) for key, entry in entries.items() if key not in flat)
        return stored


def undo(values: Values, sources: Iterable[str]) -> Values:
    """Take back the values from these sources, and put back what they replaced."""
    undone, kept = set(sources), {}
    for key, latest in values.items():
        each: Value | None = latest
        while each and each.source in undone:
            each = each.replaced
        if each:
            kept[key] = each
    return kept
