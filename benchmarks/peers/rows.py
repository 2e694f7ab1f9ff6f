"""The tasks: who takes part, the work that all do alike, and the settings that each peer may race with."""

from __future__ import annotations

from typing import Any, NamedTuple

from benchmarks import common, same_work
from hogwild.config import layers
from hogwild.runtime.plan.resolve import make_plan

Settings = dict[str, Any]
SB3, SBX, RLTOOLS, REJAX = "Stable-Baselines3", "SBX", "RLtools", "Rejax"
# What a peer can be built or run with. The rates choose among them.
VARIANTS = {SB3: ("Gymnasium", "EnvPool"), SBX: ("Gymnasium", "EnvPool"), RLTOOLS: ("OpenBLAS", "MKL"), REJAX: ("",)}

_STEADY = {"batch_size": 100, "learning_starts": 0, "optimizer.lr": 3e-4}
WORK: dict[str, Settings] = {
    "dqn": {
        "envs_per_worker": 4,
        "update_every": 4,
        "learning_starts": 0,
        "n_step": 1,
        "double": False,
        "optimizer.clip_norm": 10,
        "target": {"tau": 1, "every": 250},
        "exploration": {"start": 0.05, "end": 0.05},
    },
    "a3c": {"optimizer": {"lr": 7e-4, "clip_norm": 0.5}},
    "ppo": same_work.PPO,
    "td3": _STEADY | {"exploration": {"start": 0.1, "end": 0.1}},
    "sac": _STEADY | {"temperature.initial": 1},
}

# From the hyperparams folder of rl_zoo3 2.9.2, with Stable-Baselines3's defaults where those are silent.
_WIDE = {"network.hidden": [256, 256]}
_ZOO_DQN = _WIDE | {"n_step": 1, "target.tau": 1}
_ZOO_PPO = {"optimizer.lr": 1e-3, "target_kl": None}
_ZOO: dict[str, Settings] = {
    "sac-pendulum": _WIDE | {"batch_size": 256, "learning_starts": 100, "temperature.initial": 1},
    "td3-pendulum": {"gamma": 0.98, "learning_starts": 10_000, "batch_size": 256, "network.hidden": [400, 300]},
    "ppo-pendulum": _ZOO_PPO | {"envs_per_worker": 4, "rollout_steps": 1024, "epochs": 10, "gamma": 0.9},
    "ppo-cartpole": _ZOO_PPO
    | {"envs_per_worker": 8, "rollout_steps": 32, "batch_size": 256, "epochs": 20, "gae_lambda": 0.8, "gamma": 0.98}
    | {"optimizer.schedule": "linear", "optimizer.schedule_steps": 100_000},
    "a3c-cartpole": WORK["a3c"] | {"envs_per_worker": 8, "rollout_steps": 5, "entropy_bonus": 0},
    "dqn-cartpole": _ZOO_DQN | {"optimizer.lr": 2.3e-3, "exploration": {"end": 0.04, "over": 8000}},
    "dqn-lunarlander": _ZOO_DQN
    | {"optimizer.lr": 6.3e-4, "batch_size": 128, "replay.capacity": 50_000, "learning_starts": 0, "gamma": 0.99}
    | {"exploration": {"start": 1, "end": 0.1, "over": 12_000}},
}
# The rest of those, for which hogwild has no setting. SBX's PPO has no gSDE either.
_ZOO_OWN_OPTIONS: dict[str, Settings] = {
    "ppo-pendulum": {"use_sde": True, "sde_sample_freq": 4},
    "dqn-cartpole": {"train_freq": 256, "gradient_steps": 128, "target_update_interval": 10},
    "dqn-lunarlander": {"train_freq": 4, "gradient_steps": -1, "target_update_interval": 250},
}
# From the zoo in RLtools' repository, with its defaults where that is silent.
_RLTOOLS_REPLAY = {"batch_size": 100, "learning_starts": 100, "replay.capacity": 20_000, "optimizer.lr": 1e-3}
_RLTOOLS: dict[str, Settings] = {
    "sac-pendulum": _RLTOOLS_REPLAY | {"temperature.initial": 0.5},
    "td3-pendulum": _RLTOOLS_REPLAY | {"exploration": {"start": 0.1, "end": 0.1}},
    "ppo-pendulum": {"envs_per_worker": 8, "rollout_steps": 128, "batch_size": 128, "epochs": 1, "gamma": 0.9}
    | {"network.hidden": [32, 32], "optimizer.lr": 1e-3, "normalize_observations": True},
}
# From configs/gymnax in Rejax's repository, where they differ from its defaults.
_SWING = {"buffer_size": 10_000, "normalize_observations": True}
_REJAX: dict[str, Settings] = {
    "sac-pendulum": _SWING
    | {"agent_kwargs": {"activation": "swish"}, "fill_buffer": 256, "learning_rate": 0.01, "polyak": 0.98},
    "td3-pendulum": _SWING
    | {"fill_buffer": 1000, "batch_size": 100, "learning_rate": 1e-3, "polyak": 0.95, "max_grad_norm": 100},
    "ppo-pendulum": {"num_envs": 100, "num_steps": 100, "num_epochs": 10, "num_minibatches": 10, "gamma": 0.995}
    | {"learning_rate": 1e-3, "max_grad_norm": 10, "ent_coef": 0.0, "normalize_observations": True},
    "ppo-cartpole": {"num_envs": 5, "num_steps": 100, "num_epochs": 5, "num_minibatches": 5}
    | {"agent_kwargs": {"activation": "tanh"}, "learning_rate": 7.5e-4, "max_grad_norm": 0.5},
    "dqn-cartpole": {"agent": "DuelingQNetwork", "num_envs": 10, "buffer_size": 50_000, "fill_buffer": 5000}
    | {"batch_size": 100, "max_grad_norm": 10, "learning_rate": 1e-3, "num_epochs": 5, "polyak": 0.98}
    | {"total_timesteps": 100_000, "exploration_fraction": 0.5},
}


