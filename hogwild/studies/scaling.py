"""The study that `hogwild scale` runs: worker counts, for lock-free updates and for each control."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hogwild.config import sources
from hogwild.errors import InputError, suggest
from hogwild.runtime.plan.checks import why_not_simulated, why_not_sync
from hogwild.studies.design import DEFAULTS, Condition, Study, check_distinct, check_size
from hogwild.studies.folder import StudyFolder

CONTROLS = ("locked", "synchronous", "independent")
PROBES = {"probe_every": 50}
_SIMULATED = {"serial": True, "simulated_clock": True, "pin": False}


def _begun(out: str | None) -> Study | None:
    if out is None:
        return None
    folder = StudyFolder.at(out)
    return begun if folder.manifest.is_file() and (begun := folder.read()[0]).kind == "scale" else None


def usual_counts(cores: int, out: str | None) -> list[int]:
    """Those of a sweep that is begun, or else doubling up to the cores."""
    if begun := _begun(out):
        return sorted({condition.varied["workers"] for condition in begun.conditions})
    return sorted({*(2**power for power in range(cores.bit_length())), max(2, cores)})


def most_real_workers(cores: int, out: str | None) -> int:
    """One for each core, except that a sweep that is begun goes on as it began."""
    if not (begun := _begun(out)):
        return cores
    return max((each.varied["workers"] for each in begun.conditions if not each.settings.get("serial")), default=0)


def design(
    config: str | None,
    overrides: Mapping[str, Any],
    counts: Sequence[int],
    seeds: int,
    controls: Sequence[str] | None,
    most_real: int | None = None,
) -> Study:
    """With None for `controls`, all that suit are run. Counts above `most_real` are simulated, and get no control."""
    base = sources.combined(DEFAULTS, overrides, {"config": config} if config else {})
    for key, flag in (("workers", "--workers"), ("sync", "--controls")):
        if key in base:
            raise InputError(f"scale varies {key} itself. Use {flag}.")
    counts = sorted(counts)
    check_distinct("The worker count", counts)
    check_distinct("The control", controls or ())
    for control in controls or ():
        if control not in CONTROLS:
            raise InputError(f"There is no control named {control}. {suggest(control, CONTROLS)}")

    simulated: list[int] = []
    profile = {"clock_profile": base.pop("clock_profile")} if "clock_profile" in base else {}

    def condition(sync: str, workers: int, grouped: bool = True) -> Condition:
        varied = {"sync": sync, "workers": workers}
        settings = base | varied | (_SIMULATED | profile if workers in simulated else {})
        return Condition(f"{workers} worker{'s' * (workers > 1)}", varied, settings, sync if grouped else None)

    first_seed = base.pop("seed", None) or 0
    plan = condition("hogwild", counts[0]).plan(first_seed)
    if plan.settings.serial:
        raise InputError("scale measures real processes, and a serial run has only one. Leave serial out.")
    notes = []
    if too_many := [workers for workers in counts if most_real is not None and workers > most_real]:
        if reason := why_not_simulated(plan):
            notes.append(f"Workers that outnumber the cores cannot be simulated: {reason}.")
        else:
            simulated += too_many
    if profile and not simulated:
        raise InputError("clock_profile is for the counts of workers that are simulated, and this sweep has none.")
    if controls is None:
        reasons = {control: why_not_sync(plan, control) for control in CONTROLS}
        controls = [control for control, reason in reasons.items() if not reason]
        notes += [f"The control {control} is left out: {reason}." for control, reason in reasons.items() if reason]
    # A lone learner shares nothing, so it is its own control.
    sharing = [workers for workers in counts if workers > 1 or plan.blueprint.roles]
    conditions = [condition("hogwild", workers, grouped=workers in sharing) for workers in counts]
    conditions += [
        condition(control, workers) for control in controls for workers in sharing if workers not in simulated
    ]
    check_size(len(conditions), seeds)
    title = f"Scaling of {plan.settings.algo} on {plan.settings.env}"
    seed_list = list(range(plan.settings.seed, plan.settings.seed + seeds))
    return Study("scale", title, conditions, seed_list, " ".join(notes))


class Sweep(NamedTuple):
    """What a user asked for."""

    config: str | None
    settings: Mapping[str, Any]
    counts: Sequence[int]
    seeds: int
    controls: Sequence[str] | None
    probe: bool
    oversubscribe: bool

    def design(self, cores: int, out: str | None) -> Study:
        settings = (PROBES if self.probe else {}) | dict(self.settings)
        most = None if self.oversubscribe else most_real_workers(cores, out)
        return design(self.config, settings, self.counts or usual_counts(cores, out), self.seeds, self.controls, most)
