"""What checkpoints and long logs cost."""

from __future__ import annotations

import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import common
from hogwild.runs import checkpoints, logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared import state
from hogwild.runtime.shared.arena import SCORES, Arena
from hogwild.runtime.worker.learners import Worker


def checkpoint_cost(path: Path, replay: bool) -> None:
    """The monitor saves while the workers go on, so at worst one of them lacks a core for as long as that takes."""
    arena = Arena(make_plan(None, {"workers": 8, "seed": 0, "checkpoint.replay": replay}))
    folder, worker, seconds = arena.plan.create_folder(path), Worker(arena, 0), []
    for _ in range(15):
        worker.turn()
        arena.channel(SCORES, 0).drain()
        began = time.perf_counter()
        checkpoints.save_state(folder, state.capture(arena))
        seconds.append(time.perf_counter() - began)
    size, every = checkpoints.state_paths(folder)[0].stat().st_size, arena.plan.settings.checkpoint.every_seconds
    milliseconds = common.median_and_interval([1e3 * each for each in seconds], ".1f")
    common.row(replay, f"{size / 1e6:.1f}", milliseconds, f"{max(seconds) / every:.3%}")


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
        common.header("with replay", "MB", "ms", "of one core at the default interval, at most")
        for replay in (False, True):
            checkpoint_cost(Path(out, str(replay)), replay)
        common.header(
            "episodes in the log", "seconds from `resume` to a new episode", "seconds from Ctrl-C to the exit"
        )
        for episodes in (0, 3_000_000):
            stop_and_resume(Path(out, str(episodes)), episodes)
    print("\nRate with a checkpoint each second:", common.median_and_interval(rate_with_checkpoints(), ".2f"))


if __name__ == "__main__":
    main()
