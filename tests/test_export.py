"""Exports against hogwild.load, which shares no arithmetic with them."""

import dataclasses
import functools

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from support import CONTINUOUS_ONLY
from toy_envs import Spaces

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.algorithms.dqn import DQN
from hogwild.cli import main
from hogwild.envs.spaces import Omitted
from hogwild.interfaces import Readout

VECTOR = spaces.Box(np.float32([-3, 0, -np.inf]), np.float32([5, 10, np.inf]))
CHOICE, DIALS = spaces.Discrete(5, start=-2), spaces.Box(np.float32([[0], [-4]]), np.float32([[20], [-1]]))
PARTS = spaces.MultiDiscrete([3, 4, 2], start=[1, 0, -1])
MIXED = spaces.Dict(z=VECTOR, a=spaces.Tuple([CHOICE, spaces.MultiBinary(2)]), m=PARTS)
SCREEN = spaces.Box(0, 255, (3, 7, 9), np.uint8)
SMALL = {"network.convolutions": "small"}
CAMERAS = spaces.Dict(z=VECTOR, rgb=SCREEN, depth=spaces.Box(0, 9, (7, 9, 1)), mode=CHOICE, goal=spaces.Text(5))
CLOCK = spaces.Box(1.7e9, 1.7e9 + 20, (2,), np.float64)
KNOBS = spaces.Dict(dials=DIALS, more=spaces.Tuple([spaces.Box(0, 9, (), np.int64), spaces.Box(-1, 0, (2,))]))
SWITCHES = spaces.Dict(one=CHOICE, more=spaces.Tuple([spaces.MultiBinary(2), PARTS]))
GOALS = spaces.Dict(achieved_goal=VECTOR, desired_goal=spaces.Box(7, 8, (3,)), observation=CHOICE)
FEW_NEIGHBOURS = {"algo": "wolpertinger", "neighbours": 3}
CASES = {
    **{algo: (VECTOR, DIALS if algo in CONTINUOUS_ONLY else CHOICE, {"algo": algo}) for algo in ALGORITHMS},
    "dueling, masked": (MIXED, PARTS, {"dueling": True, "rescale_observations": True, "action_masks": True}),
    "gaussian": (spaces.Box(990, 1010, (2, 2), np.float64), DIALS, {"algo": "ppo", "normalize_observations": True}),
    "whole numbers": (CHOICE, spaces.Box(-40, 40, (2,), np.int32), {"algo": "sac"}),
    "table": (spaces.Tuple([CHOICE, spaces.MultiBinary(2), PARTS]), CHOICE, {"algo": "dyna-q", "steps": 3000}),
    "pixels, memory": (SCREEN, spaces.MultiBinary(2), {"algo": "a3c", "network.lstm": 8, "frame_stack": 2, **SMALL}),
    "normalized streams": (CAMERAS, CHOICE, {"network.layer_norm": True, "dueling_hidden": [8, 4], **SMALL}),
    "quantiles": (MIXED, PARTS, {"quantiles": 6, "dueling_hidden": [8], "action_masks": True}),
    "truncated critics": (VECTOR, DIALS, {"algo": "sac", "quantiles": 6, "critic_hidden": [8]}),
    "masked memory": (VECTOR, PARTS, {"algo": "ppo", "network.lstm": 8, "action_masks": True, "rollout_steps": 4}),
    "goals": (GOALS, DIALS, {"algo": "sac"}),
    "own module": (VECTOR, DIALS, {"algo": "td3", "network.module": "toy_nets:Awkward"}),
    "many parts": (VECTOR, spaces.MultiDiscrete([40, 9, 30]), {**FEW_NEIGHBOURS, "action_masks": True}),
    "images among parts": (CAMERAS, CHOICE, SMALL),
    "timestamps, nested boxes": (CLOCK, KNOBS, {"algo": "sac", "learning_starts": 100}),
    "nested choices": (SCREEN, SWITCHES, {"algo": "dqn"}),
    "choices and boxes": (VECTOR, spaces.Tuple([KNOBS, SWITCHES]), {"algo": "ppo"}),
    "masked parts": (VECTOR, PARTS, {"algo": "ppo", "action_masks": True}),
    "masked table": (CHOICE, PARTS, {"algo": "dyna-q", "action_masks": True}),
    "own embeddings": (
        SCREEN,
        CHOICE,
        {**SMALL, **FEW_NEIGHBOURS, "embeddings": [[0, 1], [1, 3], [2, 0], [4, 4], [2, 2]]},
    ),
}
# Writing ONNX takes seconds, and every operation of these is in another case's graph.
ONLY_TORCH = {*ALGORITHMS, "truncated critics", "goals", "images among parts", "masked parts", "masked table"}


