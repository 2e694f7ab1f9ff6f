"""Writes the tables of settings.md from the settings' classes: `python docs/generate.py`.

A setting's meaning is the string under its field, in the nearest class that has one.
"""

from __future__ import annotations

import ast
import collections
import functools
import inspect
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hogwild.algorithms import ALGORITHMS
from hogwild.runtime.plan.defaults import GENERAL
from hogwild.runtime.plan.request import DEFAULTS

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- The rest is written by generate.py, from the code. -->\n"


@functools.cache
def _docstrings(kind: type) -> dict[str, str]:
    body = ast.parse(inspect.getsource(kind)).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _settings(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each one's key, default and meaning."""
    own = [kind for kind in model.__mro__ if kind.__module__.startswith("hogwild.")]
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _settings(field.annotation, f"{prefix}{name}.")
            continue
        meaning = next((_docstrings(kind)[name] for kind in own if name in _docstrings(kind)), None)
        assert meaning, f"{model.__name__}.{name} needs a string under it that says what it means"
        default = "" if field.is_required() else _spelled(field.get_default(call_default_factory=True))
        yield prefix + name, _spelled(DEFAULTS[name]) if prefix + name in DEFAULTS else default, meaning


def _spelled(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,}".removesuffix(".0")
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _table(rows: list[tuple[str, ...]]) -> str:
    """The algorithms that most of the rows are for are named once, and the other rows name their own."""
    ((usual, count),) = collections.Counter(owners for *_, owners in rows).most_common(1)
    usual = usual if count > len(rows) / 2 else ""
    text = f"These are for {usual}{'' if count == len(rows) else ', unless they say otherwise'}.\n\n" if usual else ""
    text += "| key | default | meaning |\n|---|---|---|\n"
    for key, default, meaning, owners in rows:
        text += f"| {key} | {default} | {meaning}{'' if owners == usual else f' *({owners})*'} |\n"
    return text


def page() -> str:
    rows: dict[tuple[str, str], dict[str, list[str]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for algo, algorithm in ALGORITHMS.items():
        for key, default, meaning in _settings(algorithm.settings_class):
            rows[key, meaning][default].append(algo)

    sections: dict[str, list[tuple[str, ...]]] = collections.defaultdict(list)
    for (key, meaning), defaults in rows.items():
        owners = [algo for algo in ALGORITHMS if any(algo in some for some in defaults.values())]
        usual, *others = sorted(defaults, key=lambda default: -len(defaults[default]))
        default = "; ".join([usual, *(f"{other} for {', '.join(defaults[other])}" for other in others)])
        everyone = len(owners) == len(ALGORITHMS)
        title = key.split(".")[0] if "." in key else "Every algorithm" if everyone else "Some algorithms"
        sections[title].append((f"`{key}`", default, meaning, "" if everyone else ", ".join(owners)))

    text = PAGE.read_text("utf-8").partition(MARK)[0] + MARK
    for title in sorted(sections, key=lambda title: (title.islower(), title)):
        text += f"\n## {title}\n\n{_table(sections[title])}"
    text += "\n## General defaults\n\nThese replace the ones above for a perceptron on a task that has no preset. "
    text += "The learning rate falls only if there is a budget of `steps`.\n\n"
    text += "| algorithm | settings |\n|---|---|\n"
    for kind, values in GENERAL.items():
        name = re.sub(r"^\w+", r"`\g<0>`", kind)
        text += f"| {name} | {'; '.join(f'`{key}` {_spelled(value)}' for key, value in values.items())} |\n"
    text += (
        "\nWith continuous actions, `ppo` takes at most 1/500 of `steps` as `rollout_steps`, but at least 256. "
        "It then divides that by `envs_per_worker`, down to 32.\n"
    )
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
