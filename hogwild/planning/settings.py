"""The settings of Dyna-Q."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from hogwild.components.q_network import ReplayQSettings
from hogwild.config.declarations import NETWORK, PRIVATE, FixedIf, Needs, when, when_on
from hogwild.config.settings import (
    MAX_WORKERS,
    Count,
    Fraction,
    Integer,
    Keywords,
    NonNegative,
    Positive,
    Real,
    Section,
    Whole,
)
from hogwild.errors import suggest
from hogwild.roles import Overflow

TABULAR_MODELS, NETWORK_MODELS = ("table", "counts"), ("network", "ensemble")
MODELS = ("auto", *NETWORK_MODELS, "oracle", "replay", *TABULAR_MODELS)
REMEMBERED_ORDERS = ("fifo", "uniform", "priority")  # These choose among real transitions, and need no model.
ORDERS = (*REMEMBERED_ORDERS, "predecessors", "on-policy", "hill-climbing", "nearby")


def is_plug_in(name: str) -> bool:
    return ":" in name


def _of_planning(condition: str, holds: Callable[[PlanningSettings], object]) -> Needs:
    return Needs(condition, lambda run: holds(run.settings.planning))


_PLANNING, _QUEUES = when("planning.mode", "queue", "inline"), when("planning.mode", "queue")
_MODEL = _of_planning("planning.model is a model, which replay is not", lambda planning: planning.model != "replay")
_PLUG_IN = _of_planning("the model or the order is your own", lambda planning: ":" in planning.model + planning.order)
_UNCERTAINTY = _of_planning(
    "planning.model is ensemble or your own", lambda planning: planning.model == "ensemble" or ":" in planning.model
)
_MADE_STARTS = _of_planning(
    "planning.order makes starts of its own", lambda planning: planning.order not in REMEMBERED_ORDERS
)
_WALKS = _of_planning(
    "planning.rollout is above 1, or planning.order is on-policy",
    lambda planning: planning.rollout > 1 or planning.order == "on-policy",
)
_OF_A_SAVED_MODEL = FixedIf(lambda value, saved: "weights/model0" in saved)
# A table has one outcome for each pair, so it can become counts, but counts cannot become a table.
_COUNTS_STAY = FixedIf(lambda value, saved: value == "table" and "arrays/model_outcomes" in saved)


def _one_of(built_in: tuple[str, ...]) -> BeforeValidator:
    def read(value: Any) -> str:
        name = str(value).strip()
        word = name.lower().replace("_", "-")
        if not is_plug_in(name) and word not in built_in:
            advice = "That is a planning.queue.order." if word.endswith("-first") else suggest(word, built_in)
            raise ValueError(f"there is none of that name. {advice} Give your own as module:Class, or as the class")
        return name if is_plug_in(name) else word

    return BeforeValidator(read)


def _off(value: Any) -> Any:
    return "off" if value is False else value  # As YAML reads a bare off.


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class QueueSettings(Section):
    capacity: Annotated[Count, _QUEUES] = 16_384
    """The queues hold this many items, shared equally among them."""
    overflow: Annotated[Overflow, _QUEUES] = "drop-oldest"
    """A full queue follows the rule `drop-oldest` or `drop-newest`, or with `block` makes its worker wait."""
    order: Literal["oldest-first", "newest-first"] = "oldest-first"
    """A planner takes items `oldest-first` or `newest-first`."""
    max_age: Count | None = None
    """An item is dropped if it was offered more than this many real steps ago."""


class ModelNetworkSettings(Section):
    hidden: Annotated[tuple[Count, ...], _OF_A_SAVED_MODEL] = (64, 64)
    """The model's hidden layers have these widths."""
    activation: Annotated[Literal["relu", "tanh"], _OF_A_SAVED_MODEL] = "relu"
    """The model's activation is `relu` or `tanh`."""
    lr: Positive = 2e-3
    """The model learns at this rate, with Adam."""
    updates: Count = 1
    """The model makes this many updates for each batch of items."""


