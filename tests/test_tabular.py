"""Tabular Dyna-Q against Sutton and Barto 2018, chapter 8, and against value iteration."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SerialRun, encoder, last_state, make_arena

import hogwild
from hogwild.envs.spaces import discrete_parts
from hogwild.kernels import items, tables
from hogwild.planning import table_engines, tabular
from hogwild.runtime.worker.roles import make_context

TEXTBOOK = {"gamma": 0.95, "optimizer": {"lr": 0.1}, "exploration": {"start": 0.1, "end": 0.1}}


def maze(name, seed, planning, **settings):
    return SerialRun(algo="dyna-q", env=f"hogwild/{name}-v0", workers=1, seed=seed, planning=planning, **settings)


@functools.cache
def learning_curve(**planning):
    """Steps in each of 50 episodes, averaged over 30 runs."""
    runs = [maze("DynaMaze", seed, planning, episodes=50, **TEXTBOOK).finish() for seed in range(30)]
    return np.mean([[episode.length for episode in run.episodes] for run in runs], axis=0)


def episodes_to_near_optimal(curve):
    # The shortest path is 14 steps, and exploring makes it about 17.
    return 1 + int(np.argmax(curve < 25))


@pytest.mark.parametrize(
    ("planning", "fewest", "most"),
    [({"mode": "off"}, 20, 32), ({"mode": "inline", "ratio": 5}, 4, 7), ({"mode": "inline", "ratio": 50}, 2, 3)],
)
def test_planning_shortens_learning_as_in_figure_8_2(planning, fewest, most):
    curve = learning_curve(model="table", **planning)
    assert fewest <= episodes_to_near_optimal(curve) <= most
    assert curve[0] > 400 and 14 < curve[-10:].mean() < 20


@pytest.mark.parametrize("ratio", [5, 50])
def test_queued_planner_matches_the_inline_one(ratio):
    inline, queued = (learning_curve(model="table", mode=mode, ratio=ratio) for mode in ("inline", "queue"))
    assert abs(episodes_to_near_optimal(queued) - episodes_to_near_optimal(inline)) <= 1
    assert queued[2:].mean() == pytest.approx(inline[2:].mean(), rel=0.1)


def test_queue_with_no_slack_gives_the_inline_table_bit_for_bit():
    # fifo draws no random numbers, whose seeds differ between a worker and a planner.
    planning = {"order": "fifo", "ratio": 5, "slack": 0}
    inline, queued = (maze("DynaMaze", 0, {"mode": mode, **planning}).finish() for mode in ("inline", "queue"))
    assert inline.arena.array("q").any() and np.array_equal(inline.arena.array("q"), queued.arena.array("q"))


@pytest.mark.parametrize("mode", ["inline", "queue"])
@pytest.mark.parametrize(("bonus", "fewest", "most"), [(0, 0, 1), (1e-3, 10, 10)])
def test_only_dyna_q_plus_finds_the_shortcut(mode, bonus, fewest, most):
    runs = [maze("ShortcutMaze", seed, {"mode": mode, "bonus": bonus}).finish() for seed in range(10)]
    # The long way takes 16 steps, so any shorter episode went through the new gap.
    assert fewest <= sum(min(episode.length for episode in run.episodes) < 16 for run in runs) <= most


def test_dyna_q_plus_gets_round_a_new_wall():
    def late_rewards(bonus):
        runs = [maze("BlockingMaze", seed, {"bonus": bonus}).finish() for seed in range(20)]
        return np.mean([sum(episode.env_steps > 2000 for episode in run.episodes) for run in runs])

    assert late_rewards(1e-4) > max(30, 1.3 * late_rewards(0))  # As in figure 8.4.


@pytest.mark.parametrize("name", ["dynamaze", "blockingmaze", "shortcutmaze"])
def test_maze_presets_policy_reaches_the_goal_in_the_maze_as_it_ends_up(train, name):
    result = train(config=f"dyna-q-{name}", workers=1)
    assert result.summary["eval_score"] == 1 == hogwild.evaluate(result, episodes=2).mean


def greedy_path(q):
    env = gym.make("hogwild/DynaMaze-v0").unwrapped
    state, _ = env.reset()
    for length in range(1, 30):
        state, _, arrived, _, _ = env.step(q[state].argmax())
        if arrived:
            return length
    return np.inf


def test_prioritized_sweeping_needs_several_times_fewer_updates():
    def updates(order, seed):
        planning = {"mode": "inline", "model": "table", "order": order, "ratio": 5}
        run = maze("DynaMaze", seed, planning, steps=10**5, **{**TEXTBOOK, "optimizer": {"lr": 0.5}})
        while greedy_path(run.arena.array("q")) > 18:
            assert run.turn()
        return run.arena.array("version")[0]  # Real and planned.

    uniform, swept = (np.mean([updates(order, seed) for seed in range(30)]) for order in ("uniform", "predecessors"))
    assert uniform > 3 * swept


def lake_values(policy=None, gamma=0.99):
    """Of the best policy, or of the one given, by value iteration on the environment's own probabilities."""
    dynamics, values = gym.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for _ in range(1500):
        q = np.array(
            [
                [sum(p * (r + gamma * values[to] * (not end)) for p, to, r, end in dynamics[s][a]) for a in range(4)]
                for s in range(16)
            ]
        )
        values = q.max(axis=1) if policy is None else q[range(16), policy]
    return values


