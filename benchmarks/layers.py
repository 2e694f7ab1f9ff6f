"""A whole update on one core, with compiled layers and with torch at its best.

Ours is the agent's own update: it also draws the batch, and copies the shared weights. Torch's is plain modules with
fused Adam, on a batch that is ready as floats, in whichever memory format is quicker. The contenders take turns.

A second table has the updates of the Atari presets in float32, with their layer norms and standardized frames.
"""

from __future__ import annotations

import math
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch import nn

from benchmarks import common, pong, precision, sgemm
from hogwild.layers import Convolution, Dense, NetworkSpec
from hogwild.nets.backends import one_thread
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import Arena
from hogwild.runtime.worker.learners import Worker

ROUNDS, BATCH = 21, 32
Update = Callable[[], object]
_DQN = {**pong.WORK, "learning_starts": 0, "replay": {"capacity": 1000}}
_NARROW = {"network": {"convolutions": "narrow", "hidden": [128]}, "atari": {"screen_size": 42}, "frame_stack": 2}
_SMALL = {"env": "MinAtar/Breakout-v1", "network": {"convolutions": "small", "hidden": [128]}}
_MEMORY = {"algo": "a3c", "env": "CartPole-v1", "network": {"hidden": [64], "lstm": 64}, "rollout_steps": 20}
CASES: dict[str, dict[str, Any]] = {
    "`dqn`, `nature`, 84×84×4": _DQN,
    "`dqn`, `narrow`, 42×42×2": _DQN | _NARROW,
    "`dqn`, `small`, 10×10×4": _DQN | _SMALL,
    "`a3c`, LSTM of 64, 1 × 20 steps": _MEMORY | {"envs_per_worker": 1},
    "`a3c`, LSTM of 64, 16 × 20 steps": _MEMORY | {"envs_per_worker": 16},
}
PRESETS = "dqn-atari", "dqn-atari-nature"


def ours(settings: dict[str, Any], backend: str) -> tuple[Update, NetworkSpec]:
    plain = {"workers": 1, "serial": True, "seed": 0, "backend": backend, **common.PLAIN_DEFAULTS}
    plan = make_plan(None, settings | plain | {"optimizer": {"name": "adam", "lr": 1e-6}})
    worker = Worker(Arena(plan), 0)
    for _ in range(4):
        worker.turn()
    agent: Any = worker._agent
    return agent.update if "algo" in settings else agent.learn, next(iter(plan.blueprint.blocks.values())).shape


def torch_dqn(spec: NetworkSpec, memory_format: torch.memory_format) -> Update:
    def network() -> nn.Module:
        modules: list[nn.Module] = []
        for layer in spec.layers:
            if isinstance(layer, Convolution):
                modules += [nn.Conv2d(layer.input_shape[2], layer.filters, layer.size, layer.stride), nn.ReLU(True)]
            elif isinstance(layer, Dense):
                modules += [nn.Flatten(), nn.Linear(layer.inputs, layer.outputs), nn.ReLU(True)]
        return nn.Sequential(*modules[:-1]).to(memory_format=memory_format)

    assert spec.trunk
    (height, width, channels), online, target = spec.trunk.input_shape, network(), network()
    before, after = (torch.rand(BATCH, channels, height, width).to(memory_format=memory_format) for _ in range(2))
    actions, rewards = torch.zeros(BATCH, 1, dtype=torch.long), torch.rand(BATCH)
    optimizer = torch.optim.Adam(online.parameters(), 1e-6, fused=True)

    def update() -> None:
        with torch.no_grad():
            targets = rewards + 0.99 * target(after).amax(1)
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(online(before).gather(1, actions)[:, 0], targets).backward()
        optimizer.step()

    return update


def torch_a3c(spec: NetworkSpec, sequences: int) -> Update:
    """With nn.LSTM over the whole rollout at once, which is quickest and cannot clear its state where episodes end."""
    body, head = nn.Linear(spec.inputs, spec.hidden[0]), nn.Linear(spec.lstm_size, spec.outputs)
    lstm = nn.LSTM(spec.hidden[0], spec.lstm_size)
    x, returns = torch.rand(21, sequences, spec.inputs), torch.rand(21, sequences)
    optimizer = torch.optim.Adam([*body.parameters(), *lstm.parameters(), *head.parameters()], 1e-6, fused=True)

    def update() -> None:
        outputs = head(lstm(body(x).tanh())[0])
        logs, errors = outputs[..., :-1].log_softmax(-1), returns - outputs[..., -1]
        optimizer.zero_grad()
        (0.5 * errors**2 - errors.detach() * logs[..., 0] + 0.01 * (logs.exp() * logs).sum(-1)).mean().backward()
        optimizer.step()

    return update


def operations(spec: NetworkSpec) -> int:
    """Those of a DQN update's products: two passes forward, and both gradients except that of the image."""
    products = [
        math.prod(layer.tensors[0]) * (math.prod(layer.output_shape[:2]) if isinstance(layer, Convolution) else 1)
        for layer in spec.layers
        if isinstance(layer, Convolution | Dense)
    ]
    return 2 * BATCH * (4 * sum(products) - products[0])


def seconds(contenders: list[Update]) -> list[float]:
    """Return each one's median time."""
    timers = [timeit.Timer(update, timer=time.thread_time) for update in contenders]
    calls = [max(2, round(0.05 / min(timer.repeat(number=1, repeat=3)))) for timer in timers]
    rounds = [[timer.timeit(n) / n for timer, n in zip(timers, calls, strict=True)] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def seconds_and_rate(contenders: list[Update]) -> tuple[list[float], float]:
    """Return their `seconds`, and the operations a second of the quickest sgemm that took turns with them."""
    times = seconds([*contenders, *sgemm.contenders()])
    return times[: len(contenders)], sgemm.OPERATIONS / min(times[len(contenders) :])


def share(spec: NetworkSpec, update_seconds: float, rate: float) -> str:
    return f"{operations(spec) / update_seconds / rate:.0%} of {rate / 1e9:.0f} GFLOP/s" if spec.trunk else ""


def against_torch() -> None:
    common.header("update", "compiled, ms", "`backend: torch`", "plain torch", "lead over the quicker", "of sgemm")
    for name, settings in CASES.items():
        (compiled, spec), (own_torch, _) = ours(settings, "compiled"), ours(settings, "torch")
        formats = torch.channels_last, torch.contiguous_format
        plain = [torch_dqn(spec, f) for f in formats] if spec.trunk else [torch_a3c(spec, settings["envs_per_worker"])]
        (mine, theirs, *others), rate = seconds_and_rate([compiled, own_torch, *plain])
        times = (f"{1e3 * each:.3g}" for each in (mine, theirs, min(others)))
        common.row(name, *times, f"{min(theirs, *others) / mine:.2f}×", share(spec, mine, rate))


def presets() -> None:
    common.header("preset", "update, ms", "of sgemm")
    for name in PRESETS:
        spec = next(iter(make_plan(name, {"workers": 1}).blueprint.blocks.values())).shape
        (mine,), rate = seconds_and_rate([precision.updater({"config": name}, "float32")])
        common.row(f"`{name}`", f"{1e3 * mine:.3g}", share(spec, mine, rate))


def main() -> None:
    common.begin("ale-py", "minatar")
    with one_thread("torch"), threadpool_limits(1):
        against_torch()
        presets()


if __name__ == "__main__":
    main()
