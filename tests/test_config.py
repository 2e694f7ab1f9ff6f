import pytest

from hogwild import InputError
from hogwild.config import files, layers, presets
from hogwild.envs.making import factory, suites
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.resolve import make_plan


def resolve(config=None, **overrides):
    return make_plan(config, {"seed": 0, **overrides}).settings


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "my é.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "my é.yaml"

    return write


def test_later_sources_win_key_by_key(file):
    tuned = files.read(presets.paths()["dqn-lunarlander"])
    settings = resolve(file("optimizer: {lr: 0.5, clip_norm: 3}\nbatch_size: 7"), **{"optimizer.lr": 0.25})
    assert (settings.optimizer.lr, settings.optimizer.clip_norm, settings.batch_size) == (0.25, 3, 7)
    assert (settings.exploration.over, settings.optimizer.eps) == (tuned["exploration"]["over"], 1e-8)


def test_any_limit_replaces_the_limits_below_it(file):
    def budget(settings):
        return settings.steps, settings.episodes, settings.seconds

    assert budget(resolve(env="FrozenLake-v1")) == (1_000_000, None, None)
    assert budget(resolve(seconds=5)) == (None, None, 5)
    assert budget(resolve(episodes=None, seconds=None)) == (1_000_000, None, None)
    assert budget(resolve(steps=None)) == (None, None, None)
    assert budget(resolve(file("episodes: 9"))) == (None, 9, None)
    assert budget(resolve(file("episodes: 9"), steps=4, seconds=5)) == (4, None, 5)


def test_defaults_come_from_the_environment_and_the_machine():
    settings = resolve()
    assert (settings.algo, settings.env, settings.backend) == ("dqn", "LunarLander-v3", "compiled")
    assert (settings.target_score, settings.workers) == (200, machine.usable_cores())
    assert resolve(target_score="none").target_score is None
    assert resolve(env="CartPole").env == "CartPole-v1"
    assert resolve(seed=None).seed != resolve(seed=None).seed


@pytest.mark.parametrize("name", presets.paths())
def test_preset_resolves_to_what_it_says(name):
    own = files.read(presets.paths()[name])
    module, _, env_id = own["env"].rpartition(":")
    if module or "mujoco extra" in presets.description(presets.paths()[name]):
        pytest.importorskip(module or "mujoco")
    tuned = presets.tuned(own["algo"], env_id, suites.suite(factory.find(own["env"])), "nature" in str(own))
    assert tuned or name.endswith("-long"), "every environment with a preset has one that applies by itself"

    assert tuned.keys() <= presets.load(name).keys(), "the tuned preset would show through this one"
    workers = 1 if own["env"].endswith("Pole-v0") else 64  # A buffer that forgets so soon cannot be shared out.
    assert resolve(name, workers=workers, seconds=1).env == own["env"]


def test_classic_preset_is_the_classic_recipe():
    settings = resolve("dqn-cartpole-classic")
    assert (settings.optimizer.name, settings.optimizer.momentum, settings.loss) == ("sgd", 0.5, "squared")
    assert settings.target.tau < 1 and (settings.target.every, settings.target.unit) == (1, "updates")
    assert (settings.double, settings.dueling, settings.n_step) == (False, False, 1)


@pytest.mark.parametrize(
    "content",
    [
        "steps: 1e6\noptimizer:\n  lr: 1e-4  # small\n",
        "steps: 1_000_000\r\noptimizer.lr: '0.0001'\r\n".encode("utf-8-sig"),
        '{"steps": 1000000, "optimizer": {"lr": 1E-4}}'.encode("utf-16"),
        '{\n\t"steps": "1e6",\n\t"optimizer": {\n\t\t"lr": "1e-4"\n\t}\n}'.encode("utf-8-sig"),
        "Steps: '1_000_000'\nALGO: DQN\nOptimizer: {LR: 1.0e-4, Name: Adam, Clip-Norm: 'None'}\nmax-staleness: null",
    ],
)
def test_files_as_people_save_them(file, content):
    assert resolve(file(content)) == resolve(steps=1_000_000, optimizer={"lr": 0.0001})


def test_spelling_is_free_except_in_the_environments_own_arguments(file):
    text = "algo: Dyna_Q\nenv: FrozenLake-v1\nEnv-Kwargs: {map_name: 8x8}\nplanning: {Queue: {overflow: DROP_NEWEST}}"
    assert resolve(file(text)).planning.queue.overflow == "drop-newest"
    assert layers.merge({"Env-Kwargs.My-Size": 1}) == {"env_kwargs": {"My-Size": 1}}


def test_leading_zeros_do_not_make_a_number_octal(file):
    assert [resolve(file(f"steps: {text}")).steps for text in ("008", "010", "0x10")] == [8, 10, 16]


def test_text_that_looks_like_something_else_survives_the_config_file():
    values = {"a": "none", "b": "1e3", "c": 1e-05, "d": None}
    assert files.parse(files.dump(values), "test") == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gamma: 0.9\ngamma: 0.8", "line 2: gamma is set twice"),
        ("optimizer:\n\tlr: 1", "line 2: it has a tab"),
        ("optimizer: {lr: 0,001}", "line 1: 001 follows a comma"),
        ("optimizer: {lr: 1}\nOptimizer.LR: 2", "optimizer.lr is set twice"),
        ('{"gamma": 1,\n\t"gamma": 0}', "line 2: gamma is set twice"),
        pytest.param("#" * 100_001, "over 100,000 bytes", id="large"),
        pytest.param("a: " + "[" * 5000, "nested too deeply", id="deep"),
        ("env_kwargs: &a {b: *a}", "aliases"),
        pytest.param(
            "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)),
            "aliases",
            id="laughs",
        ),
        ("- 1", "key: value"),
        ("gamma: 0,9", "gamma cannot be '0,9'"),
        (b"\xff\x00\xfe", "UTF-8"),
        ("env: !!python/object/apply:os.getcwd []", "line 1"),
    ],
)
def test_bad_file_gets_its_key_or_line(file, content, message):
    with pytest.raises(InputError, match=message):
        resolve(file(content))


def test_setting_of_another_algorithm_says_whose_it_is():
    with pytest.raises(InputError, match=r"planning\.ratio\. It belongs to --algo dyna-q"):
        resolve(planning={"ratio": 4})


def test_evaluation_may_not_change_the_spaces():
    with pytest.raises(InputError, match="changes the observation_space"):
        resolve(env="FrozenLake-v1", eval={"env_kwargs": {"map_name": "8x8"}})


def test_unusable_environments_are_refused_with_the_reason():
    import gymnasium as gym
    import toy_envs

    def endless():
        env = toy_envs.Constant()
        env.observation_space = gym.spaces.Sequence(gym.spaces.Discrete(2))
        return env

    one = toy_envs.Constant()
    with pytest.raises(InputError, match="same environment each time"):
        resolve(env=lambda: one, envs_per_worker=2)
    for env, message in [(5, "function"), (list, "not a gymnasium.Env"), (endless, "no fixed size")]:
        with pytest.raises(InputError, match=message):
            resolve(env=env)


@pytest.mark.parametrize(
    ("limits", "cores"),
    [
        ({"cpu.max": "max 100000"}, 16),
        ({"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_usable_cores_respect_the_mask_and_the_quota(tmp_path, monkeypatch, limits, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(16)), raising=False)
    for name, text in {"self": "0::/a/b\n", **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.usable_cores(tmp_path, tmp_path / "self") == cores
