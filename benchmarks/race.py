"""Time to solve LunarLander-v3: the default command against Stable-Baselines3's DQN with RL Zoo's settings.

Each clock runs from the command, imports included, to the taking of the snapshot that proves to solve the task.
The peer's snapshots go before hogwild's own judge, with the peer's clock stopped and no limit on screening.
"""

from __future__ import annotations

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from hogwild.nets import layout
from hogwild.runs.folder import RunFolder
from hogwild.runtime import machine
from hogwild.runtime.arena import Arena, Counter
from hogwild.runtime.judge import Judge
from hogwild.runtime.plan import make_plan

ENV = "LunarLander-v3"
OUR_SEEDS, PEER_SEEDS, PEER_CAP = range(10), range(3), 15 * 60

# From hyperparams/dqn.yml in rl_zoo3 2.9.2. Its ε falls over 12% of a budget of 100,000 steps. Here the budget is
# ten times that, so that the peer may go on until the cap, and the fraction is a tenth.
PEER_BUDGET = 1_000_000
ZOO: dict[str, Any] = {
    "learning_rate": 6.3e-4,
    "batch_size": 128,
    "buffer_size": 50_000,
    "learning_starts": 0,
    "gamma": 0.99,
    "target_update_interval": 250,
    "train_freq": 4,
    "gradient_steps": -1,
    "exploration_fraction": 0.012,
    "exploration_final_eps": 0.1,
    "policy_kwargs": {"net_arch": [256, 256]},
}


def run_ours(seed: int, boot: float) -> tuple[float, float]:
    """Seconds to the solving snapshot and to the command's exit, both infinite if it was not solved."""
    with tempfile.TemporaryDirectory() as out:
        wall = common.wall_time([*common.COMMAND, "--workers", "8", "--seed", str(seed), "--out", out, "--quiet"])
        summary = json.loads(Path(out, "summary.json").read_text())
        again = json.loads(subprocess.check_output([*common.COMMAND, "eval", out, "--json"]))
    solved = summary["status"] == "solved"
    seconds = boot + summary["startup_seconds"] + summary["seconds_to_target"] if solved else math.inf
    steps = summary["steps_to_target"] or summary["env_steps"]
    scores = f"{summary['eval_score']:.0f}", f"{again['mean']:.0f}"
    common.row("hogwild", seed, summary["status"], f"{steps:,}", f"{seconds:.1f}", f"{wall:.1f}", *scores)
    return seconds, wall if solved else math.inf


def fastest_thread_count() -> int:
    import torch
    from stable_baselines3 import DQN

    def seconds(threads: int) -> float:
        torch.set_num_threads(threads)
        model = DQN("MlpPolicy", ENV, **ZOO).learn(100)
        began = time.perf_counter()
        model.learn(1000, reset_num_timesteps=False)
        return time.perf_counter() - began

    return min({1, machine.usable_cores()}, key=seconds)


def shows_solved(model: Any, arena: Arena, judge: Judge) -> bool:
    """Freeze the peer's network into the arena, and let the judge play it."""
    shape, weights = arena.plan.blueprint.blocks["q"].shape, arena.arrays["weights/q"]
    for (matrix, bias), linear in zip(layout.split(shape, weights)[0], model.q_net.q_net[::2], strict=True):
        matrix[:], bias[:] = linear.weight.detach().numpy().T, linear.bias.detach().numpy()
    seen, actor = model.replay_buffer.observations[:200, 0], arena.plan.actor(arena.policy_weights())
    agreement = np.mean(model.predict(seen, deterministic=True)[0] == [actor.best(x) for x in seen])
    assert agreement > 0.98, "the copy does not act as the peer does"
    # So many steps that a snapshot is due, and that screening is never short of its allowance.
    arena.workers[0, Counter.STEPS] += 10**9
    while judge.turn():
        pass
    return judge.solved


def run_peer(seed: int, imports: float) -> float:
    """Seconds to the solving snapshot, infinite if the cap came first."""
    from stable_baselines3 import DQN

    network = {"hidden": [256, 256], "activation": "relu"}
    plain = {"network": network, "dueling": False, "rescale_observations": False}
    arena = Arena(make_plan(None, {"env": ENV, "seed": seed, "workers": 1, "serial": True, **plain}))
    # Twice as often as ours, since a good snapshot that screening misses costs the slower trainer more.
    every = arena.plan.settings.eval.every_steps // 2
    with tempfile.TemporaryDirectory() as out:
        judge = Judge(arena, RunFolder.create(out, arena.plan.settings))
        origin, seconds = time.perf_counter() - imports, 0.0
        model = DQN("MlpPolicy", ENV, seed=seed, device="cpu", **ZOO)

        def go_on(*_: object) -> bool:
            nonlocal origin, seconds
            seconds = time.perf_counter() - origin
            if model.num_timesteps % every and seconds < PEER_CAP:
                return True
            solved = shows_solved(model, arena, judge)
            origin = time.perf_counter() - seconds
            return not solved and seconds < PEER_CAP

        model.learn(PEER_BUDGET, callback=go_on)
    status, score = ("solved", f"{judge.best_score:.0f}") if judge.solved else ("censored", "")
    common.row("Stable-Baselines3", seed, status, f"{model.num_timesteps:,}", f"{seconds:.1f}", "", score, "")
    return seconds if judge.solved else math.inf


def main() -> None:
    common.begin("stable-baselines3")
    import torch

    torch.set_num_threads(threads := fastest_thread_count())
    print(f"The peer runs on {threads} thread(s), its fastest here.")
    boot = common.wall_time([*common.COMMAND, "--help"])
    imports = common.wall_time([sys.executable, "-c", "import stable_baselines3"])
    common.header("trainer", "seed", "outcome", "steps", "seconds", "whole command", "frozen score", "`hogwild eval`")
    ours = [run_ours(seed, boot) for seed in OUR_SEEDS]
    peer = statistics.median(run_peer(seed, imports) for seed in PEER_SEEDS)

    bound = "at least " if peer == math.inf else ""
    peer = PEER_CAP if bound else peer
    print(f"\nhogwild solved {sum(seconds < math.inf for seconds, _ in ours)} of {len(ours)}.")
    print(f"The peer's median: {bound}{peer:.0f} s.")
    for name, times in zip(("to the snapshot", "to the command's exit"), zip(*ours, strict=True), strict=True):
        median = statistics.median(times)
        print(f"hogwild's median {name}: {median:.1f} s, {bound}{peer / median:.1f}× sooner.")


if __name__ == "__main__":
    main()
