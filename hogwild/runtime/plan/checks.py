"""Refusing a plan whose settings are each right, but cannot work together or for this task."""

from __future__ import annotations

from collections.abc import Iterator

from hogwild.config.validation import refuse
from hogwild.envs import spaces
from hogwild.envs.compiled import catalog
from hogwild.errors import InputError, require
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.trial import PlanTrial
from hogwild.watching import stage, video, window


def check(plan: Plan) -> None:
    refuse(list(_mistakes_of_the_controls(plan)))
    _check_evaluation(plan)
    if plan.settings.log.tensorboard:
        require("log.tensorboard", "tensorboard", "tensorboard")
    if plan.settings.watched:
        _check_watching(plan)
    blueprint = plan.blueprint
    if blueprint.simulates and (reason := catalog.why_not_placed(plan.make_env)):
        raise InputError(f"{blueprint.simulates} needs a simulator that can be set to any observation. {reason}")
    if blueprint.check:
        blueprint.check(PlanTrial(plan))


def why_not_sync(plan: Plan, sync: str) -> str | None:
    """Why this value of `sync` cannot work for the plan, if it cannot."""
    blueprint = plan.blueprint
    if sync in ("locked", "synchronous") and not any(block.optimizer for block in blueprint.blocks.values()):
        return "it acts on the gradients of networks, and this run has none"
    if sync in ("synchronous", "independent") and blueprint.roles:
        return f"it is for workers alone, and this run also has a {next(iter(blueprint.roles))} process"
    if sync == "synchronous" and blueprint.out_of_step:
        return f"this run's workers do not all make the same updates in the same order, {blueprint.out_of_step}"
    if sync == "synchronous" and blueprint.updates_in_a_row and plan.settings.serial:
        return "a serial worker cannot wait for the others between the several updates that it makes at once"
    if sync == "synchronous" and plan.make_rule:
        return "no gradient is late at a barrier, so update_rule would have nothing to correct"
    return None


def why_not_simulated(plan: Plan) -> str | None:
    """Why the plan cannot run on a simulated clock, if it cannot."""
    if plan.blueprint.roles:
        return f"it is for workers alone, and this run also has a {next(iter(plan.blueprint.roles))} process"
    if not plan.settings.eval.own_env:
        return "evaluation has no environment of its own"
    return "the workers would take turns on the GPU" if plan.settings.device != "cpu" else None


def _mistakes_of_the_controls(plan: Plan) -> Iterator[str]:
    settings, blueprint = plan.settings, plan.blueprint
    if reason := why_not_sync(plan, settings.sync):
        yield f"sync cannot be {settings.sync}: {reason}. Use hogwild."
    if settings.gradient_delay and not blueprint.blocks:
        yield "gradient_delay acts on the gradients of networks, and this run has none. Set it to null."
    if settings.simulated_clock and (reason := why_not_simulated(plan)):
        yield f"simulated_clock cannot be true: {reason}. Set it to false."
    if plan.make_rule and not blueprint.blocks:
        yield "update_rule acts on the gradients of networks, and this run has none. Set it to plain."
    if settings.probe_every and not blueprint.blocks:
        yield "probe_every measures the gradients of networks, and this run has none. Set it to null."
    if settings.probe_every and settings.nodes > 1:
        yield "probe_every measures the workers of one machine. Set it to null, or nodes to 1."
    if settings.pin and not machine.allowed_cores():
        yield "This system cannot pin a process to a core. Set pin to false."


def _check_evaluation(plan: Plan) -> None:
    if not plan.settings.eval.env_kwargs:
        return
    with plan.make_env.for_evaluation().checked() as probe:
        for name in ("observation_space", "action_space"):
            if spaces.describe(getattr(probe, name)) != spaces.describe(getattr(plan, name)):
                raise InputError(f"eval.env_kwargs changes the {name} of {plan.settings.env}, so no policy could play.")


def _check_watching(plan: Plan) -> None:
    records = plan.settings.video.every_steps is not None
    if records:
        video.check("video.every_steps")
    if plan.settings.render:
        window.check_screen("--render", "To record the policy instead, use --set video.every_steps=N.")
    stage.check(plan.make_env, frames_only=records)
