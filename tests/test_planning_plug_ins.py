"""Own models and orders, the oracle, and search control beyond visited states."""

import gymnasium as gym
import numpy as np
import pytest
import toy_planning
from support import SerialRun, make_arena
from test_imagination import GLIDE, engine, report

import hogwild
from hogwild import InputError, TrainingError
from hogwild.interfaces import Task
from hogwild.kernels import items
from hogwild.planning import search
from hogwild.planning.settings import PlanningSettings
from hogwild.planning.steps import TableLayout, empty_steps
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.worker.roles import make_context

MAZE = {"algo": "dyna-q", "env": "hogwild/DynaMaze-v0", "workers": 1}


def test_own_order_and_model_decide_exactly_what_is_imagined():
    planning = {"model": "toy_planning:TrueGlide", "order": "toy_planning:Fixed", "order_kwargs": {"place": 0.25}}
    imagined = engine(planning, batches=1, gamma=0.9)[0].imagination.roll_out()
    np.testing.assert_allclose(imagined[:, items.ACTION :], [[2, 0.5, 0.9, 0.25, 0.35]] * 3, rtol=1e-6)


def test_own_model_that_doubts_itself_gives_way_to_real_transitions():
    made, arena = engine({"model": "toy_planning:TrueGlide", "model_kwargs": {"doubt": 1}}, batches=1)
    assert made.plan(1) == 1 and report(arena)["real_share"] == 1


def test_errors_after_one_and_k_steps_are_those_of_a_known_drift():
    planning = {"model": "toy_planning:TrueGlide", "model_kwargs": {"drift": 0.01}, "error_steps": 4}
    figures = report(SerialRun(**GLIDE, steps=1500, learning_starts=100, planning=planning).finish().arena)
    assert figures["fresh_model_error"]["observation"] == pytest.approx(0.01, rel=1e-3)
    assert figures["model_error"]["observation"] == pytest.approx(0.01, rel=1e-3)
    assert figures["k_step_error"]["observation"] == pytest.approx(0.04, rel=1e-3)
    assert figures["k_step_error"]["runs"] > 500


@pytest.mark.parametrize("serial", [True, False])
def test_classes_run_with_their_gauges_and_resume_by_name(train, serial):
    planning = {"model": toy_planning.TrueGlide, "order": toy_planning.Counting, "gauges": ["taken"]}
    result = train(**GLIDE, serial=serial, steps=400, learning_starts=100, planning=planning)
    assert result.summary["planning"]["gauges"] == {"taken": 64} and result.summary["planning"]["ratio"] == 1
    assert hogwild.resume(result.path, steps=600, quiet=True).summary["planning"]["updates"] > 0


@pytest.mark.parametrize(
    ("planning", "message"),
    [
        ({"model": "toy_planning:NoPredict"}, r"has no method predict\(self, out, uncertainty\)"),
        ({"model": "toy_planning:WrongShape"}, "WrongShape failed in predict.*could not broadcast"),
        ({"model": "toy_planning:OneBatchOnly"}, "failed in predict"),
        ({"model": "toy_planning:Returning"}, "left out.reward unfilled"),
        ({"model": "toy_planning:Logits"}, "outside 0 to 1"),
        ({"model": "toy_planning:Eager"}, "no transitions and no model until"),
        ({"model": "toy_planning:TrueGlide", "model_kwargs": {"drfit": 1}}, "drfit.*planning.model_kwargs"),
        ({"model": "toy_planning:Absent"}, "no class of that name"),
        ({"order": "toy_planning:TrueGlide"}, "has no method add"),
        ({"order": "toy_planning:Fixed", "order_kwargs": {"count": None}}, "returned None from select"),
        ({"order": "toy_planning:Fixed", "order_kwargs": {"count": 4}}, "left out.observation unfilled"),
        ({"order": "toy_planning:Fixed", "order_kwargs": {"action": 3}}, "outside 0 to 2"),
        ({"order": "toy_planning:Counting"}, "taken is not in planning.gauges"),
        ({"order": "toy_planning:Fixed", "model": "replay"}, "needs a model"),
    ],
)
def test_wrong_plug_in_is_refused_before_any_process_starts(planning, message):
    with pytest.raises(InputError, match=message):
        make_plan(None, GLIDE | {"planning": planning})


def test_model_that_goes_wrong_later_ends_the_run_in_its_name(train):
    with pytest.raises(TrainingError, match=r"Tiring left out.reward unfilled or not finite"):
        train(**GLIDE, steps=2000, learning_starts=100, planning={"model": "toy_planning:Tiring"})


