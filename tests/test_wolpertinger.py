import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from gymnasium.utils.env_checker import check_env
from hypothesis import example, given
from hypothesis import strategies as st
from support import act, make_agent, observe, plain_arena, scramble, twins

import hogwild
from hogwild.components.embeddings import Neighbourhood
from hogwild.envs.spaces.masks import Masker

SCHEDULING = "hogwild/ChannelScheduling-v0"


@given(
    shapes=st.lists(st.tuples(st.integers(1, 24), st.integers(1, 4)), min_size=1, max_size=3),
    k=st.integers(1, 40),
    allowed=st.sampled_from([None, 0.05, 0.5]),
    coarse=st.booleans(),
)
@example(shapes=[(5000, 3)], k=12, allowed=0.5, coarse=False)
@example(shapes=[(700, 2), (3, 1)], k=30, allowed=None, coarse=True)
def test_neighbours_are_those_of_a_search_through_every_combination(shapes, k, allowed, coarse):
    rng = np.random.default_rng(k)
    tables = [rng.uniform(-1, 1, shape).round(0 if coarse else 6).astype(np.float32) for shape in shapes]  # Ties.
    sizes = [len(table) for table in tables]
    queries = rng.uniform(-1.5, 1.5, (4, sum(width for _, width in shapes))).astype(np.float32)
    masks = [[rng.permutation(size) < max(1, size * (allowed or 1)) for size in sizes] for _ in queries]
    seen, masker = rng.random((4, 2), np.float32), Masker(gym.spaces.MultiDiscrete(sizes))
    near = Neighbourhood(tables, 2, k)
    inputs = near.search(np.array(list(map(masker.append, seen, masks))) if allowed else seen, queries)

    def embed(actions):
        return np.hstack([table[values] for table, values in zip(tables, actions.T, strict=True)])

    for b, (query, mask) in enumerate(zip(queries, masks, strict=True)):
        every = np.array(list(itertools.product(*map(np.flatnonzero, mask))))
        expected = np.sort(((embed(every) - query) ** 2).sum(1))[:k]
        found, rows = near.chosen[b * k : (b + 1) * k], inputs[b * k : (b + 1) * k]
        distinct = set(map(tuple, found))
        assert distinct <= set(map(tuple, every)) and len(distinct) == len(expected)
        np.testing.assert_allclose(((embed(found) - query) ** 2).sum(1)[: len(expected)], expected, atol=1e-5)
        assert (rows[:, :2] == seen[b]).all() and (rows[:, 2:] == embed(found)).all()


def test_acting_and_targets_take_the_critics_best_of_the_allowed_neighbours():
    settings = {"env_kwargs": {"sizes": 21}, "embeddings": "line", "neighbours": 3, "learning_starts": 0}
    settings |= {"envs_per_worker": 20, "update_every": 100}
    settings |= {"exploration": {"start": 0, "end": 0, "epsilon": 0}}
    arena = plain_arena(algo="wolpertinger", env="toy_envs:Guarded-v0", **settings)
    scramble(arena, 0.3)
    agent, models, rng = make_agent(arena), twins(arena), np.random.default_rng(0)
    seen, masks = rng.normal(size=(20, 1)).astype(np.float32), rng.random((20, 21)) < 0.4
    observations = np.array(list(map(Masker(gym.spaces.Discrete(21)).append, seen, masks)))

    def best(x, mask, suffix):
        point = models[f"actor{suffix}"](torch.tensor(x).double()).tanh().item()
        near = sorted(np.flatnonzero(mask), key=lambda action: abs(action / 10 - 1 - point))[:3]
        return max((models[f"critic{suffix}"](torch.tensor([x[0], a / 10 - 1])).item(), a) for a in near)

    targets = [best(x, mask, "_target")[0] for x, mask in zip(seen, masks, strict=True)]
    np.testing.assert_allclose(agent.next_values(observations)[:, 0], targets, atol=1e-5)
    actions = act(agent, observations)
    assert actions.tolist() == [best(x, mask, "")[1] for x, mask in zip(seen, masks, strict=True)]
    observe(agent, observations, actions, 0, observations)
    assert agent.replay.rows[:20, -1] == pytest.approx(actions / 10 - 1, abs=1e-6)


