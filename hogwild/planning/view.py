"""The `PlanningContext`: what a planner lets its model and its order see."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from hogwild.components.q_network import action_count
from hogwild.errors import suggest
from hogwild.interfaces import Floats, Transitions, WorldModel
from hogwild.kernels.jit import Ints
from hogwild.planning.buffer import PlanningBuffer
from hogwild.planning.settings import DynaSettings, is_plug_in
from hogwild.planning.steps import Layout, empty_steps
from hogwild.roles import RoleContext

TOO_EARLY = "A planner has no transitions and no model until the first call of fit or add."


def gauge_number(gauges: tuple[str, ...], gauge: str, value: float) -> int:
    if np.ndim(value):
        raise ValueError(f"record takes one number for {gauge}, such as a mean, and not {np.size(value)} of them.")
    if gauge not in gauges:
        raise ValueError(f"{gauge} is not in planning.gauges. {suggest(gauge, gauges) if gauges else 'Add it there.'}")
    return gauges.index(gauge)


def as_rows(observation: Floats, size: int) -> Floats:
    """Kernels check no bounds, so what a user passes is checked here."""
    rows = np.ascontiguousarray(observation, np.float32)
    if rows.ndim != 2 or rows.shape[1] != size:
        raise ValueError(f"Observations must have the shape (rows, {size}), not {rows.shape}.")
    return rows


def to_predict(observation: Floats, action: Ints, size: int, actions: int) -> Transitions:
    """Return transitions that have these observations and actions, and no outcomes yet."""
    out = empty_steps(len(observation), size, np.float32)
    out.observation[:], out.action[:] = as_rows(observation, size), action
    if len(out.action) and not 0 <= out.action.min() <= out.action.max() < actions:
        raise ValueError(f"Actions must be from 0 to {actions - 1}.")
    return out


class PlannerView:
    def __init__(
        self,
        settings: DynaSettings,
        context: RoleContext,
        memory: PlanningBuffer,
        layout: Layout,
        values: Callable[[Floats], Floats],
    ) -> None:
        planning = settings.planning
        self.task, self.actions, self.steps = context.task, action_count(settings, context.task), context.steps
        self.rng = np.random.default_rng(context.seed("model"))
        self.model: WorldModel | None = None  # The engine sets it.
        judges_itself = planning.model == "ensemble" or is_plug_in(planning.model)
        # A table is infinitely uncertain of what was never tried, and certain of the rest.
        self.limit = planning.ensemble.max_disagreement if judges_itself else np.finfo(np.float32).max.item()
        self._memory, self._layout, self._values = memory, layout, values
        self._names, self._gauges = planning.gauges, context.array("planning_gauges")[context.rank]

    def values(self, observation: Floats) -> Floats:
        rows = as_rows(observation, self.task.observation_size)
        return self._values(rows).copy() if len(rows) else np.zeros((0, self.actions), np.float32)

    def predict(self, observation: Floats, action: Ints) -> Transitions:
        if not (self.model and self._memory.count):
            raise ValueError(TOO_EARLY)
        out = to_predict(observation, action, self.task.observation_size, self.actions)
        if len(out.action):
            uncertainty = np.zeros(len(out.action), np.float32)
            self.model.predict(out, uncertainty)
            np.less_equal(uncertainty, self.limit, out=out.valid)
        return out

    def sample(self, count: int) -> Transitions:
        if not self._memory.count:
            raise ValueError(TOO_EARLY)
        return self._layout.steps(self._memory.draw(count, self.rng))

    def record(self, gauge: str, value: float) -> None:
        row = self._gauges[gauge_number(self._names, gauge, value)]
        if math.isfinite(value):
            row += 1, value
