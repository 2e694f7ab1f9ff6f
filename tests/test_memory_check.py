"""The estimate of a run's memory, the refusal of one that would not fit, and the end of one that runs out."""

import json
import mmap
import re
import subprocess
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import COMMAND, ENVIRON

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.nets import compiled_layers, own_module
from hogwild.runtime.plan import footprint, machine
from hogwild.runtime.plan.resolve import make_plan


def fresh_pages(size):
    """NumPy might reuse memory that earlier tests have freed, and this process would then not grow."""
    pages = np.frombuffer(mmap.mmap(-1, size or 1, access=mmap.ACCESS_COPY), np.uint8)
    pages[:] = 1
    return pages


class Heavy(gym.Env):
    """It holds so many bytes. Its steps ask NumPy or torch for more than any machine has, if they are `greedy`."""

    observation_space = gym.spaces.Box(0, 1, (5,))

    def __init__(self, size=0, actions=2, greedy=None):
        self.ballast, self.action_space, self.greedy = fresh_pages(size), gym.spaces.Discrete(actions), greedy

    def reset(self, *, seed=None, options=None):
        return np.zeros(5, np.float32), {}

    def step(self, action):
        if self.greedy:
            sys.modules[self.greedy].empty(2**55)
        return np.zeros(5, np.float32), 0.0, True, False, {}


@pytest.fixture
def room(monkeypatch):
    """Leave this process so many more bytes."""
    return lambda size: monkeypatch.setattr(machine, "usable_memory", lambda: machine.own_memory().resident + size)


def allocated_by(run):
    compiled_layers.scratch.cache_clear()
    tracemalloc.start()
    try:
        return run().summary, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def by_any_run(tmp_path_factory):
    def run():
        least = {"steps": 10, "serial": True, "workers": 1, "network.hidden": [2], "replay.capacity": 1000}
        return hogwild.train(env="CartPole-v1", eval={"episodes": 2}, out=tmp_path_factory.mktemp("run"), **least)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hogwild.runs.curve.draw", lambda *given: b"")
        run()  # A process's first run also imports modules.
        return allocated_by(run)[1]


@pytest.mark.parametrize(
    ("algo", "further"),
    [*((algo, {}) for algo in ALGORITHMS), ("dqn", {"quantiles": 200}), ("ppo", {"network.lstm": 64})],
)
def test_estimate_is_within_30_percent_of_what_the_algorithm_allocates(algo, further, train, by_any_run):
    """If this fails after a change to an algorithm's arrays, its blueprint's `private_bytes` has to follow."""
    fields = ALGORITHMS[algo].settings_class.model_fields
    sizes = {"rollout_steps": 32, "batch_size": 2048, "epochs": 1, "learning_starts": 2048, "update_every": 2048}
    settings = {key: size for key, size in sizes.items() if key in fields} | further
    settings |= {"algo": algo, "env": "Pendulum-v1" if algo in ("ddpg", "td3", "sac") else "CartPole-v1"}
    settings |= {"workers": 1, "envs_per_worker": 64, "steps": 4200, "serial": True, "network.hidden": [128, 128]}
    settings |= {"eval": {"episodes": 2, "every_steps": None}, "precision": "float32"}
    parts = footprint.estimate(make_plan(None, settings))
    expected = sum(part.data for name, part in parts.items() if name not in ("processes", "environments"))
    summary, allocated = allocated_by(lambda: train(**settings))
    assert summary["updates"] and expected == pytest.approx(allocated - by_any_run, rel=0.3)


def test_own_modules_activations_are_counted():
    def make():
        return torch.nn.Sequential(torch.nn.Linear(5, 300), torch.nn.Tanh(), torch.nn.Linear(300, 7))

    assert own_module.examine(make, (5,), None).kept == 5 + 300 + 7


@pytest.mark.parametrize(
    ("settings", "part", "named"),
    [
        ({"env_kwargs.actions": 4000, "quantiles": 200, "batch_size": 8192}, "batches", {"quantiles", "batch_size"}),
        ({"network.hidden": [30_000] * 2}, "networks", {"network.hidden"}),
        ({"replay.capacity": 10**9, "steps": 10**9}, "buffers", {"replay.capacity"}),
        ({"env_kwargs.size": 40_000_000, "envs_per_worker": 100}, "environments", {"envs_per_worker"}),
    ],
)
def test_refusal_names_the_largest_part_and_what_shrinks_it(settings, part, named, room):
    room(2e9)
    with pytest.raises(hogwild.InputError, match=rf"The largest part is [\d.,]+ GB for {part}") as refusal:
        make_plan(None, {"env": Heavy, "workers": 1, "steps": 10**4} | settings)
    assert set(re.search(r"Lower (.*)\.$", str(refusal.value))[1].split(" or ")) == named


def test_replay_counts_only_as_far_as_the_budget_fills_it(room, train):
    room(5e8)
    assert train(env="CartPole-v1", steps=100, replay={"capacity": 2 * 10**7}).summary["env_steps"] == 100


def test_what_only_the_first_environment_takes_is_not_counted_for_all(room):
    def make():
        loaded.setdefault("once", fresh_pages(0 if loaded else 40_000_000))
        return Heavy()

    loaded = {}
    room(1e9)
    assert make_plan(None, {"env": make, "workers": 1, "envs_per_worker": 100}).env_memory.resident > 3e7


@pytest.mark.skipif(sys.platform != "linux", reason="No other system enforces these limits.")
@pytest.mark.parametrize(("flag", "setting"), [("-v", "replay.capacity=1e8"), ("-d", "network.hidden=[14000,14000]")])
def test_run_past_a_ulimit_is_refused(flag, setting, tmp_path):
    line = ["sh", "-c", f'ulimit {flag} 1500000; exec "$@"', "sh", *COMMAND, "--env", "CartPole-v1", "--steps", "300"]
    line += ["--workers", "1", "--set", setting]
    done = subprocess.run(line, cwd=tmp_path, env=ENVIRON, capture_output=True, text=True)
    assert done.returncode == 2 and f"`ulimit {flag}` allows 1.5 GB" in done.stderr
    assert f"Lower {setting.partition('=')[0]}." in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("serial", "library"), [(False, "numpy"), (True, "torch")])
def test_running_out_of_memory_ends_the_run_with_no_restart(serial, library, train, tmp_path):
    with pytest.raises(hogwild.TrainingError, match=r"^The run is out of memory, in step \(test_memory_check\.py"):
        train(env=Heavy, env_kwargs={"greedy": library}, serial=serial, workers=1, steps=100, out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["status"], summary["restarts"]) == ("failed", 0) and "Traceback" not in summary["error"]
