"""Scale takes care of itself. The oracles are NumPy's statistics, value iteration, and tasks with a known best."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from hypothesis import given
from hypothesis import strategies as st
from support import CONTINUOUS_ONLY, SerialRun, compressed, last_state, make_agent, make_arena, torch_twin

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.components import normalization
from hogwild.interfaces import Batch
from hogwild.kernels import q_learning, scaling
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.worker.context import ArenaContext

MOMENTS, REWARDS = "arrays/observation_moments", "arrays/reward_statistics"


class Account(gym.Env):
    """Ten questions about the sign of a signal, beside a balance that is beside the point. The best score is 10."""

    def __init__(self, continuous=False, level=0.0, unit=1.0, pay=1.0, wage=0.0, bounds=(-np.inf, np.inf)):
        self.observation_space = spaces.Box(*bounds, (2,), np.float64)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.level, self.unit, self.pay, self.wage = level, unit, pay, wage

    def ask(self):
        self.signal = self.np_random.uniform(-1, 1)
        return np.array([1e5 * self.np_random.uniform(0.9, 1.1), self.level + self.unit * self.signal])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.ask(), {}

    def step(self, action):
        right, self.time = (np.ravel(action)[0] > 0) == (self.signal > 0), self.time + 1
        return self.ask(), self.wage + self.pay * right, False, self.time == 10, {}


def right_answers(policy, env):
    total = 0
    for seed in range(20):
        observation = env.reset(seed=seed)[0]
        for _ in range(10):
            observation, reward, *_ = env.step(policy.predict(observation, deterministic=True)[0])
            total += (reward - env.unwrapped.wage) / env.unwrapped.pay
    return total / 20


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_learns_from_huge_observations_and_rewards(train, algo):
    make = functools.partial(Account, algo in CONTINUOUS_ONLY, unit=1e-7, pay=5000, wage=20_000)
    result = train(algo=algo, env=make, steps=6000, gamma=0.9, eval={"episodes": 20})
    assert right_answers(hogwild.load(result.path), make()) > 8
    assert 240_000 < result.summary["eval_score"] <= 250_000  # In the environment's own rewards.


@pytest.mark.parametrize(
    "kwargs",
    [{"level": 1.7e9, "unit": 20}, {"bounds": (-1e18, 1e18)}, {"bounds": (0, 1)}, {"pay": 1e-9}, {"wage": -1e4}],
    ids=["timestamp", "wide bounds", "false bounds", "tiny rewards", "large cost"],
)
def test_nothing_is_erased(train, kwargs):
    make = functools.partial(Account, **kwargs)
    path = train(env=make, steps=4000, gamma=0.9, rescale_observations=True, normalize_observations=True).path
    assert right_answers(hogwild.load(path), make()) > 8.5


def test_normalization_is_on_unless_a_preset_or_the_user_says_otherwise():
    def flags(**settings):
        found = make_plan(None, {"workers": 1, **settings}).settings
        return found.normalize_observations, found.normalize_rewards

    assert flags(env=Account) == flags(env="CartPole-v0", algo="ppo") == (True, True)
    assert flags(env="CartPole-v1") == flags(env=Account, defaults="plain") == (False, False)
    assert flags(env=Account, reward={"scale": 0.1}) == (True, False)
    assert flags(env=Account, normalize_observations=False) == (False, True)
    assert flags(env="FrozenLake-v1", algo="dyna-q") == (False, False)


def test_statistics_are_those_of_all_the_data_through_a_resume_with_other_workers(train):
    seen = []

    def make(log=True):
        env = Account(pay=7.0)
        return wrappers.TransformAction(env, lambda a: seen.append(env.signal) or a, None) if log else env

    quick = {"eval": {"every_steps": None, "episodes": 2, "env_kwargs": {"log": False}}}
    path = train(env=make, steps=500, workers=3, envs_per_worker=2, **quick).path
    hogwild.resume(path, env=make, steps=900, workers=2, quiet=True)
    arrays, signals = last_state(path).arrays, np.array(seen)
    mean, variance, count, nonzero = normalization.pool_moments(arrays[MOMENTS])[:, 1]
    assert (mean, variance, count, nonzero) == pytest.approx((signals.mean(), signals.var(), 900, 900), abs=1e-6)
    rewards = normalization.pool_rewards(arrays[REWARDS])
    assert rewards[[scaling.COUNT, scaling.LOWEST, scaling.HIGHEST]].tolist() == [900, 0, 7]


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_old_transitions_are_scaled_by_the_latest_statistics(backend):
    plain = {"double": False, "dueling": False, "batch_size": 2, "gamma": 0.5, "backend": backend, "action_gap": 0}
    arena = make_arena(env=Account, **plain)
    agent, twin = make_agent(arena), torch_twin(arena.plan.blueprint.blocks["q"].shape, arena.arrays["weights/q"])
    seen, following = np.float32([[90, 1], [120, -3]]), np.float32([[100, 0], [1e9, 2]])
    batch = Batch(seen, np.array([0, 1]), np.float32([30, 50]), following, np.float32([0.5, 0]))
    for mean in (100, 110):  # Another worker has seen more.
        arena.arrays[MOMENTS][1] = [[mean, 0], [400, 4], [9, 9], [9, 9]]
        arena.arrays[REWARDS][1] = 2, 2 * mean, 1, 2 * mean**2 + 200, mean, 0.5, mean - 10, mean + 10, -1
        agent.context.scales.refresh()
        gain, baseline = agent.context.reward_scaling[[scaling.GAIN, scaling.BASELINE]]
        assert baseline == 2 * mean  # The value of earning the mean for ever.
        now, later = (twin(torch.tensor(compressed((x - [mean, 0]) / [20, 2]))).detach() for x in (seen, following))
        # Values in the user's units follow the plain Bellman equation.
        targets = batch.reward + batch.discount * (later.max(1).values.numpy() / gain + baseline)
        errors = targets - (now.numpy().diagonal() / gain + baseline)
        agent.replay.batch.action[:] = batch.action
        assert np.abs(agent.td_errors(batch)) == pytest.approx(gain * np.abs(errors), rel=1e-4)


@given(st.integers(0, 1000), st.floats(-1000, 1000), st.floats(0.01, 10))
def test_scaled_rewards_leave_the_best_policy_as_it_was(seed, baseline, gain):
    rng = np.random.default_rng(seed)
    following, rewards = rng.integers(6, size=18), rng.normal(0, 100, 18).astype(np.float32)
    discounts = np.float32(0.75) * (rng.random(18) < 0.8)  # Some of the steps are an episode's last.
    cells, plain, scaled = normalization.reward_scaling(0.75, True), np.zeros((6, 3)), np.zeros((6, 3), np.float32)
    cells[[scaling.GAIN, scaling.BASELINE]] = gain, baseline
    for _ in range(80):
        plain = (rewards + discounts * plain.max(1)[following]).reshape(6, 3)
        q_learning.q_targets(cells, rewards, discounts, scaled[following], scaled[following], scaled.reshape(-1))
    np.testing.assert_allclose(scaled / gain + baseline, plain, atol=0.01)


def test_a_sudden_huge_reward_is_scaled_down_at_once():
    class Jackpot(Account):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            self.total = getattr(self, "total", 0) + 1
            return observation, 1e9 if self.total == 300 else reward, *rest

    run = SerialRun(env=Jackpot, workers=1, steps=300, learning_starts=10).finish()
    assert ArenaContext(run.arena, 0).reward_scaling[scaling.GAIN] * 1e9 < 10
    total, count = run.arena.arrays["gauges"][0, :2]
    assert total / count < 1


def test_images_are_standardized_by_channel_and_one_hot_parts_not_at_all():
    class Parts(Account):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 255, (5, 5, 2), np.uint8))

    rows = np.random.default_rng(0).integers(0, [2, 2, *[4, 200] * 25], (50, 52))
    moments = np.array([rows.mean(0), rows.var(0), np.full(52, 50)])
    means, gains = normalization.ObservationScaling(make_arena(env=Parts).plan.task.groups)(moments)
    channels = rows[:, 2:].reshape(-1, 2)
    np.testing.assert_allclose(means, [0, 0, *np.tile(channels.mean(0), 25)], rtol=1e-6)
    np.testing.assert_allclose(gains, [1, 1, *np.tile(1 / channels.std(0), 25)], rtol=1e-6)


def like_cleanrl():
    env = wrappers.NormalizeObservation(Account(pay=100))
    env = wrappers.TransformObservation(env, lambda observation: np.clip(observation, -10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


def around_a_vector(num_envs=2):
    vector = gym.vector.SyncVectorEnv([functools.partial(Account, pay=100)] * num_envs)
    normalized = wrappers.vector.NormalizeReward(wrappers.vector.NormalizeObservation(vector))
    return wrappers.vector.ClipReward(normalized, -10, 10)


NAMED = ["gymnasium.wrappers:NormalizeObservation", "gymnasium.wrappers:NormalizeReward"]


@pytest.mark.parametrize(
    "settings",
    [
        {"env": like_cleanrl},
        {"env": around_a_vector, "envs_per_worker": 2},
        {"env": lambda num_envs: gym.vector.SyncVectorEnv([like_cleanrl] * num_envs), "envs_per_worker": 2},
        {"env": Account, "env_kwargs": {"pay": 100}, "wrappers": NAMED},
    ],
    ids=["function", "vector", "rows", "setting"],
)
def test_normalizing_wrappers_are_taken_over(train, settings):
    with pytest.warns(UserWarning, match="normalizing wrapper") as caught:
        result = train(steps=4000, gamma=0.9, defaults="plain", **settings)
    assert sum("takes its place" in str(warning.message) for warning in caught) == 2
    assert result.summary["eval_score"] > 850
    assert right_answers(hogwild.load(result.path), Account(pay=100)) > 8.5
    assert normalization.pool_moments(last_state(result.path).arrays[MOMENTS])[0, 0] == pytest.approx(1e5, rel=0.01)


def test_wrapper_that_counts_on_normalized_numbers_is_refused_and_a_frozen_normalizer_stays(train):
    with pytest.raises(hogwild.InputError, match="TransformReward changes what NormalizeReward gives"):
        train(env=lambda: wrappers.TransformReward(wrappers.NormalizeReward(Account()), np.tanh))

    def frozen():
        env = wrappers.NormalizeObservation(Account())
        env.obs_rms.mean[:], env.update_running_mean = (1e5, 0), False
        return env

    assert abs(normalization.pool_moments(last_state(train(env=frozen, steps=500).path).arrays[MOMENTS])[0, 0]) < 2000


@pytest.mark.parametrize("reward", [-0.01, -0.1, 7.3])
def test_constant_reward_keeps_one_scale_however_long_it_lasts(reward):
    cells, u = normalization.reward_scaling(0.99, True), 1 - float(np.float32(0.99))
    sums = np.cumsum(np.tile([1, reward, u, reward**2, reward * u, u**2], (10**6, 1)), axis=0)
    for row in sums[::50_000]:
        normalization.rescale_rewards(cells, np.append(row, [reward, reward, 0]))
        assert cells[[scaling.GAIN, scaling.BASELINE]] == pytest.approx([0.05 / abs(reward), 0], rel=1e-5)


def test_table_with_three_axes_is_standardized_number_by_number():
    class Market(Account):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Box(-np.inf, np.inf, (3, 20, 6))

    assert len(set(make_arena(env=Market).plan.task.groups)) == 360


class Clip(gym.ObservationWrapper):
    def observation(self, observation):
        return np.clip(observation, -10, 10)


def test_own_clip_is_turned_off_and_a_rearrangement_stays():
    def make():
        return wrappers.ReshapeObservation(Clip(wrappers.NormalizeObservation(Account())), (2, 1))

    with pytest.warns(UserWarning, match="takes its place"):
        observation = make_arena(env=make).plan.make_env().reset(seed=0)[0]
    assert observation.tolist() == Account().reset(seed=0)[0].reshape(2, 1).tolist()


@pytest.mark.parametrize("env", [{"env": like_cleanrl}, {"env": Account, "wrappers": NAMED}], ids=["function", "named"])
@pytest.mark.parametrize(
    "settings", [{"algo": "released_algorithm:Keeper"}, {"normalize_observations": False}], ids=str
)
def test_normalizer_that_cannot_be_taken_over_is_refused(env, settings):
    with pytest.raises(hogwild.InputError, match="scores would mislead"):
        make_arena(**env, **settings)
