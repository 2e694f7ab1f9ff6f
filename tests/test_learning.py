import pytest
from support import episodes, toy

import hogwild
from hogwild.algorithms import ALGORITHMS


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize(("backend", "serial"), [("compiled", False), ("torch", True)])
def test_every_algorithm_learns_a_tiny_task(train, algo, backend, serial):
    settings = {"gamma": 0.5, "steps": 30_000, "eval": {"every_steps": 500}}
    if algo == "ddpg":  # The reward is flat near the bounds, where an undelayed actor's tanh can stick.
        settings["output_penalty"] = 0.05
    summary = train(algo=algo, env=toy("Identity", algo), backend=backend, serial=serial, **settings).summary
    assert (summary["status"], summary["eval_score"], summary["backend"]) == ("solved", 10, backend)


@pytest.mark.parametrize(
    "variant",
    [
        {"double": False, "n_step": 1},
        {"replay": {"prioritized": True}},
        {"algo": "dyna-q", "replay": {"prioritized": True, "new_priority": "error"}},
        {"backend": "torch", "serial": False},
        {"dueling": True, "loss": "squared", "network": {"hidden": [24], "activation": "tanh"}},
        {"optimizer": {"name": "rmsprop", "clip_norm": 1, "schedule": "linear"}},
        {"optimizer": {"name": "sgd", "lr": 0.05, "momentum": 0.5}, "target": {"tau": 1, "every": 100}},
    ],
)
def test_dqn_passes_up_a_quick_reward_for_a_later_one(train, variant):
    summary = train(env="toy_envs:Corridor-v0", steps=20_000, target_score=1, **variant).summary
    assert (summary["status"], summary["eval_score"]) == ("solved", 1)


@pytest.mark.parametrize(
    ("config", "target", "steps"),
    [
        ("dqn-cartpole", 475, 100_000),
        ("dqn-cartpole-classic", 475, 200_000),
        ("dyna-q-cartpole", 475, 20_000),
        ("n-step-q-cartpole", 475, 300_000),
        ("a3c-cartpole", 475, 100_000),
        ("ppo-cartpole", 475, 150_000),
        ("ppo-pendulum", -200, 300_000),
        ("sac-pendulum", -200, 30_000),
        ("td3-pendulum", -200, 30_000),
    ],
)
def test_preset_solves_gymnasiums_task(train, config, target, steps):
    """Each budget is about ten times what the preset usually needs."""
    summary = train(config=config, steps=steps, eval={"episodes": 100}).summary
    assert summary["status"] == "solved" and summary["evaluation"]["lower_bound"] >= target


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_learns_with_several_environments_in_a_worker(train, algo):
    result = train(algo=algo, env=toy("Corridor", algo), envs_per_worker=3, steps=60_000, target_score=1)
    assert (result.summary["status"], result.summary["eval_score"]) == ("solved", 1)
    # A step that went to the wrong episode's account would give some other length or score.
    assert {(row["score"], row["length"]) for row in episodes(result.path)} <= {
        (1, 5),
        *((0.1, n) for n in range(1, 6)),
    }


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_observation_of_the_wrong_size_fails_the_run(train, algo):
    with pytest.raises(hogwild.TrainingError, match="does not fit Box"):
        train(algo=algo, env=toy("Faulty", algo), env_kwargs={"fault": "size", "at": 7})
