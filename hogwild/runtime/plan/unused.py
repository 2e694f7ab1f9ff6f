"""Which settings the user gave, and saying so when one of them changes nothing."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from hogwild import algorithms
from hogwild.config import effects, layers
from hogwild.config.settings import Settings
from hogwild.config.validation import defaults_of, keys
from hogwild.envs import spaces
from hogwild.interfaces import Blueprint
from hogwild.runtime.plan.defaults import SHORTENED

if TYPE_CHECKING:
    from hogwild.runtime.plan.plan import Plan
    from hogwild.runtime.plan.request import Request

_ABSENT = object()


def named_in(settings: Settings, values: dict[str, Any]) -> frozenset[str]:
    """Return the dotted keys of the settings that have a value in these nested ones."""
    return frozenset(key for key in keys(type(settings)) if layers.lookup(values, key, _ABSENT) is not _ABSENT)


def given_in(request: Request, settings: Settings, blueprint: Blueprint) -> frozenset[str]:
    """A run's config.yaml lists every setting. Of those, only the ones that no run would have filled in count."""
    typed = named_in(settings, request.typed)
    if request.typed is request.own:
        return typed
    plain, usual = settings.as_plain(), layers.merge(defaults_of(type(settings)), blueprint.defaults)
    listed = named_in(settings, request.own) - {*SHORTENED, "backend"}
    return typed | {key for key in listed if layers.lookup(plain, key) != layers.lookup(usual, key)}


def reasons(plan: Plan, among: Iterable[str]) -> dict[str, str]:
    """Return the condition that each of these settings lacks, if it lacks one."""
    limit = plan.settings.max_episode_steps or getattr(plan.make_env.source, "max_episode_steps", None)
    run = effects.Run(
        plan.settings,
        plan.blueprint,
        on_cluster=not plan.topology.is_local,
        limited=bool(limit),
        has_image=any(len(leaf.space.shape or ()) > 1 for leaf in spaces.leaves(plan.observation_space)),
        resumed=plan.earlier.resumes > 0,
    )
    found = {}
    # An outside algorithm may put an inherited setting to a use of its own.
    trusts_all = algorithms.is_built_in(plan.settings.algo)
    for key in among:
        for kind, need in effects.needs_of(type(plan.settings), key):
            if (trusts_all or not kind.__module__.startswith("hogwild.")) and not need.holds(run):
                found[key] = need.condition
                break
    return found


def _wasted(plan: Plan, among: Collection[str]) -> dict[str, str]:
    """Turning off what is off anyway, or asking for what the run would have chosen, gives the user what they asked."""
    plain, chosen = plan.settings.as_plain(), layers.merge(plan.blueprint.defaults)
    values = {key: layers.lookup(plain, key) for key in sorted(among)}
    asking = (
        key
        for key, value in values.items()
        if value is not False and value not in (None, [], {}, layers.lookup(chosen, key))
    )
    return reasons(plan, asking)


def warn(plans: Sequence[Plan], among: Collection[str] | None = None) -> None:
    """Warn of each given setting, or each one `among` these, that has no effect in any plan that is given it.

    A learning rate of 0 leaves the whole run without effect, so that is warned of too.
    """
    wasted: dict[str, str] = {}
    used: set[str] = set()
    for plan in plans:
        _warn_of_a_zero_rate(plan)
        asked = plan.given if among is None else among
        found = _wasted(plan, asked)
        wasted = found | wasted
        used |= set(asked) - reasons(plan, asked).keys()
    by_condition: dict[str, list[str]] = {}
    for key in sorted(wasted.keys() - used):
        by_condition.setdefault(wasted[key], []).append(key)
    for condition, (*others, last) in by_condition.items():
        names = f"{', '.join(others)} and {last} have" if others else f"{last} has"
        warnings.warn(f"{names} no effect unless {condition}.", stacklevel=1)


def _warn_of_a_zero_rate(plan: Plan) -> None:
    settings, optimizer = plan.settings, plan.settings.optimizer
    end = optimizer.schedule_steps
    starts_over = settings.retry_every and settings.target_score is not None and settings.stop_at_target
    if optimizer.schedule == "constant" or optimizer.final_fraction or not end or starts_over:
        return
    if (settings.steps or math.inf) > end:
        warnings.warn(
            f"The learning rate's schedule ends at 0 after {end:,} steps, and from then on the run learns nothing. "
            "Raise optimizer.schedule_steps or optimizer.final_fraction.",
            stacklevel=1,
        )
