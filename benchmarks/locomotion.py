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
PEER = "peer"  # In place of a seed, for the line that has Stable-Baselines3's time.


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


def measure(row: str, seed: int | str) -> Record:
    algo, env = ROWS[row]
    if isinstance(seed, str):
        return {"seconds": round(peer_seconds(algo, env))}
    # Only the last policy is played, so no snapshot is chosen for its luck.
    settings: dict[str, Any] = {"algo": algo, "env": env, "workers": 2, **common.NO_EVALUATION}
    record, summary = train_and_score(row, EPISODES, seed, **settings)
    return record | {
        "simulator_share": round(summary["time_split"]["environment"], 3),
        "precision": summary["precision"],
    }


def runs_of(row: str) -> list[Record]:
    return sorted((record for record in LOG.find(row=row) if record["seed"] != PEER), key=lambda run: run["seed"])


def table() -> None:
    """Times are of the runs on the processor that made a row's last one, as is the peer's."""
    names = "RL Zoo", "our mean", "by seed", "seconds", "in the simulator", "SB3's seconds for 1M steps", "timed on"
    common.header("task", "algorithm", "steps", *names)
    for row, (algo, env) in ROWS.items():
        if runs := runs_of(row):
            scores, cpu = [run["scores"]["mean"] for run in runs], runs[-1]["cpu"]
            timed = [run for run in runs if run["cpu"] == cpu]
            seconds, share = (statistics.median(run[key] for run in timed) for key in ("seconds", "simulator_share"))
            peer = LOG.find(row=row, seed=PEER, cpu=cpu)[0]["seconds"]
            what = env, f"`{algo}`", f"{runs[0]['steps']:,}"
            reached = f"{ZOO[env][algo]:,}", f"**{statistics.mean(scores):,.0f}**", common.listed(scores)
            times = f"{seconds:.0f}", f"{share:.0%}", f"{peer:,} ({peer / seconds:.0f}×)", cpu.split()[0]
            common.row(*what, *reached, *times)


def main() -> None:
    given = command_line(__doc__, ROWS).parse_args()
    if not given.table:
        common.begin("mujoco", "stable-baselines3")
        for seed, row in itertools.product(range(given.seeds), common.picked(given)):
            if not LOG.find(row=row, seed=seed):
                peer = {"row": row, "seed": PEER, "cpu": common.provenance()["cpu"]}
                LOG.complete([peer, {"row": row, "seed": seed}], lambda row, seed, **_: measure(row, seed))
    table()
    LOG.caption()


if __name__ == "__main__":
    main()
