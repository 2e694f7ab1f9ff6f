import numpy as np
import pytest
import torch
import toy_envs
from support import act, make_agent, make_arena, observe, plain_arena, scramble
from torch import nn
from torch.distributions import Categorical

import hogwild

RECALL, LENGTH, GAMMA = "toy_envs:Recall-v0", 5, 0.9
TERMINATED, TRUNCATED = {2, 9, 14}, {5, 13, 18}  # Step t is environment t % 2's.


def twin(weights):
    """Read by the documented format: a layer of 6, an LSTM of 4, and 2 logits and a value."""
    body, cell, head = nn.Linear(5, 6).double(), nn.LSTMCell(6, 4, bias=False).double(), nn.Linear(4, 3).double()
    parts = torch.tensor(weights).double().requires_grad_()
    w1, b1, gates, bias, w2, b2 = parts.split([30, 6, 160, 16, 12, 3])
    gates = gates.reshape(10, 16)

    def step(x, state):
        hidden = torch.func.functional_call(body, {"weight": w1.reshape(5, 6).T, "bias": b1}, torch.tensor(x).double())
        own = {"weight_ih": gates[:6].T, "weight_hh": gates[6:].T, "bias_ih": bias, "bias_hh": 0 * bias}
        state = torch.func.functional_call(cell, own, (hidden.tanh(), state))
        return torch.func.functional_call(head, {"weight": w2.reshape(4, 3).T, "bias": b2}, state[0]), state

    return parts, step


def returns_of(steps):
    gains = {}
    for t, (_, _, reward, next_value) in reversed(steps.items()):
        later = 0 if t in TERMINATED else next_value if t in TRUNCATED else gains.get(t + 2, next_value)
        gains[t] = reward + GAMMA * later
    return gains


def test_gradient_goes_back_through_the_rollout_and_memory_runs_on_to_the_next():
    settings = {"network": {"hidden": [6], "lstm": 4}, "optimizer": {"name": "sgd", "lr": 0.1, "clip_norm": None}}
    arena = plain_arena(algo="a3c", rollout_steps=LENGTH, envs_per_worker=2, gamma=GAMMA, entropy_bonus=0, **settings)
    scramble(arena, 0.7)
    agent, rng, states = make_agent(arena), np.random.default_rng(0), [None, None]
    current = rng.normal(size=(2, 5)).astype(np.float32)
    for first in (0, 2 * LENGTH):
        (weights, step), steps = twin(arena.arrays["weights/actor"]), {}
        for t in range(first, first + 2 * LENGTH, 2):
            following, rewards = rng.normal(size=(2, 5)).astype(np.float32), rng.normal(size=2)
            actions = act(agent, current)
            ended, cut = (np.isin([t, t + 1], [*some]) for some in (TERMINATED, TRUNCATED))
            for env in range(2):
                outputs, state = step(current[env], states[env])
                steps[t + env] = outputs, actions[env], rewards[env], step(following[env], state)[0][-1].item()
                states[env] = None if ended[env] or cut[env] else state
            observe(agent, current, actions, rewards, following, ended, cut)
            current = np.where((ended | cut)[:, None], rng.normal(size=(2, 5)).astype(np.float32), following)
        loss, gains = 0, returns_of(steps)
        for t, (outputs, action, *_) in steps.items():
            error = gains[t] - outputs[-1]
            loss += -error.item() * Categorical(logits=outputs[:2]).log_prob(torch.tensor(action)) + 0.5 * error**2
        (loss / (2 * LENGTH)).backward()
        np.testing.assert_allclose(arena.arrays["weights/actor"], (weights - 0.1 * weights.grad).detach(), atol=1e-5)
        states = [state and tuple(part.detach() for part in state) for state in states]


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_ppo_replays_whole_rollouts_from_the_memory_that_they_began_with(backend):
    settings = {"network": {"hidden": [6], "lstm": 4}, "optimizer": {"name": "sgd", "lr": 0.3, "clip_norm": None}}
    settings |= {"rollout_steps": LENGTH, "batch_size": LENGTH, "epochs": 2, "target_kl": None, "clip_range": 0.05}
    arena = plain_arena(algo="ppo", backend=backend, envs_per_worker=2, gamma=GAMMA, gae_lambda=1, **settings)
    scramble(arena, 0.7)
    agent, rng, states, order, clipped = make_agent(arena), np.random.default_rng(0), [None, None], [], 0
    update = agent.update
    agent.update = lambda batch: (order.append(batch.observations[0].copy()), update(batch))
    current = rng.normal(size=(2, 5)).astype(np.float32)
    for first in (0, 2 * LENGTH):
        (weights, step), starts, seen, steps = twin(arena.arrays["weights/actor"]), list(states), {}, {}
        order.clear()
        for t in range(first, first + 2 * LENGTH, 2):
            following, rewards = rng.normal(size=(2, 5)).astype(np.float32), rng.normal(size=2)
            actions = act(agent, current)
            ended, cut = (np.isin([t, t + 1], [*some]) for some in (TERMINATED, TRUNCATED))
            for env in range(2):
                with torch.no_grad():
                    outputs, state = step(current[env], states[env])
                    steps[t + env] = outputs, actions[env], rewards[env], step(following[env], state)[0][-1].item()
                states[env], seen[t + env] = None if ended[env] or cut[env] else state, current[env]
            observe(agent, current, actions, rewards, following, ended, cut)
            current = np.where((ended | cut)[:, None], rng.normal(size=(2, 5)).astype(np.float32), following)
        gains = returns_of(steps)
        errors = np.array([gains[t] - steps[t][0][-1].item() for t in steps])
        advantages = dict(zip(steps, (errors - errors.mean()) / errors.std(), strict=True))
        envs = [int((observation == seen[first + 1]).all()) for observation in order]
        assert sorted(envs[:2]) == sorted(envs[2:]) == [0, 1]
        for env in envs:
            loss, state = 0, starts[env]
            for t in range(first + env, first + 2 * LENGTH, 2):
                outputs, state = step(seen[t], state)
                state = None if t in TERMINATED | TRUNCATED else state
                ratio = (outputs[:2].softmax(0) / steps[t][0][:2].softmax(0))[steps[t][1]]
                terms = ratio * advantages[t], ratio.clamp(0.95, 1.05) * advantages[t]
                loss += -torch.min(*terms) + 0.5 * (gains[t] - outputs[-1]) ** 2
                clipped += bool(terms[1] < terms[0])
            weights.data -= 0.3 * torch.autograd.grad(loss / LENGTH, weights)[0]
        np.testing.assert_allclose(arena.arrays["weights/actor"], weights.detach(), atol=1e-5)
    assert clipped


