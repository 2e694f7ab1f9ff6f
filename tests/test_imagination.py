"""Dyna-Q for networks: what workers offer, what the model learns, and what is imagined with it."""

import numpy as np
import pytest
import support
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SerialRun, flat_gradient, last_state, make_arena, plain_arena, torch_twin

import hogwild
from hogwild import InputError
from hogwild.algorithms.dqn import QLearner
from hogwild.kernels import dynamics, items, moments, randomness, rollouts
from hogwild.planning import accounts
from hogwild.planning.deep import make_engine
from hogwild.planning.steps import empty_steps
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.worker.roles import make_context

GLIDE = {"algo": "dyna-q", "env": "toy_envs:Glide-v0", "workers": 1}


@pytest.mark.parametrize("model", ["network", "replay"])
def test_worker_offers_its_batch_with_the_td_errors(model):
    settings = {"n_step": 3, "gamma": 0.5, "replay": {"capacity": 70}, "optimizer": {"name": "sgd", "lr": 1e-30}}
    arena = plain_arena(**GLIDE, **settings, learning_starts=100, planning={"model": model})
    agent = arena.plan.algorithm.agent(arena.plan.settings, make_context(arena, 0))
    for step in range(1, 101):  # One episode, which terminates, and whose observations and rewards count its steps.
        support.observe(agent, [step], step % 3, step, [step + 1], step == 100)
    planner = make_engine(QLearner, arena.plan.settings, make_context(arena, 1))
    offered = planner.expanded(arena.channel(accounts.QUEUE, 0).drain())
    twin = torch_twin(arena.plan.blueprint.blocks["q"].shape, arena.arrays["weights/q"])
    q = twin(torch.arange(102.0).double()[:, None]).detach().numpy()
    assert len(offered) == 64
    for _, version, _, serial, error, *rest in offered:
        step = int(serial)
        length = min(3, 101 - step)
        reward, discount = sum(0.5**k * (step + k) for k in range(length)), 0.5**length * (step + length <= 100)
        assert 30 < step <= 100 and version == 1
        assert error == pytest.approx(reward + discount * q[step + length].max() - q[step, step % 3], rel=1e-4)
        # The control gets the worker's own return, and a model the single step.
        whole, single = [reward, discount, step, step + length], [step, step < 100, step, step + 1]
        assert rest == [step % 3, *(whole if model == "replay" else single)]


def glides(count, first=1):
    """Items that follow Glide's rule, with a final reward of 50."""
    rng, rows = np.random.default_rng(first), np.zeros((count, items.width(1)))
    place, action = rng.uniform(-1, 0.8, count), rng.integers(3, size=count)
    after = place + (action - 1) / 10
    rows[:, items.SERIAL] = np.arange(first, first + count)
    rows[:, items.ACTION :] = np.stack([action, np.where(after > 0.8, 50, 2 * place), after <= 0.8, place, after], 1)
    return rows


def engine(planning, batches=0, **settings):
    arena = make_arena(**GLIDE, planning=planning, **settings)
    made = make_engine(QLearner, arena.plan.settings, make_context(arena, 1))
    for batch in range(batches):
        made.absorb(glides(64, 1 + 64 * batch), 0)
    return made, arena


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_model_update_equals_the_one_under_autograd(backend):
    made, arena = engine({"memory": 64}, backend=backend)
    before, model, taken = arena.arrays["weights/model0"].copy(), made.imagination.model, glides(64)
    taken[:3, items.REWARD], taken[:3, items.DISCOUNT] = (40, 50, 70), 0
    made.memory.draw = lambda count, rng: taken
    made.absorb(taken, 0)

    action, reward, goes_on, place, after = torch.tensor(taken[:, items.ACTION :]).T
    goes_on = goes_on.bool()

    def standard(x):
        return (x - x.mean()) / x.std(correction=0)

    twin = torch_twin(arena.plan.blueprint.blocks["model0"].shape, before)
    y = twin(torch.cat([standard(place)[:, None], torch.nn.functional.one_hot(action.long())], 1))
    pairs = [(y[:, 0], after - place), (y[goes_on, 1], reward[goes_on]), (y[~goes_on, 2], reward[~goes_on])]
    loss = sum(torch.nn.HuberLoss(reduction="sum")(output, standard(actual)) for output, actual in pairs)
    loss = loss + torch.nn.BCEWithLogitsLoss(reduction="sum")(y[:, 3], (~goes_on).double())
    (loss / 64).backward()
    np.testing.assert_allclose(model.members[0].network.gradient, flat_gradient(twin), atol=1e-5)
    assert not np.array_equal(arena.arrays["weights/model0"], before)


