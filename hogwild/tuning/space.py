"""What a search varies, and over what range."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import optuna
from pydantic import StrictFloat, StrictInt

from hogwild.config import files, layers
from hogwild.config.declarations import keys
from hogwild.config.settings import Section
from hogwild.config.validation import validate
from hogwild.errors import InputError
from hogwild.runtime.plan.plan import Plan

_RATE = {"low": 1e-4, "high": 1e-2, "log": True}
# A search takes those that its algorithm has.
_USUAL: dict[str, Any] = {
    "optimizer.lr": _RATE,
    "critic_lr": _RATE,
    "gamma": [0.95, 0.98, 0.99, 0.995, 0.999],
    "network.hidden": [[32, 32], [64, 64], [128, 128]],
    "batch_size": [32, 64, 128, 256],
    "update_every": [1, 2, 4],
    "n_step": [1, 2, 3, 5, 10],
    "target.tau": {"low": 0.005, "high": 0.2, "log": True},
    "exploration.over": {"low": 1000, "high": 100_000, "log": True},
    "temperature.initial": {"low": 0.01, "high": 1.0, "log": True},
    "gae_lambda": [0.8, 0.9, 0.95, 1.0],
    "entropy_bonus": {"low": 1e-4, "high": 0.05, "log": True},
    "rollout_steps": [5, 10, 20, 40],
}
_WITH_EPOCHS = {"epochs": [2, 4, 8, 16], "rollout_steps": [128, 256, 512, 1024]}
_OWN: dict[str, Any] = {"pqn": {"epochs": [1, 2, 4], "rollout_steps": [8, 16, 32, 64], "q_lambda": [0.3, 0.65, 0.9]}}
_FOR_A_TABLE = {"optimizer.lr": {"low": 0.03, "high": 1.0, "log": True}, "gamma": _USUAL["gamma"]}
_NOT_TO_VARY = ("algo", "env", "seed", "config", "target_score", *layers.BUDGET_KEYS)


class Range(Section):
    """Of whole numbers, if both ends are."""

    low: StrictInt | StrictFloat
    high: StrictInt | StrictFloat
    log: bool = False

    def mistakes(self) -> Iterator[str]:
        if self.low >= self.high or (self.log and self.low <= 0):
            yield "low has to be below high, and with log above 0"


Space = dict[str, Range | list[Any]]


def _axes(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict) and value and value.keys().isdisjoint(Range.model_fields):
            yield from _axes(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _parse(key: str, given: Any) -> Range | list[Any]:
    if key in _NOT_TO_VARY:
        raise InputError(f"A search cannot vary {key}, since its trials could not be compared. Give it as a flag.")
    if isinstance(given, list) and given:
        return given
    if not isinstance(given, dict) or not {"low", "high"} <= given.keys():
        raise InputError(
            f"In the space, {key} cannot be {given!r}. Give a list of choices, or {{low: 1e-4, high: 1e-2, log: true}}."
        )
    try:
        return validate(Range, given)
    except InputError as error:
        raise InputError(f"In the space, for {key}: {error}") from None


def read(path: str) -> Space:
    layers.check_unique(given := files.read(Path(path).expanduser()), path)
    if not given:
        raise InputError(f"{path} names no setting to vary.")
    return {key: _parse(key, value) for key, value in _axes(layers.merge(given))}


def usual(plan: Plan) -> Space:
    settings, known = plan.settings.as_plain(), set(keys(type(plan.settings)))
    axes = (
        _USUAL | _OWN.get(plan.settings.algo, _WITH_EPOCHS if "epochs" in known else {})
        if plan.blueprint.blocks
        else _FOR_A_TABLE
    )
    # With these as they are, the range would be far off, or would mean something else.
    unsuited = {
        "network.hidden": plan.task.trunk is not None,
        "target.tau": layers.lookup(settings, "target.tau") == 1,
        "exploration.over": layers.lookup(settings, "exploration.unit") != "steps",
        "critic_lr": layers.lookup(settings, "network.shared"),
        "rollout_steps": settings.get("rollout_steps") == 1,
        "gae_lambda": settings.get("rollout_steps") == 1,
    }
    return {key: _parse(key, axis) for key, axis in axes.items() if key in known and not unsuited.get(key)}


def extremes(axis: Range | list[Any]) -> list[Any]:
    return [axis.low, axis.high] if isinstance(axis, Range) else axis


def draw(space: Space, trial: optuna.Trial) -> dict[str, Any]:
    point: dict[str, Any] = {}
    for key, axis in space.items():
        if isinstance(axis, list):  # Optuna's choices cannot be lists, so all go as text.
            point[key] = json.loads(trial.suggest_categorical(key, [json.dumps(choice) for choice in axis]))
        elif isinstance(axis.low, int) and isinstance(axis.high, int):
            point[key] = trial.suggest_int(key, axis.low, axis.high, log=axis.log)
        else:
            drawn = trial.suggest_float(key, axis.low, axis.high, log=axis.log)
            # As many digits as tell a few hundred values of the range apart.
            digits = 3 + max(0, round(math.log10(max(abs(axis.low), abs(axis.high)) / (axis.high - axis.low))))
            point[key] = min(max(float(f"{drawn:.{digits}g}"), axis.low), axis.high)
    return point
