"""Choosing a simulator, and Gymnasium's, ALE's and EnvPool's vector environments."""

import contextlib
import copy
import importlib.util
import sys

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import cli, episodes, last_state, summary
from toy_vectors import Counter, Faulty, Sampled, counters

import hogwild
from hogwild import api
from hogwild.envs.making.factory import Simulator
from hogwild.envs.simulators import building
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.errors import InputError
from hogwild.runtime.plan.resolve import make_plan
from hogwild.watching.stage import Stage

MODES = [mode.value for mode in AutoresetMode]
COUNTERS, BOTH, FAULTY = (f"toy_vectors:{name}-v0" for name in ("Counters", "BothCounters", "FaultyVector"))
needs_envpool = pytest.mark.skipif(not importlib.util.find_spec("envpool"), reason="needs the envpool extra")


def plan(**settings):
    return make_plan(None, {"workers": 1, "seed": 0, **settings})


def training(**settings):
    make_env = plan(**settings).make_env
    return contextlib.closing(building.for_training(make_env, make_env.settings.envs_per_worker))


def roll(env, steps, policy, seed=10):
    """Each row's transitions, as a worker would get them. Row i has the seed that Gymnasium would give it."""
    rows = [[] for _ in range(len(env))]
    env.reset(range(seed, seed + len(env)))
    for _ in range(steps):
        for row in range(len(env)):
            env.transitions.action[row] = policy(env.observation[row], len(rows[row]))
        _, ended = env.step()
        for row in np.flatnonzero(env.transitions.valid):
            rows[row].append([field[row].copy() for field in env.transitions[:-1]])
        if ended:
            env.restart(env.ended(ended))
    return rows


def assert_same(ours, theirs):
    for our_row, their_row in zip(ours, theirs, strict=True):
        assert len(our_row) > len(their_row) / 2
        np.testing.assert_equal(our_row, their_row[: len(our_row)])


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("mode", MODES)
def test_every_transition_is_real_and_an_ended_episode_keeps_its_own_final_observation(mode, rows):
    with training(env=COUNTERS, env_kwargs={"mode": mode}, envs_per_worker=rows) as env:
        played = roll(env, 40, lambda observation, count: count % 7 == 5)
    for row in played:
        assert (len(row) < 40) == (mode == "NextStep" and rows > 1)
        step = 0
        for before, action, reward, after, terminated, truncated in row:
            assert (before[1], after[0], after[1], reward) == (step, before[0], step + 1, step + 1)
            assert (terminated, truncated) == (action == 1, action == 0 and step == 3)
            step = 0 if terminated or truncated else step + 1
        assert any(each[4] for each in row) and any(each[5] for each in row)


BOX, THREE = spaces.Box(-2, 6, (2, 3)), spaces.Discrete(3, start=-1)
PARTS = spaces.Dict(a=spaces.Tuple([THREE, BOX]), b=spaces.MultiDiscrete([2, 3]), c=spaces.MultiBinary(2))
CASES = {
    "rescaled": (BOX, THREE, 2, {"rescale_observations": True}),
    "parts": (PARTS, spaces.MultiDiscrete([2, 3], start=[1, 5]), 4, {}),
    "one-hot": (THREE, spaces.MultiBinary(3), 5, {}),
    "continuous": (BOX, spaces.Box(1, 2, (2, 1)), 1.25, {"algo": "sac"}),
    "rounded": (BOX, spaces.Box(0, 5, (2,), np.int32), 1.75, {"algo": "sac"}),
    "image": (spaces.Box(0, 255, (3, 12, 10), np.uint8), THREE, 1, {}),
}


