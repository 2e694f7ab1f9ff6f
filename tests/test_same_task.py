"""Workers and evaluation play the task that the user meant, or the run is refused."""

import dataclasses
import functools
import json
import pickle
import sys
import threading

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv, pendulum
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from support import episodes

import hogwild
from hogwild.cli import commands, parser
from hogwild.envs.making.factory import Simulator
from hogwild.envs.simulators import building
from hogwild.envs.wrappers import configured
from hogwild.runtime.plan.resolve import make_plan

pytestmark = pytest.mark.filterwarnings("ignore:This run has no target")
BRIEF = {"algo": "ppo", "workers": 1, "steps": 40, "eval": {"episodes": 2}, "target_score": None}


class Pays(gym.Env):
    """Every step pays the same, and no episode ends by itself."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(3)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), self.pay, False, False, {}


@pytest.fixture
def register(monkeypatch):
    def add(name, entry_point=None, **fields):
        monkeypatch.setitem(gym.registry, name, gym.envs.registration.EnvSpec(name, entry_point, **fields))
        return name

    return add


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Write a module of the user's, and return its name."""
    name = f"module_of_{tmp_path.name}"
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda source: (tmp_path / f"{name}.py").write_text(source) and name
    sys.modules.pop(name, None)


def plan_of(**settings):
    return make_plan(None, {"workers": 1} | settings)


def scores(result):
    """Those of training and of evaluation."""
    return {round(row["score"], 1) for row in episodes(result.path)} | {round(result.summary["eval_score"], 1)}


def test_eval_plays_another_id_as_registered_and_takes_changes(train, register, capsys):
    def played(*words):
        commands.evaluate(parser.parse(["eval", str(path), "--episodes", "1", *words]))
        return capsys.readouterr().out

    def mean(*words):
        return json.loads(played("--json", *words))["mean"]

    register("Own-v0", Pays, max_episode_steps=9)
    register("Other-v0", Pays, max_episode_steps=10, kwargs={"pay": 7})
    held_out = {"eval": {"episodes": 2, "env_kwargs": {"pay": 3}}, "target_score": 99}
    path = train(env="Own-v0", env_kwargs={"pay": 2}, max_episode_steps=4, **BRIEF | held_out).path
    assert mean() == mean("--env", "Own") == 3 * 4
    assert mean("--env", "Other-v0") == 7 * 10
    assert mean("--env", register("Plain-v0", Pays)) == 1 * 4
    assert mean("--set", "env_kwargs.pay=5") == 5 * 4
    assert mean("--env", "Other-v0", "--set", "max_episode_steps=2") == 7 * 2
    assert "target is 99" in played() and "target" not in played("--env", "Other-v0")
    with pytest.raises(hogwild.InputError, match="pay cannot be set for a saved policy"):
        mean("--set", "pay=5")
    path = train(env=Pays, env_kwargs={"pay": 2}, max_episode_steps=4, **BRIEF).path
    assert (mean("--env", "Own-v0"), mean("--env", "Other-v0")) == (2 * 4, 7 * 4)


class Remade(Pays, gym.utils.EzPickle):
    def __init__(self):
        Pays.__init__(self)
        gym.utils.EzPickle.__init__(self)
        self.table = {"bonus": np.zeros(1)}

    def step(self, action):
        observation, pay, *rest = super().step(action)
        return observation, pay + self.table["bonus"][0], *rest


class Native(Remade):
    def __init__(self):
        super().__init__()
        self.table["lock"] = threading.Lock()


class Holder(gym.Env):
    def __init__(self, inner):
        self.reset, self.step = inner.reset, inner.step
        self.observation_space, self.action_space = inner.observation_space, inner.action_space


@pytest.mark.parametrize("around", [lambda env: env, Holder, lambda env: SyncVectorEnv([lambda: env])])
def test_instance_that_is_made_anew_keeps_its_changes(train, around):
    env = Remade()
    env.pay, env.table["bonus"][0] = 2, 3
    assert scores(train(env=around(env), max_episode_steps=4, **BRIEF)) == {(2 + 3) * 4}


