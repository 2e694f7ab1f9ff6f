"""`--device cuda` against the same machine's cores, and against Stable-Baselines3 on the same GPU.

Pong is the work of `benchmarks.pong`, and the others are presets. The contenders take turns.
"""

from __future__ import annotations

import functools
import statistics
import sys
import tempfile
from typing import Any

import torch

import hogwild
from benchmarks import common, pong
from hogwild.runtime.plan import machine

ROUNDS, WARMING, TIMED = 3, 2.5, 3.0  # The last two are seconds. CUDA loads its libraries at their first calls.
BRIEF = {"target_score": None, "eval": pong.WORK["eval"]}
TASKS: dict[str, dict[str, Any]] = {
    "`dqn`, Pong": {**pong.WORK, "learning_starts": 0},
    "`a3c`, Pong": {"algo": "a3c", "env": pong.ENV, "network": pong.WORK["network"], **BRIEF},
    "`dqn`, LunarLander-v3": {"learning_starts": 0, **BRIEF},
}


def ours(settings: dict[str, Any], device: str, workers: int, seed: int) -> float:
    lines: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as out:
        hogwild.train(
            out=out,
            quiet=True,
            callback=lambda kind, line: lines.append(line) if kind == "metrics" else None,
            log={"every_seconds": 0.25},
            **settings | {"device": device, "workers": workers, "seed": seed, "seconds": WARMING + TIMED},
        )
    first, *_, last = (line for line in lines if WARMING <= line["seconds"] < WARMING + TIMED)
    return float((last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"]))


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This needs an NVIDIA GPU.")
    common.begin("stable-baselines3", "ale-py")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}.")
    common.header("task", "trainer", "steps/s, each round", "against the first")
    for number, (task, settings) in enumerate(TASKS.items()):
        # First, each device with the workers that it has by default.
        cores = machine.usable_cores()
        entries = [("cpu", cores), ("cuda", min(cores, 4)), *[("cuda", 1), ("cpu", 1)] * (not number)]
        contenders = {
            f"{workers} worker{'s' * (workers > 1)}, `{device}`": functools.partial(ours, settings, device, workers)
            for device, workers in entries
        }
        if not number:
            contenders["Stable-Baselines3, `cuda`"] = functools.partial(pong.peer, 1, device="cuda")
        rounds = [[run(seed) for run in contenders.values()] for seed in range(ROUNDS)]
        for place, (name, rates) in enumerate(zip(contenders, zip(*rounds, strict=True), strict=True)):
            ratio = statistics.median(rates) / statistics.median(each[0] for each in rounds)
            common.row("" if place else task, name, common.listed(rates), f"{ratio:.3g}×" if place else "")


if __name__ == "__main__":
    main()