PLACES = np.random.default_rng(0).uniform(0, 100, (5000, 2))


class Warehouse(toy_envs.Constant):
    """5,000 actions in no order. One pays for how near its place is to (70, 20)."""

    action_space = gym.spaces.Discrete(len(PLACES))

    def step(self, action):
        self.reward = -np.linalg.norm(PLACES[action] - [70, 20]) / 100
        return super().step(action)


@pytest.mark.parametrize("name", ["places.npy", "places.csv", None])
def test_users_embeddings_find_one_action_in_thousands_and_outlive_their_file(train, tmp_path, name):
    if name:
        np.save(tmp_path / name, PLACES) if name.endswith("npy") else np.savetxt(tmp_path / name, PLACES, delimiter=",")
    embeddings = tmp_path / name if name else PLACES
    settings = {"steps": 8000, "target_score": -0.08, "eval": {"every_steps": 250, "episodes": 2}}
    result = train(algo="wolpertinger", env=Warehouse, embeddings=embeddings, **settings)
    if name:
        (tmp_path / name).unlink()
    hogwild.resume(result.path, env=Warehouse, steps=result.summary["env_steps"] + 10, target_score=None, quiet=True)
    action = hogwild.load(result.path).predict(np.ones(1), deterministic=True)[0]
    assert np.linalg.norm(PLACES[action] - [70, 20]) < 8


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        ("missing.npy", "Cannot read embeddings.*one-hot"),
        ([[0, 1], [2]], "table of finite numbers"),
        ([[0, 1], [2, np.nan]], "table of finite numbers"),
        (np.zeros((3, 2)), "has 3 rows.* need 20"),
        (np.zeros((20, 600)), "needs a file"),
    ],
)
def test_embeddings_that_cannot_work_are_refused(train, embeddings, message):
    with pytest.raises(hogwild.InputError, match=message):
        train(algo="wolpertinger", env=SCHEDULING, embeddings=embeddings)


def test_astronomical_action_space_is_never_listed(train):
    settings = {"env_kwargs": {"messages": 19, "channels": 12}, "steps": 400, "learning_starts": 200}
    summary = train(algo="wolpertinger", env=SCHEDULING, embeddings=np.arange(20), **settings).summary
    assert summary["updates"] > 150  # Over 20¹² joint actions.


def test_wolpertinger_schedules_far_better_than_a_random_allowed_choice(train):
    env, total = gym.make(SCHEDULING), 0
    env.action_space.seed(0)
    for episode in range(5):
        info = env.reset(seed=episode)[1]
        for _ in range(200):
            _, reward, _, _, info = env.step(env.action_space.sample(info["action_mask"]))
            total += reward / 5
    assert (
        train(algo="wolpertinger", env=SCHEDULING, steps=20_000, target_score=total / 2).summary["status"] == "solved"
    )


def test_schedule_can_be_worked_by_hand():
    check_env(gym.make(SCHEDULING).unwrapped, skip_render_check=True)
    env = gym.make(SCHEDULING, messages=3, channels=2, load=5, send_cost=2).unwrapped
    env.reset(seed=0)
    assert env.rates == pytest.approx(np.array([6, 3, 2]) * 10 / 11)
    env.rates, env.queues[:] = np.zeros(3), (4, 0, 7)
    # Message 3 takes channel 0 for 3 steps. Nobody waits for message 2, so channel 1 stays free.
    seen, reward, _, _, info = env.step(np.array([3, 2]))
    assert reward == -(4 + 2) / 10 and seen == pytest.approx([0.4, 0, 0, 2 / 3, 0])
    assert np.array(info["action_mask"]).tolist() == [[1, 0, 0, 0], [1, 1, 0, 0]]
    assert env.step(np.array([1, 0]))[1] == -4 / 10  # Still busy.
    assert env.step(np.array([0, 0]))[4]["action_mask"][0].tolist() == [1, 1, 0, 0]
    assert env.step(np.array([1, 1]))[1] == -(2 + 2) / 10
