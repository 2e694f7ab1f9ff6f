"""Saying so when a setting that the user gave changes nothing."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Iterable, Sequence

from hogwild import algorithms
from hogwild.config import layers
from hogwild.config.declarations import Circumstances, Needs, declared
from hogwild.envs import spaces
from hogwild.runtime.plan.plan import Plan


def reasons(plan: Plan, among: Iterable[str]) -> dict[str, Needs]:
    """Return the condition that each of these settings lacks, if it lacks one."""
    run = Circumstances(
        plan.settings,
        plan.blueprint,
        on_cluster=not plan.topology.is_local,
        limited=bool(plan.make_env.step_limit),
        has_image=any(len(leaf.space.shape or ()) > 1 for leaf in spaces.leaves(plan.observation_space)),
        resumed=plan.earlier.resumes > 0,
    )
    found = {}
    # An outside algorithm may put an inherited setting to a use of its own.
    trusts_all = algorithms.is_built_in(plan.settings.algo)
    for key in among:
        for _, kind, need in declared(type(plan.settings), key, Needs):
            if (trusts_all or not kind.__module__.startswith("hogwild.")) and not need.holds(run):
                found[key] = need
                break
    return found


def _wasted(plan: Plan, among: Collection[str]) -> dict[str, Needs]:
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
    wasted: dict[str, Needs] = {}
    used: set[str] = set()
    for plan in plans:
        _warn_of_a_zero_rate(plan)
        asked = plan.given if among is None else among
        found = _wasted(plan, asked)
        wasted = found | wasted
        used |= set(asked) - reasons(plan, asked).keys()
    by_condition: dict[tuple[str, str], list[str]] = {}
    for key in sorted(wasted.keys() - used):
        by_condition.setdefault((wasted[key].otherwise, wasted[key].condition), []).append(key)
    for (effect, condition), (*others, last) in by_condition.items():
        names = f"{', '.join(others)} and {last} have" if others else f"{last} has"
        warnings.warn(f"{names} {effect} unless {condition}.", stacklevel=1)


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
