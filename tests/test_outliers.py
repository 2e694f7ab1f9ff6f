"""Outliers and rare values survive standardizing. The oracles are NumPy's statistics and tasks with a known best."""

import functools
import shutil

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from support import TESTS, SerialRun, last_state

import hogwild
from hogwild.cli import main
from hogwild.components.normalization import ObservationScaling, pool_moments
from hogwild.runs.recipe import Recipe

MOMENTS, MISSING, STEPS = "arrays/observation_moments", -99_999, 6000


class Rows(gym.Env):
    """It shows a table's rows in turn, and pays for each row's answer."""

    def __init__(self, rows, answers=None):
        self.rows, self.answers, self.time = np.float32(rows), answers, 0
        self.observation_space, self.action_space = spaces.Box(-np.inf, np.inf, rows.shape[1:]), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.rows[self.time % len(self.rows)].copy(), {}

    def step(self, action):
        reward = self.answers is not None and action == self.answers[self.time % len(self.rows)]
        self.time += 1
        return self.rows[self.time % len(self.rows)].copy(), float(reward), False, self.time % 20 == 0, {}


def gathered(*columns, **settings):
    """The moments after one pass over these columns."""
    env = functools.partial(Rows, np.column_stack(columns))
    run = SerialRun(env=env, workers=1, steps=STEPS, learning_starts=STEPS - 1, **settings).finish()
    return pool_moments(run.arena.arrays[MOMENTS])


def with_missing(values, where):
    values = values.copy()
    values[where] = MISSING
    return values


def scaling_of(*columns):
    rows = np.column_stack(columns)
    moments = np.array([rows.mean(0), rows.var(0), [len(rows)] * len(columns), (rows != 0).sum(0)])
    return ObservationScaling(np.arange(len(columns)))(moments)


