"""Stable-Baselines3, or SBX, which has its interface. It is set up from hogwild's settings as far as it has them."""

from __future__ import annotations

import importlib
import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from serving import serve
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecNormalize

Settings = dict[str, Any]
BUDGET = 10**7  # Its schedules need a number of steps. No run takes as many before its time is up.
_TIMED_STEPS = 128


class Pool(VecEnv):
    """EnvPool, with each episode reset as soon as it ends."""

    def __init__(self, env: str, count: int, seed: int) -> None:
        import envpool

        self._pool = envpool.make_gymnasium(env, num_envs=count, num_threads=1, seed=seed)
        plain = gym.make(env)
        super().__init__(count, plain.observation_space, plain.action_space)

    def reset(self) -> Any:
        return self._pool.reset()[0]

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, _ = self._pool.step(self._actions)
        ended, infos = terminated | truncated, [{} for _ in rewards]
        if (rows := np.flatnonzero(ended).astype(np.int32)).size:
            for row in rows:
                cut = truncated[row] and not terminated[row]
                infos[row] = {"terminal_observation": observations[row].copy(), "TimeLimit.truncated": cut}
            observations[rows] = self._pool.reset(rows)[0]
        return observations, rewards, ended, infos

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = get_attr


class ScaledRewards(VecEnvWrapper):
    def __init__(self, env: VecEnv, scale: float) -> None:
        super().__init__(env)
        self._scale = scale

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, *rest = self.venv.step_wait()
        return observations, self._scale * rewards, *rest


def make_env(settings: Settings, seed: int) -> Any:
    name, count, scale = settings["env"], settings["envs_per_worker"], settings["reward"]["scale"]
    if settings["peer_simulator"] == "EnvPool":
        env: VecEnv = Pool(name, count, seed)
    else:
        env = DummyVecEnv([lambda: gym.make(name, disable_env_checker=True)] * count)
    env = env if scale == 1 else ScaledRewards(env, scale)
    return VecNormalize(env, norm_reward=False) if settings["normalize_observations"] else env


def learning_rate(optimizer: Settings) -> Any:
    if optimizer["schedule"] != "linear":
        return optimizer["lr"]
    lr, fall = optimizer["lr"], 1 - optimizer["final_fraction"]
    return lambda left: lr * (1 - fall * min(1, (1 - left) * BUDGET / optimizer["schedule_steps"]))


def on_policy_options(settings: Settings) -> Settings:
    names = {"n_steps": "rollout_steps", "gae_lambda": "gae_lambda", "ent_coef": "entropy_bonus"}
    if settings["algo"] == "ppo":
        names |= {"batch_size": "batch_size", "n_epochs": "epochs"}
    if settings["algo"] == "ppo" and settings["library"] != "sbx":  # There it adapts the rate, and ends no epoch.
        names["target_kl"] = "target_kl"
    options = {theirs: settings[ours] for theirs, ours in names.items()}
    return options | {"max_grad_norm": settings["optimizer"]["clip_norm"]}


def off_policy_options(settings: Settings, sbx: bool) -> Settings:
    algo, target, noise = settings["algo"], settings["target"], settings.get("exploration", {})
    options = {key: settings[key] for key in ("batch_size", "learning_starts")}
    options |= {"buffer_size": settings["replay"]["capacity"], "n_steps": settings["n_step"], "tau": target["tau"]}
    # Its train_freq counts steps of all the environments together, and update_every counts single transitions.
    period = math.lcm(settings["update_every"], settings["envs_per_worker"])
    options["train_freq"] = period // settings["envs_per_worker"]
    options["gradient_steps"] = period // settings["update_every"] * settings.get("gradient_steps", 1)
    if algo == "dqn":
        # SBX counts this in steps of all the environments together, and Stable-Baselines3 in single transitions.
        interval = target["every"] * settings["update_every"]
        options["target_update_interval"] = max(1, interval // settings["envs_per_worker"]) if sbx else interval
        options |= {"exploration_initial_eps": noise["start"], "exploration_final_eps": noise["end"][0]}
        return options | {"exploration_fraction": noise["over"] / BUDGET}
    if sbx:
        options["qf_learning_rate"] = settings["critic_lr"] or settings["optimizer"]["lr"]
    if algo == "sac":
        return options | {"ent_coef": f"auto_{settings['temperature']['initial']}"}
    return options | {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, noise["end"][0]))}


class Baselines:
    def __init__(self, settings: Settings, seed: int) -> None:
        torch.set_num_threads(1)  # With networks this narrow, more are slower.
        algo, sbx, env = settings["algo"], settings["library"] == "sbx", make_env(settings, seed)
        self._normalize = getattr(env, "normalize_obs", lambda observations: observations)
        options = {"learning_rate": learning_rate(settings["optimizer"]), "gamma": settings["gamma"]}
        options |= on_policy_options(settings) if "rollout_steps" in settings else off_policy_options(settings, sbx)
        options |= settings.get("own_options", {})
        policy = {"net_arch": settings["network"]["hidden"]}
        if algo == "ppo" and settings["network"]["activation"] == "relu":
            policy["activation_fn"] = importlib.import_module("flax.linen").relu if sbx else torch.nn.ReLU
        kind = getattr(importlib.import_module(settings["library"]), "A2C" if algo == "a3c" else algo.upper())
        model = self._model = kind("MlpPolicy", env, policy_kwargs=policy, seed=seed, device="cpu", **options)
        model.set_logger(Logger(None, []))
        # Its schedules would take the end of each call for the run's.
        model._update_current_progress_remaining = lambda done, _: setattr(
            model, "_current_progress_remaining", 1 - done / BUDGET
        )
        # PPO's count is of epochs.
        self._minibatches = math.ceil(model.n_steps * model.n_envs / model.batch_size) if algo == "ppo" else 1

    def train(self, steps: int | None) -> None:
        self._model.learn(steps or _TIMED_STEPS, reset_num_timesteps=False, log_interval=None)

    def counts(self) -> tuple[int, int]:
        return self._model.num_timesteps, self._model._n_updates * self._minibatches

    def act(self, observations: Any) -> Any:
        return self._model.predict(self._normalize(observations), deterministic=True)[0]


if __name__ == "__main__":
    serve(Baselines)
