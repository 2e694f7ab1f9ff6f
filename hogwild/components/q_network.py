"""What the algorithms that learn a Q-network share: its settings, its shape and its heads."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from gymnasium.spaces import Discrete
from pydantic import Field, model_validator

from hogwild.components.advice import refusal
from hogwild.components.anchor import with_anchor
from hogwild.components.exploration import ExplorationSettings
from hogwild.components.normalization import NormalizingSettings
from hogwild.components.quantiles import MeanValues
from hogwild.components.replaying import ReplayingSettings
from hogwild.components.targets import TargetSettings
from hogwild.config.declarations import NETWORK, PER_TASK, POLICY_MEANING, POLICY_SHAPE, TIMED
from hogwild.config.settings import Count, Real, Settings
from hogwild.envs.spaces.actions import MOST_JOINT_ACTIONS, continuous_part
from hogwild.interfaces import Block, Blueprint, Network, Readout, Task
from hogwild.nets.dueling import Dueling
from hogwild.nets.masked import masked


class ValueSettings(NormalizingSettings):
    dueling: Annotated[bool, NETWORK, POLICY_MEANING, TIMED] = False
    """The last layer gives a state value and advantages."""
    dueling_hidden: Annotated[tuple[Count, ...], NETWORK, POLICY_SHAPE, TIMED] = ()
    """The value and the advantages each get further hidden layers of these widths."""
    loss: Annotated[Literal["huber", "squared"], NETWORK] = "huber"
    """The loss is `huber`, with δ = 1, or `squared`."""
    max_return: Annotated[Real | None, NETWORK, PER_TASK] = None
    """Targets are [cut off](algorithms.md#runaway-values) at this discounted return, before `reward.scale`."""
    exploration: ExplorationSettings = Field(default_factory=ExplorationSettings)

    @property
    def quantile_count(self) -> int | None:
        """How many quantiles stand for each action's value, if any do."""
        return None

    @property
    def allows_ending_bonus(self) -> bool:
        return self.max_return is None

    @model_validator(mode="before")
    @classmethod
    def _imply_dueling(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("dueling_hidden") and "dueling" not in values:
            return values | {"dueling": True}
        return values

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.dueling_hidden and not self.dueling:
            yield "dueling_hidden is for a dueling head. Set dueling to true, or dueling_hidden to []"


class QSettings(ValueSettings):
    target: Annotated[TargetSettings, NETWORK] = Field(default_factory=TargetSettings)

    def in_effect(self) -> dict[str, Any]:
        return super().in_effect() | self.target.in_effect(self.crowding)


class ReplayQSettings(ReplayingSettings, QSettings):
    double: Annotated[bool, NETWORK, TIMED] = True
    """The online network chooses the next action, and the target network values it."""

    @property
    def gap_share(self) -> float:
        """By how much of its action's gap to the best one a target is lowered."""
        return 0.0

    @property
    def shortens_horizon(self) -> bool:
        return False


def action_count(settings: Settings, task: Task) -> int:
    if continuous_part(task.action_space) is not None:
        raise refusal(settings, task, "needs discrete actions")
    if not isinstance(task.action_space, Discrete):
        raise refusal(settings, task, f"takes at most {MOST_JOINT_ACTIONS:,} combinations of discrete actions")
    return int(task.action_space.n)


def combined(network: Network, settings: ValueSettings) -> Network:
    """Return what gives each action's value, or its quantiles."""
    return Dueling(network, settings.quantile_count or 1) if settings.dueling else network


def action_values(network: Network, settings: ValueSettings, task: Task) -> Network:
    outputs, count = combined(network, settings), settings.quantile_count
    return masked(MeanValues(outputs, count) if count else outputs, task, per_action=True)


def value_blueprint(settings: ValueSettings, task: Task) -> Blueprint:
    """Declare a Q-network with no target."""
    width = settings.quantile_count or 1
    outputs = width * (action_count(settings, task) + settings.dueling)
    shape = dataclasses.replace(task.network(settings, outputs), streams=settings.dueling_hidden, last_outputs=width)
    plain = Blueprint(
        blocks={"q": Block(shape, settings.optimizer)},
        policy=("q",),
        gauges=("loss", "value", "exploration"),
        kernels=("perceptron", "q_learning", "transitions", *(["quantiles"] if settings.quantile_count else [])),
        # With a dueling head too: the advantages come first, in the values' order.
        readout=Readout("highest", averaged=width),
    )
    return with_anchor(plain, settings, task)


def q_blueprint(settings: QSettings, task: Task) -> Blueprint:
    plain = value_blueprint(settings, task)
    return dataclasses.replace(plain, blocks={**plain.blocks, "target": Block(plain.blocks["q"].shape, copy_of="q")})
