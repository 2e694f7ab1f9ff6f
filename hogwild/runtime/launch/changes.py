"""What a change of each setting does to a run that is resumed. Each setting declares that itself."""

from __future__ import annotations

import warnings

from hogwild.config import layers, sources
from hogwild.config.declarations import FIXED, FixedIf, Outdates, Trait, declared, keys_with, owners
from hogwild.errors import InputError
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.recipe import Recipe
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.sync.modes import mode_of


def _refusal(key: str) -> InputError:
    return InputError(
        f"The run was trained with another {key}, and that cannot change. "
        "A new run can start from this one's policy, with --init-from."
    )


def code_was_edited(now: Plan, state: Checkpoint) -> bool:
    return any(now.code.get(name, checksum) != checksum for name, checksum in state.about["environment_code"].items())


def without_old_rewards(now: Recipe, state: Checkpoint) -> Checkpoint:
    parts = (part for *_, part in declared(type(now.settings), "reward", Outdates))
    return _without(state, dict.fromkeys(parts, "version of the environment"))


def check(before: Recipe, now: Recipe, state: Checkpoint) -> Checkpoint:
    """Refuse a change to what the saved arrays or scores mean. Return the state, less what is outdated."""
    kind = type(now.settings)
    old, new = before.as_plain(), now.as_plain()
    differing = sources.differing(layers.flat(old["settings"]), layers.flat(new["settings"]))
    # A module may go by another name, so long as it has the same tensors.
    exempt = {"network.module"} if old.get("module") == new.get("module") else set()
    if before.settings.env.startswith("<function "):  # It can be compared with its stand-in only by its spaces.
        of_the_task = set(keys_with(kind, Trait.DEFINES_TASK)) - {"action_masks"}
        exempt |= of_the_task
        if new_task := [key for key in differing if key in of_the_task]:
            warnings.warn(
                f"The run's environment came from a function, so the new {' and '.join(new_task)} cannot be checked. "
                "If this is another task, the logs and the best score will mix the two. For that, use --init-from.",
                stacklevel=1,
            )
    shared = all(mode_of(recipe.settings).shares_learning for recipe in (before, now))
    outdated: dict[Outdates, str] = {}
    for key in (key for key in differing if key not in exempt):
        for place, _, trait in declared(kind, key, Trait):
            if FIXED in trait:
                raise _refusal(place)
        value = layers.lookup(new["settings"], key)
        if any(fixed.holds(value, state.arrays) for *_, fixed in declared(kind, key, FixedIf)):
            raise _refusal(key)
        if key in ("sync", "workers") and not shared:
            raise _refusal(key)
        if not any(place == key and owner.__module__.startswith("hogwild.") for place, owner in owners(kind, key)):
            _warn_of_unknown(key, now)
        outdated = {part: key for *_, part in declared(kind, key, Outdates)} | outdated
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
    """Nothing is known of what a setting of the user's own algorithm does to its arrays."""
    if own := [name for name, array in now.algorithm.blueprint(now.settings, now.task).arrays.items() if array.saved]:
        warnings.warn(f"{key} has changed, and the saved {', '.join(own)} will be used as they are.", stacklevel=1)


def _without(state: Checkpoint, outdated: dict[Outdates, str]) -> Checkpoint:
    arrays = dict(state.arrays)
    for part, key in outdated.items():
        if names := [name for name in arrays if name.startswith(tuple(f"arrays/{each}" for each in part.prefixes))]:
            warnings.warn(
                f"The run goes on without {part.description}, which depended on the earlier {key}.", stacklevel=1
            )
            arrays = {name: array for name, array in arrays.items() if name not in names}
    return state._replace(arrays=arrays)
