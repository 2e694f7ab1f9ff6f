"""Kill processes of every role at random, across the algorithms and simulators, and check what is left.

`python -m benchmarks.soak [ROW ...]` does each row that `soak.jsonl` lacks, and adds it there. A hang, a process or a
file that is left over, a doubled row, or a run that does not resume ends it with an error.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

import hogwild
from benchmarks import common
from benchmarks.run_log import Record, RunLog, command_line
from hogwild.runs import checkpoints, logs
from hogwild.runs.folder import RunFolder
from tests.support import group_members

LOG, KILLS, PATIENCE = RunLog(__file__), 10, 90.0
SMALL = "--set replay.capacity=20000"
ROWS = {
    "dqn": f"--algo dqn --env CartPole-v1 {SMALL}",
    "dqn-locked": "--algo dqn --env LunarLander-v3 --set sync=locked --set replay.prioritized=true",
    "dqn-atari": "--algo dqn --env ALE/Pong-v5 --set replay.capacity=4000",
    "dqn-hindsight": "--algo dqn --env hogwild/BitFlipping-v0",
    "dqn-torch": "--algo dqn --env CartPole-v1 --set backend=torch",
    "dyna-q": f"--algo dyna-q --env CartPole-v1 {SMALL}",
    "dyna-q-table": "--algo dyna-q --env FrozenLake-v1 --set planning.order=predecessors --set planning.planners=2",
    "a3c": "--algo a3c --env CartPole-v1 --simulator gymnasium --set envs_per_worker=8",
    "a3c-synchronous": "--algo a3c --env Acrobot-v1 --set sync=synchronous --set eval.stop_clock=true",
    "actor-critic": "--algo actor-critic --env CartPole-v1 --simulator gymnasium-loop",
    "vtrace": "--algo vtrace --env Acrobot-v1",
    "n-step-q": "--algo n-step-q --env CartPole-v1 --simulator envpool",
    "sarsa": "--algo sarsa --env Acrobot-v1 --simulator gymnasium-loop",
    "pqn": "--algo pqn --env MinAtar/Breakout-v1",
    "ppo": "--algo ppo --env LunarLander-v3 --simulator gymnasium-loop",
    "ppo-lstm": "--algo ppo --env CartPole-v1 --set network.lstm=32",
    "sac": f"--algo sac --env Hopper-v5 {SMALL}",
    "td3": "--algo td3 --env Pendulum-v1",
    "ddpg": "--algo ddpg --env Pendulum-v1 --simulator gymnasium-loop",
    "wolpertinger": "--algo wolpertinger --env hogwild/ChannelScheduling-v0",
}
SOLVED_AFTERWARDS = {"dqn": 475, "dyna-q": 475}  # These are given their target once the kills are over.
ENDLESS = (
    "--workers 2 --seed 0 --steps 1e9 --target-score none --set checkpoint.every_seconds=0.1 --set eval.episodes=10"
)
VICTIMS = {"worker": 10, "planner": 6, "monitor": 6, "server": 0.5, "launcher": 2, "starting launcher": 0.5}  # Weights.


def seconds_until(condition: Callable[[], object]) -> float:
    began = time.perf_counter()
    while not condition():
        assert time.perf_counter() - began < PATIENCE, "the run hangs"
        time.sleep(0.01)
    return time.perf_counter() - began


class Soak:
    def __init__(self, place: Path, row: str) -> None:
        self.folder, self.temporary, self.rng = RunFolder(place / "run"), place / "tmp", random.Random(row)
        self.temporary.mkdir()
        self.episodes = 1 if "ALE/" in ROWS[row] else 10
        self.exits: dict[str, float] = collections.defaultdict(float)
        self.start(*ROWS[row].split(), *ENDLESS.split(), "--out", str(self.folder.path))

    def start(self, *arguments: str) -> None:
        command = [*common.COMMAND, *(arguments or ("resume", str(self.folder.path))), "--quiet"]
        environ = os.environ | {"TMPDIR": str(self.temporary)}
        self.launcher = subprocess.Popen(command, start_new_session=True, env=environ)

    def listed(self) -> list[dict]:
        return json.loads(self.folder.processes.read_text()) if self.folder.processes.exists() else []

    def whole(self) -> bool:
        assert self.launcher.poll() is None, "the run has ended"
        pids = {entry["pid"] for entry in self.listed()}
        return bool(pids) and pids <= set(group_members(self.launcher.pid))

    def strike(self) -> str:
        """Kill a process, and return its role."""
        seconds_until(self.whole)
        time.sleep(self.rng.uniform(0, 0.4))
        roles = [role for role in VICTIMS if role != "planner" or any(e["role"] == role for e in self.listed())]
        (role,) = self.rng.choices(roles, [VICTIMS[role] for role in roles])
        if role == "starting launcher":
            self.stop(self.rng.choice([signal.SIGINT, signal.SIGTERM]))
            self.start()
            time.sleep(self.rng.uniform(0, 1.5))
        if role.endswith("launcher"):
            self.stop(signal.SIGKILL)
            self.start()
            return role
        pid = self.rng.choice([entry["pid"] for entry in self.listed() if role in (entry["role"], "server")])
        (psutil.Process(pid).parent() if role == "server" else psutil.Process(pid)).kill()
        seconds_until(lambda: self.whole() and pid not in [entry["pid"] for entry in self.listed()])
        return role

    def check_policy(self) -> str:
        """Play what `load` gives, and return which of the run's policies that was."""
        policy = hogwild.load(self.folder.path)
        arrays, about = policy.made_from[0]
        assert all(np.isfinite(arrays[name]).all() for name in arrays if name.startswith("weights/"))
        played, known = hogwild.evaluate(policy, episodes=self.episodes, seed=0), about.get("evaluation", {})
        if "mean" not in known:
            return "latest"
        # Both means are of few episodes, so they are held to agree only within the spread of single ones.
        spread = max(known["std"], played.scores.std(), 0.1 * abs(known["mean"]))
        assert abs(played.mean - known["mean"]) <= 3 * spread + 1, f"{played} does not bear out {known}"
        return "best"

    def stop(self, number: signal.Signals) -> None:
        (os.killpg if number == signal.SIGINT else os.kill)(self.launcher.pid, number)
        seconds = seconds_until(lambda: not group_members(self.launcher.pid))
        self.exits[number.name] = max(self.exits[number.name], round(seconds, 2))
        assert self.launcher.wait() in (-signal.SIGKILL, 128 + number)
        saved, damaged = checkpoints.read_state(self.folder)
        assert saved and not damaged

    def conclude(self, target: float | None) -> None:
        seconds_until(self.whole)
        self.stop(signal.SIGINT)
        budget = ("--seconds", "120", "--target-score", str(target)) if target else ("--seconds", "0.5")
        self.start("resume", str(self.folder.path), *budget)
        assert self.launcher.wait(2 * PATIENCE) == 0
        seconds_until(lambda: not group_members(self.launcher.pid))
        summary, rows = self.folder.read_summary(), logs.read_episodes(self.folder)
        assert summary and summary["status"] == ("solved" if target else "finished")
        distinct = len(set(zip(rows["worker"], rows["seconds"], strict=True)))
        assert distinct == len(rows["worker"]) == summary["episodes"], "a row is doubled"
        assert logs.read_metrics(self.folder)[-1]["env_steps"] == summary["env_steps"]
        left = [*self.folder.path.rglob("*.partial"), *self.temporary.glob("hogwild-*"), *self.temporary.glob("pym*")]
        assert not left, f"{left} are left over"


