"""What a change of each setting does to a run that is resumed. A setting that is not listed here cannot change."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from typing import Any

from hogwild import algorithms
from hogwild.components.normalization import REWARDS
from hogwild.config import layers
from hogwild.config.validation import keys
from hogwild.errors import InputError
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.recipe import Recipe
from hogwild.runtime.plan import warm_start
from hogwild.runtime.sync.modes import mode_of

# The saved weights, or the scores already logged, would mean something else under another value.
_OF_THE_TASK = ("env", "env_kwargs", "eval.env_kwargs", "max_episode_steps", "wrappers")
FIXED = (
    *warm_start.OF_THE_POLICY,
    *_OF_THE_TASK,
    *("algo", "twin_critics", "optimizer.name", "action_masks", "init_from", "simulated_clock"),
)
# Nothing that a checkpoint holds depends on these. Where a section has to do with saved arrays, each setting is named.
_FREE_IN = {
    "": """steps episodes seconds target_score stop_at_target retry_every seed checkpoint exchange restart log render
        video workers nodes envs_per_worker serial sync gradient_delay clock_profile update_rule update_rule_kwargs
        probe_every pin adapt_to_workers adapted backend device simulator step_cost max_staleness pull_slack critic_lr
        loss max_return double action_gap exploration target batch_size update_every learning_starts n_step
        gradient_steps gae_lambda entropy_bonus output_penalty value_weight rho_limit c_limit q_lambda epochs
        clip_range target_kl normalize_advantages advantage_memory policy_delay target_noise target_noise_clip
        dropped_quantiles neighbours precision""",
    "eval.": "every_steps episodes time_share own_env screen_episodes screen_share stop_clock max_episode_steps",
    "optimizer.": "lr momentum warm_up look_ahead whiten decay eps clip_norm schedule final_fraction schedule_steps",
    "replay.": "capacity shared prioritized alpha beta beta_steps epsilon new_priority rollouts",
    "temperature.": "initial tune lr target_entropy",
    "planning.": """mode planners model_kwargs tabular order order_kwargs gauges delay step_cost error_steps ratio slack
        rollout n_step exploration memory until_score bonus threshold search queue network.lr network.updates
        ensemble.size ensemble.max_disagreement ensemble.bonus""",
}
FREE = frozenset(section + name for section, names in _FREE_IN.items() for name in names.split())
_BUFFERS, _STATISTICS, _TABLE_MODEL = "the saved replay", "the statistics of the rewards", "the planner's model"
_PARTS = {_BUFFERS: ("replay",), _STATISTICS: (REWARDS,), _TABLE_MODEL: ("model_pairs", "model_outcomes")}
# These parts were gathered under the old value. They can be gathered again, so they start afresh.
OUTDATES = {
    "gamma": (_BUFFERS, _STATISTICS),
    "reward": (_BUFFERS, _STATISTICS, _TABLE_MODEL),
    "rollout_steps": (_BUFFERS,),
    "replay.hindsight": (_BUFFERS,),
}
# Each can change unless this holds of the new value and the names of the saved arrays.
FIXED_IF: dict[str, Callable[[Any, Collection[str]], bool]] = {
    # A table has one outcome for each pair, so it can become counts, but counts cannot become a table.
    "planning.model": lambda value, saved: value == "table" and "arrays/model_outcomes" in saved,
    "planning.network.hidden": lambda value, saved: "weights/model0" in saved,
    "planning.network.activation": lambda value, saved: "weights/model0" in saved,
}


def rule_for(key: str) -> str | None:
    """Return the entry of the tables above that covers a dotted key: the key itself, or else its nearest section."""
    while key and not (key in FREE or key in FIXED or key in OUTDATES or key in FIXED_IF):
        key = key.rpartition(".")[0]
    return key or None


def _refusal(key: str) -> InputError:
    return InputError(
        f"The run was trained with another {key}, and that cannot change. "
        "A new run can start from this one's policy, with --init-from."
    )


def changed(before: Recipe, now: Recipe) -> list[str]:
    old, new = before.settings.as_plain(), now.settings.as_plain()
    return [key for key in keys(type(now.settings)) if layers.lookup(old, key) != layers.lookup(new, key)]


def check(before: Recipe, now: Recipe, state: Checkpoint) -> Checkpoint:
    """Refuse a change that is not known to be safe. Returns the state, without the parts that a change outdates."""
    differing, old, new = changed(before, now), before.as_plain(), now.as_plain()
    # A module may go by another name, so long as it has the same tensors.
    exempt = {"network.module"} if old.get("module") == new.get("module") else set()
    if before.settings.env.startswith("<function "):  # It can be compared with its stand-in only by its spaces.
        exempt.update(_OF_THE_TASK)
        if new_task := [key for key in differing if key in _OF_THE_TASK]:
            warnings.warn(
                f"The run's environment came from a function, so the new {' and '.join(new_task)} cannot be checked. "
                "If this is another task, the logs and the best score will mix the two. For that, use --init-from.",
                stacklevel=1,
            )
    shared = all(mode_of(recipe.settings).shares_learning for recipe in (before, now))
    outdated: dict[str, str] = {}
    for key in (key for key in differing if key not in exempt):
        rule = rule_for(key)
        if rule is None and not algorithms.is_built_in(now.settings.algo):
            _warn_of_unknown(key, now)
        elif rule is None or rule in FIXED:
            raise _refusal(rule or key)
        elif (rule in FIXED_IF and FIXED_IF[rule](layers.lookup(new["settings"], key), state.arrays)) or (
            key in ("sync", "workers") and not shared
        ):
            raise _refusal(key)
        outdated = dict.fromkeys(OUTDATES.get(rule or "", ()), key) | outdated
    for name in ("module", "observation_space", "action_space"):
        if old.get(name) != new.get(name):
            raise _refusal("network" if name == "module" else name)
    if set(before.policy_names) != set(now.policy_names):
        raise InputError(
            f"The run's policy is {', '.join(before.blueprint.policy)}, and with the new {', '.join(differing)} it "
            "would be of another kind, such as a network in place of a table. That cannot change."
        )
    return _without(state, outdated)


def _warn_of_unknown(key: str, now: Recipe) -> None:
    if own := [name for name, array in now.algorithm.blueprint(now.settings, now.task).arrays.items() if array.saved]:
        warnings.warn(f"{key} has changed, and the saved {', '.join(own)} will be used as they are.", stacklevel=1)


def _without(state: Checkpoint, outdated: dict[str, str]) -> Checkpoint:
    arrays = dict(state.arrays)
    for part, key in outdated.items():
        if names := [name for name in arrays if name.startswith(tuple(f"arrays/{each}" for each in _PARTS[part]))]:
            warnings.warn(f"The run goes on without {part}, which depended on the earlier {key}.", stacklevel=1)
            arrays = {name: array for name, array in arrays.items() if name not in names}
    return state._replace(arrays=arrays)
