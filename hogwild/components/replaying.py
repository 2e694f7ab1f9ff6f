"""What the algorithms that replay transitions share: a worker's buffer, and when it first learns from it."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from pydantic import Field

from hogwild.buffers import frames, storage
from hogwild.buffers.packing import Packer, Packing
from hogwild.buffers.prioritized import PrioritizedReplay, ReplaySettings
from hogwild.buffers.shared import SharedReplay
from hogwild.buffers.uniform import UniformReplay, row_bytes
from hogwild.components import novelty
from hogwild.components.hindsight import Hindsight
from hogwild.components.normalization import NormalizingSettings
from hogwild.components.novelty import Novelty, NoveltySettings
from hogwild.config.declarations import DIVIDED, NETWORK, TIMED
from hogwild.config.settings import FEW_WORKERS, BudgetShare, Count, Schedule, Whole
from hogwild.envs import spaces
from hogwild.envs.spaces.observations import Layout, Part
from hogwild.interfaces import Batch, Blueprint, Context, Floats, Progress, Task, Transitions
from hogwild.kernels.cells import decrease, fall_due
from hogwild.kernels.packing import LONGEST_RUN
from hogwild.tape import cell, in_python, when

REPLAY = "replay"
_FEWEST_SAVED = 32  # Columns. Packing to save fewer is not worth its time.
_LARGEST_PART = 2**24  # That a float32 can number.
_SHORTEST_WARM_UP = 100  # Steps. Learning from fewer could only harm a policy that the run starts from.


class ReplayingSettings(NormalizingSettings):
    shares_replay: ClassVar[bool] = True  # Whether it can learn from rows of other workers' buffers.
    takes_own_rewards: ClassVar[bool] = True  # Whether it can learn from others than the environment's.

    batch_size: Annotated[Count, NETWORK, TIMED] = 64
    """An update learns from this many transitions."""
    update_every: Annotated[Count, NETWORK, TIMED] = 2
    """A worker takes this many steps between its updates."""
    learning_starts: Annotated[Whole, NETWORK, DIVIDED] = 1000
    """Learning begins after this many steps, over all workers."""
    learning_starts_share: Annotated[BudgetShare, NETWORK] = None
    """Learning also begins by this share of a budget of seconds or episodes, after at least 100 steps. It is 0.2 unless
    `learning_starts` is given."""
    n_step: Annotated[Count, NETWORK] = 3
    """A return sums the rewards of up to this many steps."""
    replay: Annotated[ReplaySettings, NETWORK] = Field(default_factory=ReplaySettings)
    novelty: Annotated[NoveltySettings, NETWORK] = Field(default_factory=NoveltySettings)

    @property
    def summed_rewards(self) -> int:
        return self.n_step

    @property
    def relabels_goals(self) -> bool:
        return self.replay.hindsight > 0

    @property
    def effective_pull_slack(self) -> int:
        """Its updates come so often that reading the weights afresh for each is much of what sharing costs."""
        races = self.sync == "hogwild" and (self.simulated_clock or not self.serial)
        chooses = self.pull_slack is None and self.max_staleness is None and self.adapt_to_workers
        if chooses and self.defaults == "auto" and races and self.workers <= FEW_WORKERS:
            return self.workers - 1
        return super().effective_pull_slack

    def schedules(self) -> Iterator[Schedule]:
        yield Schedule("learning_starts", "learning_starts_share", 0.2, _SHORTEST_WARM_UP)

    def for_many_workers(self, fixed: frozenset[str]) -> dict[str, Any]:
        shared = self.shares_replay and self.shares_weights and not self.replay.prioritized
        own = {"envs_per_worker": self.envs_shared_out(fixed), "replay.shared": shared}
        return super().for_many_workers(fixed) | own

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        least = self.workers * max(self.batch_size, self.n_step * self.envs_per_worker)
        if self.replay.capacity < least:
            yield (
                "replay.capacity is divided among the workers, and each needs room for a batch and for its returns. "
                f"Raise it from {self.replay.capacity} to at least {least}"
            )
        if self.replay.shared and not self.shares_replay:
            yield f"replay.shared is not for {self.algo}, which plans from a worker's own. Set it to false"
        for name, wanted in {"replay.hindsight": self.relabels_goals, "novelty.bonus": self.novelty.bonus}.items():
            if wanted and not self.takes_own_rewards:
                yield f"{name} is not for {self.algo}, whose model learns real rewards. Use dqn"
        if self.novelty.bonus and (self.network.convolutions or self.network.module):
            yield "novelty.bonus is for perceptrons, since it cannot tell which images are alike. Set it to 0"
        if self.replay.shared and self.replay.prioritized:
            yield "replay.shared draws uniformly. Set it or replay.prioritized to false"
        if self.replay.shared and not self.shares_weights:
            yield "replay.shared needs shared memory, which sync=independent forgoes. Set it to false"


def _sizes(part: Part) -> np.ndarray:
    """Return them as `kernels.packing` has them."""
    space, count = part.leaf.space, part.place.stop - part.place.start
    if isinstance(space, Discrete | MultiDiscrete) and count <= _LARGEST_PART:
        return np.array(spaces.discrete_parts(space), np.int64)
    if isinstance(space, Box) and space.dtype == np.bool_ and (space.low < space.high).all():
        return -np.minimum(LONGEST_RUN, np.arange(count, 0, -LONGEST_RUN))
    return np.zeros(count, np.int64)


def packing_of(settings: ReplayingSettings, task: Task) -> Packing:
    """Return how observations are stored. Hindsight adds rows of its own, whose images stay floats."""
    seen = task.trunk.image if task.trunk else None
    image = seen if seen and seen.is_bytes and not settings.relabels_goals else None
    plain = np.zeros(task.observation_size - (image.size if image else 0), np.int64)
    layout = task.observation_space is not None and Layout(task.observation_space, settings)
    if layout and (parts := [part for part in layout.parts if not part.axes]):
        before = parts[0].place.start - (image.size if image else 0)
        sizes = np.concatenate([plain[:before], *map(_sizes, parts), plain[: task.mask_size]])
        if len(sizes) <= len(plain) - _FEWEST_SAVED:
            return Packing(task.observation_size, image, sizes, 0.0 if layout.rescaling is None else -1.0)
    return Packing(task.observation_size, image, plain, 0.0)


def with_replay(
    plain: Blueprint,
    settings: ReplayingSettings,
    task: Task,
    action_size: int | None = None,
    further: tuple[str, ...] = (),
) -> Blueprint:
    """`further` names parts that are laid out as the rows are."""
    packing, prioritized, images = packing_of(settings, task), settings.replay.prioritized, None
    rings = settings.workers, settings.replay.capacity // settings.workers
    if image := packing.image:
        growing = settings.envs_per_worker * settings.n_step
        images = frames.SlotColumns(packing.size, image.channels), frames.pool_shape(image, *rings, growing)
    widths = dict.fromkeys((storage.ROWS, *further), row_bytes(packing.size, action_size) // 4)
    kernels = {"transitions": True, "priorities": prioritized, "frames": image, "packing": packing.changes}
    kernels["novelty"] = bool(settings.novelty.bonus)
    arrays = storage.declare(REPLAY, *rings, widths, images=images, prioritized=prioritized)
    return dataclasses.replace(
        plain,
        arrays={**plain.arrays, **arrays, **(novelty.ARRAYS if settings.novelty.bonus else {})},
        kernels=(*(plain.kernels or ()), *filter(kernels.get, kernels)),
    )


def make_packer(
    settings: ReplayingSettings, context: Context, batch_size: int, as_bytes: bool = False
) -> Packer | None:
    packing, envs, store = packing_of(settings, context.task), settings.envs_per_worker, None
    if packing.image:
        rows, planes = (context.array(f"{REPLAY}.{part}") for part in (storage.ROWS, storage.PLANES))
        slots = frames.SlotColumns(packing.size, packing.image.channels)
        pool = frames.PlanePool(planes[context.rank], rows[context.rank], slots)
        store = frames.FrameStore(pool, envs, batch_size, planes if settings.replay.shared else None)
    return Packer(packing, batch_size, envs, store, as_bytes) if packing.changes else None


def make_replay(
    settings: ReplayingSettings,
    context: Context,
    measure: Callable[[Batch], Floats],
    action_size: int | None = None,
    as_bytes: bool = False,
) -> UniformReplay:
    """`measure` gives the TD errors of up to a batch of transitions, and learns nothing.

    A caller that hands observations only to networks may ask for images `as_bytes`, which is quicker.
    """
    arguments = (
        settings.replay.capacity // settings.workers,
        context.task.observation_size,
        settings.batch_size,
        settings.gamma,
        settings.n_step,
        context.seed("replay"),
        settings.envs_per_worker,
        storage.Storage.of(context, REPLAY, context.rank),
        action_size,
        make_packer(settings, context, settings.batch_size, as_bytes),
    )
    replay: UniformReplay
    if settings.replay.prioritized:
        tree = context.array(f"{REPLAY}.{storage.PRIORITIES}")[context.rank]
        replay = PrioritizedReplay(settings.replay, measure, *arguments, tree=tree)
    elif settings.replay.shared:
        replay = SharedReplay(context.array(f"{REPLAY}.{storage.ROWS}"), _counts(context), context.rank, *arguments)
    else:
        replay = UniformReplay(*arguments)
    if copies := settings.replay.hindsight:
        replay.after_extend = Hindsight(settings, context, copies, replay.add_one_step_returns).observe
    context.on_finish(replay.commit)
    return replay


def _counts(context: Context) -> np.ndarray:
    return context.array(f"{REPLAY}.counts")


def warm_up_deadline(settings: ReplayingSettings, context: Context) -> Callable[[], bool] | None:
    """Return a test of whether the warm-up has had its share of a budget of seconds or episodes, if it has one."""
    if not (share := settings.learning_starts_share):
        return None
    used = context.budget_used()  # A worker that joins late may have an empty buffer, so the share is of the rest.
    deadline = used + share * (1 - used)
    return lambda: context.budget_used() >= deadline and context.steps() >= _SHORTEST_WARM_UP


class UpdateSchedule:
    """Counts a worker's transitions, and says when updates are due: so many `repeats` for each `update_every`.

    Each worker first fills its own buffer with its share of the warm-up. One that joins a run late waits for a batch
    at least, since a few transitions over and over would undo what has been learned.
    """

    def __init__(self, settings: ReplayingSettings, context: Context, replay: UniformReplay, repeats: int = 1) -> None:
        warm_up = max(settings.learning_starts // settings.workers, settings.batch_size if context.steps() else 0)
        # Workers that meet at a barrier have to begin together, whatever each one has kept.
        kept = min(len(replay), int(_counts(context)[:, storage.ADDED].min())) if settings.at_barrier else len(replay)
        steps_left = max(warm_up - kept, settings.update_every)
        if kept and kept >= min(warm_up, len(replay.rows)):
            # It goes on in mid-stride, or sittings shorter than `update_every` would never learn.
            past = context.steps() // settings.workers - max(warm_up, settings.update_every)
            steps_left = -past % settings.update_every or settings.update_every
        self._steps_left, self._every, self._repeats = cell(steps_left), settings.update_every, repeats
        self._is_late = warm_up_deadline(settings, context)
        self._has_deadline = cell(self._is_late is not None)
        # However late it is, it first takes so many of the steps that are left.
        self._spare = steps_left - max(1, min(settings.batch_size, warm_up) - kept)

    def count(self, transitions: int) -> None:
        decrease(self._steps_left, transitions)

    def updates_due(self) -> int:
        """Return how many have fallen due since the last call."""
        when(self._has_deadline, self._keep_deadline)
        return fall_due(self._steps_left, self._every, self._repeats)

    @in_python
    def _keep_deadline(self) -> None:
        left = int(self._steps_left)
        if 0 < left <= self._spare and self._is_late and self._is_late():
            self._steps_left[()] = left = 0
        self._has_deadline[()] = left > 0


class ReplayingAgent(ABC):
    """Keeps transitions in its `replay`, and says when updates are due. A subclass acts and learns."""

    def __init__(
        self, settings: ReplayingSettings, context: Context, action_size: int | None = None, repeats: int = 1
    ) -> None:
        """Without an `action_size` it is Q-learning's, whose observations go only to networks and may be bytes."""
        self.context = context
        self.replay = make_replay(settings, context, self.td_errors, action_size, as_bytes=action_size is None)
        self.schedule = UpdateSchedule(settings, context, self.replay, repeats)
        self.novelty = Novelty(settings.novelty, context) if settings.novelty.bonus else None

    @abstractmethod
    def td_errors(self, batch: Batch) -> Floats:
        """Measure the first rows of the replay's batch, and learn nothing."""

    def advance(self, progress: Progress) -> None:
        self.replay.advance(progress.steps, self.context.budget_used())
        self.replay.commit()
        if self.novelty:
            self.novelty.advance(progress)

    def remember(self, step: Transitions, action: Floats | None = None) -> None:
        """`action` takes the place of the step's."""
        self.schedule.count(self.replay.extend(step, action))
        if self.novelty:
            self.novelty.observe(step)

    def sample(self) -> Batch:
        batch = self.replay.sample()
        if self.novelty:
            self.novelty.reward(batch)
        return batch

    def updates_due(self) -> int:
        return self.schedule.updates_due()
