"""`Policy.predict` against the torch export of the same policy, on one large batch and one thread."""

from __future__ import annotations

import argparse
import functools
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space, iterate

import hogwild
from benchmarks import common
from hogwild.envs import spaces
from hogwild.envs.spaces.actions import action_parts

BATCH, ROUNDS = 10_000, 5
_LARGEST_BATCH = 2**25  # Numbers. The export encodes its whole batch at once, which for large images takes gigabytes.
VECTOR, DIALS, CHOICE, PARTS = Box(-1, 1, (8,)), Box(-2, 2, (3,)), Discrete(6), MultiDiscrete([3, 4, 5])
MASKS, PPO, TABLE = {"action_masks": True}, {"algo": "ppo"}, {"algo": "dyna-q"}
# The observations, the actions and the settings, with DQN unless they say otherwise.
CASES: dict[str, tuple[gym.Space[Any], gym.Space[Any], dict[str, Any]]] = {
    "box": (VECTOR, CHOICE, {}),
    "discrete": (Discrete(64), CHOICE, {}),
    "dict": (Dict(position=VECTOR, mode=CHOICE, switches=MultiBinary(5)), CHOICE, {}),
    "tuple": (Tuple([Discrete(32), Discrete(11), Discrete(2)]), CHOICE, {}),
    "small-images": (Box(0, 1, (10, 10, 4), np.bool_), CHOICE, {"network.convolutions": "small"}),
    "large-images": (Box(0, 255, (4, 84, 84), np.uint8), CHOICE, {"network.convolutions": "nature"}),
    "masks": (VECTOR, CHOICE, MASKS),
    "observed-masks": (Dict(observation=VECTOR, action_mask=MultiBinary(200)), Discrete(200), PPO | MASKS),
    "quantiles": (VECTOR, CHOICE, {"quantiles": 32, "dueling_hidden": [64]}),
    "continuous-actions": (VECTOR, DIALS, {"algo": "sac"}),
    "several-actions": (VECTOR, PARTS, PPO | MASKS),
    "mixed-actions": (VECTOR, Dict(dials=DIALS, parts=PARTS), PPO),
    "lstm": (VECTOR, CHOICE, PPO | {"network.lstm": 64}),
    "table": (Discrete(16), Discrete(4), TABLE),
    "masked-table": (Discrete(500), CHOICE, TABLE | MASKS),
    "wolpertinger": (VECTOR, MultiDiscrete([20, 20, 20]), {"algo": "wolpertinger"}),
    "wide": (VECTOR, CHOICE, {"network.hidden": [1024, 1024]}),
    "own-module": (VECTOR, CHOICE, {"network.module": "benchmarks.predict:Features"}),
    "torch-back-end": (VECTOR, CHOICE, {"backend": "torch"}),
}


class Features(torch.nn.Sequential):
    def __init__(self) -> None:
        super().__init__(torch.nn.Linear(8, 64), torch.nn.GELU())


class Random(gym.Env[Any, Any]):
    """It shows random observations and pays nothing, since only the policy's shape matters."""

    def __init__(self, seen: gym.Space[Any], taken: gym.Space[Any]) -> None:
        self.observation_space, self.action_space = seen, taken

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.observation_space.sample(), 0.0, True, False, {}


def seconds(call: Callable[[], object], calls: int = 1) -> float:
    return min(timeit.repeat(call, number=calls, repeat=ROUNDS, timer=time.thread_time)) / calls


def measure(name: str) -> None:
    seen, taken, settings = CASES[name]
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        settings = common.NO_EVALUATION | {"steps": 8, "workers": 1, "serial": True, "seed": 0} | settings
        hogwild.train(env=functools.partial(Random, seen, taken), out=out, quiet=True, **settings)
        hogwild.export(out, path := Path(out, "policy.pt"))
        policy, module = hogwild.load(out), hogwild.TorchPolicy(torch.load(path, weights_only=True))
    rows = min(BATCH, _LARGEST_BATCH // gym.spaces.flatdim(seen))
    many = batch_space(seen, rows)
    many.seed(0)
    batch, mask = many.sample(), None
    if module.takes_masks and not isinstance(seen, Dict):
        sizes = action_parts(taken)
        mask = np.random.default_rng(0).integers(2, size=(rows, sum(sizes)), dtype=np.int8)
        mask[:, np.cumsum(sizes) - 1] = 1
    tensors = spaces.assemble(seen, (torch.from_numpy(leaf.of(batch)) for leaf in spaces.leaves(seen)))
    figures = []
    can_draw = settings.get("algo") in ("ppo", "sac")  # An export draws only from a distribution that was learned.
    for deterministic in (True, False) if can_draw else (True,):
        module.deterministic = deterministic
        ours = seconds(functools.partial(policy.predict, batch, None, None, deterministic, mask))
        with torch.inference_mode():
            theirs = seconds(functools.partial(module, tensors, None if mask is None else torch.from_numpy(mask)))
        figures.append((ours, theirs))
    (ours, theirs), *drawn = figures
    first = next(iterate(many, batch)), None, None, True, None if mask is None else mask[0]
    one = seconds(functools.partial(policy.predict, *first), 100)
    ratios = f"{ours / theirs:.2f}×", "".join(f"{ours / theirs:.2f}×" for ours, theirs in drawn)
    common.row(name, f"{rows:,}", f"{1e3 * ours:,.2f}", f"{1e3 * theirs:,.2f}", *ratios, f"{1e6 * one:,.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    common.add_names(parser, CASES)
    names = common.picked(parser.parse_args())
    common.begin()
    torch.set_num_threads(1)
    common.header("policy", "batch", "`predict`, ms", "export, ms", "ratio", "when drawing", "one observation, µs")
    for name in names:
        measure(name)


if __name__ == "__main__":
    main()
