"""The algorithms, one file each, by the names that `--algo` takes."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, MutableMapping
from typing import Any, NamedTuple

from hogwild.config import foreign, imports
from hogwild.config.settings import Settings
from hogwild.errors import InputError, suggest
from hogwild.interfaces import Algorithm


class _BuiltIn(NamedTuple):
    module: str
    name: str
    settings: str | None = None  # The settings class that it is made with, for a variant.


class _Registry(MutableMapping[str, Algorithm[Any]]):
    """Imports an algorithm when it is first asked for, so that a run does not wait for all the others."""

    def __init__(self, entries: dict[str, _BuiltIn | Algorithm[Any]]) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Algorithm[Any]:
        entry = self._entries[name]
        if not isinstance(entry, _BuiltIn):
            return entry
        module = importlib.import_module(f"{__name__}.{entry.module}")
        arguments = [getattr(module, entry.settings)] if entry.settings else []
        algorithm: Algorithm[Any] = getattr(module, entry.name)(*arguments)
        self._entries[name] = algorithm
        return algorithm

    def __setitem__(self, name: str, algorithm: Algorithm[Any]) -> None:
        self._entries[name] = algorithm

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


_BUILT_IN = {
    "dqn": _BuiltIn("dqn", "DQN"),
    "dyna-q": _BuiltIn("dyna_q", "DynaQ"),
    "a3c": _BuiltIn("a3c", "A3C"),
    "actor-critic": _BuiltIn("a3c", "A3C", "ActorCriticSettings"),
    "vtrace": _BuiltIn("vtrace", "VTrace"),
    "n-step-q": _BuiltIn("n_step_q", "NStepQ"),
    "pqn": _BuiltIn("pqn", "PQN"),
    "sarsa": _BuiltIn("sarsa", "Sarsa"),
    "ppo": _BuiltIn("ppo", "PPO"),
    "ddpg": _BuiltIn("ddpg", "DDPG"),
    "td3": _BuiltIn("ddpg", "DDPG", "TD3Settings"),
    "sac": _BuiltIn("sac", "SAC"),
    "wolpertinger": _BuiltIn("wolpertinger", "Wolpertinger"),
}
ALGORITHMS: MutableMapping[str, Algorithm[Any]] = _Registry({**_BUILT_IN})


def settings_classes() -> dict[str, type[Settings]]:
    """Return each algorithm's settings class by name. This imports them all."""
    return {name: algorithm.settings_class for name, algorithm in ALGORITHMS.items()}


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN


def built_in_base(name: str) -> str | None:
    """Return the built-in algorithm that this one is, or whose settings it has or derives its own from."""
    if is_built_in(name):
        return name
    by_class = {kind: other for other, kind in settings_classes().items() if is_built_in(other)}
    return next((by_class[base] for base in find(name).settings_class.__mro__ if base in by_class), None)


def name_of(given: Any) -> str:
    """What stands in a run's files for a built-in's name, for module:Class, or for that class itself."""
    name = imports.name_of(given) if isinstance(given, type) else str(given).strip()
    return name if ":" in name else name.lower().replace("_", "-")


def find(name: str) -> Algorithm[Any]:
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if ":" not in name:
        advice = foreign.algorithm(name) or suggest(name, ALGORITHMS, cutoff=0.6)
        raise InputError(f"There is no algorithm named {name}. {advice} Your own is module:Class.")
    kind = imports.find_named(name)
    if not isinstance(kind, type):
        raise InputError(f"algo is {name}, but there is no such class. It has to be at the top level of its module.")
    if missing := [method for method in ("blueprint", "agent", "actor") if not hasattr(kind, method)]:
        raise InputError(f"{name} is not an algorithm: it has no {missing[0]} method. See hogwild.interfaces.")
    try:
        algorithm: Algorithm[Any] = kind()
        if not issubclass(algorithm.settings_class, Settings):
            raise TypeError("its settings_class is not a subclass of Settings")
    except Exception as error:
        raise InputError(f"Cannot make the algorithm {name}: {type(error).__name__}: {error}") from error
    return algorithm
