"""What the exchange costs: two nodes of one worker against one launcher of two, on the same two cores.

Each round starts a cluster and stops it again, so that its idle processes take nothing from the lone launcher.
"""

from __future__ import annotations

import collections
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

import hogwild
from benchmarks import common, two_nodes
from hogwild.config.settings import ExchangeSettings
from hogwild.nets import layout
from hogwild.runtime.plan.resolve import make_plan

ENV, USUAL = "LunarLander-v3", ExchangeSettings().every_seconds
INTERVALS = sorted({0.005, USUAL, 0.25, 1.0})
RATE = {"steps": 80_000, "learning_starts": 0, **common.NO_EVALUATION}
RATE_ROUNDS, SEEDS, USUAL_SEEDS, BUDGET, MANY = 7, 8, 20, 300_000, 16
Runs = dict[float | None, list[dict[str, Any]]]  # By interval. None is the lone launcher.


def on_nodes(address: str, interval: float, **settings: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        spread = {"ray": address, "nodes": 2, "workers": 1, "exchange.every_seconds": interval}
        result = hogwild.train(out=out, quiet=True, **spread, **settings)
        nodes = json.loads((result.path / "nodes.json").read_text())
    assert [node["state"] for node in nodes] == ["finished"] * 2
    exchanges = sum(node["exchanges"] for node in nodes)
    size = sum(node["bytes_sent"] + node["bytes_received"] for node in nodes) / exchanges
    return result.summary | {"bytes": size, "interval": 2 * result.summary["seconds"] / exchanges}


def play_round(runs: Runs, intervals: Sequence[float], **settings: Any) -> None:
    runs[None].append(common.train(env=ENV, workers=2, **settings))
    with two_nodes.started() as cluster:
        for interval in intervals:
            runs[interval].append(on_nodes(cluster.address, interval, env=ENV, **settings))
    print(f"Seed {settings['seed']} is done.", file=sys.stderr)


def name(interval: float | None) -> str:
    return "one launcher" if interval is None else f"{interval:g} s{' (the default)' * (interval == USUAL)}"


def show_rates(runs: Runs) -> None:
    common.header(
        "exchange every", "steps/s, each round", "against one launcher, median of the rounds", "mean interval, s"
    )
    for interval, each in runs.items():
        rates, alone = ([run["steps_per_second"] for run in side] for side in (each, runs[None]))
        share = statistics.median(rate / base for rate, base in zip(rates, alone, strict=True))
        kept = interval and f"{statistics.median(run['interval'] for run in each):.3f}"
        common.row(name(interval), common.listed(rates), f"{share:.2f}×" if interval else "", kept or "")


def show_steps(runs: Runs) -> None:
    common.header("exchange every", "steps to the target", "against one launcher", "thousands, by seed")
    steps = {interval: [run["steps_to_target"] or math.inf for run in each] for interval, each in runs.items()}
    for interval, each in steps.items():
        ratio = f"{statistics.median(each) / statistics.median(steps[None]):.2f}×" if interval else ""
        thousands = common.listed((count / 1000 for count in each), ".0f").replace("inf", "–")
        common.row(name(interval), common.median_and_interval(each), ratio, thousands)


def show_bandwidth(runs: Runs) -> None:
    def size(**settings: Any) -> int:
        blocks = make_plan(None, settings).blueprint.blocks.values()
        return 2 * 4 * sum(layout.size(block.shape) for block in blocks if block.optimizer)

    measured = statistics.median(run["bytes"] for run in runs[USUAL])
    print(f"\nAn exchange carried {measured / 1e3:.0f} kB, both ways together. Projected for {MANY} nodes, in Mbit/s:")
    common.header("network", "kB an exchange", *(f"every {interval:g} s" for interval in INTERVALS))
    nature = {"env": "ALE/Pong-v5", "network.convolutions": "nature"}
    others = {"64×64": {}, "256×256": {"network.hidden": [256, 256]}, "Atari's": nature}
    for network, settings in others.items():
        each = measured - size() + size(**settings)
        common.row(network, f"{each / 1e3:,.0f}", *(f"{8e-6 * MANY * each / every:,.0f}" for every in INTERVALS))


def main(what: str) -> None:
    common.begin("ray")
    runs: Runs = collections.defaultdict(list)
    if what == "rate":
        for seed in range(RATE_ROUNDS):
            play_round(runs, INTERVALS, seed=seed, **RATE)
        show_rates(runs)
        show_bandwidth(runs)
    else:
        for seed in range(USUAL_SEEDS):
            play_round(runs, INTERVALS if seed < SEEDS else [USUAL], seed=seed, steps=BUDGET)
        show_steps(runs)


if __name__ == "__main__":
    if sys.argv[1:] not in (["rate"], ["steps"]):
        sys.exit("Usage: python -m benchmarks.cluster rate|steps")
    main(sys.argv[1])