def sampled_both_ways(mode, seen, taken, masked=False, **settings):
    def single():
        return Sampled(copy.deepcopy(seen), taken, masked)

    def vector(num_envs):
        return SyncVectorEnv([single] * num_envs, autoreset_mode=AutoresetMode(mode))

    return [training(env=env, envs_per_worker=3, **settings) for env in (vector, single)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("mode", MODES)
def test_a_vector_environment_gives_what_its_single_environments_give(mode, case):
    seen, taken, action, settings = CASES[case]
    vector, loop = sampled_both_ways(mode, seen, taken, **settings)
    with vector as ours, loop as theirs:
        assert not isinstance(ours, GymnasiumLoop)
        assert_same(*(roll(env, 30, lambda *_: action) for env in (ours, theirs)))


@pytest.mark.parametrize("mode", MODES)
def test_masks_come_from_the_batched_info_and_idle_rows_obey_them(mode):
    def allowed(observation, _):
        return int(observation[-1]).bit_length() - 1

    vector, loop = sampled_both_ways(mode, BOX, spaces.Discrete(3), masked=True)
    with vector as ours, loop as theirs:
        assert_same(*(roll(env, 30, allowed) for env in (ours, theirs)))
        ours.reset([0])
        ours.live[:] = False
        for _ in range(30):  # Sampled refuses a forbidden action, and SyncVectorEnv a row that needs its reset.
            ours.step()


@pytest.mark.parametrize("mode", MODES)
def test_a_run_on_a_vector_environment_is_exact_and_repeats(train, mode):
    settings = {"algo": "a3c", "env": COUNTERS, "env_kwargs": {"mode": mode}, "envs_per_worker": 3, "steps": 1001}
    first, second = (train(**settings, target_score=None).path for _ in range(2))
    assert (summary(first)["env_steps"], summary(first)["simulator"]) == (1001, "gymnasium")
    assert all(each["score"] == each["length"] * (each["length"] + 1) / 2 for each in episodes(first))
    for name, array in last_state(first).arrays.items():
        if name.startswith("weights/"):
            np.testing.assert_array_equal(array, last_state(second).arrays[name])


def test_workers_solve_a_vector_only_id_whose_policy_can_then_be_scored_and_watched(train):
    result = train(algo="a3c", env=COUNTERS, envs_per_worker=4, serial=False, steps=100_000)
    assert summary(result.path)["status"] == "solved"
    assert api.evaluate(result, episodes=6).scores.tolist() == [10] * 6
    with hogwild.load(result.path).make_env() as env:
        assert env.reset(seed=0)[0].shape == (2,)
    with contextlib.closing(Stage(plan(env=COUNTERS).make_env, 0, frames_only=True)) as stage:
        stage.try_out()


def test_different_seeds_share_no_episodes():
    make_env = plan(env=COUNTERS, envs_per_worker=4).make_env
    with contextlib.closing(building.for_scoring(make_env)) as env:
        tags = set()
        for seeds in np.random.default_rng(0).integers(2**32, size=(5, 4)).tolist():
            env.reset(seeds)
            tags |= set(env.observation[:, 0].tolist())
    assert len(tags) == 20


@pytest.mark.parametrize("mode", MODES)
def test_a_function_that_cannot_be_told_a_size_sets_envs_per_worker(mode):
    made = plan(env=lambda: counters(3, mode))
    assert made.settings.envs_per_worker == 3
    with contextlib.closing(building.for_training(made.make_env, 1)) as env:
        (row,) = roll(env, 12, lambda *_: 0)
    assert [each[3][1] for each in row] == [1, 2, 3, 4] * 3


def test_a_function_of_single_environments_keeps_its_own_num_envs():
    def make(num_envs=5):
        return Sampled(spaces.Box(0, 1, (num_envs,)), THREE)

    with training(env=make, envs_per_worker=2) as env:
        assert env.observation.shape == (2, 5)


@pytest.mark.parametrize("env", [COUNTERS, counters])
def test_a_step_limit_wrappers_and_a_frame_stack_apply_to_a_vector_only_environment(env):
    with training(env=env, envs_per_worker=2, max_episode_steps=2) as limited:
        assert [each[5] for each in roll(limited, 4, lambda *_: 0)[1]] == [False, True] * 2
    clipped = [{"gymnasium.wrappers:ClipReward": {"max_reward": 2}}]
    with training(env=env, envs_per_worker=2, wrappers=clipped, frame_stack=2) as wrapped:
        third = roll(wrapped, 3, lambda *_: 0)[1][2]
    assert (third[2], third[3][1], third[3][3]) == (2, 2, 3)


ONE = counters(2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_kwargs": {"mode": None}}, "no autoreset mode"),
        ({"env_kwargs": {"mode": "Sometimes"}}, "unknown autoreset mode 'Sometimes'"),
        ({"env_kwargs": {"fault": "observations"}}, r"observations of shape \(2,\).*must be \(2, 2\)"),
        ({"env_kwargs": {"fault": "rewards"}}, r"rewards of shape \(\)"),
        ({"env_kwargs": {"fault": "truncations"}, "envs_per_worker": 1}, r"truncations of shape \(\)"),
        ({"env_kwargs": {"fault": "ending", "mode": "SameStep"}}, "final_obs"),
        ({"serial": True, "sync": "synchronous"}, "out of step"),
        ({"env": lambda: Faulty(3)}, "envs_per_worker is 2, but .* always makes 3"),
        ({"env": lambda: Faulty(2), "frame_stack": 2}, "frame_stack needs the rows"),
        ({"env": lambda num_envs: Faulty(3)}, "has num_envs=3, but it was asked for"),
        (
            {"env": lambda: gym.wrappers.vector.NormalizeReward(Faulty(2)), "normalize_rewards": False},
            "normalize_rewards",
        ),
        ({"env": lambda: ONE}, "the same environment each time"),
        ({"env": "toy_vectors:HalfFaulty-v0", "simulator": "gymnasium"}, "as a vector environment.*gymnasium-loop"),
        ({"env": "FrozenLake-v1", "simulator": "compiled"}, "simulator cannot be compiled"),
        ({"env": "CartPole-v1", "simulator": "compiled", "frame_stack": 2}, "simulator cannot be compiled"),
        ({"env": Counter, "simulator": "envpool"}, "it needs an id"),
        ({"env": "Acrobot-v1", "simulator": "envpool", "frame_stack": 2}, "frame_stack need"),
    ],
)
def test_bad_input_is_refused_in_the_plan(settings, message):
    with pytest.raises(InputError, match=message):
        plan(**{"env": FAULTY, "envs_per_worker": 2, **settings})


