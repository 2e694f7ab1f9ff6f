"""Rejax on gymnax's environments. It runs in Rejax's own virtual environment."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import rejax
from gymnax.wrappers.purerl import GymnaxWrapper
from serving import serve

Settings = dict[str, Any]
_MOST_ROWS = 10_000  # As in its own settings for Pendulum. Its steps get slower as its buffer gets larger.


class ScaledRewards(GymnaxWrapper):
    def __init__(self, env: Any, scale: float) -> None:
        super().__init__(env)
        self._scale = scale

    def step(self, *arguments: Any) -> Any:
        observation, state, reward, *rest = self._env.step(*arguments)
        return observation, state, self._scale * reward, *rest


def translated(settings: Settings) -> Settings:
    """Return hogwild's settings in Rejax's words, as far as it has them. Its networks are 64 by 64."""
    algo, envs, optimizer = settings["algo"], settings["envs_per_worker"], settings["optimizer"]
    options = {"num_envs": envs, "gamma": settings["gamma"], "learning_rate": optimizer["lr"]}
    options |= {"max_grad_norm": optimizer["clip_norm"] or jnp.inf}
    options |= {"normalize_observations": settings["normalize_observations"]}
    for name in ("actor_kwargs", "critic_kwargs") if algo == "td3" else ("agent_kwargs",):
        options[name] = {"activation": settings["network"]["activation"]}
    if algo == "ppo":
        return options | {
            "num_steps": settings["rollout_steps"],
            "num_epochs": settings["epochs"],
            "num_minibatches": envs * settings["rollout_steps"] // settings["batch_size"],
            "gae_lambda": settings["gae_lambda"],
            "ent_coef": settings["entropy_bonus"],
        }
    target, noise = settings["target"], settings.get("exploration")
    options |= {"batch_size": settings["batch_size"], "buffer_size": min(_MOST_ROWS, settings["replay"]["capacity"])}
    options |= {"fill_buffer": settings["learning_starts"], "polyak": 1 - target["tau"]}
    if algo == "td3":
        options["exploration_noise"] = 2 * noise["end"][0]  # In Pendulum's own units.
    if algo == "dqn":
        options |= {"num_envs": settings["update_every"], "ddqn": settings["double"]}  # One update for each batch.
        options |= {"agent": "DuelingQNetwork" if settings["dueling"] else "QNetwork"}
        options |= {"target_update_freq": target["every"] * settings["update_every"]}
        options |= {"eps_start": noise["start"], "eps_end": noise["end"][0]}
        options |= {"total_timesteps": noise["over"], "exploration_fraction": 1}
    return options


class Rejax:
    def __init__(self, settings: Settings, seed: int) -> None:
        self._name, own = settings["algo"], settings.get("own_options")
        algo = rejax.get_algo(self._name).create(env=settings["env"], **own or translated(settings))
        self._stride = algo.num_envs * getattr(algo, "num_steps", getattr(algo, "policy_delay", 1))
        self._state = jax.jit(algo.init_state)(jax.random.PRNGKey(seed))
        algo = self._algo = algo if own else algo.replace(env=ScaledRewards(algo.env, settings["reward"]["scale"]))

        def iterate(state: Any, count: int) -> Any:
            """This is the loop that Rejax's `train` runs between two evaluations."""
            return jax.lax.fori_loop(0, count, lambda _, state: algo.train_iteration(state), state)

        # Compiled ahead of time, it cannot be compiled again on the clock.
        self._iterate = jax.jit(iterate).lower(self._state, 1).compile()
        self._greedy = jax.jit(self._greedy_actions)

    def train(self, steps: int | None) -> None:
        # So many that returning to Python costs next to nothing.
        count = -(-steps // self._stride) if steps else 16 if self._name == "ppo" else 256
        self._state = jax.block_until_ready(self._iterate(self._state, count))

    def counts(self) -> tuple[int, int]:
        learner = self._state.q_ts if self._name == "dqn" else self._state.critic_ts
        return int(self._state.global_step), int(learner.step)

    def act(self, observations: Any) -> Any:
        return self._greedy(self._state, observations)

    def _greedy_actions(self, state: Any, observations: Any) -> Any:
        algo = self._algo
        if algo.normalize_observations:
            observations = algo.normalize_obs(state.obs_rms_state, observations)
        if self._name == "dqn":
            return algo.agent.apply(state.q_ts.params, observations).argmax(1)
        if self._name == "td3":
            return algo.actor.apply(state.actor_ts.params, observations)
        mode = algo.actor.apply(state.actor_ts.params, observations, method="_action_dist").mode()
        return algo.actor.action_scale * jnp.tanh(mode) if self._name == "sac" else mode


if __name__ == "__main__":
    serve(Rejax)
