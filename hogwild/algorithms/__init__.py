"""The algorithms, one file each, by the names that `--algo` takes."""

from __future__ import annotations

from typing import Any

from hogwild.algorithms.a3c import A3C, ActorCriticSettings
from hogwild.algorithms.ddpg import DDPG, TD3Settings
from hogwild.algorithms.dqn import DQN
from hogwild.algorithms.dyna_q import DynaQ
from hogwild.algorithms.n_step_q import NStepQ
from hogwild.algorithms.ppo import PPO
from hogwild.algorithms.sac import SAC
from hogwild.algorithms.sarsa import Sarsa
from hogwild.algorithms.vtrace import VTrace
from hogwild.algorithms.wolpertinger import Wolpertinger
from hogwild.config import imports
from hogwild.config.settings import Settings
from hogwild.errors import InputError, suggest
from hogwild.interfaces import Algorithm

ALGORITHMS: dict[str, Algorithm[Any]] = {
    "dqn": DQN(),
    "dyna-q": DynaQ(),
    "a3c": A3C(),
    "actor-critic": A3C(ActorCriticSettings),
    "vtrace": VTrace(),
    "n-step-q": NStepQ(),
    "sarsa": Sarsa(),
    "ppo": PPO(),
    "ddpg": DDPG(),
    "td3": DDPG(TD3Settings),
    "sac": SAC(),
    "wolpertinger": Wolpertinger(),
}


def name_of(given: Any) -> str:
    """What stands in a run's files for a built-in's name, for module:Class, or for that class itself."""
    name = imports.name_of(given) if isinstance(given, type) else str(given).strip()
    return name if ":" in name else name.lower().replace("_", "-")


def find(name: str) -> Algorithm[Any]:
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if ":" not in name:
        raise InputError(f"There is no algorithm named {name}. {suggest(name, ALGORITHMS)} Your own is module:Class.")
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
