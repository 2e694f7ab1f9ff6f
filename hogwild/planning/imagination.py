"""Rollouts in a `WorldModel`, from the states that a `SearchControl` selects."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hogwild.interfaces import Doubles, Floats, SearchControl, Transitions, WorldModel
from hogwild.kernels import items, randomness, rollouts
from hogwild.nets.masked import FORBIDDEN
from hogwild.planning import plug_ins, search
from hogwild.planning.accounts import IMAGINED, ROLLOUTS, STAND_INS
from hogwild.planning.buffer import PlanningBuffer
from hogwild.planning.settings import REMEMBERED_ORDERS, DynaSettings, is_plug_in
from hogwild.planning.steps import Layout, empty_steps, first_rows
from hogwild.planning.view import PlannerView
from hogwild.roles import RoleContext


class Oracle:
    """The model that is the simulator itself."""

    def __init__(self, context: RoleContext, rows: int) -> None:
        self._simulate = context.simulator(rows)

    def fit(self, real: Transitions) -> None:
        pass

    def predict(self, out: Transitions, uncertainty: Floats) -> None:
        self._simulate(out)


class Remembered:
    """The order that starts from the memory's states, and lets `other` replace a `share` of them."""

    def __init__(self, recall: Callable[[int], Doubles], other: SearchControl | None, share: float) -> None:
        self._recall, self._other, self._share = recall, other if share else None, share
        self.items = np.zeros((0, 0))  # The last that were recalled, with whole observations.

    def add(self, real: Transitions, td_errors: Floats) -> None:
        if self._other:
            self._other.add(real, td_errors)

    def select(self, out: Transitions) -> int:
        rows, size = len(out.action), out.observation.shape[1]
        self.items = self._recall(rows)
        out.observation[:] = self.items[:, items.OBSERVATION : items.OBSERVATION + size]
        if self._other:
            self._other.select(first_rows(out, max(1, round(self._share * rows))))
        return rows


class Imagination:
    """A batch of rollouts is imagined at once, so a step of all of them costs one pass through each network."""

    def __init__(
        self,
        settings: DynaSettings,
        context: RoleContext,
        layout: Layout,
        rows: int,
        n_step: int,
        values: Callable[[Floats], Floats],
        version: Callable[[], int],
        make_model: Callable[[PlannerView], WorldModel],
    ) -> None:
        """`make_model` makes the built-in model that learns, if that is the one to use."""
        planning = settings.planning
        self.memory = memory = PlanningBuffer(planning, context, rows)
        self._view = view = PlannerView(settings, context, memory, layout, values)
        self.model: WorldModel
        if is_plug_in(planning.model):
            self.model = plug_ins.GuardedModel(planning, context.plug_in(plug_ins.MODEL), view)
        else:
            self.model = Oracle(context, rows) if planning.model == "oracle" else make_model(view)
        view.model = self.model
        self.order: SearchControl
        if is_plug_in(planning.order):
            self.order = plug_ins.GuardedOrder(planning, context.plug_in(plug_ins.ORDER), view)
        else:
            other = None if planning.order in REMEMBERED_ORDERS else search.ORDERS[planning.order](view, planning)
            self.order = Remembered(lambda n: layout.widened(memory.recall(n, version())), other, planning.search.share)

        self._planning, self._gamma, self._layout, self._values = planning, settings.gamma, layout, values
        self._masked, self._should_stop = bool(context.task.mask_size), context.should_stop
        self._rules = view.limit, planning.ensemble.bonus, settings.gamma, n_step
        self._step, self._uncertainty = empty_steps(rows, layout.size, np.float32), np.zeros(rows, np.float32)
        self._trails = np.zeros((rows, rollouts.STEPS + planning.rollout), np.int64)
        self._items = np.zeros((rows * planning.rollout, items.width(layout.size)))
        self._random_state = randomness.seeded(context.seed("imagination"))
        self._rng = np.random.default_rng(context.seed("shuffling"))
        self._plans = context.array("plans")[context.rank].data

    def absorb(self, taken: Doubles) -> None:
        """Nothing is saved of a user's own model or order, so they first get the items of an earlier planner."""
        own_model, own_order, rows = (
            is_plug_in(self._planning.model),
            is_plug_in(self._planning.order),
            len(self._trails),
        )
        inherited = [part.copy() for part in self.memory.inherited()] if own_model or own_order else []
        self.memory.add(taken)
        for batch in (part[first : first + rows] for part in inherited for first in range(0, len(part), rows)):
            if not self._should_stop():
                self._learn(batch, own_model, own_order)
        self._learn(taken)

    def _learn(self, taken: Doubles, for_model: bool = True, for_order: bool = True) -> None:
        real = self._layout.steps(taken)
        if for_model:
            self.model.fit(real)
        if for_order:
            self.order.add(real, taken[:, items.ERROR].astype(np.float32))

    def batches(self) -> list[Doubles]:
        """All that one batch of rollouts gives, shuffled. The last batch is filled up with repeats."""
        imagined, rows = self.roll_out(), len(self._trails)
        if not len(imagined):
            return []
        order = self._rng.permutation(len(imagined)).take(np.arange(-len(imagined) % rows + len(imagined)), mode="wrap")
        return list(imagined.take(order.reshape(-1, rows), axis=0))

    def roll_out(self) -> Doubles:
        """Each begins with a random action, to learn of what the worker did not do, and goes on ε-greedily.

        The items have whole observations, and are valid until the next call.
        """
        self._step.action.fill(-1)
        if not (count := self.order.select(self._step)):
            return self._items[:0]
        step, trails, uncertainty = first_rows(self._step, count), self._trails[:count], self._uncertainty[:count]
        trails[:, : rollouts.STEPS] = 0, 1, 0
        np.copyto(step.action, self._random_actions(step.observation, trails), where=step.action < 0)
        filled = 0
        for depth in range(self._planning.rollout):
            if depth:
                step.observation[:] = step.next_observation
                choice = float(FORBIDDEN), self._planning.exploration, self._random_state, trails, step.action
                rollouts.choose(self._values(step.observation), *choice)
            uncertainty.fill(0)
            self.model.predict(step, uncertainty)
            before, filled = filled, rollouts.extend(self._items, filled, trails, *step[:5], uncertainty, *self._rules)
            if filled == before:
                break
        self._plans[ROLLOUTS] += count
        self._plans[IMAGINED] += filled
        return self._items[: filled + self._stand_in(trails[:, rollouts.LENGTH] == 0, filled)]

    def _random_actions(self, observation: Floats, trails: np.ndarray) -> np.ndarray:
        action = self._rng.integers(self._view.actions, size=len(trails))
        if self._masked:
            rollouts.choose(self._values(observation), float(FORBIDDEN), 1.0, self._random_state, trails, action)
        return action

    def _stand_in(self, refused: np.ndarray, filled: int) -> int:
        """Where not even the first step is trusted, a real one stands in. So there is always something to learn."""
        if not (count := int(np.count_nonzero(refused))):
            return 0
        real = self._items[filled : filled + count]
        if isinstance(self.order, Remembered):
            real[:] = self.order.items[refused]
        else:
            real[:] = self._layout.widened(self.memory.draw(count, self._rng))
        real[:, items.DISCOUNT] *= self._gamma
        self._plans[STAND_INS] += count
        return count
