"""A3C's steps per second on the same work and one core, against Stable-Baselines3's A2C and PFRL's A3C.

The work: CartPole-v1, one environment, rollouts of 20, separate 64×64 tanh networks for the actor and the critic,
RMSprop, an entropy bonus and gradient clipping. The contenders take turns, so drift favours none.
"""

from __future__ import annotations

import functools
import time

import gymnasium as gym

from benchmarks import common, throughput
from benchmarks.throughput import STEPS, WARM_UP

ENV, ROLLOUT, LR, ENTROPY, CLIP = "CartPole-v1", 20, 7e-4, 0.01, 0.5


def ours(backend: str, env: str, seed: int) -> float:
    summary = common.train(
        algo="a3c",
        env=env,
        backend=backend,
        workers=1,
        envs_per_worker=1,
        seed=seed,
        steps=STEPS,
        network={"hidden": [64, 64], "activation": "tanh", "shared": False},
        optimizer={"name": "rmsprop", "lr": LR, "clip_norm": CLIP, "schedule": "constant"},
        critic_lr=None,
        reward={"scale": 1},
        rollout_steps=ROLLOUT,
        gamma=0.99,
        gae_lambda=1,
        entropy_bonus=ENTROPY,
        normalize_observations=False,
        **common.NO_EVALUATION,
    )
    assert summary["updates"] == STEPS // ROLLOUT
    return float(summary["steps_per_second"])


def a2c(env: str, seed: int) -> float:
    from stable_baselines3 import A2C

    made = gym.make(env, disable_env_checker=True)
    model = A2C("MlpPolicy", made, LR, ROLLOUT, ent_coef=ENTROPY, max_grad_norm=CLIP, seed=seed, device="cpu")
    model.learn(WARM_UP)
    updates, began = model._n_updates, time.perf_counter()
    model.learn(STEPS, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    assert model._n_updates - updates == STEPS // ROLLOUT
    return STEPS / seconds


def pfrl_a3c(env: str, seed: int) -> float:
    """One of its workers, driven directly. It also updates when an episode ends, so it makes a few more updates."""
    import pfrl
    import torch
    from torch import nn

    def perceptron(outputs: int, *head: nn.Module) -> nn.Module:
        return nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs), *head)

    torch.manual_seed(seed)
    model = pfrl.nn.Branched(perceptron(2, pfrl.policies.SoftmaxCategoricalHead()), perceptron(1))
    optimizer = pfrl.optimizers.SharedRMSpropEpsInsideSqrt(model.parameters(), lr=LR, eps=1e-5, alpha=0.99)
    agent = pfrl.agents.A3C(model, optimizer, t_max=ROLLOUT, gamma=0.99, beta=ENTROPY, max_grad_norm=CLIP)
    model.share_memory()
    for state in optimizer.state.values():
        for statistic in filter(torch.is_tensor, state.values()):
            statistic.share_memory_()
    made = gym.make(env, disable_env_checker=True)
    observation, _ = made.reset(seed=seed)
    for step in range(WARM_UP + STEPS):
        if step == WARM_UP:
            began = time.perf_counter()
        observation, reward, terminated, truncated, _ = made.step(agent.act(observation))
        agent.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            observation, _ = made.reset()
    return STEPS / (time.perf_counter() - began)


def main() -> None:
    common.begin("stable-baselines3", "pfrl")
    contenders = {
        "none: the environment alone": throughput.bare,
        "hogwild, compiled": functools.partial(ours, "compiled"),
        "hogwild, torch": functools.partial(ours, "torch"),
        "Stable-Baselines3's A2C": a2c,
        "PFRL's A3C": pfrl_a3c,
    }
    throughput.compare(contenders, [ENV])


if __name__ == "__main__":
    main()
