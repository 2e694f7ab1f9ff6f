"""Where each value comes from, and what a stored run keeps or works out again when something changes."""

import functools
import json
import re
import shutil
import warnings
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field
from support import TESTS, last_state
from test_choosing import task

import hogwild
from hogwild import algorithms
from hogwild.algorithms.dqn import DQN, DQNSettings
from hogwild.cli import main
from hogwild.config import files, layers, presets
from hogwild.config.declarations import keys
from hogwild.config.settings import OptimizerSettings
from hogwild.runs import config_file, migrate
from hogwild.runtime.plan import explaining, rules, unused
from hogwild.runtime.plan.resolve import make_plan

POLE = {"env": "CartPole-v0", "workers": 2, "seed": 0}  # It has no preset.
PRESETS = "dqn-lunarlander", "a3c-pendulum", "dyna-q-dynamaze", "sarsa-cartpole", "dqn-cartpole-classic"


class Same(DQN):
    pass


class SmallBatches(DQNSettings):
    batch_size: Annotated[int, Field(gt=0)] = 16
    dueling: bool = False
    optimizer: OptimizerSettings = OptimizerSettings(lr=0.5)


class Mine(DQN):
    settings_class = SmallBatches


def resolve(config=None, **settings):
    return make_plan(config, settings).settings


@pytest.fixture
def store(tmp_path):
    def write(config=None, **settings):
        (tmp_path / "config.yaml").write_bytes(make_plan(config, settings).config.as_bytes())
        return tmp_path / "config.yaml"

    return write


def test_config_command_shows_each_source_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["config", "--workers", "16", "--steps", "1e4", "--set", "gamma=0.99", "--out", "run"]) == 0
    heading, table = capsys.readouterr().out.split("\n\n")
    rows = {" ".join(line.split()) for line in table.splitlines()}
    assert "Preset: dqn-lunarlander. Budget: 10,000 steps." in heading and not list(tmp_path.iterdir())
    assert {
        "gamma 0.99 user",
        "n_step 10 preset dqn-lunarlander",
        "target_score 200.0 rule: target",
        "exploration.over 3000 rule: budget, in place of 30000 from preset dqn-lunarlander",
        "envs_per_worker 1 rule: many workers, in place of 4 from preset dqn-lunarlander",
        "target.every 5 what the workers use in effect",  # 5 × 16 workers × a tau of 0.06, rounded up.
    } <= rows
    assert not [row for row in rows if row.startswith(("batch_size", "sync"))]


def test_first_lines_name_the_preset_and_the_budget(train, capsys):
    train(env="CartPole-v1", episodes=3, seconds=50, quiet=False)
    assert "Preset: dqn-cartpole. Budget: 3 episodes or 50 seconds." in capsys.readouterr().err


@pytest.mark.parametrize("algo", algorithms.ALGORITHMS)
def test_no_rule_overrides_the_user(algo):
    env = task("box" if algo in ("ddpg", "td3", "sac") else "discrete")
    usual = layers.flat(resolve(algo=algo, env=env, workers=16, defaults="plain", steps=5000).as_plain())
    del usual["defaults"], usual["env"]
    assert layers.flat(resolve(env=env, **usual).as_plain()).items() >= usual.items()


def test_plain_defaults_choose_only_what_a_run_needs_to_start():
    plan = make_plan(None, {"workers": 16, "steps": 500, "defaults": "plain"})
    assert plan.values.keys() - plan.given == {"algo", "env", "seed", "backend", "target_score"}
    assert resolve("dqn-lunarlander", defaults="plain").n_step == 10


@pytest.mark.parametrize("env", ["CartPole-v0", "LunarLander-v3"])
def test_empty_subclass_gets_all_that_the_built_in_algorithm_gets(env):
    usual, mine = (resolve(algo=algo, env=env, workers=8, seed=0, steps=2000).as_plain() for algo in ("dqn", Same))
    assert mine | {"algo": "dqn"} == usual and usual["optimizer"]["whiten"]


