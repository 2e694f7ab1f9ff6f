import numpy as np
import pytest
import torch
from support import act, flat_gradient, make_agent, make_arena, observe, plain_arena, twins
from torch.distributions import Categorical, Independent, Normal

from hogwild.interfaces import Progress
from hogwild.kernels import returns
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import Counter

GAMMA, DECAY, LENGTH = 0.9, 0.8, 12
# Step t is environment t % 2's. Neither rollout's last step ends an episode.
TERMINATED, TRUNCATED = {2, 11}, {5, 8}


def disturb(arena, rng, size):
    for name in arena.plan.blueprint.blocks:
        arena.arrays[f"weights/{name}"] += rng.normal(0, size, len(arena.arrays[f"weights/{name}"]))


def policy(outputs, continuous):
    if continuous:
        return Independent(Normal(outputs[:2], torch.sigmoid(outputs[2:4]) + 1e-3), 1)
    return Categorical(logits=outputs[:2])


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("continuous", [False, True], ids=["categorical", "gaussian"])
@pytest.mark.parametrize("shared", [False, True])
def test_epochs_equal_the_textbook_ones_while_others_move_the_policy(backend, continuous, shared):
    arena = plain_arena(
        algo="ppo",
        env="toy_envs:Aim-v0" if continuous else "toy_envs:Corridor-v0",
        backend=backend,
        network={"shared": shared},
        optimizer={"name": "sgd", "lr": 0.01, "clip_norm": None},
        **{"gamma": GAMMA, "gae_lambda": DECAY, "rollout_steps": LENGTH, "envs_per_worker": 2, "epochs": 2},
        **{"entropy_bonus": 0.3, "value_weight": 0.7, "clip_range": 0.1, "target_kl": None},
    )
    agent, rng, size = make_agent(arena), np.random.default_rng(0), arena.plan.task.observation_size
    steps, current = [], rng.normal(size=(2, size)).astype(np.float32)
    for time in range(LENGTH):
        if time % 5 == 0:
            disturb(arena, rng, 0.05)
            agent.advance(Progress(2 * time, 0))
            acting = twins(arena)["actor"]
        following, rewards = rng.normal(size=(2, size)).astype(np.float32), rng.normal(size=2)
        action = act(agent, current)
        drawn = torch.tensor(agent.model.buffer.rollouts.steps[time :: LENGTH + 1, returns.ACTION :]).double()
        for x, taken, reward, after in zip(torch.tensor(current).double(), drawn, rewards, following, strict=True):
            taken = taken if continuous else taken[0]
            steps.append((x, taken, policy(acting(x), continuous).log_prob(taken).item(), reward, torch.tensor(after)))
        if time == LENGTH - 1:
            disturb(arena, rng, 0.05)
            models, expected = twins(arena), {n: arena.arrays[f"weights/{n}"].copy() for n in twins(arena)}
        ended, cut = (np.isin([2 * time, 2 * time + 1], [*some]) for some in (TERMINATED, TRUNCATED))
        observe(agent, current, action, rewards, following, ended, cut)
        current = np.where((ended | cut)[:, None], rng.normal(size=(2, size)).astype(np.float32), following)

    actor, critic = models["actor"], models["actor" if shared else "critic"]
    advantages, values = np.zeros(2 * LENGTH + 2), np.array([critic(step[0])[-1].item() for step in steps])
    for t, (*_, reward, following) in reversed(list(enumerate(steps))):
        delta = reward + GAMMA * (t not in TERMINATED) * critic(following.double())[-1].item() - values[t]
        advantages[t] = delta + GAMMA * DECAY * advantages[t + 2] * (t not in TERMINATED | TRUNCATED)
    targets, advantages = values + advantages[:-2], (advantages[:-2] - advantages[:-2].mean()) / advantages[:-2].std()

    optimizer = torch.optim.SGD([weights for model in models.values() for weights in model.parameters()], 0.01)
    for _ in range(2):
        loss, clipped = 0, 0
        for (x, action, old, *_), advantage, target in zip(steps, advantages, targets, strict=True):
            now = policy(actor(x), continuous)
            ratio = (now.log_prob(action) - old).exp()
            terms = ratio * advantage, ratio.clamp(0.9, 1.1) * advantage
            loss += -torch.min(*terms) - 0.3 * now.entropy() + 0.7 * (critic(x)[-1] - target) ** 2
            clipped += bool(terms[1] < terms[0])
        assert 0 < clipped < len(steps)
        optimizer.zero_grad()
        (loss / len(steps)).backward()
        optimizer.step()
        expected = {name: weights - 0.01 * flat_gradient(models[name]) for name, weights in expected.items()}
    for name, weights in expected.items():
        np.testing.assert_allclose(arena.arrays[f"weights/{name}"], weights, atol=1e-6)