@pytest.mark.parametrize(("fault", "message"), [("rewards", "rewards of shape"), ("nan", "not finite in row 1 of 2")])
def test_a_later_fault_fails_the_run_and_keeps_its_steps(train, tmp_path, fault, message):
    settings = {"env": FAULTY, "env_kwargs": {"fault": fault, "after": 50}, "envs_per_worker": 2, "workers": 1}
    with pytest.raises(Exception, match=message):
        train(**settings, out=tmp_path)
    assert last_state(tmp_path).about["env_steps"] == 100


@pytest.mark.parametrize(
    ("settings", "simulator"),
    [
        ({}, Simulator.COMPILED),
        ({"frame_stack": 2}, Simulator.LOOP),
        ({"simulator": "gymnasium"}, Simulator.VECTOR),
        ({"simulator": "gymnasium", "envs_per_worker": 2}, Simulator.LOOP),
        ({"simulator": "gymnasium", "serial": True, "sync": "synchronous"}, Simulator.LOOP),
        ({"simulator": "gymnasium-loop"}, Simulator.LOOP),
        ({"env": BOTH}, Simulator.VECTOR),
        ({"env": BOTH, "max_episode_steps": 2}, Simulator.LOOP),
        ({"env": "FrozenLake-v1"}, Simulator.LOOP),
        ({"env": "ALE/Pong-v5", "env_kwargs": {"obs_type": "ram"}}, Simulator.LOOP),
        ({"env": "ALE/Pong-v5", "env_kwargs": {"difficulty": 1}}, Simulator.LOOP),
    ],
)
def test_the_choice_of_simulator(settings, simulator):
    made = plan(**{"env": "CartPole-v1", "envs_per_worker": 16, "replay.capacity": 5000, **settings})
    assert made.make_env.simulator is simulator


def test_auto_warns_of_a_broken_vector_entry_point_and_takes_the_plain_one():
    with pytest.warns(UserWarning, match="plain entry point"):
        assert plan(env="toy_vectors:HalfFaulty-v0", envs_per_worker=2).make_env.simulator is Simulator.LOOP


def test_a_compiled_twin_only_screens_and_gymnasium_scores():
    make_env = plan(env="CartPole-v1").make_env
    assert isinstance(building.for_scoring(make_env), GymnasiumLoop)
    assert len(building.for_screening(make_env)) >= 16
    assert building.for_screening(make_env.for_evaluation(render_mode="rgb_array")) is None
    assert building.for_screening(plan(env="CartPole-v1", simulator="gymnasium").make_env) is None
    assert len(building.for_scoring(plan(env=Counter).make_env)) == 1


def test_the_summary_names_the_simulator_and_the_config_keeps_the_setting(tmp_path):
    arguments = "--env", "CartPole-v1", "--serial", "--steps", 100, "--set", "eval.episodes=2", "--out", tmp_path
    assert "compiled simulator" in cli(*arguments, "--simulator", "auto").stderr
    assert summary(tmp_path)["simulator"] == "compiled"
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["simulator"] == "auto"


@pytest.mark.parametrize(
    ("game", "steps", "settings"),
    [
        ("Breakout", 220, {}),
        ("SpaceInvaders", 130, {"max_episode_steps": 100, "frame_stack": 1, "atari.screen_size": 64}),
        ("Pong", 30, {"max_episode_steps": 9, "frame_stack": 3, "atari.frame_skip": 1}),
    ],
)
def test_ales_vector_environment_plays_the_preprocessed_game(game, steps, settings):
    certain = {"env_kwargs": {"repeat_action_probability": 0}, "atari.noop_max": 0, "reward.clip": None}
    settings = {"env": f"ALE/{game}-v5", "replay.capacity": 5000, "envs_per_worker": 2, **certain, **settings}
    with training(**settings) as ours, training(**settings, simulator="gymnasium-loop") as theirs:
        assert not isinstance(ours, GymnasiumLoop)
        played = [roll(env, steps, lambda _, count: count * count % 7 % 4) for env in (ours, theirs)]
    assert any(each[4] or each[5] for each in played[0][0][:-5])
    assert_same(*played)


