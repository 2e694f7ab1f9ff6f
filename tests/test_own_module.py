import numpy as np
import pytest
import torch
import toy_nets
from support import cli, last_state, make_arena, python, summary
from torch import nn

import hogwild
from hogwild.nets import layout
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runs.recipe import Recipe
from hogwild.runtime.worker.context import ArenaContext

IDENTITY = {"env": "toy_envs:Identity-v0", "gamma": 0.5, "steps": 30_000, "eval": {"every_steps": 500, "episodes": 5}}


def test_named_module_trains_lock_free_resumes_and_loads(tmp_path):
    flags = ["--env", IDENTITY["env"], "--workers", 2, "--seed", 0, "--set", "gamma=0.5", "--out", tmp_path]
    named = ["--set", "network.module=toy_nets:Awkward", "--set", "network.module_kwargs.Width=12"]
    assert cli(*flags, *named, "--set", "eval.every_steps=500").returncode == 0
    assert summary(tmp_path)["status"] == "solved" and min(summary(tmp_path)["worker_steps"]) > 0
    policy, before = hogwild.load(tmp_path), last_state(tmp_path)
    assert policy.predict(np.arange(2, 6), deterministic=True)[0].tolist() == [-1, 0, 1, 2]

    hogwild.resume(tmp_path, steps=before.about["env_steps"] + 1200, target_score=None, serial=True, quiet=True)
    shape = Recipe.from_plain(before.about).blueprint.blocks["q"].shape
    changes = layout.split(shape, last_state(tmp_path).arrays["weights/q"] - before.arrays["weights/q"])[0]
    still = {name for (name, _), change in zip(shape.trunk.tensors, changes, strict=True) if not change.any()}
    assert still == {"projection", "frozen.weight", "frozen.bias", "unused.weight", "unused.bias"}


def test_instance_keeps_its_weights_and_gets_the_gradient_that_autograd_gives():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(1, 3, 2), nn.BatchNorm2d(3).eval(), nn.Tanh())
    module[1].running_mean += 0.3
    arena = make_arena(env="toy_envs:Catch-v0", network={"module": module, "hidden": []})
    shape, network = arena.plan.blueprint.blocks["q"].shape, ArenaContext(arena, 0).parameters("q").network
    screens = np.random.default_rng(0).integers(256, size=(4, 6, 5, 1)).astype(np.float32)
    matrix, bias = map(torch.tensor, layout.split(shape, arena.arrays["weights/q"])[1])
    expected = module(torch.tensor(screens).permute(0, 3, 1, 2) / 255).flatten(1) @ matrix + bias
    expected.sum().backward()
    np.testing.assert_allclose(network.forward(screens.reshape(4, -1)), expected.detach(), atol=1e-5)
    network.backward(np.ones((4, 3), np.float32))
    for found, parameter in zip(layout.split(shape, network.gradient)[0], module.parameters(), strict=False):
        np.testing.assert_allclose(found, parameter.grad, atol=1e-4)


def test_instance_has_to_be_given_again(train):
    def make(width=8):
        return nn.Sequential(nn.Linear(4, width), nn.ReLU())

    path = train(algo="a3c", network={"module": make()}, **IDENTITY).path
    for attempt in (hogwild.load, hogwild.resume):
        with pytest.raises(hogwild.InputError, match="Pass it again"):
            attempt(path)
    with pytest.raises(hogwild.InputError, match="not the one that this run was trained with"):
        hogwild.load(path, module=make(9))
    with pytest.raises(hogwild.InputError, match="another network"):
        hogwild.resume(path, network={"module": make(9)})
    assert hogwild.load(path, module=make()).predict(np.arange(2, 6), deterministic=True)[0].tolist() == [-1, 0, 1, 2]
    assert (
        hogwild.resume(path, network={"module": make()}, target_score=11, steps=None, seconds=0.1).summary["resumes"]
        == 1
    )


def test_class_from_a_script_reaches_the_workers(tmp_path):
    script = """
import sys, torch, hogwild
class Net(torch.nn.Linear):
    def __init__(self): super().__init__(4, 8)
result = hogwild.train(env="CartPole-v1", network={"module": Net}, steps=1500, workers=2, out=sys.argv[1])
print(result.summary["updates"] > 0, hogwild.load(sys.argv[1]).predict([0, 0, 0, 0])[0] in (0, 1))
"""
    assert python("-c", script, tmp_path).stdout == "True True\n"


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, x):
        self.calls += self.training
        return x


class Shuffling(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("order", torch.tensor(np.random.default_rng().integers(2**40, size=5)))

    def forward(self, x):
        return x[:, self.order % 5]


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.BatchNorm1d(5)), r"layer 0 \(BatchNorm1d\) keeps running statistics.*LayerNorm"),
        (Counting, "changes its buffer calls"),
        (Shuffling, "integer or boolean buffers differ"),
        (Calls(lambda x: x + torch.randn_like(x)), "depend on chance"),
        (Calls(lambda x: x - x.mean(0)), "rest of the batch"),
        (Calls(lambda x: x.double()), "float32"),
        (nn.LSTM(5, 3), "into one tensor of features"),
        (nn.Linear(7, 3), r"shape \('batch', 5\)"),
        (nn.Linear, "Cannot make.*in_features"),
        ("toy_nets", "my_nets:MyNet"),
        ("toy_nets:Missing", "no subclass of torch.nn.Module named Missing"),
        ("no_such_file:Net", "Cannot import no_such_file"),
        (3, "cannot be 3"),
    ],
)
def test_module_that_cannot_be_shared_is_refused_with_the_reason(module, message):
    with pytest.raises(hogwild.InputError, match=message):
        make_arena(network={"module": module})


def test_dropout_is_off_and_says_so():
    with pytest.warns(UserWarning, match="will do nothing"):
        make_arena(network={"module": nn.Dropout()})


def test_checkpoint_cannot_name_a_function_to_call(train):
    path = train(env="CartPole-v1", network={"module": toy_nets.Awkward}, steps=10).path
    best = checkpoints.read_policy(RunFolder(path))
    best.about["settings"]["network"] |= {"module": "os:mkdir", "module_kwargs": {"path": str(path / "made")}}
    checkpoints.save_best(RunFolder(path), best)
    with pytest.raises(hogwild.InputError, match="no subclass"):
        hogwild.load(path)
    assert not (path / "made").exists()