def test_recurrent_ppo_keeps_to_masks_and_resumes(train):
    run = train(algo="ppo", env="toy_envs:Guarded-v0", network={"lstm": 8}, steps=3000, target_score=None)
    resumed = hogwild.resume(run.path, steps=6000, quiet=True).summary
    assert resumed["status"] == "finished" and resumed["updates"] > run.summary["updates"] > 0


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_memory_learns_what_a_feed_forward_policy_cannot(train, algo):
    settings = {"algo": algo, "env": RECALL, "steps": 60_000, "target_score": 1, "eval": {"episodes": 100}}
    result = train(network={"lstm": 16, "hidden": [16]}, optimizer={"lr": 0.005}, **settings)
    assert (result.summary["status"], result.summary["eval_score"]) == ("solved", 1)
    assert train(network={"hidden": [16]}, optimizer={"lr": 0.005}, **settings).summary["eval_score"] < 0.5

    policy, state = hogwild.load(result.path), None
    for cues in ([[1, 0], [-1, 0]], [[-1, 0], [-1, 0]]):
        for t, seen in enumerate([cues, [[0, 0]] * 2, [[0, 0]] * 2, [[0, 1]] * 2]):
            actions, state = policy.predict(seen, state, np.full(2, t == 0), deterministic=True)
        assert actions.tolist() == [cue > 0 for cue, _ in cues]
    fresh = policy.predict([[1, 0]] * 2)[1]
    assert (policy.predict([[1, 0]] * 2, state, [True, False])[1] == fresh).all(axis=(1, 2)).tolist() == [True, False]
    with pytest.raises(hogwild.InputError, match="what predict last returned"):
        policy.predict([1, 0], state)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "vtrace"}, "not for vtrace"),
        ({"critic_hidden": [8]}, "with network.lstm there is none"),
        ({"network.shared": False}, "Set network.shared to true"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        make_arena(**{"algo": "a3c", "network.lstm": 8, **settings})


def test_one_instance_is_refused_for_the_default_rows_too():
    only = toy_envs.Recall()
    with pytest.raises(hogwild.InputError, match="the same environment each time"):
        hogwild.train(algo="ppo", env=lambda: only, network={"lstm": 8}, steps=10)