class EnsembleSettings(Section):
    size: Annotated[Integer, Field(ge=2, le=64), when("planning.model", "ensemble")] = 3
    """The ensemble has this many members."""
    max_disagreement: Annotated[NonNegative, _UNCERTAINTY] = 0.1
    """A rollout ends where the members' deviation is above this, in standard deviations of the real outcomes."""
    bonus: Annotated[NonNegative, _UNCERTAINTY] = 0.0
    """An imagined reward gains this many times the members' disagreement."""


class SearchSettings(Section):
    share: Annotated[Fraction, _MADE_STARTS] = 0.5
    """An order that leaves the remembered states makes this share of the starts."""
    length: Annotated[Count, when("planning.order", "on-policy", "hill-climbing")] = 20
    """A walk or a climb begins again from a remembered state after this many steps."""
    step_size: Annotated[Positive, when("planning.order", "hill-climbing")] = 0.1
    """A climb's step is this many standard deviations of the remembered states."""
    noise: Annotated[NonNegative, when("planning.order", "nearby", "hill-climbing")] = 0.3
    """`nearby` moves a state by this many standard deviations. A climb's noise is this times `step_size`."""


class PlanningSettings(Section):
    mode: Annotated[Literal["queue", "inline", "off"], BeforeValidator(_off)] = "queue"
    """Planners are fed by a `queue`, each worker plans `inline`, or planning is `off`."""
    planners: Annotated[Count, Field(le=MAX_WORKERS), _QUEUES] = 1
    """In `queue` mode there are this many planner processes."""
    model: Annotated[str, _one_of(MODELS), _COUNTS_STAY] = "auto"
    """Planners learn from this [model](planning.md#models), or from your own `module:Class`."""
    model_kwargs: Annotated[Keywords, _PLANNING, PRIVATE] = Field(default_factory=dict)
    """These arguments are passed to your own model."""
    tabular: bool | None = None
    """The run learns a Q-table. If null, the model and the observations decide."""
    order: Annotated[str, _one_of(ORDERS), _PLANNING] = "uniform"
    """This [search control](planning.md#search-control), or your own `module:Class`, chooses the states to plan
    from."""
    order_kwargs: Annotated[Keywords, _PLANNING, PRIVATE] = Field(default_factory=dict)
    """These arguments are passed to your own search control."""
    gauges: Annotated[tuple[str, ...], BeforeValidator(_listed), _PLANNING, _PLUG_IN] = ()
    """Your own model or search control may record values under these names."""
    delay: Annotated[Whole, _PLANNING] = 0
    """Each item waits this many real steps before it enters its queue."""
    step_cost: Annotated[Positive | None, _PLANNING] = None
    """A planner needs this many real steps for each update, and takes one real update's items for it. It replaces
    `ratio`."""
    error_steps: Annotated[Integer, Field(ge=2, le=32), _PLANNING, _MODEL] = 5
    """The model's error is also measured after this many steps."""
    ratio: Annotated[NonNegative | None, _PLANNING] = 1.0
    """Planners make this many updates for each real one, and the side that is ahead waits. They catch up at the end,
    for at most 5 s past a `seconds` budget. Null lets both run free."""
    slack: Annotated[Whole, _QUEUES, when_on("planning.ratio")] = 16
    """Under a ratio, each worker may be this many real updates ahead of its planner."""
    rollout: Annotated[Count, Field(le=1000), _PLANNING, _MODEL] = 1
    """A planner imagines up to this many steps from one start."""
    n_step: Annotated[Count | None, _PLANNING, _MODEL, NETWORK] = None
    """A network's imagined returns sum at most this many steps."""
    exploration: Annotated[Fraction, _PLANNING, _MODEL, _WALKS] = 0.1
    """An imagined rollout explores with this ε."""
    memory: Annotated[Count, _PLANNING] = 16_384
    """A planner keeps this many of the latest items. For `counts` and `table` it is the room for distinct outcomes, and
    running out of it fails the run."""
    until_score: Annotated[Real | None, _PLANNING] = None
    """Planning ends for good once the mean score of at least 10 episodes is above this."""
    bonus: Annotated[NonNegative, _PLANNING, _MODEL] = 0.0
    """With this κ, Dyna-Q+ adds κ√τ to the reward of a pair that was last seen τ items ago, and plans for untried
    actions too. It needs a table, and not `predecessors`."""
    threshold: Annotated[NonNegative, _PLANNING, when("planning.order", "predecessors")] = 1e-4
    """`predecessors` plans only for TD errors above this."""
    search: Annotated[SearchSettings, _PLANNING] = Field(default_factory=SearchSettings)
    queue: Annotated[QueueSettings, _PLANNING] = Field(default_factory=QueueSettings)
    network: Annotated[ModelNetworkSettings, _PLANNING, when("planning.model", *NETWORK_MODELS)] = Field(
        default_factory=ModelNetworkSettings
    )
    ensemble: Annotated[EnsembleSettings, _PLANNING] = Field(default_factory=EnsembleSettings)

    @model_validator(mode="before")
    @classmethod
    def _cost_replaces_ratio(cls, values: Any) -> Any:
        return {"ratio": None, **values} if isinstance(values, dict) and values.get("step_cost") else values

    @property
    def lags_by_steps(self) -> bool:
        return bool(self.delay or self.step_cost or self.queue.max_age)

    def mistakes(self) -> Iterator[str]:
        if self.step_cost and self.mode == "inline":
            yield "planning.step_cost is for a planner of its own. Set planning.mode to queue"
        if self.step_cost and self.ratio is not None and self.mode != "off":
            yield (f"planning.step_cost and planning.ratio ({self.ratio:g}) both set a planner's pace. Set one to null")
        if self.queue.max_age and self.queue.max_age <= self.delay:
            yield (
                f"every item would be too old: planning.queue.max_age ({self.queue.max_age}) must be more than "
                f"planning.delay ({self.delay})"
            )
        for key in ("model", "order"):
            if getattr(self, f"{key}_kwargs") and not is_plug_in(getattr(self, key)):
                yield f"planning.{key}_kwargs is for your own class, and planning.{key} names none"
        if self.model == "replay" and self.order not in REMEMBERED_ORDERS and self.mode != "off":
            yield (
                f"the order {self.order} needs a model, and replay has none. "
                "Set planning.order to fifo, uniform or priority, or choose another planning.model"
            )
        if self.mode == "inline" and self.ratio is None:
            yield (
                "an inline planner cannot run free, since it plans in its worker's time. "
                "Set planning.ratio, or planning.mode to queue"
            )
        if self.tabular is not None and self.model in (NETWORK_MODELS if self.tabular else TABULAR_MODELS):
            yield (
                f"the model {self.model} plans for a {'Q-network' if self.tabular else 'Q-table'}. "
                "Set planning.tabular to null, or choose another planning.model"
            )
        if self.bonus and self.order == "predecessors":
            yield (
                "planning.bonus grows for pairs that nothing has changed, and the order predecessors never visits "
                "those. Set planning.bonus to 0, or choose another planning.order"
            )


class DynaSettings(ReplayQSettings):
    takes_trunks = False
    shares_replay = False
    takes_own_rewards = False
    plug_ins = ("planning.model", "planning.order")

    planning: PlanningSettings = Field(default_factory=PlanningSettings)

    @property
    def allows_ending_bonus(self) -> bool:
        """An imagined step ends its episode only with some probability, so it could not earn a bonus for the end."""
        return False

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.planning.mode != "off" and self.steps and self.planning.delay >= self.steps:
            yield (
                f"no item would reach a planner: planning.delay ({self.planning.delay:,}) must be less than steps "
                f"({self.steps:,}). For no planning, set planning.mode to off"
            )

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
