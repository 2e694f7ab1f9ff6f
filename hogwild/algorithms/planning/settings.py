"""The settings of Dyna-Q."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hogwild.algorithms.dqn import DQNSettings
from hogwild.config.settings import MAX_WORKERS, Count, Fraction, Integer, NonNegative, Positive, Real, Section, Whole
from hogwild.interfaces import Overflow

TABULAR_MODELS, NETWORK_MODELS = ("table", "counts"), ("network", "ensemble")


def _off(value: Any) -> Any:
    return "off" if value is False else value  # As YAML reads a bare off.


class QueueSettings(Section):
    capacity: Count = 16_384
    overflow: Overflow = "drop-oldest"


class ModelNetworkSettings(Section):
    hidden: tuple[Count, ...] = (64, 64)
    lr: Positive = 2e-3
    updates: Count = 1


class EnsembleSettings(Section):
    size: Annotated[Integer, Field(ge=2, le=64)] = 3
    max_disagreement: NonNegative = 0.1
    bonus: NonNegative = 0.0


class PlanningSettings(Section):
    mode: Annotated[Literal["queue", "inline", "off"], BeforeValidator(_off)] = "queue"
    planners: Annotated[Count, Field(le=MAX_WORKERS)] = 1
    model: Literal["auto", "network", "ensemble", "replay", "table", "counts"] = "auto"
    tabular: bool | None = None
    order: Literal["fifo", "uniform", "priority", "predecessors"] = "uniform"
    ratio: NonNegative | None = 1.0
    slack: Whole = 16
    rollout: Annotated[Count, Field(le=1000)] = 1
    n_step: Count | None = None
    exploration: Fraction = 0.1
    memory: Count = 16_384
    until_score: Real | None = None
    bonus: NonNegative = 0.0
    threshold: NonNegative = 1e-4
    queue: QueueSettings = Field(default_factory=QueueSettings)
    network: ModelNetworkSettings = Field(default_factory=ModelNetworkSettings)
    ensemble: EnsembleSettings = Field(default_factory=EnsembleSettings)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mode == "inline" and self.ratio is None:
            raise ValueError(
                "an inline planner cannot run free, since it plans in its worker's time. "
                "Set planning.ratio, or planning.mode to queue"
            )
        if self.tabular is not None and self.model in (NETWORK_MODELS if self.tabular else TABULAR_MODELS):
            raise ValueError(
                f"the model {self.model} plans for a {'Q-network' if self.tabular else 'Q-table'}. "
                "Set planning.tabular to null, or choose another planning.model"
            )
        if self.bonus and self.order == "predecessors":
            raise ValueError(
                "planning.bonus grows for pairs that nothing has changed, and the order predecessors never visits "
                "those. Set planning.bonus to 0, or choose another planning.order"
            )
        return self


class DynaSettings(DQNSettings):
    honours_masks = False  # Its models cannot tell the mask of a state that they imagine.
    takes_trunks = False

    planning: PlanningSettings = Field(default_factory=PlanningSettings)

    @property
    def planners(self) -> int:
        """How many there are. Inline, each worker has its own."""
        return {"queue": self.planning.planners, "inline": self.workers, "off": 0}[self.planning.mode]

    @property
    def lanes(self) -> int:
        """How many queues there are. Number i runs from worker i mod `workers` to planner i mod `planners`."""
        return max(self.workers, self.planners) if self.planners else 0

    @property
    def lane_capacity(self) -> int:
        return max(1, self.planning.queue.capacity // max(1, self.lanes))
