"""`python -m benchmarks.peers [ALGO...]`: the rate on the same work, the time to the target, and the limit."""

from __future__ import annotations

import contextlib
import functools
import math
import statistics
import sys
import tempfile

from benchmarks import common
from benchmarks.peers import limit, races, rates
from benchmarks.peers.rows import LUNAR_LANDER, NAMES, ROWS, Row
from hogwild.config import layers

SEEDS, CAP = range(3), 60.0
LIMITED = {("dqn", "CartPole-v1"), ("a3c", "CartPole-v1"), ("sac", "Pendulum-v1")}


def measure_rates(row: Row) -> dict[str, list[float]]:
    work = row.work
    with rates.one_core(), contextlib.ExitStack() as stack:
        contenders = {"hogwild": functools.partial(rates.ours, work)}
        contenders |= {library: stack.enter_context(rates.peer(library, work)) for library in row.peers}
        rounds = [[time_once() for time_once in contenders.values()] for _ in range(rates.ROUNDS)]
    return dict(zip(contenders, map(list, zip(*rounds, strict=True)), strict=True))


def race_ours(row: Row, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        return races.ours(row, seed, out, "--seconds", str(CAP))[0].seconds


def measure_race(row: Row) -> dict[str, tuple[str, list[float]]]:
    """A peer goes on with whichever of its settings solves the first seed sooner."""
    racing, times = {}, {"hogwild": ("its preset", [race_ours(row, SEEDS[0])])}
    for library in (library for library in row.peers if library != "pfrl"):
        best = math.inf
        for name, settings in row.entries(library).items():
            if library != "stable_baselines3":  # So that it has been compiled, as hogwild's kernels have.
                races.peer(row, library, settings | ({"learning_starts": 0} if library == "sbx" else {}), 0, 0)
            seconds = races.peer(row, library, settings, SEEDS[0], min(best, CAP)).seconds
            if seconds < best or library not in racing:
                best, racing[library], times[library] = seconds, settings, (name, [seconds])
    for seed in SEEDS[1:]:
        times["hogwild"][1].append(race_ours(row, seed))
        for library, settings in racing.items():
            times[library][1].append(races.peer(row, library, settings, seed, CAP).seconds)
    return times


def compare(row: Row) -> None:
    each = measure_rates(row)
    times = {} if row is LUNAR_LANDER else measure_race(row)  # benchmarks.race has that one, which is long.
    for name, rounds in each.items():
        ours, race = name == "hogwild", ["", "", ""]
        if name in times:
            label, seconds = times[name]
            median = statistics.median(seconds)
            lead = f"{'over ' * (median > CAP)}{min(median, CAP) / statistics.median(times['hogwild'][1]):.1f}×"
            race = [common.listed(seconds, ".1f").replace("inf", "–"), "" if ours else f"**{lead}**", label]
        lead = f"**{statistics.median(each['hogwild']) / statistics.median(rounds):.3g}×**"
        task = f"`{row.algo}`, {row.env}" if ours else ""
        common.row(task, NAMES.get(name, name), common.listed(rounds), "" if ours else lead, *race)


def against_the_limit(row: Row, width: int) -> None:
    work = layers.merge(row.work, {"network.hidden": [width, width]})
    operations, rounds = limit.operations(work), []
    with rates.one_core():
        for _ in range(rates.ROUNDS):
            rounds.append((limit.sgemm_rate(), 1e6 * limit.bare_step(row.env), 1e6 / rates.ours(work)))
    shares = [(1e6 * operations / sgemm + bare) / ours for sgemm, bare, ours in rounds]
    sgemm, bare, ours = map(statistics.median, zip(*rounds, strict=True))
    figures = f"{operations / 1e6:.2f}", f"{sgemm / 1e9:.0f}", f"{bare:.1f}", f"{ours:.1f}"
    common.row(f"`{row.algo}`", width, *figures, common.listed(shares, ".0%"), f"**{statistics.median(shares):.0%}**")


def main() -> None:
    common.begin("stable-baselines3", "sbx-rl", "jax", "rltools", "mkl", "pfrl")
    rows = [row for row in ROWS if row.algo in sys.argv[1:] or not sys.argv[1:]]
    common.header("task", "trainer", "steps/s, each round", "our lead", "seconds to the target", "our lead", "settings")
    for row in rows:
        compare(row)
    common.header(
        "algorithm",
        "width",
        "MFLOP a step",
        "sgemm, GFLOP/s",
        "bare step, µs",
        "our step, µs",
        "of the limit",
        "median",
    )
    for row in (row for row in rows if (row.algo, row.env) in LIMITED):
        for width in (64, 256):
            against_the_limit(row, width)


if __name__ == "__main__":
    main()
