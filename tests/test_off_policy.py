"""DDPG, TD3 and SAC."""

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from scipy import stats
from support import act, flat_gradient, make_agent, make_arena, observe, plain_arena, scramble, torch_twin, twins
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import hogwild
from hogwild.interfaces import Progress
from hogwild.kernels import randomness, squashing
from hogwild.runtime.shared.arena import Counter

AIM, ROWS = "toy_envs:Aim-v0", 32
STEPS = {"optimizer": {"name": "sgd", "lr": 0.1}, "critic_lr": 0.05, "target": {"tau": 0.25, "every": 1}}


def double(array):
    return torch.tensor(array).double()


def feed(agent, count, ends=0.2):
    rng = np.random.default_rng(0)
    envs = agent.settings.envs_per_worker
    for _ in range(count // envs):
        before, after = rng.normal(size=(2, envs, 1)).astype(np.float32)
        observe(agent, before, act(agent, before), rng.normal(), after, rng.random() < ends, False)


def one_update(**settings):
    """Returns the weights before it, their twins, its batch and weights, and the two draws of noise it may use."""
    arena = plain_arena(env=AIM, batch_size=ROWS, gamma=0.9, **STEPS, **settings)
    agent = make_agent(arena)
    feed(agent, 200)
    before, models = scramble(arena), twins(arena)
    batch = agent.replay.sample()
    agent.replay.weights[:] = np.linspace(0.1, 1, ROWS)
    noise, state = np.zeros((2, ROWS, 2), np.float32), agent.random_state.copy()
    for draw in noise:
        squashing.fill_normal(state, draw)
    agent.replay.sample = lambda: batch
    agent.learn()
    return arena, before, models, type(batch)(*map(double, batch)), double(agent.replay.weights), double(noise)


def q(model, observation, action):
    return model(torch.cat([observation, action], 1))[:, 0]


def check_step(arena, before, name, model, loss, lr):
    model.zero_grad()
    loss.backward()
    assert np.abs(flat_gradient(model)).max() > 0.01
    expected = before[name] - lr * flat_gradient(model)
    np.testing.assert_allclose(arena.arrays[f"weights/{name}"], expected, atol=2e-6, err_msg=name)
    if f"{name}_target" in before:
        moved = 0.75 * before[f"{name}_target"] + 0.25 * expected
        np.testing.assert_allclose(arena.arrays[f"weights/{name}_target"], moved, atol=2e-6, err_msg=name)
    return torch_twin(arena.plan.blueprint.blocks[name].shape, expected)


def check_critics(arena, before, models, batch, weights, action, bonus=0):
    """Returns the critics as they are after their step."""
    names = [name for name in ("critic", "twin") if name in models]
    lowest = torch.stack([q(models[f"{name}_target"], batch.next_observation, action) for name in names]).amin(0)
    targets = (batch.reward + batch.discount * (lowest + bonus)).detach()
    losses = {n: (weights * (q(models[n], batch.observation, batch.action) - targets) ** 2).mean() for n in names}
    return [check_step(arena, before, name, models[name], losses[name], 0.05) for name in names]


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("algo", ["ddpg", "td3"])
def test_deterministic_update_equals_the_textbook_one_under_autograd(algo, backend):
    smoothing = {"target_noise": 0.7, "target_noise_clip": 0.9} if algo == "td3" else {}
    arena, before, models, batch, weights, noise = one_update(
        algo=algo, backend=backend, policy_delay=1, output_penalty=0.3, **smoothing
    )
    action = models["actor_target"](batch.next_observation).tanh()
    if smoothing:
        action = (action + (0.7 * noise[0]).clamp(-0.9, 0.9)).clamp(-1, 1)
    critics = check_critics(arena, before, models, batch, weights, action)
    assert len(critics) == (2 if algo == "td3" else 1)
    outputs = models["actor"](batch.observation)
    loss = (0.3 * outputs.square().sum(1) - q(critics[0], batch.observation, outputs.tanh())).mean()
    check_step(arena, before, "actor", models["actor"], loss, 0.1)


def squashed(outputs, noise):
    mean, std = outputs[:, :2], outputs[:, 2:].clamp(-20, 2).exp()
    tanh = TanhTransform(cache_size=1)
    action = tanh(mean + std * noise)
    return action, TransformedDistribution(Normal(mean, std), tanh).log_prob(action).sum(1)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_soft_update_equals_the_textbook_one_under_autograd(backend):
    arena, before, models, batch, weights, noise = one_update(algo="sac", backend=backend, temperature={"lr": 0.5})
    log_temperature = double(before["log_temperature"]).requires_grad_()
    temperature = log_temperature.exp().item()
    action, log_probs = squashed(models["actor"](batch.next_observation), noise[0])
    critics = check_critics(arena, before, models, batch, weights, action, -temperature * log_probs)

    action, log_probs = squashed(models["actor"](batch.observation), noise[1])
    values = torch.stack([q(critic, batch.observation, action) for critic in critics])
    check_step(arena, before, "actor", models["actor"], (temperature * log_probs - values.amin(0)).mean(), 0.1)
    (-log_temperature * (log_probs.detach() - 2)).mean().backward()  # Two dimensions, so the target entropy is −2.
    expected = before["log_temperature"] - 0.5 * log_temperature.grad.numpy()
    np.testing.assert_allclose(arena.arrays["weights/log_temperature"], expected, atol=1e-5)


def test_actor_climbs_whichever_critic_is_lower_in_each_row():
    arena = plain_arena(algo="sac", env=AIM, batch_size=4, network={"hidden": []})
    arena.arrays["weights/critic"][:], arena.arrays["weights/twin"][:] = [1, 2, 3, 0], [-1, 5, 7, 0]
    observation, action = np.float32([[-1], [1], [2], [-2]]), np.zeros((4, 2), np.float32)
    slope = make_agent(arena).critics.slope(observation, action, of_lower=True)
    assert slope.tolist() == [[2, 3], [5, 7], [5, 7], [2, 3]]


def test_tanh_correction_holds_where_the_tanh_rounds_to_one_and_the_deviation_is_clamped():
    outputs = np.float32([[30, -12, 0, -1], [0.3, 0, 5, -25], [-200, 9, 1.9, 0]])
    noise, slope = np.random.default_rng(0).normal(size=(2, 3, 2)).astype(np.float32)
    action, log_probs, gradient = np.zeros_like(noise), np.zeros(3, np.float32), np.zeros_like(outputs)
    work = np.zeros((2, noise.size), np.float32)
    squashing.squashed_gaussian(outputs, noise, work, action, log_probs)
    squashing.squashed_gaussian_gradient(outputs, work, action, slope, 0.7, gradient)
    leaves = double(outputs).requires_grad_()
    expected, expected_log_probs = squashed(leaves, double(noise))
    (0.7 * expected_log_probs - (double(slope) * expected).sum(1)).mean().backward()
    np.testing.assert_allclose(log_probs, expected_log_probs.detach(), rtol=1e-5)
    np.testing.assert_allclose(gradient, leaves.grad, atol=1e-5)


def test_noise_is_standard_normal_and_independent():
    noise = np.zeros((20_001, 3), np.float32)
    squashing.fill_normal(randomness.seeded(0), noise)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert np.corrcoef(noise.T) == pytest.approx(np.eye(3), abs=0.03)


@pytest.mark.parametrize(
    ("noise", "ends", "memory"), [("gaussian", 0, 0), ("ornstein-uhlenbeck", 0, 0.8), ("ornstein-uhlenbeck", 1, 0)]
)
def test_exploration_is_an_annealed_process_for_each_environment_and_episode(noise, ends, memory):
    exploration = {"noise": noise, "theta": 0.2, "start": 0.2, "end": 0, "over": 1000}
    settings = {"learning_starts": 0, "update_every": 10**6, "envs_per_worker": 2, "exploration": exploration}
    arena = make_arena(algo="ddpg", env=AIM, **settings)
    arena.arrays["weights/actor"][:] = 0
    agent = make_agent(arena)
    agent.advance(Progress(750, 0))
    feed(agent, 20_000, ends)
    drawn = agent.replay.rows[:20_000, -1]
    assert drawn.std() == pytest.approx(0.05 / np.sqrt(1 - memory**2), rel=0.05)
    lagged = [np.corrcoef(drawn[:-lag], drawn[lag:])[0, 1] for lag in (1, 2)]
    assert lagged == pytest.approx([0, memory], abs=0.07)


@pytest.mark.parametrize("algo", ["td3", "sac"])
def test_updates_come_in_bursts_and_the_actor_is_delayed(algo):
    settings = {"learning_starts": 40, "update_every": 10, "gradient_steps": 3, "policy_delay": 2}
    arena = make_arena(algo=algo, env=AIM, **settings)
    feed(make_agent(arena), 59)  # Its share of the warm-up is 20, so it learns after 20, 30, 40 and 50 steps.
    assert [arena.arrays[f"version/{name}"][0] for name in ("critic", "twin", "actor")] == [12, 12, 6]
    assert arena.total(Counter.UPDATES) == 12


def test_workers_share_one_temperature_unless_it_is_fixed():
    for tune in (True, False):
        arena = make_arena(algo="sac", env=AIM, learning_starts=0, temperature={"initial": 0.5, "tune": tune})
        first, second = make_agent(arena, 0), make_agent(arena, 1)
        assert second.temperature == pytest.approx(0.5)
        feed(first, 50)
        assert second.temperature == first.temperature and (second.temperature < 0.49) == tune


@pytest.mark.parametrize("algo", ["ddpg", "sac"])
def test_policy_learns_to_aim_within_the_bounds(train, algo):
    def centred():
        return gym.wrappers.TransformObservation(toy_envs.Aim(), lambda x: x - 1000, None)

    policy = hogwild.load(train(algo=algo, env=centred, steps=10_000, target_score=-0.15).path)
    assert policy.predict([0.5], deterministic=True)[0].ravel() / [10, 1] == pytest.approx([1.5, 0.5], abs=0.2)
    drawn = policy.predict(np.full((200, 1), 0.79), deterministic=False)[0]
    assert all(map(policy.action_space.contains, drawn)) and drawn.std(axis=0).min() > 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "sac", "env": "CartPole-v1"}, r"sac needs continuous actions, but CartPole-v1 has Discrete\(2\)"),
        ({"algo": "ppo", "env": AIM, "sync": "synchronous", "serial": False}, "unless target_kl is null"),
        ({"algo": "ppo", "env": AIM, "sync": "synchronous", "target_kl": None}, "serial worker cannot wait"),
        ({"algo": "sac", "env": AIM, "action_masks": True}, "needs discrete actions"),
    ],
)
def test_what_cannot_work_is_refused(train, settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        train(**settings)


@pytest.mark.parametrize(
    "settings",
    [{"algo": "sac", "gradient_steps": 10**9, "serial": False}, {"algo": "ppo", "epochs": 10**9, "target_kl": None}],
)
def test_endless_burst_is_no_stall_and_ends_with_the_run(train, settings):
    summary = train(env=AIM, seconds=1.5, restart={"stall_seconds": 0.5}, **settings).summary
    assert (summary["status"], summary["restarts"]) == ("finished", 0) and summary["updates"] > 100