class Row(NamedTuple):
    algo: str
    env: str
    peers: tuple[str, ...]
    cap: float = 40.0  # The seconds after which a race counts as unsolved.
    flags: tuple[str, ...] = ()  # For hogwild's command.

    @property
    def name(self) -> str:
        return f"{self.algo}-{self.env.partition('-')[0].lower()}"

    @property
    def title(self) -> str:
        return f"{self.algo.upper()}, {self.env}"

    def _resolved(self, settings: Settings) -> Settings:
        """Return every setting, so that the environment's tuned preset changes none."""
        given = {"algo": self.algo, "env": common.without_preset(self.env), "workers": 1, "seed": 0, **settings}
        return make_plan(None, common.PLAIN_DEFAULTS | given).settings.as_plain() | {"env": self.env}

    @property
    def work(self) -> Settings:
        return self._resolved(WORK[self.algo])

    @property
    def preset(self) -> Settings:
        return make_plan(None, {"algo": self.algo, "env": self.env, "workers": 1, "seed": 0}).settings.as_plain()

    def entries(self, peer: str) -> dict[str, Settings]:
        """Return the settings that a peer may race with, by name."""
        preset = self.preset
        entries = {"hogwild's": preset}
        has_two_rates = (peer == SBX and self.algo != "ppo") or (peer, self.algo) == (RLTOOLS, "sac")
        if preset.get("critic_lr") and not has_two_rates:
            entries["hogwild's, critic's rate"] = layers.merge(preset, {"optimizer.lr": preset["critic_lr"]})
        if peer == REJAX:
            return entries | {"its own": preset | {"own_options": _REJAX[self.name]}}
        if peer == RLTOOLS:
            return entries | {"its own": self._resolved(_RLTOOLS[self.name]) | {"own_options": {"INITIAL_STD": 2.0}}}
        own = {} if (peer, self.algo) == (SBX, "ppo") else _ZOO_OWN_OPTIONS.get(self.name, {})
        return entries | {"RL Zoo's": self._resolved(_ZOO[self.name]) | {"own_options": own}}


ROWS = {
    row.name: row
    for row in (
        Row("dqn", "LunarLander-v3", (SBX, SB3), cap=150, flags=("--workers", "8")),
        Row("dqn", "CartPole-v1", (REJAX, SBX, SB3)),
        Row("ppo", "CartPole-v1", (REJAX, SBX, SB3)),
        Row("a3c", "CartPole-v1", (SB3,)),
        *(Row(algo, "Pendulum-v1", (RLTOOLS, REJAX, SBX, SB3)) for algo in ("ppo", "sac", "td3")),
    )
}
