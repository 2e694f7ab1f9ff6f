"""Steps per second on the same work and one core. Each contender has a process of its own, and they take turns."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence

from benchmarks import common, same_work
from benchmarks.peers import builds, process
from benchmarks.peers.rows import VARIANTS, Row, Settings
from benchmarks.run_log import Record, RunLog
from benchmarks.same_work import Round

LOG, ROUNDS, SECONDS, OURS = RunLog(__file__), 7, 0.4, "hogwild"
_WARM_UP_STEPS = {"dqn": 1100, "ppo": 1024}  # Until a peer has compiled everything, DQN's copy of the target too.


def ours(work: Settings) -> Round:
    """Time a whole run, whose monitor shares the core."""
    return Round.of(common.train(**work | same_work.alone(SECONDS) | {"simulator": "compiled"}))


def measure(row: Row) -> Record:
    work, entered = row.work, [(peer, variant) for peer in row.peers for variant in VARIANTS[peer]]
    commands = {f"{peer}/{variant}": builds.command(peer, variant, work) for peer, variant in entered}
    contenders = {OURS: functools.partial(ours, work)}
    with same_work.one_core(), contextlib.ExitStack() as stack:
        for name, command in commands.items():
            peer = stack.enter_context(process.started(command))
            peer.train(_WARM_UP_STEPS.get(row.algo, 200))
            contenders[name] = functools.partial(peer.train, SECONDS, "seconds")
        results = same_work.take_turns(contenders, ROUNDS)
    if row.algo == "ppo":
        same_work.require_equal(row.title, results, work["epochs"] / work["batch_size"], 1024)
    else:
        same_work.require_equal(row.title, results, 1 / (work.get("update_every") or work["rollout_steps"]), 20)
    return {"rounds": results}


def rounds_of(row: Row) -> dict[str, list[Round]]:
    """Return each contender's rounds, and measure them first if the log lacks them."""
    run = {"row": row.name, "cpu": common.provenance()["cpu"]}
    LOG.complete([run], lambda **_: measure(row))
    (record,) = LOG.find(**run)
    return {name: [Round(*one) for one in rounds] for name, rounds in record["rounds"].items()}


def best_variant(row: Row, peer: str) -> str:
    rounds = rounds_of(row)
    return max(VARIANTS[peer], key=lambda variant: same_work.rate(rounds[f"{peer}/{variant}"]))


def main(rows: Sequence[Row]) -> None:
    common.begin("stable-baselines3", "sbx-rl", "jax")
    common.header("task", "our steps/s", "peer", "its steps/s", "our lead")
    for row in rows:
        rounds = rounds_of(row)
        about = row.title, f"{same_work.rate(rounds[OURS]):,.0f}"
        for peer in row.peers:
            variant = best_variant(row, peer)
            theirs, name = rounds[f"{peer}/{variant}"], ", ".join(filter(None, (peer, variant)))
            common.row(*about, name, f"{same_work.rate(theirs):,.0f}", same_work.lead(rounds[OURS], theirs))
            about = "", ""
    LOG.caption(cpu=common.provenance()["cpu"])
