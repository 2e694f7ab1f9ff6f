"""Planning for a Q-table."""

from __future__ import annotations

import numpy as np

from hogwild.interfaces import Doubles, Floats, Progress, Transitions
from hogwild.kernels import items, priority_tree, randomness, tables
from hogwild.kernels.jit import Ints
from hogwild.nets.optimizers import learning_rate
from hogwild.planning import accounts, relay, tabular
from hogwild.planning.accounts import IMAGINED, LOSS, ROLLOUTS, UPDATES
from hogwild.planning.buffer import PlanningBuffer
from hogwild.planning.imagination import Imagination
from hogwild.planning.model_errors import Errors, TableErrors
from hogwild.planning.settings import TABULAR_MODELS, DynaSettings
from hogwild.planning.steps import TableLayout
from hogwild.roles import RoleContext

STARTS = 32  # The rollouts that are imagined at once.


def is_compiled(model: str, order: str) -> bool:
    """Whether one kernel does all the planning, with no `WorldModel` or `SearchControl` between."""
    return model in TABULAR_MODELS and order in priority_tree.ORDERS


class TableModel:
    """A planner's own `table` or `counts`. It has its own `Errors`, which know the chance of every outcome."""

    def __init__(self, settings: DynaSettings, context: RoleContext, rules: Doubles) -> None:
        q, self._layout = context.array("q"), TableLayout(context.task)
        pairs, outcomes = (context.array(name)[context.rank] for name in ("model_pairs", "model_outcomes"))
        order = priority_tree.ORDERS.get(settings.planning.order, priority_tree.UNIFORM)
        self.arguments = q, pairs, outcomes, rules, priority_tree.empty(len(pairs)), order
        if context.steps():
            # A checkpoint is not taken in an instant, so the model may have an item that is newer than the table.
            np.minimum(pairs[:, items.VERSION], context.array("version")[0], out=pairs[:, items.VERSION])
            tables.rebuild(*self.arguments, context.clock())
        self._known, self._last_only = (pairs, outcomes, q.shape[1]), settings.planning.model == "table"
        self._random_state = randomness.seeded(context.seed("outcomes"))

    def learn(self, taken: Doubles, sums: Doubles) -> None:
        """Test it on each item, as `add` does, and then fit it to that item."""
        tables.fit(*self.arguments, self._last_only, taken, sums)

    def fit(self, real: Transitions) -> None:
        pass  # It has learned from the items themselves, whose stamps say which are the newer.

    def predict(self, out: Transitions, uncertainty: Floats) -> None:
        states = self._layout.states(out.observation)
        tables.predict(*self._known, self._random_state, states, out.action, out.reward, out.terminated, uncertainty)
        out.next_observation[:] = self._layout.observations(states)

    def add(self, items: Doubles, sums: Doubles) -> None:
        tables.add_errors(*self._known, items, sums)

    def after_runs(self, items: Doubles, runs: Ints) -> float:
        return tables.count_strays(*self._known, self._random_state, items, runs)


class _TableEngine:
    width = queued_width = tabular.WIDTH
    items_per_update, intake, burst = 1, 256, 1024
    errors: Errors | None = None

    def __init__(self, settings: DynaSettings, context: RoleContext) -> None:
        self._settings, self._clock, self._budget_used = settings, context.clock, context.budget_used
        self._q, self._version = context.array("q"), context.array("version")
        self._rules = tabular.rules(settings, context.task)
        self._plans = context.array("plans")[context.rank].data
        self._sums, self._unused_sums = context.array("plans")[context.rank, accounts.MODEL_ERRORS], np.zeros(4)
        self.shares_items = relay.is_needed(settings)
        self._relay = relay.Relay(context, self.intake) if self.shares_items else None

    @property
    def version(self) -> int:
        return int(self._version[0])

    def advance(self, progress: Progress) -> None:
        self._rules[tables.ALPHA] = learning_rate(self._settings.optimizer, progress.steps, self._budget_used())

    def expanded(self, queued: Doubles) -> Doubles:
        return queued

    def absorb(self, taken: Doubles, lane: int) -> None:
        self._catch_up()
        if self._relay:
            self._relay.publish(taken)
        self._learn(taken, self._sums)

    def plan(self, updates: int) -> int | None:
        self._catch_up()
        made, loss = self._update(updates)
        self._plans[UPDATES] += made
        self._plans[LOSS] += loss
        return made or None

    def _catch_up(self) -> None:
        for taken in self._relay.collect() if self._relay else ():
            self._learn(taken, self._unused_sums)  # The planner that took them has counted their errors.

    def _learn(self, taken: Doubles, sums: Doubles) -> None:
        raise NotImplementedError

    def _update(self, most: int) -> tuple[int, float]:
        """Return how many updates it made, and the sum of their squared errors."""
        raise NotImplementedError


