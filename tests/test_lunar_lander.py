"""The compiled lunar lander against Gymnasium's, which is given the same random numbers."""

import functools
import importlib
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from hogwild.config.settings import Settings
from hogwild.envs.compiled import catalog
from hogwild.envs.compiled.lunar_lander import ContinuousLunarLander, LunarLander
from hogwild.envs.making import factory
from hogwild.kernels import randomness

pytest.importorskip("Box2D")
heuristic = importlib.import_module("gymnasium.envs.box2d.lunar_lander").heuristic
TWINS = {"LunarLander-v3": LunarLander, "LunarLanderContinuous-v3": ContinuousLunarLander}
HEURISTIC, NOISY, RANDOM = 0.0, 0.2, 1.0  # The share of actions that are random.
CASES = [(name, noise) for name in TWINS for noise in (HEURISTIC, NOISY, RANDOM)]
EPISODES = 16


class Draws:
    """Stands in for Gymnasium's generator, with the numbers that a compiled environment draws from this seed."""

    def __init__(self, seed):
        self.state = randomness.seeded(seed)

    def uniform(self, low, high, size=None):
        if size:
            return np.array([self.uniform(low, high) for _ in range(*size)])
        with np.errstate(over="ignore"):
            return low + (high - low) * randomness.uniform.py_func(self.state)


class Episode(NamedTuple):
    observations: np.ndarray
    rewards: np.ndarray
    outcome: str

    @property
    def flight(self):
        """The number of steps before anything touches the ground."""
        touching = self.observations[1:, 6:].any(axis=1)
        return touching.argmax() if touching.any() else len(self.rewards) - 1


def play(env, seed, noise, limit=600):
    if isinstance(env, LunarLander):
        observations = [env.reset(seed=seed)[0]]
    else:
        env.np_random = Draws(seed)
        observations = [env.reset()[0]]
    random, rewards, terminated = np.random.default_rng(seed), [], False
    while not terminated and len(rewards) < limit:
        if random.random() >= noise:
            action = heuristic(env, observations[-1])
        else:
            action = random.uniform(-1.5, 1.5, 2).astype(np.float32) if env.continuous else random.integers(4)
        observation, reward, terminated, _, _ = env.step(action)
        observations.append(observation)
        rewards.append(reward)
    outcome = {100: "landed", -100: "lost"}[rewards[-1]] if terminated else "flying"
    return Episode(np.array(observations), np.array(rewards), outcome)


@functools.cache
def pairs(name, noise, episodes=EPISODES, **kwargs):
    """Play each seed in the twin and in Gymnasium. Each has its own controller, so any difference feeds back."""
    ours, theirs = TWINS[name](**kwargs), gym.make(name, **kwargs).unwrapped
    return [(play(ours, seed, noise), play(theirs, seed, noise)) for seed in range(episodes)]


def maker(name, **env_kwargs):
    return factory.EnvFactory(factory.find(name), Settings.model_construct(env=name, env_kwargs=env_kwargs))


@pytest.mark.parametrize("kwargs", [{}, {"gravity": -4.0, "episodes": 3}])
@pytest.mark.parametrize("name", TWINS)
def test_flight_is_gymnasiums_step_for_step(name, kwargs):
    for ours, theirs in pairs(name, RANDOM, **kwargs):
        steps = theirs.flight
        assert steps > 40
        np.testing.assert_allclose(ours.observations[:steps], theirs.observations[:steps], rtol=0, atol=1e-4)
        np.testing.assert_allclose(ours.rewards[:steps], theirs.rewards[:steps], rtol=0, atol=5e-3)


@pytest.mark.parametrize(("name", "noise"), CASES)
def test_touch_down_is_gymnasiums_step_for_step(name, noise):
    """The legs' flags are among the observations. Rounding may move a contact by a step, so a few episodes differ."""
    errors = []
    for ours, theirs in pairs(name, noise):
        steps = min(theirs.flight + 15, len(ours.observations), len(theirs.observations))
        errors.append(abs(ours.observations[:steps] - theirs.observations[:steps]).max())
    assert np.quantile(errors, 0.75) < 1e-3


@pytest.mark.parametrize(("name", "noise"), CASES)
def test_episodes_end_as_gymnasiums_do(name, noise):
    played = pairs(name, noise)
    assert sum(ours.outcome != theirs.outcome for ours, theirs in played) <= 1
    assert sum(len(ours.rewards) != len(theirs.rewards) for ours, theirs in played) <= EPISODES / 4
    scores = np.array([(ours.rewards.sum(), theirs.rewards.sum()) for ours, theirs in played])
    assert np.median(abs(scores[:, 0] - scores[:, 1])) < 0.05
    assert stats.ks_2samp(*scores.T).statistic <= 2 / EPISODES
    usual = {HEURISTIC: "landed", RANDOM: "lost"}.get(noise)
    assert usual is None or sum(ours.outcome == usual for ours, _ in played) > EPISODES * 0.75


def test_a_leg_that_slides_off_one_edge_loses_its_flag_though_it_rests_on_the_next():
    landings = [pair for name in TWINS for pair in pairs(name, HEURISTIC) if pair[1].outcome == "landed"]
    unflagged = [pair for pair in landings if not pair[1].observations[-1, 6:].all()]
    assert unflagged
    for ours, theirs in unflagged:
        assert list(ours.observations[-1, 6:]) == list(theirs.observations[-1, 6:])


def test_an_episode_owes_nothing_to_the_one_before():
    env = LunarLander()
    play(env, 1, HEURISTIC)
    np.testing.assert_array_equal(play(env, 0, NOISY).observations, pairs("LunarLander-v3", NOISY)[0][0].observations)


@pytest.mark.parametrize("name", TWINS)
def test_catalog_runs_the_twin_with_gymnasiums_spaces(name):
    ours, theirs = TWINS[name](), gym.make(name)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert catalog.has_reference(maker(name))
    assert catalog.why_not(maker(name, gravity=-4.0, enable_wind=False)) is None


@pytest.mark.parametrize(
    ("kwargs", "reason"),
    [({"enable_wind": True}, "no wind"), ({"gravity": 1.0}, "between -12 and 0"), ({"continuous": True}, "the id")],
)
def test_what_the_twin_cannot_do_is_left_to_gymnasium(kwargs, reason):
    assert reason in catalog.why_not(maker("LunarLander-v3", **kwargs))
