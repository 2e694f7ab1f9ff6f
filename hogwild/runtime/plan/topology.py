"""Where a run's processes are. By default all are on this machine, and `cluster/topology.py` has the other cases."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.errors import InputError
from hogwild.roles import RoleBlueprint
from hogwild.runs.folder import RunFolder

MONITOR = -1  # Its row of counters. A learner's is its number, and a topology's own roles count down from −2.
STOP_GRACE = 10.0  # Seconds that a learner gets to end its step once the run is over.
Shapes = Mapping[str, tuple[tuple[int, ...], str]]


class OtherMachines:
    """What an arena knows of the rest of its run. On one machine there is no rest."""

    def __init__(self, settings: Settings) -> None:
        self._budget = settings.steps

    def steps(self) -> int:
        return 0

    def episodes(self) -> int:
        return 0

    def memory(self) -> int:
        """Return the bytes that their processes use."""
        return 0

    def allowance(self) -> int | None:
        """Return the steps that they leave to this arena's workers in all, or None if there is no limit."""
        return self._budget

    def may_allow_more(self, claimed: int) -> bool:
        """Return whether a worker should wait for further steps, when so many have been claimed here."""
        return False


class Topology:
    """A run on one machine."""

    is_local = True  # Whether the monitor and the workers share one arena.
    roles: tuple[str, ...] = ()  # Its own processes, beside the learners and the monitor.
    lead = "worker"  # Training goes on while a process of this role does.
    stop_grace = STOP_GRACE  # Seconds that such a process gets to end once the run is over.
    seed_key: tuple[int, ...] = ()  # What sets this machine's seeds apart from those of the run's others.

    def check(self, settings: Settings) -> None:
        """Raise InputError if it cannot hold the run."""
        if settings.nodes > 1:
            raise InputError(f"{settings.nodes} nodes need a cluster. Add --ray ADDRESS, or try it with --ray local.")

    def processes(self, learners: int) -> list[int]:
        """Return the rows of counters of the processes that this launcher starts."""
        return [MONITOR, *range(learners)]

    def make_role(self, name: str, arena: Any, folder: RunFolder, quiet: bool) -> Any:
        """Make one of its `roles`, in that role's process."""
        raise LookupError(f"This topology has no role named {name}.")

    def shapes(self, blueprint: RoleBlueprint) -> Shapes:
        """Return the shape and type of each array that it adds to the arena, or changes there."""
        return {}

    def other_machines(self, settings: Settings, arrays: Mapping[str, NDArray[Any]]) -> OtherMachines:
        return OtherMachines(settings)

    def whereabouts(self, settings: Settings) -> str:
        """Return the words that follow the count of workers when the run is announced."""
        return ""

    def summary(self, settings: Settings) -> dict[str, Any]:
        """Return what it adds to summary.json."""
        return {}
