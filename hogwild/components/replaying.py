"""What the algorithms that replay transitions share: a worker's buffer, and when it first learns from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar

from pydantic import Field

from hogwild.buffers import frames, storage
from hogwild.buffers.prioritized import PrioritizedReplay, ReplaySettings
from hogwild.buffers.shared import SharedReplay
from hogwild.buffers.uniform import UniformReplay, row_bytes
from hogwild.components.hindsight import Hindsight
from hogwild.components.normalization import NormalizingSettings
from hogwild.config.declarations import DIVIDED, NETWORK, TIMED
from hogwild.config.settings import FEW_WORKERS, BudgetShare, Count, Schedule, Whole
from hogwild.interfaces import Batch, Blueprint, Context, Floats, Image, Task

_TREE_BYTES = 32  # For each row, at most.
_SHORTEST_WARM_UP = 100  # Steps. Learning from fewer could only harm a policy that the run starts from.


class ReplayingSettings(NormalizingSettings):
    shares_replay: ClassVar[bool] = True  # Whether it can learn from rows of other workers' buffers.
    takes_hindsight: ClassVar[bool] = True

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
        if self.relabels_goals and not self.takes_hindsight:
            yield f"replay.hindsight is not for {self.algo}, whose model learns real rewards. Use dqn"
        if self.replay.shared and self.replay.prioritized:
            yield "replay.shared draws uniformly. Set it or replay.prioritized to false"
        if self.replay.shared and not self.shares_weights:
            yield "replay.shared needs shared memory, which sync=independent forgoes. Set it to false"


def image_as_bytes(settings: ReplayingSettings, task: Task) -> Image | None:
    """Return the image, if it is stored as bytes. Hindsight adds rows of floats."""
    image = task.trunk.image if task.trunk else None
    return image if image and image.is_bytes and not settings.relabels_goals else None


def _shares_frames(settings: ReplayingSettings) -> bool:
    """Shared frames are Python objects, which a buffer in the arena cannot refer to."""
    in_arena = settings.checkpoint.replay or settings.replay.shared
    return not in_arena and settings.replay.capacity // settings.workers <= frames.MOST_ROWS


def with_replay(plain: Blueprint, settings: ReplayingSettings, task: Task, action_size: int | None = None) -> Blueprint:
    replay, each = settings.replay, row_bytes(task.observation_size, action_size)
    if image := image_as_bytes(settings, task):
        rest = task.observation_size - image.size
        if _shares_frames(settings):
            each = row_bytes(1 + rest, action_size) + frames.transition_bytes(image)
        else:
            each = row_bytes(frames.packed_size(image, rest), action_size)
    rings = storage.declare(settings, replay.capacity // settings.workers, replay.shared, replay=each // 4)
    return dataclasses.replace(
        plain,
        arrays={**plain.arrays, **rings},
        private_bytes=plain.private_bytes + replay.capacity * (each * (not rings) + _TREE_BYTES * replay.prioritized),
        kernels=(
            *(plain.kernels or ()),
            "transitions",
            *(["priorities"] if replay.prioritized else []),
            *(["frames"] if image else []),
        ),
    )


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
    task, capacity = context.task, settings.replay.capacity // settings.workers
    store: frames.FrameStore | frames.PackedImages | None = None
    if image := image_as_bytes(settings, task):
        rest, batches = task.observation_size - image.size, (settings.batch_size, settings.envs_per_worker, as_bytes)
        if _shares_frames(settings):
            store = frames.FrameStore(image, rest, capacity, *batches)
        else:
            store = frames.PackedImages(image, rest, *batches)
    arguments = (
        capacity,
        task.observation_size,
        settings.batch_size,
        settings.gamma,
        settings.n_step,
        context.seed("replay"),
        settings.envs_per_worker,
        storage.fetch(settings, context, "replay", settings.replay.shared),
        action_size,
        store,
    )
    replay: UniformReplay
    if settings.replay.prioritized:
        replay = PrioritizedReplay(settings.replay, measure, *arguments)
    elif settings.replay.shared:
        replay = SharedReplay(context.array("replay"), context.rank, *arguments)
    else:
        replay = UniformReplay(*arguments)
    if copies := settings.replay.hindsight:
        replay.after_extend = Hindsight(settings, context, copies, replay.add_one_step_returns).observe
    context.on_finish(replay.commit)
    return replay


def warm_up_deadline(settings: ReplayingSettings, context: Context) -> Callable[[], bool] | None:
    """Return a test of whether the warm-up has had its share of a budget of seconds or episodes, if it has one."""
    if not (share := settings.learning_starts_share):
        return None
    used = context.budget_used()  # A resumed worker has to fill its buffer again, so the share is of what is left.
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
        kept = 0 if settings.at_barrier else len(replay)
        self._steps_left = max(0 if kept == len(replay.rows) else warm_up - kept, settings.update_every)
        self._every, self._repeats = settings.update_every, repeats
        self._is_late = warm_up_deadline(settings, context)
        # However late it is, it first takes so many of the steps that are left.
        self._spare = self._steps_left - max(1, min(settings.batch_size, warm_up) - kept)

    def count(self, transitions: int) -> None:
        self._steps_left -= transitions

    def updates_due(self) -> int:
        """Return how many have fallen due since the last call."""
        if self._steps_left > 0:
            if not (self._is_late and self._steps_left <= self._spare and self._is_late()):
                return 0
            self._steps_left = 0
        self._is_late = None
        due = 1 + -self._steps_left // self._every
        self._steps_left += due * self._every
        return due * self._repeats