@pytest.mark.parametrize("seed", range(3))
def test_counts_model_gets_close_to_value_iteration_on_slippery_ice(train, seed):
    settings = {"planning": {"ratio": 20}, "target_score": None, "eval": {"every_steps": None, "episodes": 2}}
    result = train(algo="dyna-q", env="FrozenLake-v1", steps=40_000, seed=seed, **settings)
    policy, best = hogwild.load(result.path).predict(np.arange(16), deterministic=True)[0], lake_values()[0]
    assert best == pytest.approx(0.542, abs=0.001)
    assert lake_values(policy)[0] > 0.9 * best
    assert last_state(result.path).arrays["arrays/q"][0].max() == pytest.approx(best, abs=0.08)


def engine(**planning):
    arena = make_arena(algo="dyna-q", env="hogwild/DynaMaze-v0", gamma=0.5, optimizer={"lr": 1}, planning=planning)
    return table_engines.make_engine(arena.plan.settings, make_context(arena, 2)), arena


def transitions(*steps):
    """Items of (state, action, reward, next state or None if it terminated)."""
    rows = np.zeros((len(steps), tabular.WIDTH))
    for row, (state, action, reward, after) in zip(rows, steps, strict=True):
        row[items.ACTION :] = action, reward, after is not None, state, after or 0
    return rows


@pytest.mark.parametrize(("model", "value"), [("counts", (2 * (2 + 4) + 9) / 3), ("table", 3 + 4)])
def test_planned_value_is_the_models_expectation(model, value):
    planner, arena = engine(model=model)
    arena.array("q")[[0, 5], 2] = 100, 8  # The first is where a terminal item's next state points.
    planner.absorb(transitions((1, 3, 1, 5), (1, 3, 9, None), (1, 3, 3, 5)), 0)
    assert planner.plan(1) == 1 and arena.array("q")[1, 3] == pytest.approx(value)


def test_tabular_model_is_tested_before_it_learns():
    planner, arena = engine()
    planner.absorb(transitions((1, 3, 2, 5), (1, 3, 0, None), (1, 3, 1, 5)), 0)
    report = arena.plan.blueprint.reports["planning"]
    # It gave the true next states 0, 0 and ½, expected rewards of 0, 2 and 1, and termination 0, 0 and ½.
    expected = {"transitions": 3, "observation": 2.5 / 3, "reward": (8 / 3) ** 0.5, "termination": (1.25 / 3) ** 0.5}
    assert report.figures(report.totals(arena), report.totals(arena))["model_error"] == pytest.approx(expected)