def test_instance_whose_change_cannot_be_copied_is_refused():
    env = Native()
    assert plan_of(env=env).make_env().step
    env.table["bonus"][0] = 3
    with pytest.raises(hogwild.InputError, match=r"plays differently.*Pass a function"):
        plan_of(env=env)


def test_mujoco_instance_keeps_its_edited_model():
    pytest.importorskip("mujoco")
    env = gym.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[:] = env.unwrapped.model.actuator_gear[:] = 0
    copy = plan_of(env=env).make_env()
    copy.reset(seed=0)
    assert not any(copy.step(np.float32([3]))[2] for _ in range(100))  # The stock pole falls within 5.


def test_workers_follow_a_script_that_changes_a_registration_and_gymnasium(train, monkeypatch):
    usual = PendulumEnv.step

    @functools.wraps(usual)
    def step(self, action):
        observation, reward, *rest = usual(self, 0 * action)
        return observation, reward + 1, *rest

    monkeypatch.setattr(gym.spec("Pendulum-v1"), "max_episode_steps", 3)
    monkeypatch.setattr(PendulumEnv, "step", step)
    for name in ("DEFAULT_X", "DEFAULT_Y"):
        monkeypatch.setattr(pendulum, name, 1e-6)  # It starts upright, which costs nothing.
    assert scores(train(env=lambda: Holder(gym.make("Pendulum-v1")), serial=False, **BRIEF)) == {3}


def test_workers_import_the_named_module_and_use_no_twin(train, module):
    # The change is outside the environment's own module, so only importing this one can make it.
    name = module(
        "import sys\nfrom gymnasium.envs.classic_control import utils\n"
        "if 'conftest' not in sys.modules: utils.maybe_parse_reset_bounds = lambda *given: (1.0, 1.0)"
    )
    assert scores(train(env=f"{name}:CartPole-v1", serial=False, **BRIEF)) == {1}  # The pole starts fallen.
    assert plan_of(env=f"{name}:CartPole-v1", simulator="compiled").make_env.simulator is Simulator.COMPILED


def test_constants_of_the_users_module_travel_but_its_own_state_does_not(module):
    source = """
import enum, gymnasium as gym
LEVEL, OPENED = 0, 0
RATE = 1
CONFIG = {"size": 1}
CONNECTED = False
class Kind(enum.IntEnum):
    ONE = 1
class Task(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    cost = 1
    def __init__(self):
        global CONNECTED
        CONNECTED = True
"""
    own = __import__(module(source))
    own.RATE, own.CONFIG["size"], own.Task.cost = 2, 3, 4
    sent = cloudpickle.dumps(plan_of(env=own.Task).make_env.patches)
    del sys.modules[own.__name__]
    pickle.loads(sent).apply()
    fresh = sys.modules[own.__name__]
    assert (fresh.RATE, fresh.CONFIG, fresh.Task.cost, fresh.CONNECTED) == (2, {"size": 3}, 4, False)


def test_no_other_simulator_takes_the_place_of_a_changed_environment(monkeypatch):
    def chosen(**settings):
        return plan_of(env="CartPole-v1", envs_per_worker=8, **settings).make_env.simulator

    assert (chosen(), chosen(simulator="gymnasium")) == (Simulator.COMPILED, Simulator.VECTOR)
    with monkeypatch.context() as patch:
        patch.setattr(gym.spec("CartPole-v1"), "entry_point", lambda: CartPoleEnv())
        assert chosen() is Simulator.LOOP
    monkeypatch.setattr(CartPoleEnv, "step", Pays.step)
    assert chosen() is Simulator.LOOP
    with pytest.raises(hogwild.InputError, match=r"CartPoleEnv\.step has been changed"):
        chosen(simulator="compiled")


def test_fork_server_loads_no_environment_that_imports_jax():
    make_env = dataclasses.replace(plan_of(env="Blackjack-v1").make_env, simulator=Simulator.LOOP)
    assert building.modules(make_env) == ["gymnasium.envs.toy_text.blackjack"]
    for name in ("tabular/Blackjack-v0", "phys2d/CartPole-v1"):
        assert not building.modules(dataclasses.replace(make_env, source=gym.spec(name)))


