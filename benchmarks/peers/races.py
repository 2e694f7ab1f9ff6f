"""The seconds from a command to its exit, for a run that stops when it has solved the task.

hogwild's own evaluation is on its clock. A peer's snapshots face the same test here, with its clock stopped.
"""

from __future__ import annotations

import functools
import json
import math
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from benchmarks import common
from benchmarks.peers import builds, chart, process, rates
from benchmarks.peers.rates import OURS
from benchmarks.peers.rows import RLTOOLS, VARIANTS, Row, Settings
from benchmarks.run_log import Record, RunLog
from hogwild.runtime.launch.compiling import compile_missing
from hogwild.runtime.plan.resolve import make_plan

LOG = RunLog(__file__)
SEEDS, SEEDS_IF_SLOW = 10, 3
_CONFIRMING = 100  # Episodes.
_MOST_BETWEEN_TESTS = 0.02  # Of a long run's steps. Testing a fast peer as often throughout would dwarf its training.
_RLTOOLS_CAP = 5.0  # Seconds. It tries each of its settings on every seed.


class Entry(NamedTuple):
    settings: str
    variant: str


def ours(row: Row, seed: int) -> Record:
    with tempfile.TemporaryDirectory() as out:
        task = "--algo", row.algo, "--env", row.env, "--seed", str(seed), "--seconds", str(row.cap), *row.flags
        seconds = common.wall_time([*common.COMMAND, *task, "--out", out, "--quiet"])
        summary = json.loads(Path(out, "summary.json").read_text())
    solved = summary["status"] == "solved" and seconds <= row.cap
    return {"seconds": round(seconds, 2) if solved else None, "steps": summary["steps_to_target"]}


@functools.cache
def _environments(name: str) -> list[gym.Env[Any, Any]]:
    return [gym.make(name, disable_env_checker=True) for _ in range(_CONFIRMING)]


def _play(peer: process.Peer, envs: Sequence[gym.Env[Any, Any]], rng: np.random.Generator) -> Any:
    """Return the score of an episode in each environment. They are played side by side."""
    seen = np.array([env.reset(seed=int(rng.integers(2**32)))[0] for env in envs])
    scores, playing, space = np.zeros(len(envs)), set(range(len(envs))), envs[0].action_space
    while playing:
        # It always gets as many rows, or JAX would compile for each number of them.
        actions = peer.act(seen).astype(space.dtype).reshape(len(envs), *space.shape)
        for index in sorted(playing):
            seen[index], reward, terminated, truncated, _ = envs[index].step(actions[index])
            scores[index] += reward
            if terminated or truncated:
                playing.remove(index)
    return scores


def _solves(peer: process.Peer, preset: Settings, rng: np.random.Generator) -> bool:
    envs, target = _environments(preset["env"]), preset["target_score"]
    if _play(peer, envs[: preset["eval"]["screen_episodes"]], rng).mean() < target:
        return False
    scores = _play(peer, envs, rng)
    return bool(scores.mean() - 2 * scores.std(ddof=1) / math.sqrt(_CONFIRMING) >= target)


def theirs(row: Row, name: str, entry: Entry, seed: int, cap: float) -> Record:
    preset, rng, steps = row.preset, np.random.default_rng(seed), 0
    command = builds.command(name, entry.variant, row.entries(name)[entry.settings])
    began, solved = time.perf_counter(), False
    with process.started(command, seed) as peer:
        while not solved and time.perf_counter() - began < cap:
            steps += peer.train(max(preset["eval"]["every_steps"], int(_MOST_BETWEEN_TESTS * steps))).steps
            paused = time.perf_counter()
            solved = _solves(peer, preset, rng)
            began += time.perf_counter() - paused
    seconds = time.perf_counter() - began
    return {"seconds": round(seconds, 3) if solved else None, "steps": steps}


def seconds_of(row: Row, trainer: str, entry: Entry, seed: int, cap: float) -> float:
    """Return a run's time, which is infinite if it was unsolved. The run is made unless the log has it."""
    run = {"row": row.name, "trainer": trainer, **entry._asdict(), "seed": seed, "cpu": common.provenance()["cpu"]}
    # A run that was cut off sooner than this says nothing.
    known = [each for each in LOG.find(**run) if each["seconds"] or each["cap"] >= round(cap, 2)]
    if not known:
        result = ours(row, seed) if trainer == OURS else theirs(row, trainer, entry, seed, cap)
        known.append(run | result | {"cap": round(cap, 2)})
        LOG.add(known[0])
    return known[-1]["seconds"] or math.inf


def best_entry(row: Row, peer: str) -> Entry:
    """Return a peer's quickest entry. A slow peer tries each on one seed, until it is behind the best so far."""
    fastest, times = rates.best_variant(row, peer), {}
    entries = [Entry(name, fastest if peer == RLTOOLS else VARIANTS[peer][0]) for name in row.entries(peer)]
    builds.build_all((peer, entry.variant, row.entries(peer)[entry.settings]) for entry in entries)
    for entry in entries:
        if peer == RLTOOLS:
            cap = min([_RLTOOLS_CAP, *(2 * median for median in times.values())])  # A longer run cannot help it win.
            times[entry] = statistics.median(seconds_of(row, peer, entry, seed, cap) for seed in range(SEEDS))
        else:
            times[entry] = seconds_of(row, peer, entry, 0, min([row.cap, *times.values()]))
    # EnvPool takes time to import, so a higher rate does not settle whether it is the quicker.
    if (other := min(times, key=times.__getitem__)._replace(variant=fastest)) not in times:
        times[other] = seconds_of(row, peer, other, 0, min(row.cap, *times.values()))
    return min(times, key=times.__getitem__)


def race(row: Row) -> dict[str, tuple[Entry, list[float]]]:
    """Return each trainer's entry, and its seconds by seed."""
    compile_missing(environments=[make_plan(None, {"algo": row.algo, "env": row.env}).make_env], quiet=True)
    results = {OURS: (Entry("its preset", ""), [])} | {peer: (best_entry(row, peer), []) for peer in row.peers}
    for seed in range(SEEDS):
        for trainer, (entry, times) in results.items():
            if trainer in (OURS, RLTOOLS) or seed < SEEDS_IF_SLOW:
                times.append(seconds_of(row, trainer, entry, seed, row.cap))
    return results


def main(rows: Sequence[Row]) -> None:
    common.begin("stable-baselines3", "sbx-rl", "jax")
    common.header("task", "trainer", "settings", "median seconds", "our lead", "seconds, by seed")
    medians: dict[Row, dict[str, float]] = {}
    for row in rows:
        results = race(row)
        medians[row] = {trainer: statistics.median(times) for trainer, (_, times) in results.items()}
        for trainer, (entry, times) in results.items():
            over, median = "over " * (medians[row][trainer] == math.inf), medians[row][trainer]
            median = row.cap if over else median
            lead = "" if trainer == OURS else f"**{over}{chart.spelled(median / medians[row][OURS])}×**"
            by_seed = "; ".join(map(chart.spelled, times))
            about = row.title if trainer == OURS else "", ", ".join(filter(None, (trainer, entry.variant)))
            common.row(*about, entry.settings, f"{over}{chart.spelled(median)}", lead, by_seed)
    LOG.caption(cpu=common.provenance()["cpu"])
    chart.draw(medians)
