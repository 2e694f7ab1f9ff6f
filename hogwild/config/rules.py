"""How rules choose the settings that the user left open. `runtime/plan/rules.py` lists the rules themselves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from hogwild.config import layers, sources, validation
from hogwild.config.settings import Settings
from hogwild.config.sources import Value, Values

Facts = TypeVar("Facts")
ANY_CHANGE = "*"  # Among the keys that a rule follows. A new seed is no change.
TASK_CHANGE = "task"  # Likewise, for any setting that says which task it is.


@dataclass(frozen=True)
class Draft:
    """A run's settings so far."""

    kind: type[Settings]
    values: Values
    placeholders: Mapping[str, Any]  # For the settings that have no default, until a rule has chosen them.
    others: Callable[[], validation.Models]  # The other algorithms' settings, for messages.

    @functools.cached_property
    def settings(self) -> Settings:
        """Each value has been checked, but not whether they go together. `model_fields_set` tells which are set."""
        return self._validated(together=False)

    def checked(self) -> Settings:
        """Return the settings if they also go together, and otherwise report all their mistakes."""
        return self._validated(together=True) if validation.mistakes(self.settings) else self.settings

    def with_values(self, values: Values) -> Draft:
        return replace(self, values=values)

    def _validated(self, together: bool) -> Settings:
        missing = {key: value for key, value in self.placeholders.items() if self.lacks(key)}
        origins = {key: each.source for key, each in self.values.items()}
        return validation.validate(self.kind, sources.nested(self.values) | missing, self.others, origins, together)

    def lacks(self, key: str) -> bool:
        return key not in self.values or self.values[key].value is None

    @property
    def pinned(self) -> frozenset[str]:
        return frozenset(key for key, each in self.values.items() if each.is_pinned)


@dataclass(frozen=True)
class Rule(Generic[Facts]):
    """A pure function from facts and the settings so far to values, by dotted key. It may warn.

    Its values go only to settings that nothing has set yet, unless `adjusts` or `settles` says otherwise.
    """

    name: str
    choose: Callable[[Facts, Draft], Mapping[str, Any]]
    # A stored run keeps the rule's values until one of these keys changes. Then they are worked out again.
    follows: Collection[str] = ()
    adjusts: bool = False  # Whether it also replaces the values of presets and earlier rules. The user's always stay.
    settles: Collection[str] = ()  # The settings whose null or `auto` asks this rule for a value.
    optional: bool = False  # Whether `defaults: plain` leaves it out.
    yields: bool = False  # Whether it is left out where its values would not go together with the others.

    @property
    def source(self) -> str:
        return f"rule: {self.name}"

    def apply(self, facts: Facts, draft: Draft) -> Draft:
        if self.optional and draft.settings.defaults == "plain":
            return draft
        chosen = {
            key: each if isinstance(each, Value) else Value(each, self.source)
            for key, each in self.choose(facts, draft).items()
        }
        if not chosen:
            return draft
        settled = draft.pinned.intersection(chosen, self.settles)
        values = {key: each for key, each in draft.values.items() if key not in settled}
        if self.adjusts:
            plain = draft.settings.as_plain()
            for key, each in chosen.items():
                if not (key in values and values[key].is_pinned) and each.value != layers.lookup(plain, key):
                    before = values[key]._replace(value=layers.lookup(plain, key)) if key in values else None
                    values[key] = each._replace(replaced=before)
        else:
            values = sources.stack(chosen, values)
        result = draft.with_values(values)
        return draft if self.yields and validation.mistakes(result.settings) else result


def apply(rules: Iterable[Rule[Facts]], facts: Facts, draft: Draft) -> Draft:
    for rule in rules:
        draft = rule.apply(facts, draft)
    return draft