class LateMask(Pays):
    """From its step `first` on it forbids action 2."""

    def __init__(self, first=3):
        self.first, self.pay = first, 1

    def step(self, action):
        assert self.steps < self.first or action != 2
        *result, _ = super().step(action)
        return *result, {"action_mask": np.int8([1, 1, 0])} if self.steps >= self.first else {}


class ThreeMasks(Pays):
    """Each way forbids another action. Only steps give an info."""

    observation_space, action_space = Dict(action_mask=MultiBinary(4)), Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return {"action_mask": np.int8([0, 1, 1, 1])}, {}

    def action_masks(self):
        return [True, False, True, True]

    def step(self, action):
        assert action == 3 or (action, self.steps) == (2, 0)
        self.steps += 1
        ended = self.steps == 3 + self.pay  # Rows with another pay end at other times.
        return {"action_mask": np.int8([0, 1, 1, 1])}, 1, ended, False, {"action_mask": np.int8([1, 1, 0, 1])}


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("kind", [LateMask, ThreeMasks])
def test_masks_from_steps_alone_and_in_several_ways_are_all_obeyed(train, kind, mode):
    def row(number=0):
        return gym.wrappers.TimeLimit(kind(1 + number), 8)

    def rows(num_envs):
        return SyncVectorEnv([functools.partial(row, number) for number in range(num_envs)], autoreset_mode=mode)

    result = train(env=rows if mode else row, envs_per_worker=2, **BRIEF | {"steps": 100})
    assert result.summary["status"] == "finished" and not result.summary["restarts"]
    if kind is ThreeMasks:
        seen = {"action_mask": np.int8([[0, 1, 1, 1]] * 20)}
        assert set(hogwild.load(result.path).predict(seen, action_masks=[[1, 0, 0, 1]] * 20)[0]) == {3}


@pytest.mark.parametrize("env", [lambda: LateMask(250), lambda: SyncVectorEnv([lambda: LateMask(250)] * 2)])
def test_mask_that_comes_too_late_stops_the_run_and_names_the_setting(train, env):
    with pytest.raises(hogwild.TrainingError, match="action_masks set to true"):
        train(env=env, **BRIEF | {"steps": 600})


class MaskInLaterEpisodes(Pays):
    taken = 0

    def step(self, action):
        self.taken += 1
        return *super().step(action)[:4], {"action_mask": np.int8([1, 1, 0])} if self.taken > 5000 else {}


def test_so_does_one_that_first_comes_after_a_resume(train):
    path = train(env=MaskInLaterEpisodes, **BRIEF | {"steps": 20}, max_episode_steps=5).path
    with pytest.raises(hogwild.TrainingError, match="action_masks"):
        hogwild.resume(path, env=MaskInLaterEpisodes, steps=12_000, quiet=True)


def test_vector_entry_point_without_the_masks_is_not_used(register):
    name = register("Late-v0", LateMask, vector_entry_point=lambda num_envs: SyncVectorEnv([Pays] * num_envs))
    with pytest.warns(UserWarning, match="gives no action masks as a vector environment"):
        assert plan_of(env=name, envs_per_worker=2).make_env.simulator is Simulator.LOOP


def truncated_at(plan, most=40):
    """The steps after which training and evaluation truncate an episode. None is later than `most`."""
    found = set()
    for env in (
        building.for_training(plan.make_env, plan.settings.envs_per_worker),
        building.for_scoring(plan.for_evaluation()),
    ):
        env.reset(range(len(env)))
        steps = next((n for n in range(1, most) if env.step()[1] and env.transitions.truncated[0]), None)
        found.add(steps)
        env.close()
    return found


def limited(limit=5):
    return gym.wrappers.TimeLimit(Pays(), limit)


