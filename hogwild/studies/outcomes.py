"""The outcomes that a study file chooses: which figure of a run, and what to make of its curve."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict

from hogwild.config import layers
from hogwild.config.settings import Count, Real, Section, Whole
from hogwild.config.validation import validate
from hogwild.errors import InputError, suggest

if TYPE_CHECKING:
    from hogwild.runtime.plan.plan import Plan

OF_EPISODES = {"score": "training score", "length": "steps per episode", "total": "cumulative reward"}
FROZEN = "frozen_score"
LABELS = OF_EPISODES | {FROZEN: "frozen policy's score"}
_LOWER_IS_BETTER = ("length", "error", "age", "loss", "wait")


class Outcome(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    of: str
    take: Literal["final", "mean", "area", "min", "max", "recovery"] = "final"
    after: Whole = 0
    until: Count | None = None
    window: Count | None = None
    level: Real | None = None
    better: Literal["higher", "lower"] | None = None
    groups: tuple[str, ...] = ()

    def mistakes(self) -> Iterator[str]:
        if self.until is not None and self.until <= self.after:
            yield f"until ({self.until}) must be later than after ({self.after})"
        if self.take == "recovery" and not self.after and self.level is None:
            yield "a recovery needs after, the step at which the world changes, or else a level to reach"
        if self.take != "recovery" and (self.level is not None or self.better):
            yield "level and better are only for take: recovery"
        if self.window and self.take in ("mean", "area"):
            yield f"the {self.take} is of all the values, so it takes no window"
        if self.of == "total" and (self.take != "final" or self.window):
            yield "a total only grows, so it can only be taken as final, with no window. Use of: score"

    @property
    def values_in_window(self) -> int:
        usual = (10 if self.take == "final" else 3) if self.of in OF_EPISODES else 1
        return self.window or usual

    @property
    def sign(self) -> int:
        """1 if higher is better, and −1 if lower is."""
        words = self.of.replace(".", "_").split("_")
        lower = self.better == "lower" if self.better else any(word in words for word in _LOWER_IS_BETTER)
        return -1 if lower else 1

    @property
    def label(self) -> str:
        return LABELS.get(self.of, self.of)

    def axis_label(self, name: str) -> str:
        unit = "real steps" if self.take == "recovery" else self.label
        return name if unit == name else f"{name} ({unit})"

    def describe(self, levels: Iterable[float] = ()) -> str:
        count = self.values_in_window
        values = "episodes" if self.of in OF_EPISODES else "snapshots" if self.of == FROZEN else "lines of metrics"
        smoothed = f"{self.label}, as a mean over {count} {values}" if count > 1 else self.label
        span = f" after step {self.after:,}" * bool(self.after) + f" up to step {self.until or 0:,}" * bool(self.until)
        if self.take == "recovery":
            level = " or ".join(f"{level:.4g}" for level in dict.fromkeys(levels)) or "its earlier level"
            side = "least" if self.sign > 0 else "most"
            return (
                f"the real steps from step {self.after:,} until the {smoothed}{',' * (count > 1)} is at {side} {level}"
            )
        return {
            "final": f"the sum of the scores{span}"
            if self.of == "total"
            else f"the final value of the {smoothed}{span}",
            "mean": f"the mean {self.label}{span}",
            "area": f"the area under the curve of the {self.label}{span}, divided by the real steps",
            "min": f"the lowest {smoothed}{span}",
            "max": f"the highest {smoothed}{span}",
        }[self.take]


def _with_plain_keys(entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return entry
    layers.check_unique(entry, "an outcome")
    return {layers.plain_key(key): value for key, value in entry.items()}


def _by_name(listed: Sequence[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for entry in map(_with_plain_keys, listed):
        values = {key: value for key, value in entry.items() if key != "name"} if isinstance(entry, Mapping) else entry
        name = str(entry.get("name", entry.get("of")) if isinstance(entry, Mapping) else entry)
        if name in named:
            raise InputError(f'The outcome "{name}" is there twice. Give each a name of its own.')
        named[name] = values
    return named


def read(given: Sequence[Any] | Mapping[str, Any], groups: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return each outcome by its name, in plain values. A name alone stands for that figure's final value."""
    named, chosen = given if isinstance(given, Mapping) else _by_name(given), {}
    for name, entry in named.items():
        values = _with_plain_keys(entry)
        if not (name.strip() and name.isprintable()):
            raise InputError(f"The name of the outcome {name!r} must be one line of printable text.")
        if not isinstance(values, str | Mapping):
            raise InputError(f'The outcome "{name}" cannot be {values!r}. Write it as in {{of: score, take: area}}.')
        if isinstance(values, Mapping) and "of" not in values:
            spacing = " In YAML a space must follow each colon." * any(":" in str(key) for key in values)
            raise InputError(f'The outcome "{name}" does not say what it is of, as in {{of: score}}.{spacing}')
        try:
            outcome = validate(Outcome, {"of": values} if isinstance(values, str) else dict(values))
        except InputError as error:
            raise InputError(f'In the outcome "{name}": {error}') from None
        for group in set(outcome.groups) - set(groups):
            raise InputError(f'The outcome "{name}" names the group {group}, which no variation has.')
        chosen[name] = outcome.model_dump(mode="json")
    return chosen


def check(name: str, outcome: Outcome, plans: Sequence[Plan]) -> None:
    """Raise InputError if no run of these plans could have the outcome."""
    from hogwild.runtime.monitor.metrics import names_in_a_line  # A report should not load the runtime.

    known = [*LABELS, *(each for plan in plans for each in names_in_a_line(plan.blueprint))]
    if not any(outcome.of == each or (each.endswith(".") and outcome.of.startswith(each)) for each in known):
        inside = [each for each in dict.fromkeys(known) if each.startswith(f"{outcome.of}.")]
        advice = f"Choose one of its parts: {', '.join(inside)}." if inside else suggest(outcome.of, known)
        if outcome.of.startswith("planning.gauges."):
            advice = "Add the gauge to the setting planning.gauges."
        raise InputError(f'The outcome "{name}" is of {outcome.of}, which is no number that these runs log. {advice}')
    if outcome.of == FROZEN and not any(plan.settings.eval.every_steps for plan in plans):
        raise InputError(f'The outcome "{name}" needs snapshots of the policy. Set eval.every_steps.')
    elsewhere = any(plan.settings.eval.env_kwargs for plan in plans)
    if outcome.of == FROZEN and outcome.take == "recovery" and outcome.level is None and elsewhere:
        raise InputError(
            f'The outcome "{name}" needs a level. Snapshots play with eval.env_kwargs, so their scores before the '
            "change do not show what had been learned."
        )
    if all(plan.settings.steps and plan.settings.steps <= outcome.after for plan in plans):
        raise InputError(f'The outcome "{name}" begins after step {outcome.after:,}, and every run has ended by then.')
