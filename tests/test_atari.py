"""Real games: FIRE, lives, limits, ids and scales."""

import contextlib

import numpy as np
import pytest
import torch
from support import SerialRun, episodes, make_arena, python

import hogwild
from hogwild.components.normalization import ObservationScaling
from hogwild.envs.simulators import building
from hogwild.runtime.plan.resolve import make_plan

BREAKOUT = "ALE/Breakout-v5"
simulator = pytest.mark.parametrize("simulator", ["auto", "gymnasium-loop"])


def plan_for(env=BREAKOUT, config=None, **settings):
    return make_plan(config, {"env": env, "workers": 1, "seed": 0, **settings})


def idle(plan, steps):
    """Return the steps at which an agent that never moves saw a termination, and those at which its game ended."""
    terminations, endings = [], []
    with contextlib.closing(building.for_training(plan.make_env, 2)) as env:
        env.reset([0, 1])
        for step in range(steps):
            rows = env.ended(env.step()[1])
            terminations += [step] * bool(env.transitions.terminated[0])
            endings += [step] * (0 in rows)
            if rows:
                env.restart(rows)
    return terminations, endings


@simulator
def test_fire_serves_every_ball_so_an_idle_policy_loses(simulator):
    terminations, endings = idle(plan_for(simulator=simulator, atari={"episodic_life": False}), 300)
    assert len(endings) == 2 and terminations == endings
    assert idle(plan_for(simulator=simulator, atari={"fire_reset": False}), 150) == ([], [])


@simulator
def test_each_of_breakouts_five_lives_ends_an_episode_only_for_the_agent(simulator):
    terminations, endings = idle(plan_for(simulator=simulator, atari={"episodic_life": True}), 260)
    assert endings == [terminations[4], terminations[9]]


def test_logged_and_frozen_scores_are_whole_games_though_lives_end_episodes(train):
    result = train(
        env=BREAKOUT, workers=1, envs_per_worker=1, episodes=2, atari={"episodic_life": True}, eval={"episodes": 2}
    )
    assert min(row["length"] for row in episodes(result.path)) > 110  # A life that is lost at once takes 25 steps.
    assert result.summary["evaluation"]["cut_off"] == 0 and result.summary["evaluation"]["info"]["lives"] == 0


def test_game_without_fire_and_a_run_with_plain_defaults_keep_their_actions():
    with plan_for("ALE/Freeway-v5").make_env() as env:  # Its action 1 is UP.
        env.reset(seed=0)
        assert env.get_wrapper_attr("tracked_lives").actions(0) == 0
    settings = plan_for(defaults="plain").settings
    assert not settings.atari.fire_reset and not settings.standardizes
    assert (settings.network.convolutions, settings.atari.screen_size, settings.frame_stack) == ("nature", 84, 4)


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"algo": "ppo"}, 27_000),  # 108,000 frames are 30 minutes.
        ({"atari": {"frame_skip": 2}}, 54_000),
        ({"env_kwargs": {"obs_type": "ram"}}, 27_000),
        ({"env_kwargs": {"max_num_frames_per_episode": 402}}, 101),
        ({"eval": {"max_episode_steps": 7}}, 7),
    ],
)
def test_evaluation_goes_on_to_the_games_own_limit(settings, limit):
    assert plan_for(**settings).settings.eval.max_episode_steps == limit


def test_older_id_is_found_in_a_new_process():
    code = "from hogwild.runtime.plan.resolve import make_plan as m; print(m(None, {'env': 'Pong-v4'}).settings.env)"
    assert python("-c", code).stdout.strip() == "Pong-v4"


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        (None, {"env_kwargs": {"obs_type": "ram"}}),
        (None, {"network": {"convolutions": None}}),
        (None, {"algo": "ppo", "network": {"convolutions": None}}),
        ("dqn-atari-nature", {"network": {"convolutions": None}, "replay": {"capacity": 1000}}),
    ],
)
def test_memory_and_flattened_pixels_are_standardized(config, settings):
    assert plan_for(config=config, **settings).settings.standardizes