@pytest.mark.parametrize(
    "env",
    [
        lambda num_envs: AsyncVectorEnv([limited] * num_envs, context="fork"),
        lambda num_envs: SyncVectorEnv([limited] * num_envs),
        lambda num_envs: gym.make_vec("CartPole-v1", num_envs, max_episode_steps=2),
        {"entry_point": limited},
        {"entry_point": lambda max_episode_steps: limited(max_episode_steps), "kwargs": {"max_episode_steps": 5}},
    ],
)
def test_longer_limit_replaces_the_environments_own(register, env):
    env = register("Short-v0", **env) if isinstance(env, dict) else env
    assert truncated_at(plan_of(env=env, max_episode_steps=7)) == {7}


@pytest.mark.parametrize("single", [Pays, None])
def test_minus_one_is_no_limit_for_a_vector_entry_point(register, single):
    def rows(num_envs, max_episode_steps):
        return SyncVectorEnv([lambda: limited(max_episode_steps)] * num_envs)

    name = register("Rows-v0", single, vector_entry_point=rows, max_episode_steps=5)
    plan = plan_of(env=name, envs_per_worker=2, env_kwargs={"max_episode_steps": -1})
    assert plan.make_env.simulator is Simulator.VECTOR and truncated_at(plan) == {None}
    assert not building.for_scoring(plan.for_evaluation()).limited  # Or evaluation would never end.


@pytest.mark.parametrize("env", [lambda: limited(30), lambda: SyncVectorEnv([lambda: limited(30)] * 2)])
def test_evaluation_does_not_cut_an_episode_that_has_a_limit_of_its_own(train, env):
    result = train(env=env, **BRIEF | {"eval": {"episodes": 2, "max_episode_steps": 10}})
    assert (result.summary["eval_score"], result.summary["evaluation"]["cut_off"]) == (30, 0)


@pytest.mark.parametrize(("settings", "steps"), [({}, 24 // 4), ({"env_kwargs": {"max_episode_steps": 9}}, 9)])
def test_atari_keeps_a_registered_limit_and_counts_a_given_one_in_steps(register, settings, steps):
    pytest.importorskip("ale_py")
    name = register("Brief-v0", "ale_py.env:AtariEnv", kwargs={"game": "pong", "frameskip": 1}, max_episode_steps=24)
    assert truncated_at(plan_of(env=name, envs_per_worker=1, **settings)) == {steps}


@pytest.mark.parametrize("kind", [SyncVectorEnv, functools.partial(AsyncVectorEnv, context="fork")])
def test_clip_action_hides_no_bounds_in_rows(kind):
    plan = plan_of(env=lambda: kind([lambda: gym.wrappers.ClipAction(PendulumEnv())]))
    assert plan.action_space == Box(-2, 2, (1,))


def test_run_whose_rows_hid_their_bounds_resumes_without_them(train, monkeypatch):
    def rows():
        return SyncVectorEnv([lambda: gym.wrappers.ClipAction(gym.make("Pendulum-v1", max_episode_steps=5))])

    with monkeypatch.context() as patch:
        patch.setattr(configured, "_restore_in_rows", lambda *given: None)
        path = train(env=rows, **BRIEF).path
    assert hogwild.resume(path, env=rows, steps=80, quiet=True).summary["env_steps"] == 80


class Chores(gym.Env):
    """Like FrankaKitchen, it pays once for a goal, which `compute_reward` notes."""

    observation_space = Dict(achieved_goal=Box(0, 99, (1,)), desired_goal=Box(0, 99, (1,)))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place, self.paid = 0, set()
        return self.show(), {}

    def show(self):
        return {"achieved_goal": np.float32([self.place]), "desired_goal": np.float32([50])}

    def step(self, action):
        self.place += 1
        return self.show(), self.compute_reward(*self.show().values(), {}), False, False, {}

    def compute_reward(self, achieved, desired, info):
        before = len(self.paid)
        self.paid |= {*achieved} & {*desired}
        return len(self.paid) - before


class Tolls(Chores):
    def compute_reward(self, achieved, desired, info):
        return float(achieved[0] == desired[0]) - self.place


@pytest.mark.parametrize("env", [Chores, Tolls])
def test_hindsight_stays_off_where_the_reward_has_a_state(env):
    with pytest.warns(UserWarning, match="rewards that the task cannot give"):
        assert plan_of(env=env).settings.replay.hindsight == 0