@given(st.lists(st.lists(st.floats(-100, 100, width=32) | st.just(np.nan), min_size=1, max_size=9), min_size=1))
def test_running_moments_are_those_of_all_the_values(batches):
    running = np.zeros((3, 1))
    for batch in [*batches, [1.0]]:
        moments.observe(running, np.array(batch, np.float32)[:, None])
    values = np.concatenate([*batches, [1.0]])
    assert running[:, 0] == pytest.approx([np.nanmean(values), np.nanvar(values), np.isfinite(values).sum()], abs=1e-6)


def predict(model, places, actions):
    step, uncertainty = empty_steps(len(places), 1, np.float32), np.zeros(len(places), np.float32)
    step.observation[:, 0], step.action[:] = places, actions
    model.predict(step, uncertainty)
    return step, uncertainty


def report(arena):
    section = arena.plan.blueprint.reports["planning"]
    return section.figures(section.totals(arena), section.totals(arena))


def test_model_is_tested_once_on_each_transition_and_before_it_trains_on_it():
    made, arena = engine({}, batches=300)
    model, taken = made.imagination.model, glides(64, first=10**5)
    taken[32:] = taken[:32]
    action, reward, goes_on, place, after = taken[:32, items.ACTION :].T
    step, _ = predict(model, place, action)
    misses = step.next_observation[:, 0] - after, step.reward - reward, step.terminated - (1 - goes_on)
    arena.array("plans")[:] = 0
    for again in (taken, taken, glides(64)):
        made.absorb(again, 0)
    expected = [32, *(np.sqrt(np.mean(miss**2)) for miss in misses)]
    assert list(report(arena)["model_error"].values()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("model", ["network", "ensemble"])
def test_imagined_steps_follow_the_true_dynamics(model):
    made, arena = engine({"model": model, "rollout": 4, "n_step": 1}, batches=1500, gamma=0.9)
    imagined = made.imagination.roll_out()
    action, reward, discount, place, after = imagined[:, items.ACTION :].T
    inside = (after > -1) & (after < 0.5)
    assert inside.sum() > 150 and set(action) == {0, 1, 2}
    np.testing.assert_allclose(after[inside], (place + (action - 1) / 10)[inside], atol=0.02)
    np.testing.assert_allclose(reward[inside], 2 * place[inside], atol=0.3)
    np.testing.assert_allclose(discount[inside], 0.9, atol=0.01)
    last, _ = predict(made.imagination.model, [0.79], [2])
    assert (last.reward[0], last.terminated[0]) == pytest.approx([50, 1], rel=0.1)
    assert 3 < report(arena)["rollout_length"] <= 4


def test_ensemble_disagrees_away_from_its_data():
    model = engine({"model": "ensemble"}, batches=500)[0].imagination.model
    _, disagreement = predict(model, [0] * 32 + [-4] * 32, np.arange(64) % 3)
    assert disagreement[32:].mean() > 3 * disagreement[:32].mean()
    outputs = model._room(64).outputs
    assert disagreement == pytest.approx(np.sqrt(outputs[:, :, :2].var(axis=0).mean(axis=1)), rel=1e-3)


def test_ensemble_that_is_never_trusted_leaves_the_real_transitions():
    planning = {"model": "ensemble", "order": "fifo", "rollout": 5, "ensemble": {"max_disagreement": 0}}
    made, arena = engine(planning, 1, gamma=0.9)
    starts = glides(64)
    (batch,) = made.imagination.batches()
    starts[:, items.DISCOUNT] *= 0.9
    np.testing.assert_array_equal(batch[batch[:, items.SERIAL].argsort()], starts)
    assert (report(arena)["rollout_length"], report(arena)["real_share"]) == (0, 1)


def follow(steps, n_step, bonus=0.0):
    """One rollout whose observations count its steps. A step is (explores, reward, chance of ending, disagreement)."""
    out, trails, filled = np.zeros((len(steps), items.width(1))), np.zeros((1, 3 + len(steps)), np.int64), 0
    trails[0, rollouts.LIVE], action, random_state = 1, np.zeros(1, np.int64), randomness.seeded(0)
    for step, (explores, reward, ending, disagreement) in enumerate(steps):
        action[0] = -1
        while action[0] != explores:  # The greedy action is 0.
            rollouts.choose(np.float32([[1, 0]]), -1e30, float(explores), random_state, trails, action)
        seen = np.float32([[step]]), action, np.float64([reward]), np.float32([[step + 1]]), np.float32([ending])
        filled = rollouts.extend(out, filled, trails, *seen, np.float32([disagreement]), 1, bonus, 0.5, n_step)
    return out[:filled, items.REWARD :].tolist()  # Of each: return, discount, first and last observation.


def test_imagined_returns_end_at_n_steps_and_before_an_exploring_action():
    steps = [(0, 8, 0, 0), (0, 4, 0, 0), (0, 4, 0, 0), (1, 2, 0, 0), (0, 2, 0, 0)]
    assert follow(steps, 2) == [[10, 0.25, 0, 2], [6, 0.25, 1, 3], [4, 0.5, 2, 3], [3, 0.25, 3, 5], [2, 0.5, 4, 5]]


def test_rollout_ends_at_a_likely_termination_and_before_a_disagreement():
    assert follow([(0, 4, 0.25, 0), (0, 4, 1, 0), (0, 4, 0, 0)], 9) == [[4 + 0.375 * 4, 0, 0, 2], [4, 0, 1, 2]]
    assert follow([(0, 4, 0, 0.5), (0, 4, 0, 1.5), (0, 4, 0, 0)], 9, bonus=2) == [[4 + 2 * 0.5, 0.5, 0, 1]]


def test_imagined_observations_stay_like_real_ones():
    extent, observation = np.zeros((3, 3), np.float32), np.float32([[0, 0, 7], [2, 0, 7], [2, 1, 7]])
    dynamics.widen(extent, np.float32([[1, 1, 7], [-3, 0, 7], [5, 1, 7]]))
    predicted = np.float32([[-9, 0.4, 1, 4, 100, 0], [0.5, 0.6, -1, 4, 100, 0.25], [9, 3, 0, 4, 100, 1]])
    out = empty_steps(3, 3, np.float32)
    dynamics.advance(extent, predicted, observation, out.next_observation, out.reward, out.terminated)
    assert out.next_observation.tolist() == [[-3, 0, 7], [2.5, 1, 7], [5, 1, 7]]
    assert (out.reward.tolist(), out.terminated.tolist()) == ([4, 3 + 25, 100], [0, 0.25, 1])


@pytest.mark.parametrize("model", ["network", "ensemble", "replay"])
def test_planning_carries_a_reward_back_with_few_real_updates(model):
    # Twenty real updates cannot carry it through five cells, so what is learned is the planner's doing.
    def start_value(planning):
        settings = {"steps": 2000, "update_every": 100, "learning_starts": 0, "n_step": 1, "gamma": 0.9}
        arena = (
            SerialRun(defaults="plain", algo="dyna-q", env="toy_envs:Corridor-v0", planning=planning, **settings)
            .finish()
            .arena
        )
        return torch_twin(arena.plan.blueprint.blocks["q"].shape, arena.arrays["weights/q"])(torch.eye(5).double())[
            0, 1
        ]

    planned = start_value({"model": model, "ratio": 100, "slack": 0, "network": {"updates": 50}})
    assert planned.item() == pytest.approx(0.9**4, abs=0.1) and start_value({"mode": "off"}) < 0.3


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_deep_dyna_q_learns_in_real_processes_and_its_policy_loads(train, backend):
    planning = {"model": "ensemble", "rollout": 3, "order": "priority", "planners": 2}
    settings = {"steps": 20_000, "target_score": 1, "eval": {"every_steps": 500, "episodes": 5}, "dueling": True}
    result = train(
        algo="dyna-q", env="toy_envs:Corridor-v0", serial=False, backend=backend, planning=planning, **settings
    )
    assert result.summary["status"] == "solved" and result.summary["planning"]["updates"] >= result.summary["updates"]
    assert hogwild.load(result.path).predict(np.eye(5), deterministic=True)[0].tolist() == [1] * 5
    assert {"weights/model2", "arrays/model_inputs"} <= set(last_state(result.path).arrays)


@pytest.mark.parametrize(
    ("env", "planning", "message"),
    [
        ("CartPole-v1", {"model": "table"}, "needs discrete observations, but CartPole-v1 has Box"),
        ("CartPole-v1", {"model": "counts", "mode": "off"}, "needs discrete observations"),
        ("hogwild/DynaMaze-v0", {"order": "predecessors", "model": "oracle"}, "lists what leads to a state"),
        ("FrozenLake-v1", {"order": "predecessors", "model": "network"}, "needs Box observations"),
        ("FrozenLake-v1", {"order": "hill-climbing"}, "not for a Q-table"),
        ("FrozenLake-v1", {"model": "oracle"}, "needs a simulator that can be set"),
        ("CartPole-v1", {"model": "orcle"}, "Did you mean oracle"),
        ("CartPole-v1", {"model_kwargs": {"size": 3}}, "for your own class"),
        ("CartPole-v1", {"delay": 9, "queue": {"max_age": 9}}, "would be too old"),
        ("CartPole-v1", {"step_cost": 2, "ratio": 1}, "both set a planner's pace"),
        ("CartPole-v1", {"step_cost": 2, "mode": "inline"}, "a planner of its own"),
        ("FrozenLake-v1", {"order": "predecessors", "model": "replay"}, "replay has none"),
        ("FrozenLake-v1", {"order": "predecessors", "bonus": 0.1}, "never visits"),
        ("toy_envs:Glide-v0", {"bonus": 0.1}, "needs the model table or counts"),
        ("CartPole-v1", {"mode": "inline", "ratio": None}, "cannot run free"),
        ("CartPole-v1", {"queue": {"overflow": "drop-old"}}, "Did you mean drop-oldest"),
        ("CartPole-v1", {"queue": {"capacity": 10**13}}, "GB"),
        ("FrozenLake-v1", {"tabular": False, "model": "counts"}, "plans for a Q-table"),
        ("CartPole-v1", {"tabular": True, "model": "replay"}, "planning.tabular needs discrete"),
        ("Pendulum-v1", {}, "dyna-q needs discrete actions"),
    ],
)
def test_senseless_combination_is_refused_with_the_reason(env, planning, message):
    with pytest.raises(InputError, match=message):
        make_plan(None, {"algo": "dyna-q", "env": env, "planning": planning})


def test_defaults_follow_the_kind_of_observation():
    def resolved(env, **planning):
        settings = make_plan(None, {"algo": "dyna-q", "env": env, "planning": planning}).settings
        return settings.planning.model, settings.optimizer.lr, settings.planning.mode

    assert resolved("Blackjack-v1") == ("counts", 0.1, "queue")
    assert resolved("FrozenLake-v1", model="network") == ("network", 0.001, "queue")
    assert resolved("FrozenLake-v1", model="replay", tabular=False) == ("replay", 0.001, "queue")
    assert resolved("toy_envs:Glide-v0", mode=False) == ("network", 0.001, "off")  # As YAML reads `mode: off`.