def soak(row: str) -> Record:
    with tempfile.TemporaryDirectory() as place:
        run = Soak(Path(place), row)
        try:
            struck = [(run.strike(), run.check_policy()) for _ in range(KILLS)]
            run.conclude(SOLVED_AFTERWARDS.get(row))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.launcher.pid, signal.SIGKILL)
    kills, policies = map(collections.Counter, zip(*struck, strict=True))
    return {"kills": kills, "policies": policies, "exits": run.exits}


def table() -> None:
    records = LOG.records()
    kills = sum((collections.Counter(record["kills"]) for record in records), collections.Counter())
    common.header("runs", "kills", *(f"of a {role}" for role in VICTIMS))
    common.row(len(records), f"{kills.total():,}", *(kills[role] for role in VICTIMS))
    common.header("`load` gave the best evaluated policy", "the latest")
    common.row(*(sum(record["policies"].get(name, 0) for record in records) for name in ("best", "latest")))
    common.header("the launcher gets", "seconds until every process is gone, at most")
    for name in ("SIGKILL", "SIGINT", "SIGTERM"):
        common.row(name, f"{max(record['exits'].get(name, 0) for record in records):.1f}")


def main() -> None:
    given = command_line(__doc__, ROWS).parse_args()
    if not given.table:
        common.begin()
        LOG.complete(({"row": row} for row in common.picked(given)), soak)
    table()
    LOG.caption()


if __name__ == "__main__":
    main()
