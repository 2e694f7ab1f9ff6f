import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from support import act, flat_gradient, last_state, make_arena, observe, torch_twin
from torch.distributions import Categorical, Normal

import hogwild
from hogwild import InputError
from hogwild.components import policies
from hogwild.components.normalization import pool_moments
from hogwild.envs.spaces.actions import action_parts, for_agents
from hogwild.interfaces import Task
from hogwild.kernels import randomness, returns
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import Counter
from hogwild.runtime.worker.context import ArenaContext

GAMMA, LENGTH = 0.9, 6
# Step t is environment t % 2's. Each has a termination and a truncation, one of them at its last step.
TERMINATED, TRUNCATED = {2, 11}, {5, 8}
RESETTING = {4}  # It is no transition, and only begins the episode after step 2.


def feed(agent, size, rng):
    """One rollout in each of two environments. Returns the steps, with the action as it was drawn."""
    steps, current = [], rng.normal(size=(2, size)).astype(np.float32)
    for time in range(LENGTH):
        following, reward = rng.normal(size=(2, size)).astype(np.float32), rng.normal(size=2)
        action = act(agent, current)
        drawn = agent.model.buffer.rollouts.steps[time :: LENGTH + 1, returns.ACTION :].copy()
        steps += zip(current, drawn, reward, following, strict=True)
        ended, cut, skipped = (
            np.isin([2 * time, 2 * time + 1], [*some]) for some in (TERMINATED, TRUNCATED, RESETTING)
        )
        observe(agent, current, action, reward, following, ended, cut, ~skipped)
        current = np.where((ended | cut)[:, None], rng.normal(size=(2, size)).astype(np.float32), following)
    return steps


def distribution(outputs, continuous):
    if not continuous:
        return Categorical(logits=outputs[:2])
    return torch.distributions.Independent(Normal(outputs[:2], torch.sigmoid(outputs[2:4]) + 1e-3), 1)


def textbook_loss(actor, critic, behaviour, steps, continuous, decay, prepare):
    """The whole loss, step by step. The ratios are 1 if `behaviour` is the actor."""
    loss = 0
    for env in range(2):
        later = 0
        for t in reversed(range(env, 2 * LENGTH, 2)):
            if t in RESETTING:
                continue
            observation, action, reward, following = steps[t]
            observation, following = prepare(observation), prepare(following)
            action = torch.tensor(action if continuous else action[0]).double()
            policy, value = distribution(actor(observation), continuous), critic(observation)[-1]
            log_ratio = policy.log_prob(action) - distribution(behaviour(observation), continuous).log_prob(action)
            rho = min(1, log_ratio.exp().item())
            delta = reward + GAMMA * (t not in TERMINATED) * critic(following)[-1].item() - value.item()
            later = rho * (delta + GAMMA * decay * later * (t not in TERMINATED | TRUNCATED))
            loss += -later * policy.log_prob(action) - 0.3 * policy.entropy()
            loss += 0.2 * actor(observation)[:2].square().sum() + 0.7 * (value.item() + later - value) ** 2
    return loss / (2 * LENGTH)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("continuous", [False, True], ids=["categorical", "gaussian"])
