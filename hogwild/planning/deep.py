"""Planning for a Q-network."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Protocol, cast

import numpy as np

from hogwild.buffers.storage import Storage
from hogwild.buffers.uniform import UniformReplay, empty_batch
from hogwild.components import replaying
from hogwild.interfaces import Array, Doubles, Network, Parameters, Progress, Task
from hogwild.kernels import dynamics, items
from hogwild.kernels.cells import accumulate
from hogwild.planning.accounts import DROPPED_UPDATES, LOSS, MODEL_ERRORS, UPDATES
from hogwild.planning.buffer import PlanningBuffer
from hogwild.planning.dynamics import LearnedModel
from hogwild.planning.imagination import Imagination
from hogwild.planning.model_errors import Errors, NetworkErrors
from hogwild.planning.settings import NETWORK_MODELS, DynaSettings
from hogwild.planning.steps import Layout, PackedLayout
from hogwild.roles import RoleContext
from hogwild.tape import Tape, cell_at, unless

SINGLE_STEPS = "single_steps"  # A part of the replay.


class Learner(Protocol):
    """DQN's update, on a batch of fixed arrays."""

    @property
    def q(self) -> Network: ...

    @property
    def parameters(self) -> Parameters: ...

    def update(self) -> float:
        """Return the loss."""


LearnerClass = Callable[..., Learner]


def layout_of(settings: DynaSettings, task: Task) -> Layout:
    packing = replaying.packing_of(settings, task)
    return PackedLayout(task, packing) if packing.changes else Layout(task)


def arrays(settings: DynaSettings) -> dict[str, Array]:
    """For a run that has a model."""
    return {"model_seen": Array((settings.workers, settings.replay.capacity // settings.workers), "int64", saved=False)}


def single_steps(settings: DynaSettings, context: RoleContext) -> UniformReplay:
    """A model learns single steps, so they are kept too, in the same rows as the returns that begin with them."""
    rows, counts = (context.array(f"{replaying.REPLAY}.{name}")[context.rank] for name in (SINGLE_STEPS, "counts"))
    kept = Storage(rows, counts.copy())  # The returns are written last, so it is for them to count a row.
    size, envs, packer = (
        context.task.observation_size,
        settings.envs_per_worker,
        replaying.make_packer(settings, context, 0),
    )
    context.array("model_seen")[context.rank] = kept.added  # The worker's steps are numbered on from here.
    return UniformReplay(len(kept.rows), size, 0, gamma=1, n_step=1, seed=0, envs=envs, storage=kept, packer=packer)


class ReplayEngine:
    """The control: it updates the global network from the real transitions again."""

    burst = 1
    errors: Errors | None = None

    def __init__(self, settings: DynaSettings, context: RoleContext, make_learner: LearnerClass) -> None:
        self.layout, self.shares_items = layout_of(settings, context.task), settings.planning.model in NETWORK_MODELS
        self.width, self.queued_width = self.layout.width, self.layout.queued_width
        self.intake = self.items_per_update = settings.batch_size
        self._batch = empty_batch(settings.batch_size, self.layout.size)
        self.learner = make_learner(settings, context, self._batch, np.ones(self.intake, np.float32), counted=False)
        self.memory = self._make_memory(settings, context)
        self._items, self._plans = np.zeros((self.intake, self.width)), context.array("plans")[context.rank]
        self._update = Tape(self._learn) if settings.backend == "compiled" else self._learn

    def _make_memory(self, settings: DynaSettings, context: RoleContext) -> PlanningBuffer:
        return PlanningBuffer(settings.planning, context, self.intake)

    @property
    def version(self) -> int:
        return self.learner.parameters.version

    def advance(self, progress: Progress) -> None:
        pass  # The optimizer follows its own schedule.

    def expanded(self, queued: Doubles) -> Doubles:
        items.expand(queued, queued.view(np.float32), self._items)
        return self._items[: len(queued)]

    def absorb(self, taken: Doubles, lane: int) -> None:
        self.memory.add(taken)

    def _next_batch(self) -> Doubles | None:
        return self.layout.widened(self.memory.recall(self.intake, self.version))

    def plan(self, updates: int) -> int | None:
        if not self.memory.count or (batch := self._next_batch()) is None:
            return None
        items.unpack(batch, *self._batch)
        self._update()
        return 0 if self.learner.parameters.dropped else 1

    def _learn(self) -> None:
        loss, dropped = self.learner.update(), self.learner.parameters.dropped
        accumulate(cell_at(self._plans, DROPPED_UPDATES), cast(int, dropped))
        unless(dropped, self._count_update, loss)

    def _count_update(self, loss: float) -> None:
        accumulate(cell_at(self._plans, UPDATES), 1)
        accumulate(cell_at(self._plans, LOSS), loss)


class ImaginingEngine(ReplayEngine):
    """Updates the global network from imagined transitions."""

    errors: Errors

    def __init__(self, settings: DynaSettings, context: RoleContext, make_learner: LearnerClass) -> None:
        super().__init__(settings, context, make_learner)
        self.errors = NetworkErrors(self.imagination.model, self.layout)
        self._seen, self._unseen = context.array("model_seen"), np.zeros(self.intake, np.int64)
        self._sums = context.array("plans")[context.rank, MODEL_ERRORS]
        self._waiting: list[Doubles] = []  # Batches.

    def _make_memory(self, settings: DynaSettings, context: RoleContext) -> PlanningBuffer:
        self.imagination = Imagination(
            settings,
            context,
            self.layout,
            rows=self.intake,
            n_step=settings.planning.n_step or settings.planning.rollout,
            values=self.learner.q.infer,
            version=lambda: self.version,
            make_model=functools.partial(LearnedModel, settings, context),
        )
        return self.imagination.memory

    def absorb(self, taken: Doubles, lane: int) -> None:
        """The model is first tested on those items that no planner has had before."""
        unseen = dynamics.first_sight(taken, self._seen[lane % len(self._seen)], self._unseen)
        if unseen and self.memory.count:
            self.errors.add(taken[self._unseen[:unseen]], self._sums)
        self.imagination.absorb(taken)

    def _next_batch(self) -> Doubles | None:
        if not self._waiting:
            self.learner.parameters.pull()
            self._waiting = self.imagination.batches()
        return self._waiting.pop() if self._waiting else None


def make_engine(make_learner: LearnerClass, settings: DynaSettings, context: RoleContext) -> ReplayEngine:
    return (ReplayEngine if settings.planning.model == "replay" else ImaginingEngine)(settings, context, make_learner)
