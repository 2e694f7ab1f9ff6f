"""From a study's YAML file to its conditions."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from hogwild.config import data, files, layers, presets, sources
from hogwild.config.layers import dotted
from hogwild.config.settings import Count, Positive, Section, Whole
from hogwild.config.validation import validate
from hogwild.errors import InputError, suggest
from hogwild.runs import private
from hogwild.studies import curves, outcomes, privacy
from hogwild.studies.design import DEFAULTS, Condition, Study, check_distinct, check_size
from hogwild.studies.labels import label, spelled

# Where a study file has the user's own words, as `files.parse` takes them.
_TEXTS = ["title", "description", "variations.*.name", "variations.*.group", "curves.?"]
_TEXTS += ["outcomes.?", "outcomes.*.name", "outcomes.*.groups"]


class _Budget(Section):
    steps: Count | None = None
    episodes: Count | None = None
    seconds: Positive | None = None


class StudyFile(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str | None = None
    description: str = ""
    base: dict[str, Any] = Field(default_factory=dict)
    variations: list[dict[str, Any]] = Field(default_factory=list)
    grid: dict[str, Any] = Field(default_factory=dict)
    seeds: Count | list[Whole] = 5
    budget: _Budget = Field(default_factory=_Budget)
    curves: list[str] | dict[str, list[str]] = Field(default_factory=list)
    outcomes: list[Any] | dict[str, Any] = Field(default_factory=list)


def _as_list(values: Any) -> Any:
    """From Python, values to try may come in other sequences."""
    if isinstance(values, np.ndarray):
        return values.tolist()
    return list(values) if isinstance(values, range | tuple) else values


def _axes(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = {key: _as_list(values) for key, values in dotted(grid)}
    for key, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"grid.{key} cannot be {values!r}: it should be a list of values to try, such as [1, 2].")
        if layers.plain_key(key).endswith(".hidden") and not all(isinstance(value, list) for value in values):
            raise InputError(f"Each value of grid.{key} is itself a list of widths, as in [[32], [64, 64]].")
    return axes


def _public_label(settings: Mapping[str, Any], varying: Collection[str]) -> str:
    """A condition's name is in the report, so it has no private value that the study does not vary."""
    nested = layers.merge(settings)
    if private.values(nested).keys() <= set(varying):
        return label(settings)
    return label(privacy.public_settings([nested], varying)[0])


def _condition(
    base: Mapping[str, Any],
    variation: Mapping[str, Any],
    point: Mapping[str, Any],
    path: Path,
    varying: Collection[str],
) -> Condition:
    own = {key: value for key, value in variation.items() if layers.plain_key(key) not in ("name", "group")}
    labels = layers.merge(variation)
    name, group = (None if labels.get(key) is None else spelled(labels[key]) for key in ("name", "group"))
    name = ", ".join(filter(None, [name or _public_label(own, varying), _public_label(point, varying)])) or "base"
    if not f"{name}{group}".isprintable():
        raise InputError(f"The name and group of {name!r} must each be one line of printable text.")
    for key in dict(dotted(layers.merge(own))).keys() & map(layers.plain_key, point):
        raise InputError(f"{key} is both in a variation and in the grid, which would replace it. Keep one.")
    settings = sources.combined(base, own, point)
    if "seed" in settings:
        raise InputError("A study gives each run its seed. In place of seed, set seeds to a count or to a list.")
    config = settings.get("config")
    if config is not None:
        beside = path.parent / spelled(config)
        settings["config"] = str(beside.absolute()) if beside.is_file() else spelled(config)
    return Condition(name, dict(dotted(layers.merge(own, point))), settings, group or None)


def _with_plain_keys(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Read the study's own keys as those of settings are read, and refuse any key that is there twice."""
    layers.check_unique(dict.fromkeys(values), source)
    plain: dict[str, Any] = {}
    for key, value in values.items():
        section, _, inner = str(key).partition(".")
        section = layers.plain_key(section)
        if section in ("base", "budget", "grid") and (inner or isinstance(value, Mapping)):
            given = {inner: value} if inner else value
            for twice in plain.setdefault(section, {}).keys() & given.keys():
                raise InputError(f"Cannot read {source}: {section}.{twice} is set twice.")
            plain[section] |= given
        else:
            plain[layers.plain_key(key)] = value
    variations = plain["variations"] if isinstance(plain.get("variations"), list) else []
    for settings in (plain.get("base"), plain.get("budget"), plain.get("grid"), *variations):
        if isinstance(settings, Mapping):
            layers.check_unique(settings, source)
    return plain | {"budget": layers.merge(plain["budget"])} if isinstance(plain.get("budget"), dict) else plain


def load(
    name_or_path: str | os.PathLike[str] | Mapping[str, Any],
    seeds: int | Sequence[int] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Study:
    """A shipped study, a file or its values. `overrides` go on top of its base and budget, and below its variations."""
    if isinstance(name_or_path, Mapping):
        path, values = Path("Study"), dict(name_or_path)
    else:
        path = presets.find(os.fspath(name_or_path), presets.studies(), "study")
        values = files.read(path, _TEXTS)
        if not values and "env" not in (overrides or {}):
            raise InputError(f"{path} has no study in it. Was it saved?")
    values = _with_plain_keys(values, str(path))
    if seeds is not None:
        values["seeds"] = _as_list(seeds)
    if values.get("seeds") == []:
        raise InputError("seeds cannot be an empty list. Give a count, or the seeds themselves.")
    if strays := [str(key) for key in values if key not in StudyFile.model_fields]:
        raise InputError(
            f"A study has no key named {strays[0]}. {suggest(strays[0], StudyFile.model_fields)} "
            "The settings of its runs go under base."
        )
    given = validate(StudyFile, {key: value for key, value in values.items() if value is not None})
    axes, variations, wanted = _axes(given.grid), given.variations or [{}], given.seeds
    check_size(len(variations) * math.prod(map(len, axes.values())), wanted if isinstance(wanted, int) else len(wanted))

    base = sources.combined(DEFAULTS, given.base, given.budget.model_dump(exclude_none=True), overrides or {})
    base, variations = data.in_settings(base), [data.in_settings(each) for each in variations]
    axes = {key: [data.in_settings({key: value})[key] for value in each] for key, each in axes.items()}
    points = [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]
    pairs = list(itertools.product(variations, points))
    varying = privacy.varying([sources.combined(base, *pair) for pair in pairs])
    conditions = [_condition(base, *pair, path, varying) for pair in pairs]
    check_distinct("The condition", [condition.title for condition in conditions])
    for key, _ in dotted(overrides or {}):
        if all(key in condition.varied for condition in conditions):
            raise InputError(f"--set {key} would change nothing, since every condition sets it.")
    seed_list = list(range(wanted)) if isinstance(wanted, int) else wanted
    check_distinct("The seed", seed_list)

    by_group = given.curves if isinstance(given.curves, dict) else {"": given.curves}
    groups = {condition.group or "" for condition in conditions}
    for group, names in by_group.items():
        if group and group not in groups:
            raise InputError(f"curves names the group {group}, which no variation has.")
        for name in names:
            if name not in curves.NAMES:
                raise InputError(f"curves cannot hold {name!r}. {suggest(name, curves.NAMES)}")
    chosen = outcomes.read(given.outcomes, groups)
    shipped = path.stem if path in presets.studies().values() else None
    return Study("study", given.title or path.stem, conditions, seed_list, given.description, by_group, chosen, shipped)