def test_ale_has_sticky_actions_and_its_frames_are_shared_in_replay():
    made = plan(env="ALE/Pong-v5", envs_per_worker=2, **{"atari.noop_max": 0, "replay.capacity": 5000})
    with contextlib.closing(building.for_training(made.make_env, 2)) as env:
        rows = roll(env, 60, lambda _, count: 2 + count % 2)
    assert not np.array_equal(rows[0][-1][3], rows[1][-1][3])
    for before, _, _, after, _, _ in rows[0]:  # Replay keeps a frame once if it is equal to one of the last stack's.
        np.testing.assert_array_equal(before.reshape(42 * 42, -1)[:, 1:], after.reshape(42 * 42, -1)[:, :-1])


def test_asking_for_a_missing_envpool_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    for env in ("Acrobot-v1", "CheetahRun-v1"):
        with pytest.raises(InputError, match=r"hogwild\[envpool\]"):
            plan(env=env, simulator="envpool")


@needs_envpool
def test_envpool_is_preloaded_and_only_trains():
    make_env = plan(env="LunarLander-v3", simulator="envpool").make_env
    assert "envpool" in building.modules(make_env)
    assert isinstance(building.for_scoring(make_env), GymnasiumLoop)


@needs_envpool
def test_envpool_repeats_from_its_seed_and_every_step_is_a_transition():
    settings = {"env": "LunarLander-v3", "simulator": "envpool", "envs_per_worker": 3, "max_episode_steps": 5}
    with training(**settings) as env:
        first, again, other = (roll(env, 20, lambda *_: 2, seed) for seed in (1, 1, 2))
    assert_same(first, again)
    assert [each[5] for each in first[0]] == [False, False, False, False, True] * 4
    assert len({each[0].tobytes() for rows in (first, other) for row in rows for each in row}) == 120
    for before, _, _, after, _, _ in first[0]:
        assert after[0] - before[0] == pytest.approx(after[2] / 100, abs=2e-4)  # It has moved at its own speed.


@needs_envpool
def test_envpool_reports_a_crash_on_the_last_allowed_step_as_terminated():
    settings = {"env": "LunarLander-v3", "simulator": "envpool"}
    with training(**settings) as env:
        length = 1 + [each[4] for each in roll(env, 120, lambda *_: 0)[0]].index(True)
    with training(**settings, max_episode_steps=length) as env:
        assert roll(env, length, lambda *_: 0)[0][-1][4:] == [True, True]


@needs_envpool
def test_an_id_that_only_envpool_has_trains_and_is_scored(train):
    settings = {"env": "MiniGrid-Empty-5x5-v0", "simulator": "envpool", "envs_per_worker": 3, "max_episode_steps": 7}
    result = train(**settings, steps=100, serial=False, workers=1)
    assert (summary(result.path)["simulator"], summary(result.path)["env_steps"]) == ("envpool", 100)
    assert max(each["length"] for each in episodes(result.path)) == 7
    assert len(api.evaluate(result, episodes=4).scores) == 4


@needs_envpool
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_kwargs": {"enable_wind": True}}, "does not take enable_wind"),
        ({"env": "Blackjack-v1"}, "where Gymnasium's has Tuple"),
        ({"env": "CheetahRan-v1"}, "Did you mean CheetahRun-v1"),
        ({"env": "TicTacToe-v1"}, "several players"),
        ({"env": lambda: sys.modules["envpool"].make_gymnasium("CartPole-v1"), "simulator": "auto"}, "ignores seeds"),
    ],
)
def test_what_envpool_cannot_do_is_refused(settings, message):
    pytest.importorskip("envpool")
    with pytest.raises(InputError, match=message):
        plan(**{"env": "LunarLander-v3", "simulator": "envpool", **settings})


def test_environment_that_resets_in_the_same_step_but_declares_otherwise_is_told(train):
    def make(num_envs):
        env = gym.vector.VectorWrapper(counters(num_envs, "SameStep"))
        env.metadata = {"autoreset_mode": "NextStep"}
        return env

    with pytest.raises((InputError, hogwild.TrainingError), match="Declare SAME_STEP"):
        train(env=make, envs_per_worker=3, steps=100)


@pytest.mark.parametrize("follows_the_mask", [True, False])
def test_environment_that_ignores_the_reset_mask_gets_a_warning(train, recwarn, follows_the_mask):
    class Partial(gym.vector.VectorWrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options=options if follows_the_mask else None)

    train(env=lambda num_envs: Partial(counters(num_envs, "Disabled")), envs_per_worker=3, steps=100)
    assert any("reset_mask" in str(warning.message) for warning in recwarn) != follows_the_mask
