"""PPO and SAC on the locomotion tasks, against RL Zoo's scores and Stable-Baselines3's time.

`python -m benchmarks.locomotion [ROW ...] [--seeds N]` makes each run that `locomotion.jsonl` lacks, and adds it there.
With `--table` it only prints the table. Delete a line to make its run again.
"""

from __future__ import annotations

import itertools
import statistics
import time
from typing import Any

import gymnasium as gym

from benchmarks import common
from benchmarks.run_log import Record, RunLog, command_line, train_and_score

LOG, STEPS, EPISODES = RunLog(__file__), 1_000_000, 20
# RL Zoo's published scores for Stable-Baselines3's PPO and SAC. Its MuJoCo tasks are the v3 ones.
ZOO = {
    "Hopper-v5": {"ppo": 2410, "sac": 2326},
    "HalfCheetah-v5": {"ppo": 5819, "sac": 9535},
    "Walker2d-v5": {"ppo": 3479, "sac": 3863},
    "Ant-v5": {"ppo": 1327, "sac": 4616},
    "Humanoid-v5": {"sac": 6232},
    "BipedalWalker-v3": {"ppo": 213, "sac": 298},
}
ROWS = {
    f"{algo}-{env.split('-')[0].lower()}": (algo, env) for algo in ("ppo", "sac") for env in ZOO if algo in ZOO[env]
}


def peer_seconds(algo: str, env: str) -> float:
    """Return Stable-Baselines3's time for `STEPS`, from its rate with the better of one and two threads.

    It has its own default settings, which for SAC on MuJoCo are also Zoo's.
    """
    import stable_baselines3
    import torch

    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", gym.make(env), seed=0, device="cpu")
    model.learn(150)
    steps, seconds = {"ppo": 2048, "sac": 500}[algo], []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        began = time.perf_counter()
        model.learn(steps, reset_num_timesteps=False)
        seconds.append(time.perf_counter() - began)
    return min(seconds) * STEPS / steps


def measure(row: str, seed: int) -> Record:
    """The peer is timed beside each run, since a shared machine's speed can halve from one hour to the next."""
    algo, env = ROWS[row]
    peer = round(peer_seconds(algo, env))
    # Only the last policy is played, so no snapshot is chosen for its luck.
    settings: dict[str, Any] = {"algo": algo, "env": env, "workers": 2, **common.NO_EVALUATION}
    record, summary = train_and_score(row, EPISODES, seed, **settings)
    return record | {
        "simulator_share": round(summary["time_split"]["environment"], 3),
        "precision": summary["precision"],
        "peer_seconds": peer,
    }


def table() -> None:
    """Times are of the runs on the processor that made a row's last one, as is the peer's."""
    names = "RL Zoo", "our mean", "by seed", "seconds", "in the simulator", "SB3's seconds for 1M steps", "timed on"
    common.header("task", "algorithm", "steps", *names)
    for row, (algo, env) in ROWS.items():
        if runs := sorted(LOG.find(row=row), key=lambda run: run["seed"]):
            scores, cpu = [run["scores"]["mean"] for run in runs], runs[-1]["cpu"]
            timed = [run for run in runs if run["cpu"] == cpu]
            measured = "seconds", "simulator_share", "peer_seconds"
            seconds, share, peer = (statistics.median(run[key] for run in timed) for key in measured)
            what = env, f"`{algo}`", f"{runs[0]['steps']:,}"
            reached = f"{ZOO[env][algo]:,}", f"**{statistics.mean(scores):,.0f}**", common.listed(scores)
            times = f"{seconds:.0f}", f"{share:.0%}", f"{peer:,.0f} ({peer / seconds:.0f}×)", cpu.split()[0]
            common.row(*what, *reached, *times)


def main() -> None:
    given = command_line(__doc__, ROWS).parse_args()
    if not given.table:
        common.begin("mujoco", "stable-baselines3")
        runs = itertools.product(range(given.seeds), common.picked(given))
        LOG.complete(({"row": row, "seed": seed} for seed, row in runs), measure)
    table()
    LOG.caption()


if __name__ == "__main__":
    main()
