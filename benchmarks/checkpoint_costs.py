"""What checkpoints and long logs cost."""

from __future__ import annotations

import dataclasses
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import common
from hogwild.kernels import jit
from hogwild.runs import checkpoints, logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared import state
from hogwild.runtime.shared.arena import SCORES, Arena
from hogwild.runtime.worker.learners import Worker

# Each trains for so many seconds between saves. A real run saves less often, but always at its end.
TASKS = {
    "CartPole-v1": 3,
    "LunarLander-v3": 3,
    "Taxi-v4": 3,
    "MinAtar/Breakout-v1": 10,
    "ALE/Pong-v5": 10,
}


def saving_cost(path: Path, env: str, seconds: float) -> None:
    """One worker trains and saves in turn, in this process. The times are of the CPU, with the system's."""
    plan = make_plan(None, {"env": env, "workers": 1, "seed": 0, "steps": 10**9, "serial": True})
    jit.load(plan.blueprint.kernels)
    arena, folder = Arena(plan), plan.create_folder(path)
    logs.start(folder)
    worker, saves = Worker(arena, 0), []
    for _ in range(3):
        until = time.process_time() + seconds
        while time.process_time() < until:
            worker.turn()
            arena.channel(SCORES, 0).drain()
        began = time.process_time()
        state.save(arena, folder)
        saves.append(time.process_time() - began)
    worker.close()
    began, saved = time.process_time(), checkpoints.read(checkpoints.state_paths(folder)[0])
    state.restore_replay(Arena(dataclasses.replace(plan, earlier=state.earlier(saved))), saved, folder)
    restoring, size = time.process_time() - began, sum(file.stat().st_size for file in folder.replay.iterdir())
    costs = f"{1e3 * max(saves):.0f}", f"{sum(saves) / (3 * seconds):.2%}", f"{restoring:.2f}"
    common.row(env, seconds, f"{arena.steps():,}", f"{size / 1e6:.0f}", *costs)


def rate_with_checkpoints() -> list[float]:
    """Against none, with sixty times as many as by default."""
    settings = {"workers": 2, "seconds": 2.2, "learning_starts": 0, "seed": 0, **common.NO_EVALUATION}
    rates = [
        common.train(**settings, checkpoint={"every_seconds": every})["steps_per_second"] for every in (1, None) * 7
    ]
    return [saving / plain for saving, plain in zip(rates[::2], rates[1::2], strict=True)]


def stop_and_resume(path: Path, episodes: int) -> None:
    """Time Ctrl-C and resuming, on a log that has been padded with so many episodes."""
    folder = RunFolder(path)
    task = "--env", "CartPole-v1", "--workers", "2", "--target-score", "none", "--quiet"
    subprocess.run([*common.COMMAND, *task, "--steps", "1000", "--out", path], check=True)
    logs.append(folder.episodes, "0.100000,1000,0,20.0,20\n" * episodes)
    starts, stops = [], []
    for _ in range(5):
        size, began = folder.episodes.stat().st_size, time.perf_counter()
        process = subprocess.Popen([*common.COMMAND, "resume", path, "--steps", "1e12", "--quiet"])
        while folder.episodes.stat().st_size <= size and process.poll() is None:
            time.sleep(0.005)
        starts.append((stopped := time.perf_counter()) - began)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 128 + signal.SIGINT
        stops.append(time.perf_counter() - stopped)
    common.row(f"{episodes:,}", *(common.median_and_interval(each, ".2f") for each in (starts, stops)))


def main() -> None:
    common.begin()
    with tempfile.TemporaryDirectory() as out:
        costs = "ms for a save, at most", "saving against training", "seconds to restore"
        common.header("task", "seconds between saves", "steps", "MB of replay", *costs)
        for number, (env, seconds) in enumerate(TASKS.items()):
            saving_cost(Path(out, f"task-{number}"), env, seconds)
        common.header(
            "episodes in the log", "seconds from `resume` to a new episode", "seconds from Ctrl-C to the exit"
        )
        for episodes in (0, 3_000_000):
            stop_and_resume(Path(out, str(episodes)), episodes)
    print("\nRate with a checkpoint each second:", common.median_and_interval(rate_with_checkpoints(), ".2f"))


if __name__ == "__main__":
    main()