def trained(train, case):
    seen, taken, settings = CASES[case]
    return train(**{"env": functools.partial(Spaces, seen, taken), "steps": 200, **settings}).path


def exported(run, kind):
    assert main(["export", str(run), "--format", kind, "--to", str(run / "out" / kind)]) == 0
    return run / "out" / kind


def batched(space, samples, name="observation"):
    """The batch as `predict` takes it, and as ONNX does."""
    if isinstance(space, Omitted):
        return None, {}
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return np.array(samples), {name: np.array(samples)}
    keys = list(space.keys() if isinstance(space, spaces.Dict) else range(len(space)))
    parts = {key: batched(space[key], [sample[key] for sample in samples], f"{name}.{key}") for key in keys}
    return {key: part[0] for key, part in parts.items()}, {n: a for part in parts.values() for n, a in part[1].items()}


def arrays_of(nest):
    if isinstance(nest, dict | tuple):
        return [array for part in (nest.values() if isinstance(nest, dict) else nest) for array in arrays_of(part)]
    return [np.asarray(nest)]


@pytest.mark.parametrize("case", CASES)
def test_both_exports_act_as_the_loaded_policy_does(train, case):
    run, rng = trained(train, case), np.random.default_rng(1)
    policy = hogwild.load(run)
    session = None if case in ONLY_TORCH else onnxruntime.InferenceSession(exported(run, "onnx"))
    weights = torch.load(exported(run, "torch"), weights_only=True)
    assert type(weights) is dict and all(type(tensor) is torch.Tensor for tensor in weights.values())
    module = hogwild.TorchPolicy(weights)
    policy.observation_space.seed(1)
    for size in (1, 2, 40):
        observations, inputs = batched(
            policy.observation_space, [policy.observation_space.sample() for _ in range(size)]
        )
        further = {}
        if module.takes_masks:  # Often fewer than there are neighbours.
            further["action_mask"] = np.int8(
                [
                    np.hstack([rng.permutation(n) <= rng.integers(2) for n in policy.action_space.nvec])
                    for _ in range(size)
                ]
            )
        if module.memory:
            further["state"] = rng.normal(size=(size, 2, 8)).astype(np.float32)
        expected, state = policy.predict(observations, further.get("state"), None, True, further.get("action_mask"))
        with torch.no_grad():
            result = module(observations, **{name: torch.from_numpy(array) for name, array in further.items()})
        wanted = arrays_of((expected, state) if module.memory else expected)
        for found in [arrays_of(result), *([session.run(None, inputs | further)] if session else [])]:
            for array, other in zip(found, wanted, strict=True):
                assert (array.dtype, array.shape) == (other.dtype, other.shape)
                np.testing.assert_allclose(array, other, atol=1e-4)


