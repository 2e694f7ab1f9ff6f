"""A run that starts from a good policy keeps it, and one that starts from a poor policy improves it."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import last_state

import hogwild
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder

PUSHES = np.float32([[-1], [0], [1]])


class Dock(gym.Env):
    """A boat earns 1 for each step in its berth. `steer` earns about 40."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, discrete):
        self.discrete, self.action_space = discrete, gym.spaces.Discrete(3) if discrete else gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed = self.np_random.uniform(-2, 2), 0.0
        return np.float32([self.place, 0]), {}

    def step(self, action):
        self.speed = 0.9 * self.speed + 0.05 * float((PUSHES[action] if self.discrete else action)[0])
        self.place += self.speed
        return np.float32([self.place, self.speed]), float(abs(self.place) < 0.15), False, False, {}


gym.register("Dock-v0", Dock, max_episode_steps=50, kwargs={"discrete": False})
gym.register("DiscreteDock-v0", Dock, max_episode_steps=50, kwargs={"discrete": True})


def steer(seen, aim):
    return (-3 * (seen[:, :1] - aim) - 12 * seen[:, 1:]).clamp(-1, 1)


def clone(train, algo, env, aim=0.0):
    """Return an export that was fitted to `steer`. Its outputs are no values, and it has no critic."""
    blank = train(algo=algo, env=env, steps=500, network={"hidden": [32, 32]}).path
    hogwild.export(blank, blank / "clone.pt")
    policy = hogwild.TorchPolicy(torch.load(blank / "clone.pt", weights_only=True))
    seen = torch.randn(512, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 0.15])
    optimizer = torch.optim.Adam(policy.parameters(), 0.02)
    for _ in range(120):
        if env == "Dock-v0":
            loss = (policy(seen) - steer(seen, aim)).square().mean()
        else:
            logits = policy.network(policy.standardizer(seen), None)[0][:, :3]
            loss = torch.nn.functional.cross_entropy(logits, steer(seen, aim).round().long()[:, 0] + 1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.save(policy.state_dict(), blank / "clone.pt")
    return blank / "clone.pt"


def latest_score(train, start, steps):
    folder = RunFolder(train(init_from=start, steps=steps, eval={"every_steps": None, "episodes": 2}).path)
    policy, total = hogwild.load(checkpoints.state_paths(folder)[0]), 0
    env = policy.make_env()
    for seed in range(10):
        observation, _ = env.reset(seed=seed)
        for _ in range(50):
            observation, reward, *_ = env.step(policy.predict(observation, deterministic=True)[0])
            total += reward
    return total / 10


@pytest.mark.parametrize(
    ("algo", "env"),
    [("sac", "Dock-v0"), ("td3", "Dock-v0"), ("a3c", "Dock-v0"), ("dqn", "DiscreteDock-v0")],
)
def test_latest_policy_keeps_the_score_of_a_clone(train, algo, env):
    start = clone(train, algo, env)
    assert latest_score(train, start, 2500) >= 0.9 * latest_score(train, start, 1) > 30


def test_clone_that_aims_beside_the_berth_is_improved(train):
    start = clone(train, "ppo", "Dock-v0", aim=0.3)
    assert latest_score(train, start, 1) < 10 and latest_score(train, start, 25_000) > 30


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo", "env": "toy_envs:Recall-v0", "network": {"lstm": 8}},
        {"algo": "a3c", "env": "toy_envs:Recall-v0", "network": {"lstm": 8}, "backend": "torch"},
        {"algo": "dqn", "env": "toy_envs:Guarded-v0", "quantiles": 4},
        {"algo": "vtrace", "env": "toy_envs:Guarded-v0"},
        {"algo": "wolpertinger", "env": "toy_envs:Guarded-v0"},
        {"algo": "dyna-q", "env": "CartPole-v1", "planning.ratio": 0.2},
        {"algo": "pqn", "env": "toy_envs:Catch-v0", "rollout_steps": 8, "network": {"convolutions": [[4, 3, 1]]}},
    ],
    ids=lambda settings: settings["algo"],
)
def test_anchor_stays_the_starting_policy_through_learning_and_a_resume(train, settings):
    settings = settings | {"workers": 1, "target_score": None}
    first = train(steps=200, **settings).path
    path = train(init_from=first, steps=600, **settings).path
    before = last_state(path).arrays
    hogwild.resume(path, steps=1200, quiet=True)
    given, after = checkpoints.read_named(first).arrays, last_state(path).arrays
    name = "q" if "weights/q" in given else "actor"
    assert after[f"version/{name}"] > before[f"version/{name}"] > 0
    assert (after[f"weights/{name}"] != given[f"weights/{name}"]).any()
    np.testing.assert_array_equal(after["weights/start"], given[f"weights/{name}"])
    if "arrays/observation_moments" in given:
        np.testing.assert_allclose(after["arrays/start_moments"], given["arrays/observation_moments"][0, :3])


def test_exploration_starts_low_unless_the_user_says_otherwise(train):
    first = train(env="CartPole-v1", steps=10).path
    for given, start in [({}, 0.2), ({"config": first / "config.yaml"}, 0.2), ({"exploration.start": 0.9}, 0.9)]:
        settings = last_state(train(init_from=first, steps=1, **given).path).about["settings"]
        assert settings["exploration"]["start"] == start
