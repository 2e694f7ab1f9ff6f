"""What becomes of a policy that is given to `init_from`: its score, and the latest policy's after each budget."""

from __future__ import annotations

import itertools
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.box2d.lunar_lander import heuristic

import hogwild
from benchmarks.defaults.rules import own_rule
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder

RULES: dict[str, tuple[str, Any]] = {
    **{name.lower(): (f"benchmarks.defaults.problems:{name}-v0", own_rule) for name in ("Reservoir", "Price")},
    "lander": ("LunarLander-v3", heuristic),
    "continuous-lander": ("LunarLanderContinuous-v3", heuristic),
    "acrobot": ("Acrobot-v1", lambda env, seen: 2 * int(seen[5] > 0)),
    "channels": ("hogwild/ChannelScheduling-v0", None),
}
_PLAIN = {"serial": True, "workers": 1, "quiet": True, "target_score": None, "eval.every_steps": None}
_EPISODES, _SEEDS = 20, (11, 12, 13)
# A task, its algorithms, their starts, the budgets, and the steps of the run behind a file or a folder.
_CASES = [
    ("price", "sac td3", "clone flawed", (4000, 20_000), 0),
    ("lander", "dqn ppo a3c", "clone", (5000, 50_000), 0),
    ("continuous-lander", "sac ddpg", "clone", (4000, 20_000), 0),
    ("acrobot", "dqn vtrace n-step-q", "flawed", (5000, 50_000), 0),
    ("reservoir", "sac ppo", "file folder", (4000, 20_000), 20_000),
    ("lander", "dqn ppo", "flawed file", (5000, 50_000), 100_000),
    ("channels", "wolpertinger", "file", (2000, 8000), 20_000),
]


def _train(out: Path, **settings: Any) -> Path:
    return hogwild.train(out=out, **_PLAIN | {"eval.episodes": 2} | settings).path


def _demonstrations(task: str, flawed: bool) -> tuple[Any, Any]:
    """The rule's actions, on a walk that is a fifth random. A flawed rule idles where a number is above its median."""
    env, rule = gym.make(RULES[task][0]), RULES[task][1]
    env.action_space.seed(0)
    observation, seen, chosen, rng = env.reset(seed=0)[0], [], [], np.random.default_rng(0)
    for _ in range(8000):
        seen.append(observation)
        chosen.append(rule(env.unwrapped, observation))
        observation, _, *ended, _ = env.step(env.action_space.sample() if rng.random() < 0.2 else chosen[-1])
        observation = env.reset()[0] if any(ended) else observation
    observations, actions, space = np.array(seen), np.array(chosen), env.action_space
    if flawed:
        idle = (space.low + space.high) / 2 if isinstance(space, gym.spaces.Box) else 0
        actions[observations[:, 1] > np.median(observations[:, 1])] = idle
    return torch.from_numpy(observations), torch.from_numpy(actions)


def _clone(task: str, algo: str, flawed: bool, to: Path) -> None:
    hogwild.export(_train(to.with_suffix(""), env=RULES[task][0], algo=algo, steps=2000, seed=0), to)
    policy, (seen, chosen) = hogwild.TorchPolicy(torch.load(to, weights_only=True)), _demonstrations(task, flawed)
    optimizer, space = torch.optim.Adam(policy.parameters(), 3e-3), policy.action_space
    for rows in torch.randint(len(seen), (1000, 128), generator=torch.Generator().manual_seed(0)):
        outputs = policy.network(policy.standardizer(policy.encoder([seen[rows]])), None)[0]
        if isinstance(space, gym.spaces.Box):
            wanted = 2 * (chosen[rows] - torch.tensor(space.low)) / torch.tensor(space.high - space.low) - 1
            means = outputs[:, : wanted.shape[1]]
            loss = ((means.tanh() if algo in ("sac", "td3", "ddpg") else means) - wanted).square().mean()
        else:
            loss = torch.nn.functional.cross_entropy(outputs[:, : int(space.n)], chosen[rows])  # type: ignore[attr-defined]
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    torch.save(policy.state_dict(), to)


def origin(task: str, algo: str, start: str, trained: int, folder: Path) -> Path:
    """Return a `clone` of the task's rule, a `flawed` one, or the `file` or the `folder` of a trained policy."""
    if start in ("clone", "flawed"):
        _clone(task, algo, start == "flawed", folder / "clone.pt")
        return folder / "clone.pt"
    path = _train(folder, env=RULES[task][0], algo=algo, steps=trained, seed=0)
    return path if start == "folder" else checkpoints.best_path(RunFolder(path))


def latest_score(start: Path, steps: int, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        folder = RunFolder(_train(Path(out), init_from=start, steps=steps, seed=seed))
        policy = hogwild.load(checkpoints.state_paths(folder)[0])
    env, total = policy.make_env(), 0.0
    for episode in range(_EPISODES):
        observation, ended = env.reset(seed=episode)[0], [False]
        while not any(ended):
            observation, reward, *ended, _ = env.step(policy.predict(observation, deterministic=True)[0])
            total += float(reward)
    return total / _EPISODES


def main() -> None:
    torch.set_num_threads(1)
    print("| task | algorithm | start | its score | after a short run, by seed | after a longer one |")
    print("|---" * 6 + "|")
    for task, algos, starts, budgets, trained in _CASES:
        for algo, start in itertools.product(algos.split(), starts.split()):
            with tempfile.TemporaryDirectory() as folder:
                path = origin(task, algo, start, trained, Path(folder))
                cells = [task, algo, start, f"{latest_score(path, 1, 0):,.0f}"]
                for steps in budgets:
                    scores = "; ".join(f"{latest_score(path, steps, seed):,.0f}" for seed in _SEEDS)
                    cells.append(f"{steps:,}: {scores}")
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