def roll_out(arena, before_the_last=lambda: None):
    agent, rng, batches = make_agent(arena), np.random.default_rng(0), []
    update = agent.update
    agent.update = lambda batch: (batches.append(batch.observations[:, 0].copy()), update(batch))
    for t in range(50):
        seen = np.float32([t, 0, 0, 0, 0])
        action = act(agent, seen)
        if t == 49:
            before_the_last()
        observe(agent, seen, action, rng.normal(), seen + np.float32([1, 0, 0, 0, 0]), False, False)
    return batches


def test_each_epoch_takes_every_step_once_in_a_new_order():
    batches = roll_out(make_arena(algo="ppo", rollout_steps=50, batch_size=16, epochs=3, target_kl=None))
    assert [len(batch) for batch in batches] == [16, 16, 16, 2] * 3
    epochs = np.concatenate(batches).reshape(3, 50)
    assert (np.sort(epochs) == np.arange(50)).all() and len({tuple(epoch) for epoch in epochs}) == 3


@pytest.mark.parametrize(("others", "updates"), [(0, 8), (0.5, 1)])
def test_epochs_stop_once_other_workers_have_moved_the_policy_too_far(others, updates):
    arena = make_arena(algo="ppo", rollout_steps=50, optimizer={"lr": 1e-5})
    roll_out(arena, lambda: disturb(arena, np.random.default_rng(0), others))
    assert arena.total(Counter.UPDATES) == updates


def test_last_step_of_a_rollout_bootstraps_from_the_observation_after_it():
    settings = {"rollout_steps": 2, "gamma": 0.5, "gae_lambda": 1, "network": {"hidden": []}}
    arena = plain_arena(algo="ppo", env="toy_envs:Glide-v0", **settings)
    arena.arrays["weights/critic"][:] = 1, 0  # The value is the observation.
    agent = make_agent(arena)
    for seen, reward, following in [(1, 1, 2), (2, 4, 100)]:
        observe(
            agent, np.float32([seen]), act(agent, np.float32([seen])), reward, np.float32([following]), False, False
        )
    assert agent.whole.targets[:2].tolist() == [1 + 4 / 2 + 100 / 4, 4 + 100 / 2]


@pytest.mark.parametrize(
    ("given", "length"),
    [
        ({}, 1024),
        ({"steps": 200_000}, 400),
        ({"steps": 1000}, 256),
        ({"envs_per_worker": 8}, 128),
        ({"defaults": "plain"}, 256),
    ],
)
def test_default_rollouts_for_continuous_actions_follow_the_budget_and_the_environments(given, length):
    assert (
        make_plan(None, {"algo": "ppo", "env": "toy_envs:Aim-v0", "workers": 2} | given).settings.rollout_steps
        == length
    )


def test_critic_has_widths_of_its_own():
    blocks = make_arena(algo="ppo", network={"hidden": [8]}, critic_hidden=[16, 4]).plan.blueprint.blocks
    assert (blocks["actor"].shape.hidden, blocks["critic"].shape.hidden) == ((8,), (16, 4))
