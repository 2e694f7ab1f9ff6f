"""Writes the tables of settings.md from the settings' classes: `python docs/generate.py`.

A setting's meaning is the string under its field, in the nearest class that has one. Its default is what a run gets on
a task that has no preset.
"""

from __future__ import annotations

import ast
import collections
import functools
import inspect
import itertools
import json
from pathlib import Path
from typing import Any

import gymnasium as gym
from pydantic import BaseModel

from hogwild.algorithms import ALGORITHMS
from hogwild.config import layers, sources
from hogwild.config.declarations import keys, owners
from hogwild.config.validation import defaults_of
from hogwild.errors import InputError
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.request import DEFAULT_ALGO, DEFAULT_ENV
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.plan.rules import AFTER_PROBING

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- The rest is written by generate.py, from the code. -->\n"
# These follow the machine or the task, or are drawn at random, and their meanings say how.
OF_THE_RUN = {"algo": f"`{DEFAULT_ALGO}`", "env": f"`{DEFAULT_ENV}`", "workers": "", "seed": "", "backend": "`auto`"}
OF_THE_RUN |= {"target_score": "", "planning.model": "`auto`", "optimizer.schedule_steps": ""}
OPTIONAL = {rule.source for rule in AFTER_PROBING if rule.optional}
VARIANTS = {"ppo with continuous actions": (True, {}), "ppo with an LSTM": (False, {"network.lstm": 64})}


class Task(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, continuous: bool) -> None:
        self.action_space = gym.spaces.Box(-1, 1) if continuous else gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.observation_space.low, {}


@functools.cache
def _plan(name: str) -> Plan:
    """Return the plan of an algorithm or of one of the `VARIANTS`, with discrete actions if it takes them."""
    continuous, settings = VARIANTS.get(name, (False, {}))
    settings = {"algo": name.split()[0], "env": Task, "workers": 1, **settings}
    try:
        return make_plan(None, settings | {"env_kwargs": {"continuous": continuous}})
    except InputError:
        return make_plan(None, settings | {"env_kwargs": {"continuous": True}})


def _default(name: str, key: str, plain: bool = False) -> str:
    plan = _plan(name)
    is_chosen = not plain and key in plan.values and plan.values[key].source != sources.USER
    usual = plan.values[key].value if is_chosen else layers.lookup(defaults_of(type(plan.settings)), key)
    return OF_THE_RUN.get(key, _spelled(usual))


def _by_algorithm(defaults: dict[str, str]) -> str:
    """Spell the commonest default, and then the others with their algorithms."""
    names = collections.defaultdict(list)
    for name, default in defaults.items():
        if name not in VARIANTS or default != defaults[name.split()[0]]:
            names[default].append(name)
    usual, *others = sorted(names, key=lambda default: -len(names[default]))
    return "; ".join([usual, *(f"{other} for {', '.join(names[other])}" for other in others)])


@functools.cache
def _docstrings(kind: type) -> dict[str, str]:
    body = ast.parse(inspect.getsource(kind)).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _meaning(model: type[BaseModel], key: str) -> str:
    name = key.rpartition(".")[2]
    meanings = [_docstrings(kind).get(name) for place, kind in owners(model, key) if place == key]
    assert any(meanings), f"{key} needs a string under it that says what it means"
    return next(filter(None, reversed(meanings)))


def _spelled(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,}".removesuffix(".0")
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _table(rows: list[tuple[str, ...]]) -> str:
    """The algorithms that most of the rows are for are named once, and the other rows name their own."""
    ((usual, count),) = collections.Counter(names for *_, names in rows).most_common(1)
    usual = usual if count > len(rows) / 2 else ""
    text = f"These are for {usual}{'' if count == len(rows) else ', unless they say otherwise'}.\n\n" if usual else ""
    text += "| key | default | meaning |\n|---|---|---|\n"
    for key, default, meaning, names in rows:
        text += f"| {key} | {default} | {meaning}{'' if names == usual else f' *({names})*'} |\n"
    return text


def page() -> str:
    having: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for name in (*ALGORITHMS, *VARIANTS):
        model = type(_plan(name).settings)
        for key in keys(model):
            having[key, _meaning(model, key)].append(name)

    sections: dict[str, list[tuple[str, ...]]] = collections.defaultdict(list)
    plain_rows = ""
    for (key, meaning), names in having.items():
        default, plain = (
            _by_algorithm({name: _default(name, key, plain) for name in names}) for plain in (False, True)
        )
        algorithms = [name for name in names if name in ALGORITHMS]
        everyone = len(algorithms) == len(ALGORITHMS)
        title = key.split(".")[0] if "." in key else "Every algorithm" if everyone else "Some algorithms"
        sections[title].append((f"`{key}`", default, meaning, "" if everyone else ", ".join(algorithms)))
        chosen = {_plan(name).values[key].source for name in names if key in _plan(name).values}
        if plain != default and not chosen.isdisjoint(OPTIONAL):
            plain_rows += f"| `{key}` | {plain} |\n"

    text = PAGE.read_text("utf-8").partition(MARK)[0] + MARK + f"\n| key | plain default |\n|---|---|\n{plain_rows}"
    for title in sorted(sections, key=lambda title: (title.islower(), title)):
        text += f"\n## {title}\n\n{_table(sections[title])}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
