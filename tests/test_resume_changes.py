"""What a resumed run makes of settings that have changed."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest
from kept_replay import kept_rows
from support import last_state, toy

import hogwild
from hogwild import algorithms
from hogwild.config import files, layers
from hogwild.config.declarations import FIXED, FixedIf, declared, keys, keys_with
from hogwild.config.validation import validate
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder
from hogwild.runs.recipe import Recipe
from hogwild.runtime.plan.resolve import make_plan

TASK = {"env": "toy_envs:Glide-v0", "max_episode_steps": 20}
LAKE = {"algo": "dyna-q", "env": "FrozenLake-v1", "target_score": None}


def resume(path, **settings):
    hogwild.resume(path, quiet=True, **settings)
    return files.read(path / "config.yaml")


@pytest.mark.parametrize("algo", algorithms.ALGORITHMS)
def test_every_setting_that_shapes_a_network_is_declared_fixed(algo):
    plan = make_plan(None, {"algo": algo, "env": toy("Glide", algo), "workers": 2})
    kind, plain = type(plan.settings), plan.settings.as_plain()

    def shapes(settings):
        blocks = Recipe(plan.algorithm, settings, plan.observation_space, plan.action_space).blueprint.blocks
        return {name: block.shape for name, block in blocks.items()}

    shaping = set()
    for key, value in layers.flat(plain).items():
        for other in [not value] if isinstance(value, bool) else [3, [3]]:
            with contextlib.suppress(hogwild.InputError):
                if shapes(validate(kind, layers.merge(plain, {key: other}))) != shapes(plan.settings):
                    shaping.add(key)
    conditional = {key for key in keys(kind) if any(declared(kind, key, FixedIf))}
    assert "network.hidden" in shaping and shaping <= {*keys_with(kind, FIXED), *conditional}


@pytest.mark.parametrize(
    ("first", "change", "message"),
    [
        ({**LAKE, "planning": {"memory": 5000}}, {"model": "table"}, "another planning.model"),
        ({**LAKE, "planning": {"mode": "off"}}, {"tabular": False, "model": "replay"}, "a network in place of a table"),
        ({**TASK, "algo": "dyna-q"}, {"network": {"activation": "tanh"}}, "another planning.network.activation"),
    ],
)
def test_saved_arrays_keep_their_meaning(train, first, change, message):
    path = train(**first, steps=300).path
    with pytest.raises(hogwild.InputError, match=message):
        resume(path, steps=600, planning=change)


@pytest.mark.parametrize("models", [("table", "counts"), ("counts", "replay", "table")])
def test_change_of_model_that_is_safe_keeps_values_within_the_rewards(train, models):
    path = train(**LAKE, steps=5000, planning={"model": models[0], "memory": 5000}).path
    for number, model in enumerate(models[1:], 2):
        resume(path, steps=5000 * number, planning={"model": model})
    assert 0 < last_state(path).arrays["arrays/q"].max() <= 1


def test_transitions_with_the_old_discount_are_not_learned_from(train):
    path = train(**TASK, steps=300, gamma=0.5, n_step=1, workers=1).path
    with pytest.warns(UserWarning) as caught:
        resume(path, steps=400, gamma=0.25)
    assert "without the saved replay, which depended on the earlier gamma" in str(caught[0].message)
    assert set(kept_rows(path)[0][:, -2]) <= {0, 0.25}


@pytest.mark.parametrize("when", ["start", "resume", "earlier resume"])
def test_explicit_value_wins_though_it_equals_a_default(train, when):
    def rate(moment):
        return {"exploration": {"end": 0.1}} if when == moment else {}

    path = train(algo="sarsa", **TASK, workers=1, steps=10, **rate("start")).path
    resume(path, steps=20, **rate("earlier resume"))
    assert resume(path, steps=30, workers=2, **rate("resume"))["exploration"]["end"] == [0.1]


@pytest.mark.parametrize("defaults", ["plain", "auto"])
def test_rate_that_fell_to_zero_with_the_budget_follows_a_new_one(train, defaults):
    path = train(**TASK, steps=1500, optimizer={"schedule": "linear"}, defaults=defaults).path
    before = last_state(path).arrays["weights/q"]
    assert resume(path, steps=3000)["optimizer"]["schedule_steps"] == 3000
    assert np.abs(last_state(path).arrays["weights/q"] - before).max() > 0


def test_end_that_the_user_gave_stays_and_its_rate_of_zero_is_warned_of(train):
    path = train(**TASK, steps=100, optimizer={"schedule": "linear", "schedule_steps": 100}).path
    with pytest.warns(UserWarning, match="schedule ends at 0 after 100 steps"):
        assert resume(path, steps=200)["optimizer"]["schedule_steps"] == 100


@pytest.mark.parametrize(("target", "starts_over"), [(-1, False), (1e9, True)])
def test_schedules_start_over_only_until_the_task_is_solved(train, target, starts_over):
    schedule = {"retry_every": 1000, "exploration": {"start": 1, "end": 0, "over": 500}, "log": {"every_steps": 100}}
    evaluation = {"episodes": 2, "every_steps": 200, "screen_share": None}
    path = train(
        env="toy_envs:Constant-v0", steps=2000, target_score=target, stop_at_target=False, eval=evaluation, **schedule
    ).path
    resume(path, steps=3000)
    late = [line["exploration"] for line in logs.read_metrics(RunFolder(path)) if line["env_steps"] > 800]
    assert (max(filter(None, late), default=0) > 0.5) == starts_over


def test_stand_in_for_a_function_is_warned_of(train):
    path = train(env=lambda: gym.make("CartPole-v1"), steps=10).path
    with pytest.warns(UserWarning, match="the new env cannot be checked"):
        resume(path, steps=20, env="CartPole-v0")
