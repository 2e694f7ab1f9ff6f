"""A setting that changes nothing is warned of. Real runs show that the declared conditions are true and complete."""

import contextlib
import copy
import warnings

import numpy as np
import pytest
from support import last_state

import hogwild
from hogwild.config import layers, presets
from hogwild.config.declarations import keys
from hogwild.config.settings import Section
from hogwild.runtime.launch.launcher import launch
from hogwild.runtime.plan import unused
from hogwild.runtime.plan.resolve import make_plan
from hogwild.studies import study_file

TABLE = {"algo": "dyna-q", "env": "FrozenLake-v1"}
POLE, DIAL = {"env": "toy_envs:Glide-v0"}, {"env": "toy_envs:DialGlide-v0"}
RUNS = [
    TABLE,
    {**TABLE, "planning": {"mode": "off"}},
    {**TABLE, "planning": {"mode": "inline", "model": "replay"}},
    {**POLE, "algo": "dyna-q"},
    {**POLE, "algo": "dyna-q", "planning": {"model": "ensemble", "order": "nearby"}},
    {**POLE, "algo": "dqn", "optimizer": {"name": "sgd", "schedule": "constant"}},
    {**POLE, "algo": "ppo", "network": {"shared": True}, "rollout_steps": 32, "normalize_advantages": False},
    {**POLE, "algo": "vtrace"},
    {**POLE, "algo": "sarsa"},
    {**DIAL, "algo": "sac", "temperature": {"tune": False}},
    {**DIAL, "algo": "ddpg"},
]
SHORT = {"steps": 400, "max_episode_steps": 20, "workers": 2, "seed": 0, "serial": True}
SHORT["eval"] = {"episodes": 2, "every_steps": 100}
# These act in making the plan, in a kind of run that they themselves bring about, or once a task is solved.
OF_THE_PLAN = """algo simulator wrappers defaults clock_profile update_rule update_rule_kwargs pin init_from
network.module planning.model_kwargs planning.order_kwargs stop_at_target standardize_each_column device probe_every
critic_hidden clip_observations"""


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(each.message) for each in caught)


def said(config=None, **settings):
    return warnings_of(lambda: unused.warn([make_plan(config, settings)]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({**POLE, "replay.alpha": 0.6}, "replay.alpha has no effect unless replay.prioritized is set."),
        ({**POLE, "replay": {"alpha": 0.7, "prioritized": True}}, ""),
        ({**POLE, "algo": "a3c", "critic_lr": 0.1, "network.shared": True}, "critic_lr has no effect"),
        ({**POLE, "algo": "a3c", "critic_lr": 0.1, "network.lstm": 8}, "critic_lr has no effect"),
        ({**TABLE, "n_step": 3, "batch_size": 8}, "batch_size and n_step have no effect unless the run learns a net"),
        ({**TABLE, "dueling": True, "target.tau": 1, "max_staleness": 0}, "dueling, max_staleness and target.tau have"),
        ({**TABLE, "learning_starts": 5, "max_return": 1, "optimizer.name": "adam"}, "max_return and optimizer.name"),
        ({**TABLE, "optimizer": {"name": "sgd", "lr": 0.5}, "dueling": False, "max_return": None}, ""),
    ],
)
def test_warning_names_the_setting_and_what_it_needs(settings, message):
    assert message in said(**settings) if message else not said(**settings)


def test_training_and_resuming_warn_of_what_was_given_that_time(train, tmp_path):
    with pytest.warns(UserWarning, match="replay.beta has no effect"):
        train(**POLE, steps=10, replay={"beta": 0.5}, out=tmp_path)
    assert not warnings_of(lambda: hogwild.resume(tmp_path, steps=20, quiet=True))
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("alpha: 0.6", "alpha: 0.7"))
    with pytest.warns(UserWarning, match="^replay.alpha has no effect"):
        hogwild.resume(tmp_path, steps=30, quiet=True)


@pytest.mark.parametrize("settings", [TABLE, {**POLE, "algo": "dqn"}, {**DIAL, "algo": "sac"}], ids=str)
def test_a_runs_own_config_is_repeated_without_a_warning(train, settings):
    assert not said(train(**settings, steps=10).path / "config.yaml")


def test_study_warns_only_of_what_no_condition_uses():
    def study(*modes):
        design = {"base": {**TABLE, "planning.ratio": 2}, "grid": {"planning.mode": list(modes)}}
        return warnings_of(study_file.load(design).plans)

    assert not study("off", "queue") and "planning.ratio has no effect" in study("off")


@pytest.mark.parametrize("name", presets.studies())
def test_shipped_study_has_no_such_setting(name):
    assert not warnings_of(study_file.load(name).plans)


def another(value):
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int) else value / 2 + 0.01 if isinstance(value, float) else None


@pytest.mark.parametrize("settings", RUNS, ids=str)
def test_what_a_run_never_reads_is_declared_and_what_is_declared_changes_nothing(settings, tmp_path, monkeypatch):
    given = layers.merge(SHORT, settings)
    plan, read = make_plan(None, given), set()
    declared, plain = unused.reasons(plan, keys(type(plan.settings))), plan.settings.as_plain()

    def noting(section, name):
        read.add((type(section), name))
        return object.__getattribute__(section, name)

    with monkeypatch.context() as tracing:
        tracing.setattr(Section, "__getattribute__", noting, raising=False)
        launch(copy.copy(plan), tmp_path / "first", True, 0.0)  # A copy works its blueprint out again.

    def was_read(key):
        *sections, name = key.split(".")
        owner = plan.settings
        for section in sections:
            owner = getattr(owner, section)
        return (type(owner), name) in read

    unread = {key for key in keys(type(plan.settings)) if not was_read(key)}
    assert sorted(unread - declared.keys() - set(OF_THE_PLAN.split())) == []

    given["normalize_observations"] = plain["normalize_observations"]  # Its default follows rescale_observations.
    for key in declared:
        if (value := another(layers.lookup(plain, key))) is not None:
            with contextlib.suppress(hogwild.InputError):
                make_plan(None, changed := layers.merge(given, {key: value}))
                given = changed
    launch(make_plan(None, given), tmp_path / "second", True, 0.0)
    first, second = (last_state(tmp_path / name).arrays for name in ("first", "second"))
    for name in plan.policy_names:
        np.testing.assert_array_equal(first[name], second[name])
