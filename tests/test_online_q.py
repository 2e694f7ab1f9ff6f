"""n-step Q-learning and Sarsa."""

import numpy as np
import pytest
import torch
from support import SerialRun, act, flat_gradient, make_arena, observe, plain_arena, torch_twin

from hogwild.interfaces import Progress
from hogwild.runtime.worker.context import ArenaContext

GAMMA, LENGTH = 0.9, 5
# Step t is environment t % 2's, for two rollouts. Only the second is checked.
TERMINATED, TRUNCATED = {3, 12}, {15}
RESETTING = {14}  # It is no transition, and only begins the episode after step 12.


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize(("algo", "n"), [("n-step-q", 1), ("n-step-q", 3), ("n-step-q", 9), ("sarsa", 1)])
def test_update_equals_the_textbook_one_under_autograd(backend, algo, n):
    settings = {"gamma": GAMMA, "rollout_steps": LENGTH, "envs_per_worker": 2, "loss": "squared", "backend": backend}
    settings |= {"optimizer": {"name": "sgd", "lr": 0.1, "clip_norm": None}, "target": {"every": 100}}
    arena = plain_arena(algo=algo, **settings, **({} if algo == "sarsa" else {"n_step": n}))
    agent, rng = arena.plan.algorithm.agent(arena.plan.settings, ArenaContext(arena, 0)), np.random.default_rng(0)
    online, frozen = arena.arrays["weights/q"], arena.arrays["weights/target"]
    frozen[:] = rng.normal(0, 0.15, len(frozen))
    agent.policy.epsilon[()] = 1
    steps, current, end = [], rng.normal(size=(2, 5)).astype(np.float32), 4 * LENGTH
    for t in range(0, end + 2, 2):  # One more batch, to see the actions that follow the rollout's last steps.
        if t == end - 2:
            before = online.copy()
        (following, fresh), reward = rng.normal(size=(2, 2, 5)).astype(np.float32), rng.normal(size=2)
        ended, cut, skipped = (np.isin([t, t + 1], [*some]) for some in (TERMINATED, TRUNCATED, RESETTING))
        action = act(agent, current)
        steps += zip(current, action, reward, following, strict=True)
        # No action follows a truncation, so Sarsa draws one. Here that is the greedy one.
        agent.policy.epsilon[()] = float(not cut.any())
        observe(agent, current, action, reward, following, ended, cut, ~skipped)
        agent.policy.epsilon[()] = 1
        current = np.where((ended | cut)[:, None], fresh, following)

    shape = arena.plan.blueprint.blocks["q"].shape
    model, target, loss = torch_twin(shape, before), torch_twin(shape, frozen), 0
    for first in set(range(end // 2, end)) - RESETTING:
        last = first
        while last not in TERMINATED | TRUNCATED and last + 2 < min(end, first + 2 * n):
            last += 2
        rewards, following = [step[2] for step in steps[first : last + 1 : 2]], torch.tensor(steps[last][3]).double()
        action = model(following).argmax() if last in TRUNCATED else steps[last + 2][1]
        value = target(following)[action] if algo == "sarsa" else target(following).max()
        total = np.polyval([value.item() * (last not in TERMINATED), *rewards[::-1]], GAMMA)
        loss += (model(torch.tensor(steps[first][0]).double())[steps[first][1]] - total) ** 2 / (2 * LENGTH - 1)
    loss.backward()
    np.testing.assert_allclose(online, before - 0.1 * flat_gradient(model), atol=1e-6)


@pytest.mark.parametrize(("algo", "value"), [("n-step-q", 0.9**4), ("sarsa", None)])
def test_q_learning_values_the_best_policy_and_sarsa_the_one_that_explores(algo, value):
    if value is None:
        value = 1.0
        for _ in range(4):  # Each next action is the random one, and quits for 0.1 half of the time.
            value = 0.9 * (value + 0.1) / 2
    settings = {"gamma": 0.9, "exploration": {"end": 1}, "steps": 40_000, "loss": "squared", "rollout_steps": 16}
    optimizer = {"name": "adam", "schedule": "linear"}
    run = SerialRun(
        defaults="plain", algo=algo, optimizer=optimizer, **settings, **({} if algo == "sarsa" else {"n_step": 1})
    ).finish()
    q = torch_twin(run.arena.plan.blueprint.blocks["q"].shape, run.arena.arrays["weights/q"])
    assert q(torch.eye(5).double())[0, 1].item() == pytest.approx(value, abs=0.04)


@pytest.mark.parametrize("algo", ["n-step-q", "sarsa"])
@pytest.mark.parametrize("env", ["toy_envs:Corridor-v0", "CartPole-v1"])
def test_each_worker_ends_at_an_exploration_rate_of_its_own(algo, env):
    settings = make_arena(algo=algo, env=env, workers=8).plan.settings
    rates = [settings.exploration.rate(Progress(10**9, 0), rank) for rank in range(8)]
    assert len(set(rates)) == 8 and (min(rates), max(rates)) == (0.01, 0.5)
    assert make_arena(algo=algo, env=env, exploration={"end": 0.2}).plan.settings.exploration.end == (0.2,)
