"""The settings that follow the number of workers, unless the user gave them.

Each algorithm's settings say what they would change, in `for_many_workers`. The run keeps a record in `adapted`, so
that a resumed run, or a new one from its config.yaml, follows another number of workers too.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hogwild.config import layers
from hogwild.config.settings import FEW_WORKERS, Settings
from hogwild.config.validation import validate


def _record(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """It is empty if it is malformed, which validation will then report."""
    record = values.get("adapted")
    entries = list(record) if isinstance(record, list | tuple) else []
    return entries if all(isinstance(e, dict) and e.keys() == {"setting", "usual", "now"} for e in entries) else []


def without_given(values: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Take the settings that have now been `given` out of the record, so that they stay as they are."""
    if not (record := _record(values)):
        return values
    return values | {"adapted": [entry for entry in record if layers.lookup(given, str(entry["setting"])) is None]}


def undone(values: dict[str, Any]) -> dict[str, Any]:
    """Put the recorded settings back to their usual values. One that has been edited since leaves the record."""
    if not (record := _record(values)):
        return values
    kept = [e | {"now": e["usual"]} for e in record if layers.lookup(values, str(e["setting"])) == e["now"]]
    return layers.merge(values, {entry["setting"]: entry["usual"] for entry in kept}, {"adapted": kept})


def adapt(kind: type[Settings], values: dict[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `values`, with those that suit their workers. The user's `own` stay, unless the record has them."""
    settings = validate(kind, values)
    plain, recorded = settings.as_plain(), {entry.setting for entry in settings.adapted}
    adaptable = settings.for_many_workers(frozenset())
    fixed = frozenset(key for key in adaptable if key not in recorded and layers.lookup(own, key) is not None)
    usual = {key: layers.lookup(plain, key) for key in adaptable if key not in fixed}

    changes: dict[str, Any] = {}
    network = settings.network
    # The adaptations were tuned only for perceptrons.
    perceptron = not (network.convolutions or network.module or getattr(network, "lstm", None))
    if settings.adapt_to_workers and settings.workers > FEW_WORKERS and perceptron:
        changes = {key: value for key, value in settings.for_many_workers(fixed).items() if key not in fixed}
    record = [{"setting": key, "usual": value, "now": changes.get(key, value)} for key, value in usual.items()]
    return layers.merge(values, changes, {"adapted": record})