@pytest.mark.parametrize(
    ("algo", "decay", "shared", "normalized"),
    [
        ("a3c", 1, True, False),
        ("a3c", 0.8, False, True),
        ("actor-critic", 0, False, False),
        ("vtrace", 1, False, False),
        ("vtrace", 0.8, True, True),
    ],
)
def test_update_equals_the_textbook_one_under_autograd(backend, continuous, algo, decay, shared, normalized):
    settings = {
        "gamma": GAMMA,
        "rollout_steps": LENGTH,
        "envs_per_worker": 2,
        "entropy_bonus": 0.3,
        "output_penalty": 0.2,
        "value_weight": 0.7,
    }
    settings |= {"network": {"shared": shared}, "normalize_observations": normalized, "backend": backend}
    settings |= {"optimizer": {"name": "sgd", "lr": 0.1, "clip_norm": None}, "critic_lr": None if shared else 0.3}
    settings |= {} if algo == "actor-critic" else {"gae_lambda": decay}
    settings |= {"replay": {"rollouts": 0}} if algo == "vtrace" else {}
    arena = make_arena(algo=algo, env="toy_envs:Aim-v0" if continuous else "toy_envs:Corridor-v0", **settings)
    blocks, size, rng = arena.plan.blueprint.blocks, arena.plan.task.observation_size, np.random.default_rng(0)
    if normalized:
        arena.array("observation_moments")[:] = [[[m], [3.75], [50], [50]] for m in (0, 1)]  # Pooled: 0.5 and 4.
    agent = arena.plan.algorithm.agent(arena.plan.settings, ArenaContext(arena, 0))

    def twins():
        return {name: torch_twin(block.shape, arena.arrays[f"weights/{name}"]) for name, block in blocks.items()}

    acted = twins()
    for name in blocks:  # Other workers move the global weights meanwhile.
        arena.arrays[f"weights/{name}"] += rng.normal(0, 0.05, len(arena.arrays[f"weights/{name}"]))
    before = {name: arena.arrays[f"weights/{name}"].copy() for name in blocks}
    # A3C's gradient is at the weights that acted, and V-trace's at the latest.
    learning = twins() if algo == "vtrace" else acted
    steps = feed(agent, size, rng)

    def prepare(x):
        return (torch.tensor(x).double() - 0.5) / 2 if normalized else torch.tensor(x).double()

    critic = learning["actor" if shared else "critic"]
    textbook_loss(learning["actor"], critic, acted["actor"], steps, continuous, decay, prepare).backward()
    for name, lr in zip(blocks, (0.1, 0.3), strict=False):
        assert np.abs(flat_gradient(learning[name])).max() > 0.01
        expected = before[name] - lr * flat_gradient(learning[name])
        np.testing.assert_allclose(arena.arrays[f"weights/{name}"], expected, atol=2e-6)
    assert arena.total(Counter.UPDATES) == 1


def test_actor_moves_under_vtrace_from_old_rollouts_alone():
    settings = {"entropy_bonus": 0, "rollout_steps": 50, "replay": {"rollouts": 4}, "workers": 1}
    arena = make_arena(algo="vtrace", env="toy_envs:Constant-v0", **settings)
    agent, x = arena.plan.algorithm.agent(arena.plan.settings, ArenaContext(arena, 0)), np.ones(1, np.float32)
    for _ in range(50):
        action = act(agent, x)
        observe(agent, x, action, action, x, True, False)
    assert np.mean([act(agent, x) for _ in range(1000)]) < 0.85
    for _ in range(100):
        agent.update()
    assert np.mean([act(agent, x) for _ in range(1000)]) > 0.98


def distribution_over(space):
    task = Task("none", 1, for_agents(space), action_parts=action_parts(space))
    return policies.Distribution(make_arena(algo="a3c").plan.settings, task)


def test_samples_follow_their_distributions():
    state, steps = randomness.seeded(0), np.zeros((20_000, returns.ACTION + 2), np.float32)
    categorical = distribution_over(gym.spaces.Discrete(3))
    logits = np.float32([*np.log([0.2, 0.7, 0.1]) + 500, 999])  # The last output is a shared trunk's value.
    drawn = np.zeros(len(steps), np.int64)
    categorical.sample(np.tile(logits, (len(steps), 1)), state, steps, 0, drawn)
    assert np.bincount(drawn) / len(drawn) == pytest.approx([0.2, 0.7, 0.1], abs=0.01)
    categorical.best(logits[None], drawn[:1])
    assert drawn[0] == 1

    gaussian = distribution_over(gym.spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf])))
    outputs = np.float32([0.8, -3, np.log(0.2 / 0.8), 0])
    actions = np.zeros((len(steps), 2))
    gaussian.sample(np.tile(outputs, (len(steps), 1)), state, steps, 0, actions)
    raw = steps[:, returns.ACTION :]
    assert [*raw.mean(axis=0), *raw.std(axis=0)] == pytest.approx([0.8, -3, 0.2, 0.5], rel=0.02)
    assert np.mean(raw[:, 0] > 1) == pytest.approx(0.1587, abs=0.01)  # One standard deviation above.
    np.testing.assert_allclose(actions, np.stack([np.minimum(5 + 5 * raw[:, 0], 10), raw[:, 1]], axis=1), atol=1e-5)
    gaussian.best(outputs[None], actions[:1])
    assert actions[0] == pytest.approx([9, -3])
    with pytest.raises(FloatingPointError, match="not finite"):
        gaussian.best(outputs[None] * np.nan, actions[:1])