def test_ordinary_columns_have_their_exact_moments():
    rng, time = np.random.default_rng(0), np.arange(STEPS)
    columns = [rng.normal(5, 2, STEPS), time, np.exp(time / 300), rng.normal(size=STEPS).cumsum(), time * 0 + 7]
    columns += [rng.lognormal(size=STEPS), time % 200 == 150, (time > 5000) * rng.normal(1000, 1, STEPS)]
    columns += [rng.normal(size=STEPS // 20).repeat(20)]
    rows = np.float32(np.column_stack(columns)).astype(float)
    np.testing.assert_allclose(gathered(*columns), [rows.mean(0), rows.var(0), [STEPS] * 9, (rows != 0).sum(0)])


def test_missing_values_do_not_set_the_scale_wherever_they_come():
    readings = np.random.default_rng(0).normal(50, 1, STEPS)
    places = [0], [1], [2], [15], [16], [17], [4000], slice(300), slice(30, None, 25)
    held = with_missing(readings[: STEPS // 20], [0, 100]).repeat(20)  # It changes once in each episode.
    mean, variance, *_ = gathered(*(with_missing(readings, where) for where in places), held)
    np.testing.assert_allclose(mean, 50, atol=0.3)
    np.testing.assert_allclose(np.sqrt(variance), 1, atol=0.3)


def test_scale_follows_a_column_that_grows_a_thousandfold_for_good():
    values = np.random.default_rng(0).normal(size=STEPS) * np.where(np.arange(STEPS) < 500, 1, 1000)
    assert np.sqrt(gathered(values)[1, 0]) == pytest.approx(values.std(), rel=0.1)


def test_clip_observations_counts_every_value_as_it_is():
    values = with_missing(np.random.default_rng(0).normal(size=STEPS), [0, 4000])
    np.testing.assert_allclose(gathered(values, clip_observations=True)[:, 0], [values.mean(), values.var(), STEPS])


def test_missing_values_do_not_set_the_scale_after_a_resume_with_other_workers(train):
    env = functools.partial(Rows, with_missing(np.random.default_rng(0).normal(size=(400, 1)), [0, 50, 150]))
    path = train(env=env, steps=600, workers=2).path
    hogwild.resume(path, env=env, steps=1500, workers=3, quiet=True)
    assert pool_moments(last_state(path).arrays[MOMENTS])[:3, 0] == pytest.approx([0, 1, 1500], abs=0.3)


def test_rare_values_weigh_four_fifths_unless_they_are_all_equal_or_many_columns_have_them():
    rare, flag = np.zeros((2, 1000))
    rare[:4], flag[:4] = [2, 3, 2, 3], 1
    common, weighted = np.resize([0, 0, 0, 2, 3], 1000), np.array([0, 2, 2, 3, 3])
    expected = [[column.mean(), 1 / column.std()] for column in (weighted, flag, common)]
    np.testing.assert_allclose(scaling_of(rare, flag, common).T, expected, rtol=1e-6)
    means, gains = scaling_of(*[rare] * 50)
    assert np.linalg.norm(means * gains) < 2  # How far off the centre a row of zeros is.


def test_many_readings_that_are_mostly_0_do_not_drown_the_others():
    rng = np.random.default_rng(0)
    forces, flags = rng.normal(0, 5, (2, 72, 2000)) * (rng.random((2, 72, 2000)) < 0.1)
    angle, flags = rng.normal(0, 0.1, 2000), 1.0 * (flags != 0)

    def deviations(*columns):
        return np.std(columns, axis=1) * scaling_of(*columns)[1]

    first, *others = deviations(angle, *forces)
    assert first == pytest.approx(1) and np.square(others).sum() == pytest.approx(24 * 0.1, rel=0.1)
    for columns in (forces[:8], flags):
        np.testing.assert_allclose(deviations(*columns), 1, rtol=1e-5)


@pytest.mark.parametrize("case", ["missing", "rare"])
def test_dqn_learns_what_plain_standardizing_would_erase(train, case):
    rng = np.random.default_rng(0)
    if case == "missing":
        values = with_missing(rng.uniform(-1, 1, 1000), [0, 500])
        answers, asked = values > 0, [-0.9, -0.3, 0.3, 0.9]
    else:
        values = np.zeros(600)
        values[100::150] = 2, 3, 3, 2
        answers, asked = np.where(values, values - 2, -1), [2, 2, 3, 3]
    path = train(env=functools.partial(Rows, values[:, None], answers), steps=15_000, gamma=0.5).path
    assert hogwild.load(path).predict(np.float32(asked)[:, None], deterministic=True)[0].tolist() == [0, 0, 1, 1]


def test_exports_act_as_predict_does_far_beyond_the_usual_range(train, tmp_path):
    class Dial(Rows):
        def __init__(self):
            rows = np.random.default_rng(0).normal(size=(200, 2))
            rows[2:, 1] = 0
            super().__init__(rows)
            self.action_space = spaces.Box(-100, 100, (1,))

    path = train(env=Dial, algo="ppo", steps=400, network={"activation": "relu"}).path
    x = np.float32([[sign * size, size] for sign in (1, -1) for size in (0, 2, 11, 1e3, 1e9, 1e30)])
    expected = hogwild.load(path).predict(x, deterministic=True)[0]
    assert len(np.unique(expected[:6])) == 6
    for kind in ("torch", "onnx"):
        assert main(["export", str(path), "--format", kind, "--to", str(tmp_path / kind)]) == 0
    module = hogwild.TorchPolicy(torch.load(tmp_path / "torch"))
    from_onnx = onnxruntime.InferenceSession(tmp_path / "onnx").run(None, {"observation": x})[0]
    for found in (module(torch.from_numpy(x)).detach(), from_onnx):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["released/ppo-normalized", "released-ea70e35/offsets"])
def test_stored_policy_still_clips_and_so_does_a_run_that_starts_from_it(train, tmp_path, name):
    stored = shutil.copytree(TESTS / "fixtures" / name, tmp_path / "stored")
    for path in (stored, train(init_from=stored, steps=1, eval={"episodes": 2}).path):
        state = last_state(path)
        recipe = Recipe.from_plain(state.about)
        network = recipe.frozen(state.arrays)[recipe.blueprint.policy[0]]
        far, further = (network.predict(np.full(recipe.task.features, x, np.float32)).copy() for x in (1e15, 1e20))
        np.testing.assert_array_equal(far, further)
