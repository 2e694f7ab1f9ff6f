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


def find(name: str) -> Algorithm[Any]:
    if name not in ALGORITHMS:
        raise InputError(f"There is no algorithm named {name}. {suggest(name, ALGORITHMS)}")
    return ALGORITHMS[name]
