import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from support import act, episodes, flat_gradient, last_state, make_arena, observe, plain_arena, torch_twin

from hogwild.components.exploration import ExplorationSettings
from hogwild.interfaces import NetworkSpec, Progress
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import Counter
from hogwild.runtime.worker.context import ArenaContext
from hogwild.runtime.worker.learners import Worker


def agents(arena):
    plan = arena.plan
    return [plan.algorithm.agent(plan.settings, ArenaContext(arena, rank)) for rank in range(plan.settings.workers)]


def feed(agent, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        before, after = rng.normal(size=(2, 5)).astype(np.float32)
        observe(agent, before, int(rng.integers(2)), 2 * rng.normal(), after, rng.random() < 0.2, False)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("loss", ["huber", "squared"])
@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(("dueling", "gap"), [(False, 0), (True, 0), (True, 0.6)])
def test_update_equals_the_textbook_one_under_autograd(backend, loss, double, dueling, gap):
    stepping = {"optimizer": {"name": "sgd", "lr": 0.1}, "target": {"tau": 0.25, "every": 1}}
    arena = plain_arena(backend=backend, loss=loss, double=double, dueling=dueling, action_gap=gap, **stepping)
    online, frozen = arena.arrays["weights/q"], arena.arrays["weights/target"]
    agent = agents(arena)[0]
    for seed, block in enumerate((online, frozen)):  # After the agent's first pull, so it must pull again.
        block[:] = np.random.default_rng(seed).normal(0, 0.15, len(block))
    online_before, frozen_before = online.copy(), frozen.copy()
    feed(agent, 200)
    batch = agent.replay.sample()
    agent.replay.sample = lambda: batch
    agent.learn()

    shape = NetworkSpec(5, (64, 64), 2 + dueling, "relu")
    model, target_model = torch_twin(shape, online_before), torch_twin(shape, frozen_before)

    def q(net, x):
        y = net(torch.tensor(x).double())
        return y[:, 2:] + y[:, :2] - y[:, :2].mean(1, keepdim=True) if dueling else y

    rows = range(len(batch.action))
    best = q(model if double else target_model, batch.next_observation).argmax(1)
    targets = (
        torch.tensor(batch.reward) + torch.tensor(batch.discount) * q(target_model, batch.next_observation)[rows, best]
    )
    values = q(model, batch.observation)
    targets -= gap * (values.amax(1) - values[rows, batch.action])
    criterion = torch.nn.HuberLoss() if loss == "huber" else torch.nn.MSELoss()
    value = criterion(values[rows, batch.action], targets.detach())
    value.backward()
    expected = online_before - 0.1 * flat_gradient(model)
    np.testing.assert_allclose(online, expected, atol=1e-6)
    np.testing.assert_allclose(frozen, 0.75 * frozen_before + 0.25 * expected, atol=1e-6)
    assert arena.arrays["gauges"][0, :2] == pytest.approx([value.item(), 1], rel=1e-5)


@pytest.mark.parametrize(("reward", "ceiling"), [({}, 0.5), ({"scale": 2}, 1), ({"terminal_penalty": -1}, 1.5)])
def test_targets_are_cut_off_at_the_greatest_return(reward, ceiling):
    free, capped = (agents(make_arena(max_return=limit, reward=reward, action_gap=0))[0] for limit in (None, 0.5))
    feed(free, 200)
    batch = free.replay.sample()
    for agent in (free, capped):
        agent.learner.compare(batch)
    assert free.learner.targets.min() < ceiling < free.learner.targets.max()
    np.testing.assert_array_equal(capped.learner.targets, np.minimum(free.learner.targets, ceiling))


@pytest.mark.parametrize("config", [None, "dqn-lunarlander"])
def test_presets_greatest_return_is_dropped_where_the_rewards_may_differ(config):
    def limit(**settings):
        return make_plan(config, settings).settings.max_return

    wrappers = [{"gymnasium.wrappers:ClipReward": {"min_reward": 0}}]
    assert (limit(), limit(env="LunarLander"), limit(wrappers=wrappers, max_return=9)) == (400, 400, 9)
    assert {limit(wrappers=wrappers), limit(env=lambda: gym.make("LunarLander-v3")), limit(max_return=None)} == {None}


def test_any_algorithm_takes_the_flag_that_turns_the_greatest_return_off():
    assert make_plan(None, {"algo": "a3c", "max_return": None}).settings.algo == "a3c"


def test_target_is_copied_every_so_many_updates_of_all_workers():
    arena = make_arena(target={"tau": 1, "every": 3})
    pair, copied = agents(arena), []
    assert np.array_equal(arena.arrays["weights/q"], arena.arrays["weights/target"])
    for agent in pair:
        feed(agent, 100)
    for update in range(9):
        pair[update % 2].learn()
        copied.append(np.array_equal(arena.arrays["weights/q"], arena.arrays["weights/target"]))
    assert copied == [False, False, True] * 3


@pytest.mark.parametrize(("length", "copied"), [(32, True), (40, False)])
def test_target_is_copied_every_so_many_episodes(length, copied):
    # A turn is 64 steps: it ends with the second episode of 32, but has finished only one of 40.
    target = {"tau": 1, "every": 2, "unit": "episodes"}
    arena = make_arena(env="toy_envs:Constant-v0", env_kwargs={"length": length}, learning_starts=0, target=target)
    initial = arena.arrays["weights/target"].copy()
    Worker(arena, 0).turn()
    assert not np.array_equal(arena.arrays["weights/q"], initial)
    assert np.array_equal(arena.arrays["weights/target"], arena.arrays["weights/q"] if copied else initial)


@pytest.mark.parametrize(
    ("settings", "progress", "rate"),
    [
        ({"over": 100, "end": 0.2}, Progress(25, 99), 0.8),
        ({"over": 100, "end": 0.2}, Progress(999, 0), 0.2),
        ({"over": 10, "end": 0.2, "unit": "episodes"}, Progress(999, 5), 0.6),
        ({"over": 100, "end": 0.01, "curve": "exponential"}, Progress(50, 0), 0.1),
    ],
)
def test_exploration_follows_its_schedule(settings, progress, rate):
    assert ExplorationSettings(**settings).rate(progress, rank=0) == pytest.approx(rate)


@pytest.mark.parametrize(("target", "seen", "lr"), [(5, (250, 3), 0.75), (None, (1250, 43), 0)])
def test_schedules_start_over_only_while_a_target_is_unmet(target, seen, lr):
    optimizer = {"lr": 1, "schedule": "linear", "schedule_steps": 1000}
    arena = make_arena(retry_every=1000, target_score=target, optimizer=optimizer)
    context = ArenaContext(arena, 0)
    parameters = context.parameters("q")
    for steps, finished in [(990, 39), (1010, 40), (1250, 43)]:
        arena.workers[1, Counter.STEPS], arena.arrays["episodes"][0] = steps, finished
        progress = context.advance()
    assert (progress, parameters.optimizer.lr) == (seen, lr)


def test_each_worker_may_end_at_its_own_exploration_rate():
    observations, shares = np.ones((200, 5), np.float32), []
    for agent in agents(make_arena(workers=4, envs_per_worker=200, exploration={"end": [0, 0.4, 1], "over": 10})):
        agent.advance(Progress(10, 0))
        best = agent.learner.q.predict(observations[0]).argmax()
        shares.append(np.mean([act(agent, observations) != best for _ in range(20)]))
    assert shares == pytest.approx([0, 0.2, 0.5, 0], abs=0.03)  # Half of the random actions are the best one.


def test_lone_environment_explores_at_its_rate_though_the_network_is_skipped():
    arena = plain_arena(network={"hidden": []}, exploration={"start": 0.4, "end": 0.4})
    arena.arrays["weights/q"][:] = [0] * 11 + [1]  # The best action is not the one that zeros would give.
    agent = agents(arena)[0]
    agent.advance(Progress(0, 0))
    assert np.mean([act(agent, np.ones(5)) for _ in range(4000)]) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("envs", [1, 3, 16])
def test_updates_count_transitions_and_not_batches(train, envs):
    settings = {"steps": 1003, "learning_starts": 200, "update_every": 4, "envs_per_worker": envs}
    summary = train(env="toy_envs:Constant-v0", workers=1, **settings).summary
    assert (summary["env_steps"], summary["updates"], summary["episodes"]) == (1003, len(range(200, 1004, 4)), 1003)


RAW = {"env": "toy_envs:Constant-v0", "defaults": "plain"}


def learned_value(path):
    model = torch_twin(NetworkSpec(1, (64, 64), 2, "relu"), last_state(path).arrays["weights/q"])
    return model(torch.ones(1).double()).max().item()


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize(("ending", "value"), [("truncated", 1 / (1 - 0.5)), ("terminated", 1), ("both", 1)])
def test_truncated_episode_still_bootstraps(train, n_step, ending, value):
    result = train(**RAW, env_kwargs={"ending": ending}, gamma=0.5, n_step=n_step, steps=5000)
    assert learned_value(result.path) == pytest.approx(value, abs=0.05)


class TwoArms(toy_envs.Constant):
    def step(self, action):
        self.reward = 1.0 if action else 0.75
        return super().step(action)


@pytest.mark.parametrize("gap", [0, 0.5, 0.75])
def test_advantage_learning_keeps_the_best_value_and_divides_the_gap(train, gap):
    settings = {"defaults": "plain", "gamma": 0.5, "n_step": 1, "exploration": {"end": 1}, "steps": 8000}
    path = train(env=lambda: TwoArms(ending="truncated"), action_gap=gap, **settings).path
    model = torch_twin(NetworkSpec(1, (64, 64), 2, "relu"), last_state(path).arrays["weights/q"])
    assert model(torch.ones(1).double()).tolist() == pytest.approx([2 - 0.25 / (1 - gap), 2], abs=0.05)


def test_step_limit_truncates(train):
    result = train(**RAW, env_kwargs={"length": 9}, max_episode_steps=2, gamma=0.5, steps=5000)
    assert learned_value(result.path) == pytest.approx(2, abs=0.05)
    assert result.summary["eval_score"] == 2


@pytest.mark.parametrize(
    ("reward", "ending", "value"),
    [
        ({"scale": 0.1}, "terminated", 0.4),
        ({"scale": 0.5, "clip": 1.5}, "terminated", 1.5),
        ({"clip": 1, "terminal_penalty": 3}, "terminated", -2),
        ({"clip": 1, "terminal_penalty": 3}, "truncated", 1),
    ],
)
def test_shaping_changes_what_is_learned_but_not_the_scores(train, reward, ending, value):
    kwargs = {"reward": 4.0, "ending": ending}
    result = train(**RAW, env_kwargs=kwargs, reward=reward, gamma=0, steps=4000)
    assert learned_value(result.path) == pytest.approx(value, abs=0.05)
    assert {row["score"] for row in episodes(result.path)} == {4} == {result.summary["eval_score"]}
