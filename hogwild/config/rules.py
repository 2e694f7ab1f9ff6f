"""How rules choose the settings that the user left open. `runtime/plan/rules.py` lists the rules themselves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from hogwild.config import layers, sources, validation
from hogwild.config.settings import Settings
from hogwild.config.sources import Value, Values

FactsT = TypeVar("FactsT")
# A rule may follow these in place of single keys.
ANY_CHANGE = "any change"  # But that of the seed.
BUDGETED_CHANGE = "any change to a run that has a budget"
TASK_CHANGE = "a change of the task"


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
        source_of = {key: each.source for key, each in self.values.items()}
        return validation.validate(self.kind, sources.nested(self.values) | missing, self.others, source_of, together)

    def lacks(self, key: str) -> bool:
        return key not in self.values or self.values[key].value is None

    @property
    def pinned(self) -> frozenset[str]:
        return frozenset(key for key, each in self.values.items() if each.is_pinned)


@dataclass(frozen=True)
class Rule(Generic[FactsT]):
    """A pure function from facts and the settings so far to values, by dotted key. It may warn.

    Its values go only to settings that nothing has set yet, unless `adjusts` or `settles` says otherwise.
    """

    name: str
    choose: Callable[[FactsT, Draft], Mapping[str, Any]]
    # A stored run keeps the rule's values until one of these keys changes. Then they are worked out again.
    follows: Collection[str] = ()
    adjusts: bool = False  # Whether it also replaces the values of presets and earlier rules. The user's always stay.
    settles: Collection[str] = ()  # Here the user's null or `auto` asks for the rule's value, as `seed: null` does.
    optional: bool = False  # Whether `defaults: plain` leaves it out.
    skipped_on_conflict: bool = False  # Whether it is left out if its values conflict with the others.

    @property
    def source(self) -> str:
        return sources.RULE + self.name

    def apply(self, facts: FactsT, draft: Draft) -> Draft:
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
                if not (key in values and values[key].is_pinned):
                    before = values[key]._replace(value=layers.lookup(plain, key)) if key in values else None
                    values[key] = each._replace(replaced=before)
        else:
            values = sources.stack(chosen, values)
        result = draft.with_values(values)
        return draft if self.skipped_on_conflict and validation.mistakes(result.settings) else result


def apply(rules: Iterable[Rule[FactsT]], facts: FactsT, draft: Draft) -> Draft:
    for rule in rules:
        draft = rule.apply(facts, draft)
    return draft
