"""Compiled environments: the twins against Gymnasium's own, a user's against the plain loop, and the cache."""

import copy
import pickle
import textwrap

import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.utils.env_checker import check_env
from scipy import stats
from support import ENVIRON, python

import hogwild
from hogwild import InputError
from hogwild.config.settings import Settings
from hogwild.envs.compiled import catalog, draws
from hogwild.envs.making import factory
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.runtime.plan.resolve import make_plan

# Each twin's arguments, and a box of states that reaches its walls, its speed limits and its goal.
CAR = [-1.2, -0.07], [0.6, 0.07]
TWINS = [
    ("CartPole-v0", {}, [-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    ("CartPole-v1", {"sutton_barto_reward": True}, [-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    ("Pendulum-v1", {}, [-20, -8], [20, 8]),
    ("Pendulum-v1", {"g": 3.7}, [-20, -8], [20, 8]),
    ("Acrobot-v1", {}, [-3.14, -3.14, -12, -20], [3.14, 3.14, 12, 20]),
    ("MountainCar-v0", {}, *CAR),
    ("MountainCar-v0", {"goal_velocity": 0.03}, *CAR),
    ("MountainCarContinuous-v0", {}, *CAR),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.03}, *CAR),
]
IDS = sorted({name for name, *_ in TWINS})
pytestmark = pytest.mark.filterwarnings("ignore:.*CartPole-v0 is out of date")


def maker(env, **values):
    name, source = (env, factory.find(env)) if isinstance(env, str) else ("mine", env)
    defaults = Settings.model_construct(env=name)
    nested = {key: getattr(defaults, key).model_copy(update=values.pop(key)) for key in {"network"} & set(values)}
    return factory.EnvFactory(source, defaults.model_copy(update=values | nested))


@pytest.mark.parametrize(("name", "kwargs", "low", "high"), TWINS)
def test_twin_steps_as_gymnasiums_does_from_the_same_state(name, kwargs, low, high):
    random, theirs = np.random.default_rng(0), gym.make(name, **kwargs).unwrapped
    ours = catalog.make(maker(name, env_kwargs=kwargs), 300)
    ours.reset(range(300))
    ours.states[:] = states = random.uniform(low, high, ours.states.shape)
    step, space = ours.transitions, theirs.action_space
    discrete = isinstance(space, Discrete)
    step.action[:] = random.integers(space.n, size=300) if discrete else random.uniform(-3, 3, (300, 1))
    ours.step()
    for row, state in enumerate(states):
        theirs.reset()
        theirs.state = state.copy()
        observation, reward, terminated, _, _ = theirs.step(step.action[row].astype(space.dtype))
        np.testing.assert_allclose(step.next_observation[row], observation, rtol=3e-7, atol=3e-8)
        np.testing.assert_allclose(ours.states[row], theirs.state, rtol=3e-7, atol=3e-8)
        assert (step.reward[row], step.terminated[row]) == (pytest.approx(reward, rel=1e-6), terminated)
    assert name == "Pendulum-v1" or 0 < step.terminated.sum() < 300


@pytest.mark.parametrize("name", IDS)
def test_twin_has_gymnasiums_spaces_starts_and_time_limit(name):
    theirs, ours = gym.make(name), catalog.make(maker(name), 1)
    alone = catalog._twin_class(catalog.TWINS[name])()
    assert (alone.observation_space, alone.action_space) == (theirs.observation_space, theirs.action_space)
    our_starts, their_starts = [], []
    for seed in range(1500):
        ours.restart([0]) if seed % 2 else ours.reset([seed])
        theirs.reset(seed=seed)
        our_starts.append(ours.states[0].copy())
        their_starts.append(theirs.unwrapped.state)
    for one, other in zip(np.transpose(our_starts), np.transpose(their_starts), strict=True):
        assert stats.ks_2samp(one, other).pvalue > 1e-3
        assert [one.min(), one.max()] == pytest.approx([other.min(), other.max()], abs=0.01 * float(np.ptp(other)))
    limit, truncations = theirs.spec.max_episode_steps, []
    for _ in range(limit):
        ours.states[0] = our_starts[0]
        ours.step()
        truncations.append(ours.transitions.truncated[0])
    assert truncations == [False] * (limit - 1) + [True] and ours.limited


def drift(random, scale):
    return scale * draws.normal(random)


class Walk(hogwild.CompiledEnv):
    """Its state is a position, and the number of its episodes."""

    def __init__(self, seen=None, taken=None, noise=0.5):
        super().__init__(seen or Box(-9, 30, (1,)), taken or Discrete(3, start=-1), 2, [noise])

    @staticmethod
    def reset_state(state, parameters, random):
        state[0] = draws.uniform(random, -1, 1)
        state[1] += 1

    @staticmethod
    def step_state(state, action, parameters, random):
        state[0] += action + drift(random, parameters[0])
        return action, abs(state[0]) > 2


class Painter(Walk):
    """It shows an image with its channels first, and its reward spells out its action. It allocates."""

    def __init__(self, sizes=(3, 4)):
        super().__init__(Box(0, 255, (2, 5, 6), np.uint8), MultiDiscrete(sizes, start=[-1, 2]))

    @staticmethod
    def step_state(state, action, parameters, random):
        state[0] = draws.integer(random, 5)
        return (action * np.array([1000, 1])).sum(), state[0] == 0

    @staticmethod
    def observe(state, parameters, out):
        out[1, int(state[0]) % 5, 3] = 200


@numba.njit("int64(int64)")
def whole(number):
    return number


class Dial(Walk):
    """It shows a Discrete that starts at 10, and takes a Box."""

    def __init__(self):
        super().__init__(Discrete(4, start=10), Box(-2, 2, (2, 1)))

    @staticmethod
    def step_state(state, action, parameters, random):
        state[0] = action[0]
        return action[1], False

    @staticmethod
    def observe(state, parameters, out):
        out[0] = 10 + 2 * whole(abs(state[0]))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Walk, {"env_kwargs": {"noise": 0.9}, "rescale_observations": True}),
        (Painter, {}),
        (Painter, {"network": {"convolutions": "minatar"}, "env_kwargs": {"sizes": (90, 90)}}),
        (Dial, {}),
        (Dial, {"rescale_observations": True}),
    ],
)
def test_kernel_gives_the_transitions_of_the_plain_loop(kind, settings):
    make_env, random = maker(kind, max_episode_steps=4, **settings), np.random.default_rng(0)
    assert catalog.why_not(make_env) is None and not catalog.has_reference(make_env)
    envs = ours, loop = catalog.make(make_env, 4), GymnasiumLoop(make_env, 4, make_env.settings)
    action, truncations = ours.transitions.action, 0
    for env in envs:
        env.reset([5, 2**70, 0])  # The last row is not live.
    for _ in range(60):
        choices = np.prod(ours.action_parts) if action.ndim == 1 else 90
        action[:] = random.integers(choices, size=action.shape) if ours.action_parts else random.uniform(-2, 2, (4, 2))
        loop.transitions.action[:] = action
        counts = [env.step() for env in envs]
        assert counts[0] == counts[1] and counts[0][0] == 3
        for one, other in zip(ours.transitions, loop.transitions, strict=True):
            np.testing.assert_array_equal(one[:3], other[:3])
        truncations += ours.transitions.truncated.sum()
        for env in envs:
            env.restart(env.ended(counts[0][1]))
    assert truncations > 3 and not ours.states[3].any()


