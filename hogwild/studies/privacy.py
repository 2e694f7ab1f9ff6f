"""What a report may show of private settings and of errors."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hogwild.runs import private

_DIRECTORIES = re.compile(r"""(?<=File ")[^"\n]*[/\\]|(?<![\w.:/>])(?:[A-Za-z]:)?(?:[/\\][^\s/\\"']+)+[/\\]""")


def varying(every: Sequence[Mapping[str, Any]]) -> set[str]:
    """Return the names of the private values that differ between conditions on one environment.

    Giving an argument to one of several environments, or to a wrapper that only some conditions have, does not vary it.
    """
    held = [(settings.get("env"), private.values(settings)) for settings in every]
    return {
        name
        for (env, own), (other_env, other) in itertools.permutations(held, 2)
        for name in (own if env == other_env else ())
        if own[name] != other.get(name, own[name] if name.startswith("wrappers.") else None)
    }


def public_settings(every: Sequence[Mapping[str, Any]], shown: Collection[str]) -> list[dict[str, Any]]:
    """Withhold all but the `shown` values. Those that differ get numbers, so that a reader sees that they do."""
    seen: dict[str, list[Any]] = {}

    def placeholder(name: str, value: Any) -> Any:
        if name in shown:
            return value
        if isinstance(value, dict) and any(each.startswith(f"{name}.") for each in shown):
            return {key: placeholder(f"{name}.{key}", part) for key, part in value.items()}
        if value not in seen.setdefault(name, []):
            seen[name].append(value)
        return f"<withheld {number + 1}>" if (number := seen[name].index(value)) else private.WITHHELD

    return [private.withheld(settings, placeholder) for settings in every]


def public_error(error: str, settings: Mapping[str, Any]) -> str:
    """Leave out private values, and the directories of every path."""
    return _DIRECTORIES.sub("", private.redacted(error, settings))
