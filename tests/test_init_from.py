import shutil

import numpy as np
import pytest
from support import last_state

import hogwild
from hogwild.runs import checkpoints

STILL = {"steps": 1, "seed": 9}  # No update is made.


def best(path):
    return checkpoints.read(path / "checkpoints" / "best.safetensors")


@pytest.mark.parametrize("serial", [True, False])
def test_new_run_has_the_policy_and_its_shape_but_counts_from_zero(train, serial):
    first = train(env="toy_envs:Identity-v0", gamma=0.5, network={"hidden": [24]}, dueling=True, steps=20_000)
    second = train(init_from=first.path, serial=serial, **STILL)
    assert (second.summary["env"], second.summary["env_steps"], second.summary["eval_score"]) == (
        first.summary["env"],
        1,
        10,
    )
    arrays = last_state(second.path).arrays
    for name in ("q", "target"):
        np.testing.assert_array_equal(arrays[f"weights/{name}"], best(first.path).arrays["weights/q"])
    assert not arrays["optimizer/q"].any() and best(second.path).about["settings"]["gamma"] == 0.99


def test_critics_that_fit_come_along_and_the_rest_start_anew(train):
    first = train(algo="ddpg", env="Pendulum-v1", steps=700).path
    before, after = last_state(first).arrays, last_state(train(algo="td3", init_from=first, **STILL).path).arrays
    np.testing.assert_array_equal(after["weights/critic_target"], before["weights/critic"])
    np.testing.assert_array_equal(after["weights/actor_target"], best(first).arrays["weights/actor"])
    assert (after["weights/twin"] != after["weights/critic"]).all()


def test_observation_statistics_come_along_to_any_number_of_workers(train):
    first = train(algo="a3c", env="toy_envs:Aim-v0", normalize_observations=True, steps=400).path
    second = train(algo="ppo", init_from=first / "checkpoints" / "best.safetensors", workers=3, **STILL).path
    actions = [hogwild.load(path).predict([[999.5], [1000.5]], deterministic=True)[0] for path in (first, second)]
    np.testing.assert_allclose(*actions, atol=1e-3)  # The new run's one step counts for little.
    assert last_state(second).arrays["arrays/observation_moments"][:, 2, 0].sum() == pytest.approx(20_001)


def test_environments_arguments_come_along_however_it_is_spelled_but_not_to_another(train):
    first = train(env="toy_envs:Constant-v0", env_kwargs={"reward": 3}, steps=5).path
    assert train(init_from=first, env="toy_envs:Constant", **STILL).summary["eval_score"] == 3
    assert train(init_from=first, env="toy_envs:Lamp-v0", **STILL).summary["eval_score"] == 5


def test_resuming_needs_the_origin_no_more(train):
    first = train(env="CartPole-v1", steps=10).path
    second = train(init_from=first, steps=10).path
    shutil.rmtree(first)
    assert hogwild.resume(second, steps=20, quiet=True).summary["env_steps"] == 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "Acrobot-v1"}, "its q is 4-64-64-2 .* would be 6-64-64-3"),
        ({"network": {"activation": "tanh"}}, "relu.* would be .*tanh"),
        ({"algo": "ppo"}, "dqn policy is of another kind"),
        ({"rescale_observations": True}, "trained with rescale_observations=false"),
        ({"network": {"channels": "first"}}, "trained with network.channels=auto"),
        ({"init_from": "nowhere"}, "no run folder"),
        ({"init_from": __file__}, "neither a checkpoint nor"),
    ],
)
def test_policy_that_does_not_fit_is_refused_before_anything_is_written(train, tmp_path, settings, message):
    first = train(
        env="CartPole-v1", steps=10, network={"hidden": [64, 64]}, dueling=False, rescale_observations=False
    ).path
    with pytest.raises(hogwild.InputError, match=message):
        train(**{"init_from": first, "out": tmp_path / "new", **settings})
    assert not list(tmp_path.iterdir())