def test_functions_get_the_spaces_own_actions_and_a_cleared_observation():
    painter, dial, walk = Painter(), Dial(), Walk(noise=0)
    for env in (painter, dial, walk):
        env.reset(seed=0)
    for _ in range(10):
        picture, reward, *_ = painter.step([-1, 5])
        assert (reward, picture.sum(), picture[1, int(painter.state[0]), 3]) == (-995, 200, 200)
    assert dial.step([[1.9], [0.25]]) == (12, 0.25, False, False, {})
    walk.state = [1.5, 7]
    observation, *outcome = walk.step(1)
    assert (observation.tolist(), outcome) == ([2.5], [1, True, False, {}])
    walk.reset()
    assert walk.state[1] == 8
    for env, action in [(walk, 2), (walk, 0.5), (painter, [2, 2]), (dial, [1])]:
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    with pytest.raises(ValueError, match="outside the environment's observation space"):
        dial.step([2, 0])


@pytest.mark.parametrize("kind", [Walk, Painter])
def test_it_is_an_ordinary_gymnasium_environment(kind):
    env = kind()
    check_env(env, skip_render_check=True)
    env.reset(seed=3)
    action = env.action_space.sample()
    copies = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    futures = [[(each.step(action)[0].tolist(), each.reset()[0].tolist()) for _ in range(5)] for each in copies]
    assert futures[0] == futures[1] == futures[2]


def test_draws_have_their_distributions_and_unseeded_copies_differ():
    walk, painter, normals, integers = Walk(noise=1), Painter(), [], []
    for env in (walk, painter):
        env.reset(seed=0)
    for _ in range(2000):
        walk.state[0] = 0
        normals.append(walk.step(0)[0][0])
        painter.step([0, 2])
        integers.append(int(painter.state[0]))
    assert stats.kstest(normals, "norm").pvalue > 0.01
    assert len(np.bincount(integers)) == 5 and stats.chisquare(np.bincount(integers)).pvalue > 0.01
    assert Walk().reset()[0][0] != Walk().reset()[0][0]


def test_function_called_from_python_does_what_its_compiled_copy_does():
    env, state, random = Walk(), np.zeros(2), draws.seeded(4)
    env.reset(seed=4)
    Walk.reset_state(state, env.parameters, random)
    assert env.step(1)[1:3] == Walk.step_state(state, 1, env.parameters, random)
    np.testing.assert_allclose(env.state, state)


