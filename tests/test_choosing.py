"""What a run chooses for itself, and that the advice in its refusals works when it is followed."""

import functools
import re
import shlex
import socket

import gymnasium as gym
import pytest
from gymnasium import spaces
from toy_envs import Spaces

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.cli import commands, main, parser
from hogwild.config import foreign, layers
from hogwild.runtime.plan.resolve import make_plan

ACTIONS = {
    "discrete": spaces.Discrete(3),
    "many parts": spaces.MultiDiscrete([30] * 3),
    "box": spaces.Box(-1, 1, (2,)),
    "unbounded": spaces.Box(-float("inf"), float("inf"), (2,)),
    "choices": spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiBinary(2)),
    "boxes": spaces.Dict(a=spaces.Box(0, 1), b=spaces.Box(0, 5, (2,))),
    "mixed": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]),
}


def task(kind):
    return functools.partial(Spaces, spaces.Box(0, 1, (2,)), ACTIONS[kind])


def settings_of(config=None, **given):
    return make_plan(config, {"workers": 1, **given}).settings


def test_actions_choose_the_algorithm():
    assert [settings_of(env=task(kind)).algo for kind in ACTIONS] == ["dqn", "ppo", "sac", "ppo", "dqn", "sac", "ppo"]


def test_chosen_algorithm_is_announced_and_gets_its_preset_and_its_own_settings(tmp_path, capsys):
    given = "--steps", "50", "--serial", "--set", "temperature.tune=false", "--set", "eval.episodes=2"
    assert main(["--env", "Pendulum-v1", "--out", str(tmp_path), *given]) == 0
    said = capsys.readouterr().err
    assert "No --algo was given, and sac suits your settings and the actions" in said and "target -200" in said


def test_settings_that_only_dqn_has_keep_it():
    wide = functools.partial(Spaces, spaces.Discrete(2), spaces.MultiDiscrete([20, 20]))
    assert (settings_of(env=wide).algo, settings_of(env=wide, double=False).algo) == ("ppo", "dqn")


@pytest.mark.parametrize("kind", ACTIONS)
def test_every_algorithm_trains_or_names_some_that_do(train, kind):
    advised = set()
    for algo in ALGORITHMS:
        try:
            settings_of(algo=algo, env=task(kind))
            advised.add(algo)
        except hogwild.InputError as error:
            advised.update(re.fullmatch(r".*\. Use (.*)\.", str(error), re.DOTALL)[1].split(" or "))
    for algo in advised:
        more = {"rollout_steps": 20, "envs_per_worker": 1} if algo in ("ppo", "pqn") else {}
        assert train(algo=algo, env=task(kind), steps=120, **more).summary["updates"] > 0


@pytest.mark.parametrize("name", foreign.ALGORITHMS)
def test_nearest_algorithm_can_be_used(name):
    with pytest.raises(hogwild.InputError, match="The nearest here is") as caught:
        settings_of(algo=name)
    flags = shlex.split(re.search(r"is (--algo .*)\. Your", str(caught.value))[1])
    given = commands.overrides(parser.parse(flags))
    assert settings_of(env=task("box" if given["algo"] == "sac" else "discrete"), **given).algo == given["algo"]


@pytest.mark.parametrize(
    ("algo", "theirs", "value", "ours"),
    [
        ("ppo", "n_steps", 128, "rollout_steps"),
        ("dqn", "n_steps", 4, "n_step"),
        ("dqn", "buffer_size", 5000, "replay.capacity"),
        ("ppo", "ent_coef", 0.02, "entropy_bonus"),
        ("sac", "ent_coef", 0.02, "temperature.initial"),
        ("sac", "tau", 0.01, "target.tau"),
        ("a3c", "policy_kwargs", {"net_arch": [32]}, "network.hidden"),
    ],
)
def test_names_of_stable_baselines_lead_to_the_same_thing_here(algo, theirs, value, ours):
    given = {"algo": algo, "env": task("box" if algo == "sac" else "discrete")}
    with pytest.raises(hogwild.InputError, match=rf"Did you mean {ours}\?"):
        settings_of(**given, **{theirs: value})
    value = value["net_arch"] if isinstance(value, dict) else value
    assert layers.lookup(settings_of(**given, **{ours: value}).as_plain(), ours) == value


@pytest.mark.parametrize("algo", ["dqn", "ppo", "sac"])
def test_every_foreign_setting_is_sent_to_one_that_exists(algo):
    def has(name, key):
        plain = settings_of(algo=name, env=task("box" if name in ("sac", "ddpg", "td3") else "discrete")).as_plain()
        section, _, last = key.rpartition(".")
        return last in (layers.lookup(plain, section) if section else plain)

    for theirs in foreign.SETTINGS:
        try:
            settings_of(algo=algo, env=task("box" if algo == "sac" else "discrete"), **{theirs: 1})
        except hogwild.InputError as error:
            if here := re.search(r"Did you mean (\S+)\?", str(error)):
                assert here[1] in foreign.SETTINGS[theirs] and has(algo, here[1])
            else:
                there = re.search(r"belongs to --algo ([\w-]+).*, as (\S+)\.$", str(error))
                assert has(there[1], there[2])


def test_name_that_is_like_nothing_gets_no_guess():
    with pytest.raises(hogwild.InputError, match="lists them all"):
        settings_of(optimize_memory_usage=True)


def test_instance_is_copied_and_left_as_it_was(train):
    env = gym.make("CartPole-v1", max_episode_steps=7)
    result = train(env=env, steps=700, serial=False)
    assert result.summary["evaluation"]["max"] == 7 and env.unwrapped.state is None


def test_instance_that_cannot_be_copied_faithfully_says_so():
    env = gym.make("CartPole-v1")
    with socket.socket() as env.unwrapped.connection, pytest.raises(hogwild.InputError, match="cannot be copied"):
        settings_of(env=env)


def test_mistakes_are_judged_against_the_algorithm_that_would_be_chosen():
    for kind, given, message in [
        ("box", {"temperature.initial": "auto"}, "temperature.initial cannot be 'auto'"),
        ("box", {"ent_coef": 0.1}, "Did you mean temperature.initial"),
        ("mixed", {"n_steps": 128}, "Did you mean rollout_steps"),
        ("discrete", {"network": {"net_arch": [8]}}, "Did you mean network.hidden"),
    ]:
        with pytest.raises(hogwild.InputError, match=message):
            settings_of(env=task(kind), **given)
    assert settings_of(env=task("discrete"), clip_range=0.1).algo == "ppo"


def test_clip_action_hides_no_bounds():
    def rows(num_envs):
        return gym.wrappers.vector.ClipAction(gym.vector.SyncVectorEnv([task("box")] * num_envs))

    for env in (lambda: gym.wrappers.RecordEpisodeStatistics(gym.wrappers.ClipAction(task("box")())), rows):
        plan = make_plan(None, {"env": env})
        assert (plan.settings.algo, plan.action_space) == ("sac", ACTIONS["box"])


def test_conflict_in_the_usual_algorithms_settings_is_reported_and_no_other_takes_its_place():
    with pytest.raises(hogwild.InputError, match="room for a batch"):
        make_plan(None, {"env": "CartPole-v1", "batch_size": 2_000_000})