def test_normalizer_counts_every_workers_observations_exactly(train):
    settings = {"normalize_observations": True, "rollout_steps": 1, "workers": 4, "serial": False, "steps": 20_000}
    result = train(algo="a3c", env="toy_envs:Aim-v0", **settings)
    mean, variance, count = pool_moments(last_state(result.path).arrays["arrays/observation_moments"])[:3, 0]
    assert (mean, variance, count) == (pytest.approx(1000, abs=0.02), pytest.approx(1.6**2 / 12, rel=0.05), 20_000)


def test_rmsprop_statistics_are_one_copy_for_all_workers():
    arena = make_arena(algo="a3c", workers=4, optimizer={"lr": 0.01})
    assert arena.plan.settings.optimizer.name == "rmsprop" and len(arena.arrays["optimizer/actor"]) == 1


@pytest.mark.parametrize(("ending", "value"), [("truncated", 1 / (1 - 0.5)), ("terminated", 1), ("both", 1)])
@pytest.mark.parametrize("algo", ["a3c", "vtrace"])
def test_truncated_episode_still_bootstraps(train, algo, ending, value):
    settings = {"gamma": 0.5, "steps": 6000, "rollout_steps": 4, "optimizer": {"name": "sgd", "lr": 0.01}}
    result = train(algo=algo, env="toy_envs:Constant-v0", env_kwargs={"ending": ending}, defaults="plain", **settings)
    shape = make_arena(algo=algo, env="toy_envs:Constant-v0").plan.blueprint.blocks["critic"].shape
    critic = torch_twin(shape, last_state(result.path).arrays["weights/critic"])
    assert critic(torch.ones(1).double()).item() == pytest.approx(value, abs=0.02)


@pytest.mark.parametrize(("algo", "backend"), [("a3c", "compiled"), ("a3c", "torch"), ("vtrace", "compiled")])
def test_continuous_policy_learns_from_raw_observations_and_is_saved_with_their_statistics(train, algo, backend):
    settings = {"normalize_observations": True, "envs_per_worker": 2, "rollout_steps": 8, "steps": 60_000}
    evaluation = {"episodes": 50, "every_steps": 1000}
    result = train(algo=algo, env="toy_envs:Aim-v0", backend=backend, target_score=-0.15, eval=evaluation, **settings)
    assert result.summary["status"] == "solved"
    policy, observations = hogwild.load(result.path), np.float32([[1000.5], [999.5]])
    actions, _ = policy.predict(observations, deterministic=True)
    np.testing.assert_allclose(actions, [[[15], [0.5]], [[5], [-0.5]]], rtol=0.3, atol=0.3)
    assert policy.predict(observations[:0])[0].shape == (0, 2, 1)
    with pytest.raises(InputError, match="takes an observation from"):
        policy.predict((observations[0], {}))  # All that reset returns.
    drawn = policy.predict(observations.repeat(50, axis=0), deterministic=False)[0]
    assert all(map(toy_envs.Aim.action_space.contains, drawn)) and len(np.unique(drawn)) > 50


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "a3c", "replay": {"capacity": 5}}, "replay.capacity. It belongs to"),
        ({"algo": "a3c", "rollout_steps": 10**12}, "GB"),
        ({"algo": "vtrace", "replay": {"capacity": 5}, "workers": 2}, "at least 40"),
        ({"algo": "vtrace", "c_limit": 2}, "at most rho_limit"),
        ({"algo": "sarsa", "env": "Pendulum-v1"}, "sarsa needs discrete actions.* ppo"),
    ],
)
def test_bad_input_is_refused_with_the_reason(settings, message):
    with pytest.raises(InputError, match=message):
        make_plan(None, {"env": "toy_envs:Corridor-v0", **settings})