class Logged(Walk):
    def step(self, action):
        return super().step(action)


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [
        ("FrozenLake-v1", {}, "no compiled twin"),
        (lambda: gym.make("CartPole-v1"), {}, "no compiled twin"),
        (EnvSpec("CartPole-v1", "gymnasium.envs.classic_control.acrobot:AcrobotEnv"), {}, "no compiled twin"),
        ("CartPole-v1", {"env_kwargs": {"render_mode": "rgb_array"}}, "does not take render_mode"),
        ("Pendulum-v1", {"env_kwargs": {"g": "moon"}}, "moon"),
        ("CartPole-v1", {"wrappers": [{"gymnasium.wrappers:TimeAwareObservation": {}}]}, "wrappers"),
        ("CartPole-v1", {"frame_stack": 2}, "stack"),
        (Walk, {"action_masks": True}, "masks"),
        (lambda: gym.wrappers.ClipReward(Walk(), 0, 1), {}, "inside ClipReward"),
        (Logged, {}, "overrides step"),
    ],
)
def test_what_a_kernel_cannot_run_exactly_has_a_reason(env, settings, reason):
    assert reason in catalog.why_not(maker(env, **settings))


@pytest.mark.parametrize(
    ("env", "settings", "limit"),
    [
        ("Pendulum-v1", {"max_episode_steps": 7}, 7),
        ("Pendulum-v1", {"max_episode_steps": 7, "env_kwargs": {"max_episode_steps": 9}}, 9),
        ("Pendulum-v1", {"env_kwargs": {"max_episode_steps": -1}}, None),
        (lambda: gym.make("hogwild/DynaMaze-v0", max_episode_steps=5), {"max_episode_steps": 7}, 7),
        ("hogwild/DynaMaze-v0", {}, None),
    ],
)
def test_time_limit_is_the_one_that_gymnasium_would_apply(env, settings, limit):
    make_env = maker(env, **settings)
    assert catalog.why_not(make_env) is None
    for made in (catalog.make(make_env, 1), GymnasiumLoop(make_env, 1, make_env.settings)):
        made.reset([0])
        assert next((count for count in range(1, 250) if made.step()[1]), None) == limit


def poke(values, index):
    values[index] = 1.0


def test_index_outside_the_state_raises_and_spares_the_next_row():
    class Overrun(Walk):
        @staticmethod
        def step_state(state, action, parameters, random):
            poke(state, 2)
            return 0.0, False

    env = catalog.make(maker(Overrun), 2)
    env.reset([0, 1])
    before = env.states.copy()
    with pytest.raises(InputError, match=r"Overrun\.step_state or observe failed: index is out of bounds"):
        env.step()
    assert (env.states == before).all()


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("reset_state", lambda state, parameters, random: state.size_of, r"(?s)compile Bad.reset_state.*size_of.*line"),
        ("reset_state", lambda self, state, parameters, random: None, r"Bad.reset_state must be a static method"),
        ("reset_state", lambda state, parameters, random: np.random.random(), "no seed reaches"),
        ("step_state", lambda state, action, parameters, random: (True, 1.0), "must return a number and a bool"),
        ("reset_state", lambda state, parameters, random: (state := np.ones(2)), r"Write state\[:\] ="),  # noqa: F841
        ("observe", lambda state, parameters, out: 3, "Bad.observe must write the observation into `out`"),
    ],
)
def test_function_that_cannot_work_is_refused_by_the_plan(name, function, message):
    bad = type("Bad", (Walk,), {name: staticmethod(function)})
    with pytest.raises(InputError, match=message):
        make_plan(None, {"env": bad})


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"seen": Dict(a=Discrete(2))}, "must show a Box or a Discrete"),
        ({"taken": Dict(a=Discrete(2))}, "must take a Box"),
        ({"seen": Box(0, 1, (3,))}, "must define observe"),
        ({"noise": None}, "flat sequence of numbers"),
    ],
)
def test_declaration_that_cannot_work_is_refused(kwargs, message):
    with pytest.raises(InputError, match=message):
        Walk(**kwargs)


SCRIPT = """
    import sys, gymnasium as gym, hogwild, prices

    class Shop(hogwild.CompiledEnv):
        def __init__(self):
            super().__init__(gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2), 1)

        @staticmethod
        def reset_state(state, parameters, random):
            pass

        @staticmethod
        def step_state(state, action, parameters, random):
            return prices.price(), True

    def make_shop():
        shop = Shop()
        shop.reset()
        assert "numba.np.arraymath" not in sys.modules  # Not in a worker either, to which the class has travelled.
        return shop

    shop = Shop()
    shop.reset()
    print(shop.step(0)[1], "numba.np.arraymath" in sys.modules)
    if sys.argv[1:]:
        print(hogwild.train(env=make_shop, algo="a3c", workers=2, steps=200, quiet=True).summary["eval_score"])
"""


def test_scripts_environment_is_compiled_once_and_again_after_an_edit_elsewhere(tmp_path):
    (tmp_path / "shop.py").write_text(textwrap.dedent(SCRIPT))

    def run(price, *arguments):
        (tmp_path / "prices.py").write_text(f"PRICE = {price}\ndef price():\n    return PRICE\n")
        result = python("-B", "shop.py", *arguments, cwd=tmp_path, env=ENVIRON)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    assert (run(3.0)[0], run(4.0)[0]) == ("3.0", "4.0")
    assert run(4.0, "train") == ["4.0", "False", "4.0"]
