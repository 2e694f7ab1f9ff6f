"""The runtime builds whatever an algorithm declares, here a further role fed by a queue."""

import json

import numpy as np
import pytest
from support import last_state, make_arena

from hogwild.algorithms import ALGORITHMS
from hogwild.algorithms.dqn import DQN, DQNAgent
from hogwild.config.settings import OptimizerSettings
from hogwild.interfaces import Block, NetworkSpec
from hogwild.roles import Queue, Role, RoleBlueprint
from hogwild.runtime.worker.roles import make_context


class Sender(DQNAgent):
    def end_episode(self, number):
        if number <= 10:
            assert self.context.channel("numbers", self.context.rank).offer(np.array([float(number)]))


class Adder:
    """Adds each number that it is sent to both weights of a block."""

    def __init__(self, context):
        self.context, self.total = context, context.parameters("total")

    def work(self, progress):
        numbers = np.concatenate([self.context.channel("numbers", worker).drain() for worker in (0, 1)])
        for (number,) in numbers:
            self.total.apply(np.full(2, -number, np.float32))
            self.context.record("added", 1.5)
        return len(numbers) > 0


class WithAdder(DQN):
    def blueprint(self, settings, task):
        plain, shape = super().blueprint(settings, task), NetworkSpec(1, (), 1, "relu")
        total = Block(shape, OptimizerSettings(name="sgd", lr=1), counted=False)
        blocks = {"total": total, "start": Block(shape, copy_of="total")}
        return RoleBlueprint.extending(
            plain,
            blocks={**plain.blocks, **blocks},
            gauges=(*plain.gauges, "added"),
            roles={"adder": Role(1, Adder)},
            queues={"numbers": Queue(width=1, capacity=10)},
        )

    def agent(self, settings, context):
        return Sender(settings, context)


@pytest.mark.parametrize("serial", [True, False])
def test_declared_role_queue_block_and_gauge_all_work(train, monkeypatch, serial):
    monkeypatch.setitem(ALGORITHMS, "with-adder", WithAdder())
    result = train(algo="with-adder", env="toy_envs:Constant-v0", serial=serial, steps=40_000)
    arrays = last_state(result.path).arrays
    assert arrays["weights/total"] - arrays["weights/start"] == pytest.approx([55, 55])
    assert result.summary["updates"] == arrays["version/q"][0]  # The workers' own, without the helper's.
    assert 1.5 in [json.loads(line)["added"] for line in (result.path / "metrics.jsonl").read_text().splitlines()]


def test_only_an_algorithm_with_a_role_blueprint_gets_channels(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "with-adder", WithAdder())
    contexts = [make_context(make_arena(algo=algo), 0) for algo in ("dqn", "with-adder")]
    assert [hasattr(context, "channel") for context in contexts] == [False, True]
