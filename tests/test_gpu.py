"""`--device cuda`. All but the first two need a GPU, and the CPU's results are their oracle."""

import json
import os
import signal

import numpy as np
import pytest
import torch
from support import ENVIRON, SerialRun, cli, finish, listed, make_arena, summary, toy, wait_until
from torch import nn

from hogwild.nets.backends import one_thread

CATCH = "toy_envs:Catch-v0"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
NO_GPU = ENVIRON | {"CUDA_VISIBLE_DEVICES": ""}


class Reader(nn.Module):
    """cuDNN has no gradient for its recurrent layer in evaluation mode, and its buffer lies outside the block."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(1, 8, batch_first=True)
        self.register_buffer("order", torch.tensor([4, 2, 0, 1, 3]))

    def forward(self, x):
        return self.gru(x[:, self.order, None])[1][0]


EARLY = {"learning_starts": 20, "batch_size": 4}
KINDS = {
    "convolutions": {"env": CATCH, "target": {"tau": 1, "every": 5}, **EARLY},
    "memory": {"env": CATCH, "algo": "a3c", "network": {"lstm": 8}},
    "prioritized": {"dueling": True, "replay": {"prioritized": True}, **EARLY},
    "own module": {"network": {"module": "toy_nets:Awkward"}, **EARLY},
    "own recurrent module": {"network": {"module": Reader}, **EARLY},
    "ppo": {"env": CATCH, "algo": "ppo", "rollout_steps": 32, "batch_size": 16},
    "pqn": {"env": CATCH, "algo": "pqn", "envs_per_worker": 2, "rollout_steps": 8, "dueling_hidden": [8, 8]},
    "dyna-q": {"algo": "dyna-q", **EARLY},
    **{algo: {"algo": algo} for algo in ("vtrace", "n-step-q", "sarsa")},
    **{algo: {"algo": algo, "env": toy("Corridor", algo), **EARLY} for algo in ("sac", "td3", "wolpertinger")},
}


def learned(**settings):
    """How 200 steps move the weights of each block."""
    with one_thread("torch"):
        before, after = make_arena(steps=200, **settings), SerialRun(steps=200, **settings).finish().arena
    names = [f"weights/{name}" for name in after.plan.blueprint.blocks]
    return {name: after.arrays[name] - before.arrays[name] for name in names}


def assert_alike(moved, expected, tolerance):
    assert any(array.any() for array in expected.values())
    for name, array in expected.items():
        assert np.linalg.norm(moved[name] - array) <= tolerance * np.linalg.norm(array), name


def test_cuda_without_a_gpu_is_bad_input(tmp_path):
    result = cli("--device", "cuda", "--out", tmp_path / "run", env=NO_GPU)
    assert result.returncode == 2 and "needs an NVIDIA GPU" in result.stderr and not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["convolutions", "memory", "sac"])
def test_computing_on_copies_of_the_weights_as_a_gpu_does_changes_nothing(monkeypatch, kind):
    in_place = learned(backend="torch", **KINDS[kind])
    monkeypatch.setattr("hogwild.runtime.sync.parameters.is_mirrored", lambda settings: True)
    assert_alike(learned(backend="torch", **KINDS[kind]), in_place, 1e-4)


@needs_gpu
@pytest.mark.parametrize("kind", KINDS)
def test_gpu_learns_what_the_cpu_does(kind):
    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    before, moved = allocations(), learned(device="cuda", **KINDS[kind])
    assert allocations() > before
    assert_alike(moved, learned(backend="torch", **KINDS[kind]), 0.01)


@needs_gpu
def test_serial_run_repeats_bit_for_bit_on_a_gpu():
    pytest.importorskip("ale_py")
    settings = {"env": "ALE/Pong-v5", "device": "cuda", "learning_starts": 20, "replay": {"capacity": 500}}
    assert_alike(learned(**settings), learned(**settings), 0)


@needs_gpu
@pytest.mark.parametrize("settings", [{"exploration": {"over": 3000}}, {"algo": "a3c", "network": {"lstm": 32}}])
def test_gpu_learns_to_catch_a_ball(train, settings):
    result = train(env=CATCH, device="cuda", serial=False, steps=200_000, target_score=0.9, gamma=0.9, **settings)
    assert result.summary["status"] == "solved"


@needs_gpu
def test_gpu_run_survives_a_killed_worker_and_goes_on_where_there_is_no_gpu(launch, tmp_path):
    process = launch("--device", "cuda", "--set", "eval.episodes=2")
    first = listed(tmp_path)["worker", 0]
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: listed(tmp_path)["worker", 0] != first)
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 130 and summary(tmp_path)["restarts"] == 1

    assert json.loads(cli("eval", tmp_path, "--episodes", 2, "--json", env=NO_GPU).stdout)["episodes"] == 2
    steps = summary(tmp_path)["env_steps"] + 100
    result = cli("resume", tmp_path, "--steps", steps, "--set", "device=cpu", env=NO_GPU)
    assert result.returncode == 0 and summary(tmp_path)["env_steps"] == steps, result.stderr