@pytest.mark.parametrize("env", ["CartPole-v0", "CartPole-v1"])
def test_defaults_that_a_subclass_declares_go_before_presets_and_general_defaults(env):
    mine, usual = (resolve(algo=algo, env=env, workers=2) for algo in (Mine, "dqn"))
    assert (mine.batch_size, mine.dueling, mine.optimizer.lr) == (16, False, 0.5) and usual.dueling
    assert mine.n_step == usual.n_step != 3
    assert "rule: your settings class" in explaining.table(make_plan(None, {"algo": Mine, "env": env}))


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize(
    "change", [{}, {"steps": 700}, {"steps": 10**7}, {"seconds": 9}, {"workers": 1}, {"workers": 64}], ids=str
)
def test_stored_config_with_a_change_is_what_a_new_run_would_get(store, name, change):
    first = {"workers": 8, "seed": 0, "steps": 500}
    expected = resolve(name, **first | ({"steps": None} if "seconds" in change else {}) | change)
    assert resolve(store(name, **first), **change).as_plain() == expected.as_plain()


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 10**6},
        {"episodes": 7},
        {"algo": "td3"},
        {"defaults": "plain"},
        {"env": "Pendulum-v1"},
        {"reward.scale": 2},
        {"envs_per_worker": 4},
    ],
    ids=str,
)
def test_general_defaults_follow_a_change_too(store, change):
    first = {"algo": "ppo", "env": "MountainCarContinuous-v0", "workers": 2, "seed": 0, "gamma": 0.9}
    expected = resolve(**first | ({} if "episodes" in change else {"steps": 500}) | change)
    assert resolve(store(**first, steps=500), **change).as_plain() == expected.as_plain()


@pytest.mark.parametrize("config", [None, "dqn-cartpole"])
@pytest.mark.parametrize(
    "change", [{"env": "Taxi-v4"}, {"defaults": "plain"}, {"optimizer.schedule": "linear"}], ids=str
)
def test_preset_that_was_named_stays_and_one_that_applied_by_itself_is_chosen_again(store, config, change):
    first = {"workers": 8, "seed": 0, "steps": 200} | ({} if config else {"env": "CartPole-v1"})
    assert resolve(store(config, **first), **change).as_plain() == resolve(config, **first | change).as_plain()


def test_another_algorithm_keeps_the_task_of_a_named_preset(store):
    path = store("dqn-cartpole", workers=2, seed=0)
    assert resolve(path, algo="ppo").as_plain() == resolve(algo="ppo", env="CartPole-v1", workers=2, seed=0).as_plain()


def test_another_algorithm_leaves_out_the_settings_that_it_lacks(store):
    with pytest.warns(UserWarning, match=r"exploration\.end is left out"):
        assert resolve(store(**POLE, gamma=0.5, exploration={"end": 0.2}).parent, algo="ppo").gamma == 0.5
    assert resolve(TESTS / "fixtures/released-ea70e35/preset", algo="ppo").gamma == 0.997


def test_second_config_is_refused(capsys):
    assert main(["config", "--config", "dqn-cartpole", "--config", "dqn-acrobot"]) == 2
    assert "only once" in capsys.readouterr().err


def test_users_new_lengths_replace_the_shares_of_a_stored_budget(store):
    lengths = {"learning_starts": 5000, "exploration.over": 50_000, "optimizer.schedule_steps": 90_000}
    assert (
        resolve(store(**POLE, episodes=50), **lengths).as_plain() == resolve(**POLE, episodes=50, **lengths).as_plain()
    )


def test_edit_of_one_limit_leaves_the_others(store):
    path = store(**POLE, steps=200)
    path.write_text(path.read_text().replace("\nepisodes: null", "\nepisodes: 60"))
    assert (resolve(path).steps, resolve(path).episodes) == (200, 60)


def test_only_one_environment_is_made_if_evaluation_has_to_borrow_it():
    assert resolve(algo="ppo", env="Taxi-v4", network={"lstm": 16}, eval={"own_env": False}).envs_per_worker == 1


def test_trial_of_the_second_release_gets_its_schedules_back_for_a_long_run():
    for name, lengths in (("preset", (30_000, 100_000)), ("adapted", (10_000, 10**6))):
        settings = resolve(TESTS / "fixtures/released-ea70e35" / name / "config.yaml", steps=10**6)
        assert (settings.exploration.over, settings.optimizer.schedule_steps) == lengths