def test_convolutions_see_each_pixel_less_its_own_mean_over_its_own_and_its_channels_variance():
    task = plan_for().task
    rng, channels = np.random.default_rng(0), task.trunk.image.channels
    frames = rng.integers(200, size=task.features) + rng.integers(50, size=(20, task.features))
    means, gains = ObservationScaling(task.groups)(np.array([frames.mean(0), frames.var(0), [20] * task.features]))
    np.testing.assert_allclose(means, frames.mean(0), rtol=1e-6)
    residuals = (frames - frames.mean(0)).reshape(-1, channels)
    variances = frames.var(0).reshape(-1, channels) + residuals.var(0)
    np.testing.assert_allclose(gains.reshape(-1, channels), variances**-0.5, rtol=1e-5)


def test_nature_preset_has_the_published_network_and_frames():
    plan = plan_for(config="dqn-atari-nature")
    assert plan.observation_space.shape == (4, 84, 84) and plan.task.trunk.image.gain == 1 / 255
    assert (plan.task.trunk.features, plan.settings.network.hidden) == (3136, (512,))


@pytest.mark.parametrize("algo", ["dqn", "a3c", "pqn"])
def test_nature_network_and_a_users_module_get_the_full_frames(algo):
    class Pooling(torch.nn.Sequential):
        def __init__(self):
            super().__init__(torch.nn.AvgPool2d(42), torch.nn.Flatten())

    for network in {"convolutions": "nature"}, {"module": Pooling}:
        assert plan_for(algo=algo, network=network).observation_space.shape == (4, 84, 84)
    assert plan_for(algo=algo, rescale_observations=True).task.trunk is None


def test_full_size_frames_get_the_preset_for_them():
    for algo, rate in (("dqn", 0.0001), ("a3c", 0.0002)):
        settings = plan_for(algo=algo, network={"convolutions": "nature"}).settings
        assert (settings.optimizer.lr, settings.atari.screen_size, settings.frame_stack) == (rate, 84, 4)


@pytest.mark.parametrize("given", [{}, {"algo": "pqn"}, {"algo": "a3c"}, {"algo": "pqn", "env": "MinAtar/Asterix-v1"}])
def test_rate_falls_over_any_budget_of_steps_and_a_budget_of_time_is_taken(given):
    assert plan_for(**given, steps=9_000_000).settings.optimizer.schedule_steps == 9_000_000
    assert plan_for(**given, seconds=60).settings.steps is None


def test_fire_serves_in_a_game_that_shows_its_memory():
    assert idle(plan_for(env_kwargs={"obs_type": "ram"}), 150)[1]


def test_replay_of_a_million_small_frames_is_under_2500_mb_and_one_too_large_is_refused():
    planes = plan_for(replay={"capacity": 10**6}).blueprint.arrays["replay.planes"]
    assert 42 * 42 * 10**6 < np.prod(planes.shape) < 2.5e9
    with pytest.raises(hogwild.InputError, match=r"GB for buffers.*replay\.capacity"):
        plan_for(replay={"capacity": 10**9}, steps=10**9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atari": {"screen_size": 9}}, "narrow needs 10 pixels each way, but the image is 9 by 9"),
        ({"network": {"convolutions": [[8, 8, 4], [8, 12, 1]]}}, "needs 52 pixels"),
        ({"network": {"convolutions": [16, 4, 2]}}, "filters, size and stride"),
        ({"network": {"convolutions": "natrue"}}, "nature, narrow, small"),
        ({"env": "ALE/Pang-v5"}, "ALE/Pong-v5"),
        ({"env_kwargs": {"game": "pang"}}, "pang"),
        ({"env": "CartPole-v1", "atari": {"fire_reset": True}}, "for ALE's games"),
        ({"dueling": False, "dueling_hidden": [8]}, "Set dueling to true"),
    ],
)
def test_what_cannot_work_names_its_cause(settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        plan_for(**settings)


def test_bytes_from_replay_teach_what_floats_do():
    settings = {"env": "toy_envs:Catch-v0", "workers": 1, "steps": 100, "learning_starts": 20, "batch_size": 4}
    settings["network"] = {"convolutions": "small"}
    as_bytes, as_floats = (SerialRun(checkpoint={"replay": kept}, **settings).finish() for kept in (False, True))
    assert as_bytes.workers[0]._agent.replay.sample().observation.dtype == np.uint8
    np.testing.assert_array_equal(as_bytes.arena.arrays["weights/q"], as_floats.arena.arrays["weights/q"])
    assert (as_bytes.arena.arrays["weights/q"] != make_arena(**settings).arrays["weights/q"]).any()
