"""The memory that the check before a run expects, against what the run then takes. It needs Linux and 4 GB.

The estimate was fitted to the first group of runs. The second was measured only afterwards.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from benchmarks import common
from hogwild.runtime.plan import footprint, limits, machine
from hogwild.runtime.plan.resolve import make_plan


class Sized(gym.Env[Any, Any]):
    """A task of any size, which holds `ballast` bytes of its own. Each step shows a new frame."""

    def __init__(self, seen: Any = 8, actions: int = 4, continuous: bool = False, ballast: int = 0) -> None:
        is_image = isinstance(seen, list)
        self.observation_space = gym.spaces.Box(0, 255, seen, np.uint8) if is_image else gym.spaces.Box(0, 1, (seen,))
        self.action_space = gym.spaces.Box(-1, 1, (actions,)) if continuous else gym.spaces.Discrete(actions)
        self._ballast, self._frame = np.ones(ballast, np.uint8), self.observation_space.sample()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        return self._frame, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._time += 1
        self._frame = np.roll(self._frame, 1)
        return self._frame, self.np_random.random(), self._time == 20, False, {}


gym.register("Sized-v0", Sized)
SHORT = {"hidden": "network.hidden", "lstm": "network.lstm", "envs": "envs_per_worker", "length": "rollout_steps"}


def run(algo: str, steps: int, task: dict[str, Any] | None = None, **settings: Any) -> dict[str, Any]:
    env = {"env": "benchmarks.memory_check:Sized-v0", "env_kwargs": task or {}}
    dotted = {SHORT.get(key, key.replace("__", ".")): value for key, value in settings.items()}
    return {"algo": algo, "steps": steps, "workers": 2, "seed": 0, **env, **dotted}


def replaying(algo: str, batch: int, task: dict[str, Any] | None = None, **settings: Any) -> dict[str, Any]:
    """Each worker makes a few updates."""
    few = {"batch_size": batch, "update_every": 100, "learning_starts": 200, "replay__capacity": 10**6}
    return run(algo, 1500, task, **few | settings)


IMAGE, FRAME, ARM = {"seen": [84, 84, 4]}, {"seen": [84, 84]}, {"actions": 6, "continuous": True}
TORCH, RARELY = {"backend": "torch"}, {"update_every": 250}
STACKED = {"frame_stack": 4, "network__convolutions": "nature"}
FITTED = {
    "dqn, LunarLander, 8 workers": {"workers": 8, "steps": 40_000},
    "dqn, LunarLander, 4 workers, torch": {"workers": 4, "steps": 5_000, **TORCH},
    "dqn, 200 quantiles of 200 actions": replaying("dqn", 1024, {"actions": 200}, quantiles=200, hidden=[16]),
    "dqn, batch of 65,536": replaying("dqn", 65_536, hidden=[256, 256]),
    "dqn, batch of 65,536, torch": replaying("dqn", 65_536, hidden=[256, 256], **TORCH),
    "dqn, 16 million weights": replaying("dqn", 16, hidden=[4000, 4000]) | {"steps": 6000},
    "dqn, full replay of wide rows": run("dqn", 60_000, {"seen": 1000}, replay__capacity=50_000, update_every=500),
    "dqn, images, batch of 2,048": replaying("dqn", 2048, FRAME, **STACKED, **RARELY),
    "dqn, images, batch of 1,024, torch": replaying("dqn", 1024, FRAME, **STACKED, **TORCH, **RARELY),
    "sac, batch of 32,768": replaying("sac", 32_768, ARM, hidden=[256, 256], **RARELY),
    "ppo, 256 environments": run("ppo", 300_000, envs=256, length=512, epochs=1, hidden=[512, 256]),
    "ppo, images": run("ppo", 9_000, IMAGE, envs=16, length=128, epochs=1),
    "ppo, LSTM": run("ppo", 70_000, envs=128, length=128, batch_size=16_384, epochs=1, lstm=256),
    "ppo, LSTM, torch": run("ppo", 70_000, envs=128, length=128, batch_size=16_384, epochs=1, lstm=256, **TORCH),
    "vtrace, 500 rollouts in a batch": run("vtrace", 1500, length=128, replay__rollouts=500, hidden=[256, 256]),
    "wolpertinger, 1,000 neighbours": replaying(
        "wolpertinger", 256, {"actions": 4000}, neighbours=1000, hidden=[256, 256], **RARELY
    ),
    "dyna-q, batch of 32,768": replaying("dyna-q", 32_768, hidden=[256, 256], **RARELY, planning__ratio=1),
    "dqn, serial, 4 workers, prioritized": replaying(
        "dqn", 16_384, workers=4, serial=True, replay__prioritized=True, hidden=[512, 128]
    ),
    "dqn, layer norm and dueling streams": replaying(
        "dqn", 16_384, network__layer_norm=True, dueling_hidden=[256, 128]
    ),
    "sarsa, serial, 4 million weights": run("sarsa", 2500, serial=True, hidden=[2000, 2000], length=50),
    "ddpg, serial, 3 workers, layer norm": replaying(
        "ddpg", 16_384, ARM, workers=3, serial=True, hidden=[384, 384], network__layer_norm=True, **RARELY
    ),
}
HELD_OUT = {
    "sac, images": replaying("sac", 512, ARM | FRAME, **STACKED, update_every=700, replay__capacity=10_000),
    "dqn, streams and 51 quantiles, torch": replaying(
        "dqn", 8192, {"actions": 18}, quantiles=51, dueling_hidden=[512], **RARELY, **TORCH
    ),
    "dqn, 48 workers": run("dqn", 30_000, workers=48),
    "dqn, 12 workers of 1 million weights": replaying("dqn", 16, workers=12, hidden=[1000, 1000], update_every=25),
    "dqn, full replay of frames": run("dqn", 90_000, FRAME, **STACKED, replay__capacity=80_000, update_every=2000),
    "dqn, a module of one's own": replaying(
        "dqn",
        16_384,
        network__module="examples.custom_network:Residual",
        network__module_kwargs={"width": 512},
        **RARELY,
    ),
    "dqn, environments of 100 MB": run("dqn", 10_000, {"ballast": 10**8}, envs=4),
    "td3, 1,000 inputs, torch": replaying("td3", 8192, ARM | {"seen": 1000}, hidden=[400, 300], **RARELY, **TORCH),
    "sac, quantiles, 3 workers": replaying("sac", 16_384, ARM, workers=3, quantiles=25, hidden=[256, 256], **RARELY),
    "a3c, images, 32 environments": run("a3c", 6000, IMAGE, envs=32, length=40),
    "n-step-q, 1,024 environments": run("n-step-q", 140_000, {"seen": 200}, envs=1024, length=32, hidden=[512, 512]),
    "pqn, images": run("pqn", 9000, IMAGE, envs=32, length=64, batch_size=256, epochs=1),
    "ppo, continuous, torch": run(
        "ppo", 140_000, ARM | {"seen": 400}, envs=64, length=512, batch_size=4096, epochs=1, hidden=[1024, 256], **TORCH
    ),
    "dyna-q, Q-table": {"algo": "dyna-q", "env": "Taxi-v4", "workers": 3, "steps": 100_000},
}
RUNS = FITTED | HELD_OUT


def train(name: str) -> None:
    """Print the estimate, and then make the run."""
    settings = RUNS[name] | {"target_score": None, "eval.episodes": 2, "restart.stall_seconds": None}
    parts = footprint.estimate(limits.measured_again(make_plan(None, settings)))
    print(json.dumps(parts), flush=True)
    assert common.train(**settings)["updates"]


def measure(name: str) -> tuple[dict[str, machine.MemorySize], machine.MemorySize]:
    """Return the estimate, and the peaks: of the PSS of all the processes, and of any one's data and addresses."""
    command = [sys.executable, "-W", "ignore", "-c", f"from benchmarks.memory_check import train; train({name!r})"]
    peak = np.zeros(3)
    with psutil.Popen(command, stdout=subprocess.PIPE, cwd=common.ROOT) as launcher:
        while launcher.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                pids = [launcher.pid, *(child.pid for child in launcher.children(recursive=True))]
                status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
                sizes = (re.findall(rf"{key}:\s*(\d+)", status) for key in ("VmData", "VmPeak"))
                reserved = (1024 * max(map(int, each), default=0) for each in sizes)
                peak = np.maximum(peak, [machine.memory_in_use(pids), *reserved])
            time.sleep(0.02)
        assert not launcher.returncode, f"{name} failed."
        parts = json.loads(launcher.stdout.read())
    return {key: machine.MemorySize(*part) for key, part in parts.items()}, machine.MemorySize(*peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    common.add_names(parser, RUNS)
    names = common.picked(parser.parse_args())
    common.begin()
    ratios = "estimate / peak", "the same, of data", "of addresses"
    common.header("run", "fitted to it", "largest part", "estimate, MB", "peak PSS, MB", *ratios)
    for name in names:
        parts, peak = measure(name)
        expected, largest = np.sum(list(parts.values()), axis=0), max(parts, key=lambda key: parts[key].resident)
        sizes = (f"{size / 1e6:,.0f}" for size in (expected[0], peak.resident))
        common.row(name, "yes" if name in FITTED else "no", largest, *sizes, *(f"{r:.2f}" for r in expected / peak))


if __name__ == "__main__":
    main()