@pytest.mark.parametrize("env", ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"])
def test_oracle_predicts_gymnasiums_steps(env):
    arena = make_arena(algo="dyna-q", env=env, workers=1, reward={"scale": 0.5}, planning={"model": "oracle"})
    reference, rng, steps = gym.make(env), np.random.default_rng(0), []
    observation, _ = reference.reset(seed=0)
    for action in rng.integers(reference.action_space.n, size=70):
        following, reward, terminated, _, _ = reference.step(action)
        steps.append((observation, action, reward / 2, following, terminated))
        observation = reference.reset()[0] if terminated else following
    out, real = empty_steps(70, len(observation), np.float32), list(map(np.array, zip(*steps, strict=True)))
    out.observation[:], out.action[:] = real[:2]
    make_context(arena, 1).simulator(32)(out)
    for predicted, actual in zip(out[2:5], real[2:], strict=True):
        np.testing.assert_allclose(predicted, actual, atol=1e-4)


def test_oracle_follows_a_world_that_changes():
    settings = {"env": "hogwild/SwappedPole-v0", "env_kwargs": {"change_after": 300}, "planning": {"model": "oracle"}}
    run = SerialRun(algo="dyna-q", workers=1, steps=900, learning_starts=100, **settings)
    while run.arena.steps() < 500:
        run.turn()
    run.arena.array("fresh_tests")[:] = 0
    assert report(run.finish().arena)["fresh_model_error"]["observation"] < 1e-6


@pytest.mark.parametrize(
    "planning",
    [{"model": "oracle"}, {"model": "toy_planning:Lookup"}, {"model": "table", "order": "on-policy", "planners": 2}],
)
def test_table_learns_the_shortest_way_with_any_model_and_order(planning):
    run = SerialRun(**MAZE, episodes=40, optimizer={"lr": 1}, planning={"ratio": 10, **planning}).finish()
    assert np.median([episode.length for episode in run.episodes[-10:]]) < 22
    assert report(run.arena)["fresh_model_error"]["observation"] < 0.3


def test_tables_states_and_observations_convert_both_ways():
    space = gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.MultiBinary(2), gym.spaces.Discrete(4)])
    layout = TableLayout(Task("", 9, gym.spaces.Discrete(2), space))
    assert layout.observations(np.array([2 * 16 + 8 + 3])).tolist() == [[0, 0, 1, 1, 0, 0, 0, 0, 1]]
    assert layout.states(layout.observations(np.arange(48))).tolist() == list(range(48))


class Plane:
    """A context in which action a moves x by (a − 0.5) / 5, and the value peaks at (1, 0)."""

    task, actions = Task("", 3, gym.spaces.Discrete(2)), 2

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def values(self, observation):
        return np.float32(-((observation[:, :1] - 1) ** 2) - observation[:, 1:2] ** 2 + [0, 0.1])

    def predict(self, observation, action):
        out = empty_steps(len(action), 3, np.float32)
        out.observation[:], out.action[:], out.next_observation[:] = observation, action, observation
        out.next_observation[:, 0] += (action - 0.5) / 5
        return out

    def sample(self, count):
        states = np.c_[self.rng.normal(size=(count, 2)), self.rng.integers(2, size=count)]
        return self.predict(np.float32(states), np.zeros(count, np.int64))


def selected(order, rounds, real=None, **settings):
    context, out = Plane(), empty_steps(200, 3, np.float32)
    made = search.ORDERS[order](context, PlanningSettings(**settings))
    real = real or context.sample(200)
    made.add(real, np.ones(len(real.action), np.float32))
    for _ in range(rounds):
        count = made.select(out)
    return out.observation[:count], out.action[:count]


def test_hill_climbing_goes_up_the_value_and_leaves_flags_alone():
    states, _ = selected("hill-climbing", 60, search={"length": 10**6})
    assert np.abs(states[:, :2] - [1, 0]).mean() < 0.15 and set(states[:, 2]) == {0, 1}


def test_on_policy_follows_the_greedy_action():
    assert selected("on-policy", 31, exploration=0, search={"length": 10**6})[0][:, 0].mean() == pytest.approx(
        3, abs=0.3
    )


def test_nearby_adds_noise_of_the_states_spread():
    assert selected("nearby", 1, search={"noise": 0.75})[0][:, :2].std() == pytest.approx(1.25, abs=0.15)


def test_predecessors_lead_to_the_surprising_state_and_then_to_each_other():
    real = Plane().predict(np.float32([[0.5, 0.25, 1]]), np.zeros(1, np.int64))
    states, actions = selected("predecessors", 1, real)
    np.testing.assert_allclose(Plane().predict(states, actions).next_observation, [[0.5, 0.25, 1]] * 200, atol=1e-5)
    assert selected("predecessors", 4, real)[0][:, 0].min() < 0.25


@pytest.mark.parametrize("order", search.ORDERS)
def test_every_order_keeps_the_ratio_with_a_learned_model(order):
    planning = {"order": order, "model": "ensemble", "rollout": 3, "ratio": 2}
    assert report(SerialRun(**GLIDE, steps=500, learning_starts=100, planning=planning).finish().arena)["ratio"] == 2
