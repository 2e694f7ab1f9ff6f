"""The most that one core could do: the networks' arithmetic at its best sgemm rate, and the bare environment."""

from __future__ import annotations

import statistics
import time
import timeit
from collections.abc import Sequence
from typing import Any, cast
from unittest import mock

import gymnasium as gym
import threadpoolctl

from benchmarks import common, same_work, sgemm
from benchmarks.peers.rows import Row, Settings
from hogwild.config import layers
from hogwild.kernels.perceptron import INPUTS, OUTPUTS
from hogwild.nets.backends import one_thread
from hogwild.nets.compiled import CompiledNetwork
from hogwild.runtime.worker import learners
from hogwild.runtime.worker.learners import Worker

ROWS, WIDTHS, ROUNDS = ("sac-pendulum", "dqn-cartpole", "ppo-cartpole", "a3c-cartpole"), (64, 256), 6
_STEPS, _SECONDS = 2048, 0.5


def sgemm_rate() -> float:
    """Floating-point operations a second."""
    with threadpoolctl.threadpool_limits(1), one_thread("torch"):
        seconds = [statistics.median(timeit.repeat(each, number=1, repeat=5)) for each in sgemm.contenders()]
    return sgemm.OPERATIONS / min(seconds)


def bare_step(env: str) -> float:
    """Seconds, with random actions. Resets are left out, since a policy that learns needs ever fewer."""
    made = gym.make(env, disable_env_checker=True)
    made.reset(seed=0)
    actions, began = [made.action_space.sample() for _ in range(2 * _STEPS)], time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = made.step(action)
        if terminated or truncated:
            paused = time.perf_counter()
            made.reset()
            began += time.perf_counter() - paused
    return (time.perf_counter() - began) / len(actions)


def operations(settings: Settings) -> float:
    """For each step of a real run: two for each weight and row of each matrix product that its worker makes."""
    total = in_turns = 0
    turn = Worker.turn

    def counted_turn(worker: Worker) -> Any:
        nonlocal in_turns
        before, result = total, turn(worker)
        in_turns += total - before
        return result

    def counting(name: str) -> Any:
        method = getattr(CompiledNetwork, name)

        def count(network: CompiledNetwork, x: Any, *dx: Any) -> Any:
            nonlocal total
            table = cast(Any, network.layers[0])._table
            inputs, outputs = table[:, INPUTS], table[:, OUTPUTS]
            first, *rest = (inputs * outputs).tolist()
            first = dx[0].shape[1] * int(outputs[0]) if name == "backward_to_inputs" else first
            total += 2 * (len(x) if x.ndim == 2 else 1) * (first + sum(rest) * (2 if name == "backward" else 1))
            return method(network, x, *dx)

        return count

    methods = {name: counting(name) for name in ("predict", "infer", "backward", "backward_to_inputs")}
    with (
        mock.patch.multiple(CompiledNetwork, **methods),  # `forward` calls `infer`.
        mock.patch.object(Worker, "turn", counted_turn),
        mock.patch.object(learners, "Tape", lambda function: function),  # A tape would count each pass only once.
    ):
        common.train(**settings | common.NO_EVALUATION | {"serial": True, "steps": _STEPS})
    return in_turns / _STEPS


def share(row: Row, width: int) -> None:
    plain = {"network.hidden": [width, width], "envs_per_worker": 1, "simulator": common.PLAIN}
    work = layers.merge(row.work, plain | ({"rollout_steps": 1024} if row.algo == "ppo" else {}))
    needed, rounds = operations(work), []
    for _ in range(ROUNDS):
        ours = common.train(**work | same_work.alone(_SECONDS))["steps_per_second"]
        rounds.append((sgemm_rate(), 1e6 * bare_step(row.env), 1e6 / ours))
    shares = [(1e6 * needed / rate + bare) / ours for rate, bare, ours in rounds]
    rate, bare, ours = map(statistics.median, zip(*rounds, strict=True))
    figures = f"{needed / 1e6:.2f}", f"{rate / 1e9:.0f}", f"{bare:.1f}", f"{ours:.1f}"
    common.row(row.title, width, *figures, common.median_and_interval(shares, ".0%"))


def main(rows: Sequence[Row]) -> None:
    common.begin()
    common.header("task", "width", "MFLOP a step", "sgemm, GFLOP/s", "bare step, µs", "our step, µs", "of the limit")
    with same_work.one_core():
        for row in (row for row in rows if row.name in ROWS):
            for width in WIDTHS:
                share(row, width)