class CompiledEngine(_TableEngine):
    """Makes expected updates from a `TableModel`, in an order that the kernels know."""

    def __init__(self, settings: DynaSettings, context: RoleContext) -> None:
        super().__init__(settings, context)
        self.errors = self._model = TableModel(settings, context, self._rules)
        self._ages = context.array("ages")[context.rank, accounts.USES]
        self._search = randomness.seeded(context.seed("agenda")), np.zeros(2, np.int64), settings.planning.rollout

    def _learn(self, taken: Doubles, sums: Doubles) -> None:
        self._model.learn(taken, sums)

    def _update(self, most: int) -> tuple[int, float]:
        model, now = self._model.arguments, self._clock()
        made, rollouts, loss = tables.plan(*model, self._version, *self._search, most, self._ages, now)
        self._plans[IMAGINED] += made
        self._plans[ROLLOUTS] += rollouts
        return made, loss


class ImaginingEngine(_TableEngine):
    """Makes sample updates from any model, in any order."""

    errors: Errors
    intake = STARTS

    def __init__(self, settings: DynaSettings, context: RoleContext) -> None:
        super().__init__(settings, context)
        self._layout = layout = TableLayout(context.task)
        self._rules[tables.GAMMA] = 1  # An imagined item has its discount in it.
        self._imagination = Imagination(
            settings,
            context,
            layout,
            rows=STARTS,
            n_step=1,
            values=lambda observation: self._q[layout.states(observation)].astype(np.float32),
            version=lambda: self.version,
            make_model=lambda view: TableModel(settings, context, self._rules),
        )
        model = self._imagination.model
        self.errors = model if isinstance(model, TableModel) else TableErrors(model, layout)
        self._waiting = np.zeros((0, self.width))

    def _learn(self, taken: Doubles, sums: Doubles) -> None:
        if isinstance(self.errors, TableModel):
            self.errors.learn(taken, sums)
        elif self._imagination.memory.count:
            self.errors.add(taken, sums)
        self._imagination.absorb(taken)

    def _update(self, most: int) -> tuple[int, float]:
        if not len(self._waiting) and self._imagination.memory.count:
            self._waiting = self._layout.narrowed(self._imagination.roll_out())
        imagined, self._waiting = self._waiting[:most], self._waiting[most:]
        return len(imagined), tables.replay(self._q, self._version, self._rules, imagined)


class ReplayEngine(_TableEngine):
    """The control: it learns from the real transitions again."""

    def __init__(self, settings: DynaSettings, context: RoleContext) -> None:
        super().__init__(settings, context)
        self._memory = PlanningBuffer(settings.planning, context, self.burst)

    def _learn(self, taken: Doubles, sums: Doubles) -> None:
        self._memory.add(taken)

    def _update(self, most: int) -> tuple[int, float]:
        if not self._memory.count:
            return 0, 0.0
        return most, tables.replay(self._q, self._version, self._rules, self._memory.recall(most, self.version))


def make_engine(settings: DynaSettings, context: RoleContext) -> _TableEngine:
    if settings.planning.model == "replay":
        return ReplayEngine(settings, context)
    return (CompiledEngine if is_compiled(settings.planning.model, settings.planning.order) else ImaginingEngine)(
        settings, context
    )