def test_config_of_the_first_release_keeps_its_meaning_with_lines_deleted(tmp_path):
    text = (TESTS / "fixtures/released/joint-actions/config.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(re.sub(r"(?m)^(seed|workers|steps): .*\n", "", text))
    settings = resolve(tmp_path / "mine.yaml")
    assert (settings.joint_actions, settings.defaults) == (True, "plain")


def test_stored_atari_limit_in_frames_becomes_one_in_steps(tmp_path):
    settings = files.read(TESTS / "fixtures/released-ea70e35/preset/config.yaml")
    game = {"env_kwargs": {"max_episode_steps": 1200}, "atari": {"preprocess": True, "frame_skip": 3}}
    (tmp_path / "config.yaml").write_text(files.dump(layers.merge(settings, game)))
    assert config_file.read(tmp_path / "config.yaml").stored().values["env_kwargs"].value == {"max_episode_steps": 400}


def test_later_defaults_do_not_reach_a_stored_run(store, train, monkeypatch):
    path = train(**POLE, steps=300, target_score=None).path
    before = resolve(path / "config.yaml")
    monkeypatch.setattr(DQNSettings, "general_defaults", lambda self, continuous: {"gamma": 0.5, "n_step": 7})
    assert resolve(**POLE).gamma == 0.5 and resolve(path / "config.yaml") == before
    hogwild.resume(path, steps=400, quiet=True)
    assert last_state(path).about["settings"]["gamma"] == 0.99 and resolve(path / "config.yaml").n_step == 2


def test_edit_is_the_users_own_even_if_it_is_a_search_and_replace(store):
    path = store(**POLE, steps=500)
    path.write_text(path.read_text().replace(": 150\n", ": 77\n").replace("CartPole-v0", "Acrobot-v1"))
    plan = make_plan(path, {"steps": 10**6})
    assert (plan.settings.exploration.over, plan.settings.target_score) == (77, -100)
    assert "exploration.over" in plan.given


def test_deleted_line_is_chosen_again(store):
    path = store(**POLE)
    path.write_text(
        path.read_text()
        .replace("\nbatch_size: 128", "")
        .replace("\nnormalize_rewards: true", "")
        .replace("\nsimulator: auto", "")
    )
    assert resolve(path).as_plain() == resolve(**POLE).as_plain()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("format: 2", "format: 3", "has format 3.*Upgrade"), ('"crc"', '"c"', "section hogwild .* is damaged")],
)
def test_record_that_cannot_be_read_is_refused(store, old, new, message):
    path = store(**POLE)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(hogwild.InputError, match=message):
        resolve(path)


ARGUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["a:\xa0b", "1.000", "010"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
)


@given(st.dictionaries(st.text(), ARGUMENTS, max_size=4))
def test_whatever_a_run_writes_is_read_back_as_it_was(tmp_path_factory, arguments):
    settings = {"algo": "dqn", "env": "any", "env_kwargs": arguments}
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    path.write_bytes(config_file.Config(settings, {}).as_bytes())
    assert json.dumps(config_file.read(path).settings) == json.dumps(settings)


def test_large_config_is_read_back_and_its_edit_is_kept(train):
    table = [[row + 0.123456789, -row] for row in range(6000)]
    path = train(env=lambda table: task("discrete")(), env_kwargs={"table": table}, steps=10).path
    config = path / "config.yaml"
    assert config.stat().st_size > files.MOST_BYTES
    config.write_text(config.read_text().replace("  lr: 0.001\n", "  lr: 0.00123\n"))
    hogwild.resume(path, env=lambda table: task("discrete")(), steps=20, quiet=True)
    assert last_state(path).about["settings"]["optimizer"]["lr"] == 0.00123


