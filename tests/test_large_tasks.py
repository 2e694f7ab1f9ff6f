"""SAC's defaults where the spaces and the budget are large."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from support import last_state

import hogwild
from hogwild.runtime.plan.resolve import make_plan


class Mirror(gym.Env):
    """The best action is the observation's first numbers, and earns 0."""

    def __init__(self, features=12, dimensions=3):
        self.observation_space = gym.spaces.Box(-1, 1, (features,))
        self.action_space = gym.spaces.Box(-1, 1, (dimensions,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        self.seen = self.np_random.uniform(-0.8, 0.8, self.observation_space.shape).astype(np.float32)
        return self.seen

    def step(self, action):
        reward, self.time = -float(np.square(action - self.seen[: len(action)]).sum()), self.time + 1
        return self.observe(), reward, False, self.time == 10, {}


def settings_of(features=12, dimensions=3, **given):
    return make_plan(None, {"env": functools.partial(Mirror, features, dimensions), "workers": 2, **given}).settings


@pytest.mark.parametrize(
    ("given", "is_large"),
    [
        ({}, True),
        ({"features": 10, "steps": 200_000}, True),
        ({"seconds": 60}, True),
        ({"episodes": 1000}, True),
        ({"features": 9}, False),
        ({"dimensions": 2}, False),
        ({"steps": 199_999}, False),
        ({"steps": 10**6, "seconds": 10}, False),
        ({"defaults": "plain"}, False),
    ],
)
def test_the_spaces_and_every_budget_have_to_be_large(given, is_large):
    settings = settings_of(algo="sac", **given)
    assert (settings.quantiles, settings.critic_hidden) == ((16, (256, 256)) if is_large else (None, None))


def test_random_actions_are_held_only_in_small_spaces_whatever_the_budget():
    shares = [settings_of(12, size, steps=steps).held_actions.share for size in (2, 3) for steps in (1000, 10**6)]
    assert shares == [0.5, 0.5, 0, 0]


def test_the_users_widths_and_target_are_kept_whole():
    settings = settings_of(network={"hidden": [32]}, target={"tau": 0.1})
    assert (settings.critic_hidden, settings.target.every, settings.quantiles) == (None, 1, 16)


def test_replay_grows_only_as_far_as_a_gigabyte():
    assert [settings_of(features).replay.capacity for features in (12, 500, 1500)] == [300_000, 250_000, 100_000]


def test_a_preset_that_is_only_a_budget_leaves_the_defaults_as_they_are():
    pytest.importorskip("mujoco")
    without = make_plan(None, {"env": functools.partial(gym.make, "Walker2d-v5"), "seed": 0}).settings
    for plan in (make_plan("sac-walker2d", {}), make_plan(None, {"env": "Walker2d-v5"})):
        for name in ("network", "critic_hidden", "temperature", "normalize_observations", "normalize_rewards"):
            assert getattr(plan.settings, name) == getattr(without, name)
    assert without.quantiles and without.normalize_observations


def test_a_small_run_keeps_its_shape_when_it_goes_on_with_a_large_budget(train):
    path = train(env=Mirror, steps=300).path
    started = make_plan(None, {"env": Mirror, "init_from": str(path), "steps": 10**6}).settings
    assert (started.quantiles, started.critic_hidden, started.network.layer_norm) == (None, None, False)
    resumed = hogwild.resume(path, env=Mirror, steps=10**6, target_score=-1000, quiet=True)
    assert resumed.summary["status"] == "solved" and last_state(path).about["settings"]["quantiles"] is None


def test_they_learn(train):
    """Doing nothing scores −6.4. The budget only chooses the defaults, since the run stops at its target."""
    summary = train(env=Mirror, algo="sac", steps=200_000, gamma=0.5, n_step=1, target_score=-0.6).summary
    assert summary["status"] == "solved" and summary["env_steps"] < 20_000