@pytest.mark.parametrize("frame_stack", [1, 2])
def test_policy_whose_observation_holds_its_mask_is_exported_and_obeys_it(train, frame_stack):
    seen = spaces.Dict(observation=VECTOR, action_mask=spaces.MultiBinary(40))
    run = train(env=functools.partial(Spaces, seen, spaces.Discrete(40)), steps=20, frame_stack=frame_stack).path
    module = hogwild.TorchPolicy(torch.load(exported(run, "torch")))
    shape = (40, frame_stack, -1) if frame_stack > 1 else (40, -1)
    only = torch.eye(40).repeat(1, frame_stack).reshape(shape)
    assert module({"observation": torch.zeros(40, 3 * frame_stack).reshape(shape), "action_mask": only}).tolist() == [
        *range(40)
    ]


def test_plain_layers_load_into_a_sequential_with_no_hogwild(train):
    run = train(env=functools.partial(Spaces, VECTOR, CHOICE), steps=200, defaults="plain").path
    weights, nn = torch.load(exported(run, "torch"), weights_only=True), torch.nn
    network = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    network.load_state_dict({key.removeprefix("network.layers."): v for key, v in weights.items() if "network" in key})
    observations = 5 * torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    expected, _ = hogwild.load(run).predict(observations.numpy(), deterministic=True)
    assert len(set(expected)) > 1 and (network(observations).argmax(1) - 2).tolist() == expected.tolist()


@pytest.mark.parametrize("case", ["gaussian", "table", "pixels, memory", "own module", "own embeddings"])
def test_torch_export_starts_a_run_with_the_same_policy(train, case):
    run, (seen, taken, _) = trained(train, case), CASES[case]
    settings = {"env": functools.partial(Spaces, seen, taken), "steps": 1, "seed": 5, "optimizer.lr": 1e-12}
    first, second = hogwild.load(run), hogwild.load(train(init_from=exported(run, "torch"), **settings).path)
    first.observation_space.seed(0)
    observations, _ = batched(first.observation_space, [first.observation_space.sample() for _ in range(30)])
    expected, actions = (policy.predict(observations, deterministic=True)[0] for policy in (first, second))
    np.testing.assert_allclose(actions, expected, atol=0.03)  # The new run's one step is in the statistics too.


class Contrary(DQN):
    def actor(self, settings, task, networks):
        actor = super().actor(settings, task, networks)
        actor.best = lambda observation: int(actor.q.predict(observation).argmin())
        return actor


class Undeclared(DQN):
    def blueprint(self, settings, task):
        assert super().blueprint(settings, task).readout == Readout("highest")
        return dataclasses.replace(super().blueprint(settings, task), readout=None)


@pytest.mark.parametrize(("algo", "message"), [(Contrary, "only 0 of 100"), (Undeclared, "declares no readout")])
def test_export_that_would_be_wrong_leaves_the_old_file(train, tmp_path, capsys, algo, message):
    run = train(algo=algo, env="CartPole-v1", steps=10).path
    (tmp_path / "policy.pt").write_text("old")
    assert main(["export", str(run), "--to", str(tmp_path / "policy.pt")]) == 2 and message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_module_from_a_script_is_passed_again(train, tmp_path):
    run = train(env="CartPole-v1", network={"module": torch.nn.Linear(4, 9)}, steps=10).path
    assert "100 of 100" in hogwild.export(run, tmp_path / "a.pt", module=torch.nn.Linear(4, 9))
    for name in ("a.onnx", "config.yaml"):
        with pytest.raises(hogwild.InputError, match="would pass for another kind"):
            hogwild.export(run, tmp_path / name, format="torch")


def test_module_refuses_what_it_would_misread(train):
    module = hogwild.TorchPolicy(torch.load(exported(trained(train, "dqn"), "torch")))
    with pytest.raises(hogwild.InputError, match="has to be a batch"):
        module(torch.zeros(3))
    with pytest.raises(hogwild.InputError, match="takes no action_mask"):
        module(torch.zeros(1, 3), torch.ones(1, 5))
    with pytest.raises(hogwild.InputError, match="not a state_dict"):
        hogwild.TorchPolicy({"weight": torch.zeros(1)})
