import numpy as np
import pytest
import torch
from support import act, make_agent, make_arena, observe, plain_arena
from test_layers import oracle

import hogwild

ENVS, LENGTH, GAMMA = 3, 6, 0.9


@pytest.mark.parametrize("decay", [0, 0.65, 1])
def test_update_is_autograds_step_toward_pengs_returns(decay):
    """The returns are the paper's recursion, G = r + γ[λG′ + (1 − λ) max Q′], written out step by step."""
    sizes = {"envs_per_worker": ENVS, "rollout_steps": LENGTH, "batch_size": ENVS * LENGTH, "epochs": 1}
    optimizer = {"name": "sgd", "lr": 0.1, "clip_norm": None}
    arena = plain_arena(algo="pqn", gamma=GAMMA, q_lambda=decay, optimizer=optimizer, **sizes)
    assert list(arena.plan.blueprint.blocks) == ["q"]
    agent, rng, spec = make_agent(arena), np.random.default_rng(0), arena.plan.blueprint.blocks["q"].shape
    assert spec.layer_norm
    current = rng.normal(size=(ENVS, 5)).astype(np.float32)
    for _ in range(2):
        weights, steps = torch.tensor(arena.arrays["weights/q"]).double().requires_grad_(), []
        for _ in range(LENGTH):
            following, rewards = rng.normal(size=(ENVS, 5)).astype(np.float32), rng.normal(size=ENVS)
            terminated, truncated = rng.random((2, ENVS)) < 0.2
            actions = act(agent, current)
            values, next_values = (oracle(spec, weights, torch.tensor(x).double()) for x in (current, following))
            best = next_values.amax(1).detach().numpy()
            steps.append((values[range(ENVS), actions], rewards, best, terminated, truncated))
            observe(agent, current, actions, rewards, following, terminated, truncated)
            current = np.where((terminated | truncated)[:, None], rng.normal(size=(ENVS, 5)), following).astype("f")
        loss, later = 0, steps[-1][2]
        for taken, rewards, best, terminated, truncated in reversed(steps):
            later = rewards + GAMMA * ~terminated * np.where(truncated, best, decay * later + (1 - decay) * best)
            loss += ((taken - torch.tensor(later)) ** 2).sum() / (ENVS * LENGTH)
        loss.backward()
        np.testing.assert_allclose(arena.arrays["weights/q"], (weights - 0.1 * weights.grad).detach(), atol=1e-5)


def test_each_epoch_has_an_update_for_each_minibatch(train):
    sizes = {"envs_per_worker": 4, "rollout_steps": 10, "batch_size": 16, "epochs": 3}
    assert train(algo="pqn", env="CartPole-v1", workers=1, steps=200, **sizes).summary["updates"] == 5 * 3 * 3


def test_it_solves_cartpole(train):
    summary = train(algo="pqn", env="CartPole-v1", steps=500_000, eval={"episodes": 30}).summary
    assert summary["status"] == "solved"


@pytest.mark.parametrize("settings", [{"target": {"tau": 1}}, {"replay": {"capacity": 100}}])
def test_it_has_no_target_network_and_no_replay_to_set(settings):
    with pytest.raises(hogwild.InputError, match=next(iter(settings))):
        make_arena(algo="pqn", **settings)
