"""A run on a cluster, as the runtime sees it: the hub has the monitor and no workers, and a node the reverse."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.errors import InputError
from hogwild.nets.layout import CACHE_LINE
from hogwild.roles import RoleBlueprint
from hogwild.runs.folder import RunFolder
from hogwild.runtime.plan.topology import MONITOR, OtherMachines, Shapes, Topology
from hogwild.runtime.shared.arena import Arena
from hogwild.runtime.shared.channels import Ring

EXCHANGER = MONITOR - 1  # Its row of counters.


class Elsewhere(IntEnum):
    """The cells of the array `elsewhere`, by which an exchange tells an arena of the run's other machines."""

    STEPS = 0  # This and the next three are for a node.
    EPISODES = 1
    ALLOWANCE = 2  # The steps that it may take, in all.
    SETTLED = 3  # 1 once that will rise no more.
    MEMORY = 4  # For the hub: the bytes that the nodes use.


_CELLS: Shapes = {"elsewhere": ((len(Elsewhere),), "int64")}
_STEPS, _EPISODES = int(Elsewhere.STEPS), int(Elsewhere.EPISODES)


class _Blank:
    """What a blueprint declares, all zeros. It shows the shapes of a report's totals."""

    def __init__(self, blueprint: RoleBlueprint) -> None:
        self._declared = blueprint.arrays

    def array(self, name: str) -> NDArray[Any]:
        return np.zeros(self._declared[name].shape, self._declared[name].dtype)

    def channel(self, queue: str, worker: int) -> Ring:
        return Ring(np.zeros((1, 1)), np.zeros((2, CACHE_LINE // 8), np.int64))


class _Nodes(OtherMachines):
    """The hub's arena already counts its nodes' steps and episodes as its own."""

    def __init__(self, settings: Settings, cells: NDArray[Any]) -> None:
        super().__init__(settings)
        self._cells = cells.data

    def memory(self) -> int:
        return self._cells[Elsewhere.MEMORY]


class HubTopology(Topology):
    is_local = False
    roles = ("exchanger",)
    lead = "exchanger"
    stop_grace = math.inf  # The exchanger waits for its nodes' last reports, for as long as it sees fit.

    def __init__(self, make_exchanger: Callable[[Arena, RunFolder, bool], Any]) -> None:
        self._make_exchanger = make_exchanger

    def check(self, settings: Settings) -> None:
        """It takes any number of nodes."""
        if not settings.eval.own_env:
            raise InputError("With --ray the monitor is on no node, so it cannot borrow. Set eval.own_env to true.")

    def processes(self, learners: int) -> list[int]:
        return [MONITOR, EXCHANGER]

    def make_role(self, name: str, arena: Arena, folder: RunFolder, quiet: bool) -> Any:
        return self._make_exchanger(arena, folder, quiet)

    def shapes(self, blueprint: RoleBlueprint) -> Shapes:
        """The hub keeps the sums over the nodes of each report's totals."""
        shapes = dict(_CELLS)
        for name, report in blueprint.reports.items():
            for key, total in report.carried(report.totals(_Blank(blueprint))).items():
                shapes[f"reports/{name}/{key}"] = (total.shape, total.dtype.name)
        return shapes

    def other_machines(self, settings: Settings, arrays: Mapping[str, NDArray[Any]]) -> OtherMachines:
        return _Nodes(settings, arrays["elsewhere"])

    def whereabouts(self, settings: Settings) -> str:
        return f" on each of {settings.nodes} nodes" if settings.nodes > 1 else " on a node"

    def summary(self, settings: Settings) -> dict[str, Any]:
        return {"nodes": settings.nodes}


class _OtherNodes(OtherMachines):
    """A node knows of them what the hub last told it."""

    def __init__(self, cells: NDArray[Any]) -> None:
        self._cells = cells.data

    def steps(self) -> int:
        return self._cells[_STEPS]

    def episodes(self) -> int:
        return self._cells[_EPISODES]

    def allowance(self) -> int:
        return self._cells[Elsewhere.ALLOWANCE]

    def may_allow_more(self, claimed: int) -> bool:
        return not self._cells[Elsewhere.SETTLED] or claimed < self.allowance()


class NodeTopology(Topology):
    is_local = False

    def __init__(self, seed_key: tuple[int, ...]) -> None:
        self.seed_key = seed_key

    def processes(self, learners: int) -> list[int]:
        return list(range(learners))

    def shapes(self, blueprint: RoleBlueprint) -> Shapes:
        """An array of the policy that has a row for each worker gets a last one, which stands for the other nodes."""
        shapes = dict(_CELLS)
        for name, array in blueprint.arrays.items():
            if array.regroup and name in blueprint.policy:
                shapes[f"arrays/{name}"] = ((array.shape[0] + 1, *array.shape[1:]), array.dtype)
        return shapes

    def other_machines(self, settings: Settings, arrays: Mapping[str, NDArray[Any]]) -> OtherMachines:
        return _OtherNodes(arrays["elsewhere"])
