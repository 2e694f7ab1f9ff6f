"""What the names of Stable-Baselines3, RL Zoo and CleanRL are here, for the messages that refuse them."""

from __future__ import annotations

import re
from collections.abc import Collection

# Each name's counterparts. The first that the run's algorithm has is the one.
SETTINGS = {
    "activation_fn": ("network.activation",),
    "buffer_size": ("replay.capacity",),
    "ent_coef": ("entropy_bonus", "temperature.initial"),
    "eval_freq": ("eval.every_steps",),
    "exploration_final_eps": ("exploration.end",),
    "exploration_fraction": ("exploration.over",),
    "exploration_initial_eps": ("exploration.start",),
    "action_noise": ("exploration.noise",),
    "env_wrapper": ("wrappers",),
    "gradient_steps": ("update_every",),
    "learning_rate": ("optimizer.lr",),
    "lstm_hidden_size": ("network.lstm",),
    "max_grad_norm": ("optimizer.clip_norm",),
    "n_envs": ("envs_per_worker",),
    "n_epochs": ("epochs",),
    "n_eval_episodes": ("eval.episodes",),
    "n_quantiles": ("quantiles",),
    "n_sampled_goal": ("replay.hindsight",),
    "n_stack": ("frame_stack",),
    "n_steps": ("rollout_steps", "n_step"),
    "n_timesteps": ("steps",),
    "net_arch": ("network.hidden",),
    "norm_obs": ("normalize_observations",),
    "norm_reward": ("normalize_rewards",),
    "normalize": ("normalize_observations",),
    "normalize_advantage": ("normalize_advantages",),
    "num_envs": ("envs_per_worker",),
    "policy_kwargs": ("network.hidden",),
    "rms_prop_eps": ("optimizer.eps",),
    "target_policy_noise": ("target_noise",),
    "target_update_interval": ("target.every",),
    "tau": ("target.tau",),
    "tensorboard_log": ("log.tensorboard",),
    "top_quantiles_to_drop_per_net": ("dropped_quantiles",),
    "total_timesteps": ("steps",),
    "train_freq": ("update_every",),
    "vf_coef": ("value_weight",),
    # CleanRL's, where they differ.
    "alpha": ("temperature.initial",),
    "anneal_lr": ("optimizer.schedule",),
    "autotune": ("temperature.tune",),
    "clip_coef": ("clip_range",),
    "end_e": ("exploration.end",),
    "env_id": ("env",),
    "norm_adv": ("normalize_advantages",),
    "num_minibatches": ("batch_size",),
    "num_steps": ("rollout_steps",),
    "policy_frequency": ("policy_delay",),
    "policy_lr": ("optimizer.lr",),
    "q_lr": ("critic_lr",),
    "start_e": ("exploration.start",),
    "target_network_frequency": ("target.every",),
    "train_frequency": ("update_every",),
    "update_epochs": ("epochs",),
}
# Where the value cannot be carried over as it is.
_DIFFERENCES = {
    "anneal_lr": "Set it to linear.",
    "ent_coef": "It is a number: sac tunes its own from there, unless temperature.tune is false.",
    "num_minibatches": "It is the size of one minibatch.",
    "target_network_frequency": "It counts updates.",
    "exploration_fraction": "It counts steps.",
    "gradient_steps": "It is the steps between single updates, so train_freq divided by gradient_steps.",
    "target_update_interval": "It counts updates, and with target.tau=1 each move is a copy.",
    "tensorboard_log": "It is true or false, and the files go into the run folder.",
    "top_quantiles_to_drop_per_net": "It is a share of the quantiles, so 2 of 25 is 0.08.",
    "action_noise": "That is the kind of noise, and exploration.start and exploration.end are its size.",
}
_UNNEEDED = {
    "edition": "To train with no automatic choices, as edition 1 did, set defaults to plain.",
    "policy": "The network follows from the observations, so leave it out.",
    "verbose": "Leave it out. To train in silence, use --quiet, or quiet=True.",
    "use_sde": "No algorithm here has state-dependent exploration, so leave it out.",
    "sde_sample_freq": "No algorithm here has state-dependent exploration, so leave it out.",
    "clip_vloss": "Values are not clipped here, so leave it out.",
    "clip_range_vf": "Values are not clipped here, so leave it out.",
}
# Each name's nearest, as flags.
ALGORITHMS = {
    "a2c": "--algo a3c --set sync=synchronous",
    "appo": "--algo ppo",
    "crossq": "--algo sac",
    "ddqn": "--algo dqn",
    "doubledqn": "--algo dqn",
    "duelingdqn": "--algo dqn --set dueling=true",
    "impala": "--algo vtrace",
    "maskableppo": "--algo ppo",
    "ppolstm": "--algo ppo --set network.lstm=64",
    "qlearning": "--algo dyna-q --set planning.mode=off",
    "qrdqn": "--algo dqn --set quantiles=32",
    "rainbow": "--algo dqn --set dueling=true --set replay.prioritized=true",
    "recurrentppo": "--algo ppo --set network.lstm=64",
    "tqc": "--algo sac --set quantiles=25",
    "trpo": "--algo ppo",
}


def _bare(key: str) -> str:
    """Of a key under policy_kwargs or network, the last known part says what it is."""
    parts = key.split(".") if key.startswith(("policy_kwargs.", "network.")) else [key]
    return next((part for part in reversed(parts) if part in SETTINGS), key)


def counterparts(key: str) -> tuple[str, ...]:
    return SETTINGS.get(_bare(key), ())


def setting(key: str, known: Collection[str]) -> str | None:
    """Return advice on a foreign name, if one of the `known` settings does its job or none is needed."""
    if own := next((name for name in counterparts(key) if name in known), None):
        return f"Did you mean {own}? {_DIFFERENCES.get(_bare(key), '')}".rstrip()
    return _UNNEEDED.get(key)


def algorithm(name: str) -> str | None:
    if name == "her":
        return "Hindsight replay is a setting of dqn and sac, replay.hindsight, which a goal environment turns on."
    flags = ALGORITHMS.get(re.sub(r"[\W_]", "", name))
    return flags and f"The nearest here is {flags}."