def test_bonus_grows_with_the_root_of_the_time_untried():
    planner, arena = engine(bonus=0.1, order="fifo")
    planner.absorb(transitions((1, 0, 0, None), *[(2, 0, 0, None)] * 9), 0)
    planner.plan(2)
    # The second action was never tried. It is taken to stay put, in a state that is now worth 0.3.
    assert arena.array("q")[1, :2] == pytest.approx([0.1 * 9**0.5, 0.1 * 10**0.5 + 0.5 * 0.3])


def test_sweeping_goes_backward_from_a_reward_and_then_rests():
    planner, arena = engine(order="predecessors")
    steps = (2, 0, 0, 3), (4, 0, 8, None), (1, 0, 0, 2), (3, 0, 0, 4), (7, 0, 0, 1), (9, 0, 0, 9)
    planner.absorb(transitions(*steps), 0)
    assert (planner.plan(100), planner.plan(100)) == (5, None)
    assert arena.array("q")[[4, 3, 2, 1, 7, 9], 0].tolist() == [8, 4, 2, 1, 0.5, 0]


@given(st.lists(st.tuples(st.integers(1, 5), st.none() | st.integers(1, 5)), min_size=1, max_size=40))
def test_table_model_sweeps_only_each_pairs_last_outcome_and_needs_one_row_for_it(steps):
    planner, arena = engine(model="table", order="predecessors", memory=6, threshold=0)
    planner.absorb(transitions(*[(state, 0, 0, after) for state, after in steps]), 0)
    planner.absorb(transitions((1, 1, 64, None)), 0)
    planner.plan(1000)
    values = np.zeros(6)
    for _ in range(6):
        for state, after in dict(steps).items():
            values[state] = 0.5 * (64 if after == 1 else values[after or 0])
    assert arena.array("q")[:6, 0].tolist() == values.tolist()


@pytest.mark.parametrize("observation", [[2, -2], [3, 0], [4, 2]])
def test_observation_outside_its_space_reaches_no_row(observation):
    space = gym.spaces.MultiDiscrete([3, 3])
    with pytest.raises(hogwild.InputError, match="is outside"):
        encoder(space)(np.array(observation))
    flat = gym.spaces.flatten(space, np.array(observation)).astype(np.float32)
    with pytest.raises(ValueError, match="outside its space"):
        tables.state_numbers(flat[None], np.array([3, 3]), np.zeros(1, np.int64))


def test_rollout_follows_the_greedy_action_until_it_terminates():
    planner, arena = engine(order="fifo", rollout=9, exploration=0)
    arena.array("q")[2, 1] = 0.5
    planner.absorb(transitions((1, 0, 1, 2), (2, 0, 7, None), (2, 1, 3, None)), 0)
    planner.plan(1), planner.plan(1)
    assert (arena.array("q")[1, 0], *arena.array("q")[2, :2]) == (1.25, 0, 3)


def test_full_model_says_what_to_raise(train):
    with pytest.raises(hogwild.TrainingError, match=r"Raise planning\.memory"):
        train(algo="dyna-q", env="hogwild/DynaMaze-v0", planning={"memory": 5})


def test_value_that_overflows_stays_out_of_the_table(train, tmp_path):
    with pytest.raises(hogwild.TrainingError, match="not finite"):
        train(algo="dyna-q", env="toy_envs:Identity-v0", reward={"scale": 1e308}, target_score=None, out=tmp_path)
    assert np.isfinite(last_state(tmp_path).arrays["arrays/q"]).all()


def test_every_discrete_observation_has_a_state_of_its_own():
    spaces = gym.spaces
    inner = spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[1, -1])])
    space = spaces.Dict({"a": spaces.Discrete(3, start=5), "b": inner}, seed=0)
    parts = np.array(discrete_parts(space))
    for rescale in (False, True):
        flat = {tuple(encoder(space, rescale)(space.sample())) for _ in range(1000)}
        states = np.zeros(len(flat), np.int64)
        tables.state_numbers(np.array([*flat]), parts, states)
        assert sorted(states) == list(range(3 * 4 * 6))
