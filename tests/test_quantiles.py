"""QR-DQN and TQC, against autograd and against distributions that are known."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import flat_gradient, last_state, make_agent, make_arena, plain_arena, scramble, torch_twin, twins
from test_dqn import feed
from test_off_policy import check_step, double, one_update, squashed

import hogwild
from hogwild.interfaces import NetworkSpec
from hogwild.kernels.quantiles import keep_lowest, quantile_loss
from hogwild.kernels.scaling import BASELINE, GAIN


def paper_loss(quantiles, targets, weights, kappa):
    """Equation 10 of Dabney et al. 2018, as a mean over the pairs and divided by κ."""
    count = quantiles.shape[1]
    u = targets.detach()[:, None, :] - quantiles[:, :, None]
    tau = ((torch.arange(count) + 0.5) / count)[None, :, None]
    huber = torch.nn.functional.huber_loss(u, torch.zeros_like(u), reduction="none", delta=kappa)
    return (weights * ((tau - (u < 0).double()).abs() * huber / kappa).mean((1, 2))).mean()


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize(("is_double", "dueling", "gap"), [(False, False, 0), (True, False, 0.5), (True, True, 0)])
@pytest.mark.parametrize(("scaled", "gain", "baseline", "kappa"), [(False, 1, 0, 1), (True, 0.3, 2, 0.05)])
def test_qr_dqn_update_equals_the_papers_under_autograd(
    backend, is_double, dueling, gap, scaled, gain, baseline, kappa
):
    settings = {"double": is_double, "dueling": dueling, "action_gap": gap, "optimizer": {"name": "sgd", "lr": 0.1}}
    arena = plain_arena(backend=backend, quantiles=7, normalize_rewards=scaled, max_return=3, **settings)
    agent = make_agent(arena)
    agent.context.reward_scaling[[GAIN, BASELINE]] = gain, baseline
    feed(agent, 200)
    before, models, batch = scramble(arena), twins(arena), agent.replay.sample()
    agent.replay.weights[:] = np.linspace(0.1, 1, 64)
    agent.replay.sample = lambda: batch
    agent.learn()

    def quantiles(name, x):
        y = models[name](double(x)).reshape(len(x), -1, 7)
        return y[:, 2:] + y[:, :2] - y[:, :2].mean(1, keepdim=True) if dueling else y

    rows, now = range(64), quantiles("q", batch.observation)
    best = quantiles("q" if is_double else "target", batch.next_observation).mean(2).argmax(1)
    later = quantiles("target", batch.next_observation)[rows, best]
    below_best = now.mean(2).amax(1) - now.mean(2)[rows, batch.action]
    reward, discount = double(batch.reward)[:, None], double(batch.discount)[:, None]
    targets = gain * (reward - baseline * (1 - discount)) + discount * later
    targets = targets.clamp(max=gain * (3 - baseline)) - gap * below_best[:, None]
    loss = paper_loss(now[rows, batch.action], targets, double(agent.replay.weights), kappa)
    loss.backward()
    assert np.abs(flat_gradient(models["q"])).max() > 0.001
    np.testing.assert_allclose(arena.arrays["weights/q"], before["q"] - 0.1 * flat_gradient(models["q"]), atol=1e-6)
    errors = now[rows, batch.action].mean(1) - targets.mean(1)
    np.testing.assert_allclose(agent.learner.errors, errors.detach(), atol=1e-4)
    assert arena.arrays["gauges"][0, :2] == pytest.approx([loss.item(), 1], rel=1e-4)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize(("names", "kept"), [(("critic", "twin"), 6), (("critic",), 3)])
def test_tqc_update_equals_the_papers_under_autograd(backend, names, kept):
    settings = {"quantiles": 5, "dropped_quantiles": 0.4, "twin_critics": len(names) == 2, "critic_hidden": [24]}
    arena, before, models, batch, weights, noise = one_update(algo="sac", backend=backend, **settings)
    temperature = np.exp(before["log_temperature"].item())
    action, log_probs = squashed(models["actor"](batch.next_observation), noise[0])
    pooled = torch.cat([models[f"{name}_target"](torch.cat([batch.next_observation, action], 1)) for name in names], 1)
    soft = pooled.sort(1).values[:, :kept] - temperature * log_probs[:, None]
    targets, inputs = batch.reward[:, None] + batch.discount[:, None] * soft, torch.cat(batch[:2], 1)
    losses = {name: paper_loss(models[name](inputs), targets, weights, 1) for name in names}
    critics = [check_step(arena, before, name, models[name], losses[name], 0.05) for name in names]

    action, log_probs = squashed(models["actor"](batch.observation), noise[1])
    values = torch.cat([critic(torch.cat([batch.observation, action], 1)) for critic in critics], 1).mean(1)
    check_step(arena, before, "actor", models["actor"], (temperature * log_probs - values).mean(), 0.1)
    assert [arena.plan.blueprint.blocks[name].shape.hidden for name in ("actor", "critic")] == [(64, 64), (24,)]


@given(arrays(np.float32, (3, 9), elements=st.integers(-3, 3)), st.integers(1, 9))
def test_truncation_keeps_what_sorting_does(pooled, count):
    expected, kept = np.sort(pooled)[:, :count], np.zeros((3, count), np.float32)
    keep_lowest(pooled[:, :5].copy(), pooled[:, 5:].copy(), np.zeros(9, np.float32), kept)
    assert (np.sort(kept) == expected).all()


@pytest.mark.parametrize("place", range(5))
def test_a_nan_is_never_truncated_or_clipped_away(place):
    pooled, kept = np.arange(5, dtype=np.float32)[None], np.zeros((1, 2), np.float32)
    pooled[0, place] = np.nan
    keep_lowest(pooled, pooled, np.zeros(5, np.float32), kept)
    quantiles, gradient = np.zeros((2, 1, 3), np.float32)
    quantile_loss(3, 1.0, quantiles, np.zeros(1, int), kept, np.ones(1, np.float32), np.zeros(1, np.float32), gradient)
    assert np.isnan(gradient).all()


class Wheel(gym.Env):
    """Action 1 pays uniformly between 0 and 400. Action 0 pays 300 mostly and sometimes −1,200, which is 0 in all."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        draw = self.np_random.random()
        return 0, 400 * draw if action else 300.0 - 1500 * (draw < 0.2), True, False, {}