def test_config_too_large_to_read_back_is_refused_before_the_run(train, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_STORED_BYTES", 20_000)
    with pytest.raises(hogwild.InputError, match="env_kwargs is too large"):
        train(env=lambda table: task("discrete")(), env_kwargs={"table": "x" * 20_000}, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_config_that_cannot_be_read_stops_a_resume(train):
    path = train(**POLE, steps=10).path
    with (path / "config.yaml").open("a") as config:
        config.write("#" * files.MOST_STORED_BYTES)
    with pytest.raises(hogwild.InputError, match="too large"):
        hogwild.resume(path, steps=20, quiet=True)


def test_offsets_are_in_the_checkpoint_and_not_in_the_config(train):
    path = train(env="released_envs:ReleasedDated-v0", steps=10).path
    assert last_state(path).about["observation_offsets"] and "offsets" not in (path / "config.yaml").read_text()


@pytest.mark.parametrize("algo", [{}, {"algo": "dqn"}], ids=["chosen", "named"])
@pytest.mark.parametrize("env", ["CartPole-v1", "CartPoel-v1"])
def test_all_mistakes_are_reported_at_once(algo, env):
    wrong = {
        "gamma": 2,
        "batchsize": 3,
        "optimizer": {"name": "adom"},
        "serial": True,
        "pin": True,
        "clock_profile": "x",
    }
    with pytest.raises(hogwild.InputError) as caught:
        resolve(env=env, **algo, **wrong)
    expected = ["gamma cannot be 2", "mean batch_size?", "mean adam?", "pin gives", "clock_profile has"]
    expected += ["mean CartPole-v1?"] * (env != "CartPole-v1")
    assert all(part in str(caught.value) for part in [f"{len(expected)} mistakes", *expected])


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        (
            "sac-pendulum",
            {"algo": "td3"},
            "The preset sac-pendulum is for another algorithm, and td3 has no temperature.initial",
        ),
        (None, {"env": "hogwild/SwappedPole-v0", "algo": "dyna-q", "workers": 8}, "swappedpole sets replay.capacity"),
    ],
)
def test_mistake_names_the_preset_that_it_comes_from(config, settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        resolve(config, **settings)


def test_rollouts_make_room_for_the_returns_that_the_user_asks_for():
    pole = {"algo": "n-step-q", "env": "CartPole-v0"}
    assert (resolve(**pole, n_step=12).rollout_steps, resolve(**pole, n_step=3).rollout_steps) == (12, 5)
    assert resolve("n-step-q-acrobot").rollout_steps == 2
    with pytest.warns(UserWarning, match="n_step has less than its full effect unless rollout_steps"):
        unused.warn([make_plan(None, pole | {"n_step": 12, "rollout_steps": 8})])


def test_hand_written_edition(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("edition: 2\n")
    assert resolve(path, **POLE) == resolve(**POLE, edition=2) == resolve(**POLE)
    path.write_text("edition: 1\n")
    for attempt in (functools.partial(resolve, path), functools.partial(resolve, edition=1)):
        with pytest.raises(hogwild.InputError, match="set defaults to plain"):
            attempt()


@pytest.mark.parametrize("how", ["init_from", "config"])
def test_new_arguments_are_evaluated_and_not_the_old_runs(train, how):
    first = train(env="toy_envs:Constant-v0", steps=5, eval={"episodes": 2, "env_kwargs": {"reward": 3}}).path
    start = {how: first if how == "init_from" else first / "config.yaml", "steps": 5}
    with warnings.catch_warnings(action="error"):
        assert train(**start).summary["eval_score"] == 3
    with pytest.warns(UserWarning, match="eval.env_kwargs is left out"):
        assert train(**start, env_kwargs={"reward": 7}).summary["eval_score"] == 7


def test_migration_has_a_value_for_every_setting_that_came_after_a_release():
    """Otherwise a change to that setting's default would change the runs which were stored without it."""
    for path in TESTS.glob("fixtures/released*/*/config.yaml"):
        settings = config_file.read(path).settings
        assert set(keys(algorithms.find(settings["algo"]).settings_class)) == layers.flat(settings).keys()


def test_migration_names_only_rules_and_studies_that_exist(tmp_path):
    known = {rule.source for rule in rules.AFTER_PROBING}
    path = shutil.copy(TESTS / "fixtures/released-ea70e35/adapted/config.yaml", tmp_path / "config.yaml")
    named = {entry["source"] for entry in config_file.read(path).record.values()}
    assert {"rule: budget", "rule: many workers"} <= {source for source in named if source.startswith("rule")} <= known
    assert set(migrate._SHIPPED_STUDIES.values()) <= presets.studies().keys()


def test_manual_lists_every_rule():
    page = (TESTS.parent / "docs/settings.md").read_text("utf-8")
    listed = [
        name
        for line in page.split("## What the run chooses")[1].split("\n\n")[2].splitlines()[3:]
        for name in line.split(" | ")[0][2:].split(", ")
    ]
    assert listed == [rule.name for rule in (*rules.BEFORE_PROBING, *rules.AFTER_PROBING)]
