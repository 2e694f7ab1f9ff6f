"""Hindsight replay, against rewards that are worked out again from each stored row."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from support import SerialRun, cli, last_state

import hogwild
from hogwild.runtime.monitor.display import describe
from hogwild.runtime.plan.resolve import make_plan

BITS = "hogwild/BitFlipping-v0"


class Walk(gym.Env):
    """The position is always one more, from a multiple of 100. It reuses its arrays and its info, as some do.

    A step pays the info's toll less the distance to the goal. The sixth crashes at a cost of 50, or is cut off.
    """

    observation_space = Dict({key: Box(-1e6, 1e6, (1,)) for key in ("achieved_goal", "desired_goal", "observation")})
    action_space = Box(-3, 5, (2,))

    def __init__(self, crashes=False, length=6):
        self.crashes, self.length, self.info = crashes, length, {}
        self.seen = {key: np.zeros(1, np.float32) for key in self.observation_space}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.seen["achieved_goal"][0], self.seen["desired_goal"][0] = 100 * self.np_random.integers(1000), -1
        self.seen["observation"][0] = 0
        return self.seen, {}

    def step(self, action):
        self.seen["achieved_goal"] += 1
        self.seen["observation"] += 1
        self.info["toll"] = self.seen["observation"].item() / 8
        last, reward = self.seen["observation"].item() == self.length, self.compute_reward(*self.goals(), self.info)
        return self.seen, reward - 50 * (last and self.crashes), last and self.crashes, last, self.info

    def goals(self):
        return self.seen["achieved_goal"], self.seen["desired_goal"]

    def compute_reward(self, achieved, desired, info):
        return info["toll"] - abs(float(achieved[0]) - float(desired[0]))


def stored(**settings):
    run = SerialRun(**{"workers": 1, "n_step": 1, "learning_starts": 10**6, "gamma": 0.5} | settings).finish()
    replay = run.workers[0]._agent.replay
    return replay.rows[: len(replay)]


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_copies_have_later_goals_of_their_own_episode_and_the_rewards_for_those(algo, crashes):
    shaping = {"scale": 2, "terminal_penalty": 7}
    settings = {"envs_per_worker": 3, "replay.hindsight": 5, "reward": shaping}
    rows = stored(algo=algo, env=functools.partial(Walk, crashes), steps=1800, **settings)
    position, goal, time, reached, next_goal, _, reward, discount = rows[:, :8].T
    copies, crashed = goal != -1, crashes & (time == 5)
    assert (len(rows), copies.sum()) == (6 * 1800, 5 * 1800)
    assert (goal == next_goal).all() and (reached == position + 1).all()
    np.testing.assert_allclose(reward, 2 * ((time + 1) / 8 - abs(reached - goal) - 50 * crashed) - 7 * crashed)
    assert (discount == np.where(crashed, 0, 0.5)).all()
    for start in range(6):  # Each goal from the step's own outcome to the episode's last is as likely.
        ahead = (goal - reached)[copies & (time == start)].astype(int)
        assert np.bincount(ahead) / len(ahead) == pytest.approx(np.full(6 - start, 1 / (6 - start)), abs=0.05)
    real = {(*row[[0, 2]], *row[8:]) for row in rows[~copies]}
    assert {(*row[[0, 2]], *row[8:]) for row in rows[copies]} == real  # The actions too.


def test_copy_that_reaches_its_goal_terminates_and_one_that_leaves_the_real_goal_does_not():
    rows = stored(env=BITS, env_kwargs={"bits": 3}, steps=500, **{"replay.hindsight": 2})
    reached = (rows[:, 9:12] == rows[:, 12:15]).all(1)
    assert 0.3 < reached.mean() < 0.8
    assert (rows[:, 18] == reached - 1.0).all() and (rows[:, 19] == np.where(reached, 0, 0.5)).all()


def test_episode_with_no_end_is_relabelled_in_pieces():
    rows = stored(algo="sac", env=functools.partial(Walk, length=-1), steps=2500, **{"replay.hindsight": 1})
    assert len(rows) == 2500 + 2000
    np.testing.assert_allclose(rows[:, 6], (rows[:, 2] + 1) / 8 - abs(rows[:, 3] - rows[:, 1]))


def test_growing_returns_do_not_spoil_the_copies_that_overwrite_them():
    settings = {"n_step": 3, "envs_per_worker": 4, "batch_size": 8, "replay": {"hindsight": 9, "capacity": 31}}
    for steps in range(200, 240, 4):
        rows = stored(env=BITS, env_kwargs={"bits": 3}, steps=steps, **settings)
        assert (rows[:, 3:6] == rows[:, 12:15]).all()
        assert ((rows[:, 9:12] == rows[:, 12:15]).all(1) == (rows[:, 19] == 0)).all()


def test_network_sees_relabelled_goals_though_the_real_one_never_changes(train):
    policy = hogwild.load(train(env=Walk, steps=300).path)
    seen = {key: np.float32([50_000]) for key in Walk.observation_space}
    actions = [policy.predict(seen | {"desired_goal": np.float32([at])}, deterministic=True)[0] for at in (3e4, 6e4)]
    assert (actions[0] != actions[1]).all()


def test_dqn_flips_bits_only_with_hindsight_and_reports_its_success(train, tmp_path):
    arguments = "--env", BITS, "--set", "env_kwargs.bits=15", "--serial", "--workers", 2, "--seed", 0, "--steps", 30_000
    result = cli(*arguments, "--set", "checkpoint.replay=true", "--set", "log.every_seconds=0.05", "--out", tmp_path)
    assert "dqn with hindsight replay on" in result.stderr and "| success " in result.stderr
    resumed = hogwild.resume(tmp_path, steps=30_100, quiet=True).summary
    assert resumed["evaluation"]["info"]["is_success"] > 0.9 and resumed["info"]["is_success"] > 0.7
    assert last_state(tmp_path).about["settings"]["replay"]["hindsight"] == 4
    plain = train(env=BITS, env_kwargs={"bits": 15}, steps=30_000, eval={"episodes": 50}, **{"replay.hindsight": 0})
    assert plain.summary["evaluation"]["info"]["is_success"] < 0.1


class NoReward(Walk):
    compute_reward = None


class OnlyBatches(Walk):
    def step(self, action):
        return self.seen, 0, False, False, {}

    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired, axis=1)


class Unfinished(Walk):
    def compute_terminated(self, achieved, desired, info):
        raise NotImplementedError


class Costly(Walk):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, 2 * reward, *rest


class OtherGoals(Walk):
    observation_space = Dict(achieved_goal=Box(0, 1, (2,)), desired_goal=Discrete(2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": NoReward}, r"no method compute_reward\(achieved_goal, desired_goal, info\)"),
        ({"env": OnlyBatches}, "compute_reward of .* has to take one achieved goal.* AxisError"),
        ({"env": OtherGoals}, "achieved_goal and desired_goal of the same shape"),
        ({"env": "CartPole-v1"}, "has to be a Dict"),
        ({"env": BITS, "frame_stack": 2}, "frame_stack"),
        ({"env": BITS, "algo": "dyna-q"}, "not for dyna-q"),
    ],
)
@pytest.mark.filterwarnings("ignore:The observation has goals")
def test_where_it_cannot_work_it_is_refused_if_asked_for_and_otherwise_off(settings, message):
    assert make_plan(None, settings).settings.replay.hindsight == 0
    with pytest.raises(hogwild.InputError, match=message):
        make_plan(None, settings | {"replay.hindsight": 4})


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (NoReward, "no method compute_reward"),
        (Costly, "not those that compute_reward gives"),
        (lambda: gym.wrappers.TransformReward(Walk(), lambda reward: min(reward, 0)), "what TransformReward changes"),
    ],
)
def test_default_stays_off_with_a_warning_where_copies_could_mislead(env, message):
    with pytest.warns(UserWarning, match=message):
        assert make_plan(None, {"env": env}).settings.replay.hindsight == 0


def test_frame_stack_turns_the_default_off_with_a_warning():
    with pytest.warns(UserWarning, match="frame_stack"):
        make_plan(None, {"env": BITS, "frame_stack": 2})


def test_compute_terminated_that_is_not_implemented_counts_as_absent(train):
    run = train(env=Unfinished, steps=100)
    assert (run.summary["status"], last_state(run.path).about["settings"]["replay"]["hindsight"]) == ("finished", 4)


def test_real_returns_grow_on_when_another_environments_episode_ends():
    run = SerialRun(
        **{"algo": "sac", "workers": 1, "n_step": 3, "gamma": 0.5, "steps": 200, "envs_per_worker": 2},
        **{"env": lambda env_index: Walk(length=1000 if env_index else 2), "replay.hindsight": 1},
    ).finish()
    rows = run.workers[0]._agent.replay.rows[:300]
    assert (rows[:, 7] == 0.5**3).sum() == 98


def test_success_counts_the_episodes_that_do_not_report_it():
    metrics = {"seconds": 1, "env_steps": 1, "steps_per_second": 1, "episodes": 1, "mean_score": 0, "eval_score": 0}
    info = {"is_success": 1.0, "is_success/present": 0.03}
    assert describe(metrics | {"info": info}, make_plan(None, {"env": BITS}).settings, "")[1].endswith("success 3%")


def test_plain_defaults_leave_it_off():
    assert make_plan(None, {"env": BITS, "defaults": "plain"}).settings.replay.hindsight == 0