def test_quantiles_become_those_of_the_return_and_the_mean_chooses(train):
    settings = {"network.hidden": [], "dueling": False, "exploration.end": 1, "optimizer.lr": 0.05, "reward.scale": 0.1}
    run = train(env=Wheel, quantiles=5, steps=20_000, update_every=1, **settings)
    shape = NetworkSpec(1, (), 10, "relu")
    learned = 10 * torch_twin(shape, last_state(run.path).arrays["weights/q"])(torch.ones(1).double()).detach()
    assert learned.tolist() == pytest.approx([-1200, 300, 300, 300, 300, 40, 120, 200, 280, 360], abs=20)
    assert hogwild.load(run.path).predict(0, deterministic=True)[0] == 1  # Though the other has the higher median.


@pytest.mark.parametrize(
    ("settings", "target"),
    [({"env": "toy_envs:Identity-v0", "dueling_hidden": [32]}, None), ({"env": "toy_envs:Aim-v0"}, -0.15)],
)
def test_it_learns_and_resumes_with_as_many_quantiles(train, settings, target):
    goal = {"target_score": target} if target else {}
    run = train(quantiles=9, steps=15_000, probe_every=100, **{"replay.prioritized": True}, **settings, **goal)
    assert run.summary["status"] == "solved"
    with pytest.raises(hogwild.InputError, match="another quantiles"):
        hogwild.resume(run.path, quantiles=8, quiet=True)
    steps = run.summary["env_steps"] + 300
    assert hogwild.resume(run.path, steps=steps, target_score=None, quiet=True).summary["env_steps"] == steps


def test_squared_loss_is_refused():
    with pytest.raises(hogwild.InputError, match="Set loss to huber"):
        make_arena(quantiles=4, loss="squared")
