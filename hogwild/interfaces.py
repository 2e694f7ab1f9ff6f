"""The map of the project: what an algorithm declares, what it is given, and what it must provide.

An `Algorithm` declares a `Blueprint`. The runtime builds it in shared memory, and hands each process a
`Context`, from which the algorithm makes that process's `Agent`. Nothing here says whether there is one process or
many, or which back end computes a `Network`. `layers.py` has the shapes of networks, and `roles.py` has what an
algorithm needs for processes beside its workers.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from hogwild.config.settings import OptimizerSettings, Settings
from hogwild.layers import FeatureExtractor as FeatureExtractor
from hogwild.layers import Image as Image
from hogwild.layers import NetworkSpec as NetworkSpec

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Bools = NDArray[np.bool_]
SettingsT = TypeVar("SettingsT", bound=Settings)


# What an algorithm declares.


@dataclass(frozen=True)
class Task:
    """An environment as an algorithm sees it. Observations arrive as flat float32 vectors.

    With `action_masks` each ends in its mask, packed as `kernels.masks` has it, so every buffer keeps that too.
    """

    name: str
    observation_size: int
    action_space: gym.Space[Any]
    observation_space: gym.Space[Any] | None = None  # Before flattening.
    action_parts: tuple[int, ...] = ()  # How many values each discrete part of an action has.
    mask_size: int = 0
    trunk: FeatureExtractor | None = None
    # Which features are standardized together, as `Layout.groups` has it. With None, each is alone.
    groups: NDArray[np.int64] | None = field(default=None, compare=False, repr=False)
    # The columns of the desired goal, if the observation is that of a goal environment.
    goal_columns: NDArray[np.int64] | None = field(default=None, compare=False, repr=False)

    @property
    def features(self) -> int:
        """How much of an observation is for networks."""
        return self.observation_size - self.mask_size

    def network(
        self,
        settings: Settings,
        outputs: int,
        further: int = 0,
        lstm_size: int = 0,
        *,
        hidden: tuple[int, ...] | None = None,
    ) -> NetworkSpec:
        """The shape of a network that takes an observation, and then `further` numbers.

        `hidden` takes the place of `network.hidden`.
        """
        inputs = self.features + further + (self.trunk.features - self.trunk.inputs if self.trunk else 0)
        network = settings.network
        hidden = network.hidden if hidden is None else hidden
        parts = inputs, hidden, outputs, network.activation, self.trunk, lstm_size, settings.standardizes
        return NetworkSpec(*parts, layer_norm=network.layer_norm, tail=settings.tail)


@dataclass(frozen=True)
class Block:
    """A network's weights in shared memory: trained by `optimizer`, or starting as a `copy_of` another."""

    shape: NetworkSpec
    optimizer: OptimizerSettings | None = None
    copy_of: str | None = None
    # Whether its steps are the run's `updates`. If one update steps several blocks, only one of them counts.
    counted: bool = True
    fill: float | None = None  # What every weight starts at, if not at random.


@dataclass(frozen=True)
class Array:
    """Plain numbers in shared memory, which the algorithm reads and writes as it likes."""

    shape: tuple[int, ...]
    dtype: str = "float64"
    saved: bool = True  # Whether checkpoints hold it.
    # If its shape depends on the workers: how to fill it (the second) from one saved with another number of them.
    regroup: Callable[[NDArray[Any], NDArray[Any]], None] | None = None
    initial: Callable[[], NDArray[Any]] | None = None  # What a new run starts with, if not zeros.
    # If much of it may be empty: the part that a checkpoint needs. `regroup` fills it from that again.
    used: Callable[[NDArray[Any]], NDArray[Any]] | None = None


@dataclass(frozen=True)
class Readout:
    """How `Actor.best` follows from the policy's first block or array. It is all that an export needs to know.

    `highest` is the allowed action with the highest output. `clipped` and `squashed` put the first outputs, or their
    tanh, onto a Box's bounds. `table` is the highest in the observation's row. `nearest` has the policy's second block
    pick among the actions that are nearest to the tanh of the outputs. `parts` is `highest` for each discrete part's
    outputs in turn, and `clipped` for those after them.
    """

    rule: Literal["highest", "clipped", "squashed", "table", "nearest", "parts"]
    moments: str | None = None  # The array of each worker's moments, by which observations are standardized.
    neighbours: int = 0
    # A function that gives each part's embeddings, or the array that has them one under another.
    embeddings: Callable[[], list[Floats]] | str | None = None
    averaged: int = 1  # For `highest`, each action has so many outputs in a row, and their mean counts.


@dataclass(frozen=True)
class Blueprint:
    """All that the runtime builds for an algorithm."""

    blocks: Mapping[str, Block]
    policy: tuple[str, ...]  # The blocks and arrays that acting needs: these are snapshotted, evaluated and saved.
    gauges: tuple[str, ...] = ()  # Figures whose mean over each interval goes into metrics.jsonl.
    private_bytes: int = 0  # What all the workers' buffers add up to, so that too much is refused early.
    arrays: Mapping[str, Array] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Settings whose default depends on the task.
    kernels: tuple[str, ...] | None = None  # The modules of `hogwild.kernels` that it calls, or None for all.
    # A barrier needs all workers to make the same updates in the same order. If they do not: why, and what would help.
    out_of_step: str | None = None
    updates_in_a_row: bool = False  # Whether a worker may step a block several times with no real step between.
    readout: Readout | None = None  # Without one, the policy cannot be exported.
    bfloat16_batch: int = 0  # The rows of its learning passes, if their large products may be rounded to bfloat16.


# What it is given.


class Network(Protocol):
    """A function of flat weights. An array that it returns is valid until the same method's next call."""

    @property
    def gradient(self) -> Floats:
        """What the last `backward` found, laid out as the weights are."""

    def predict(self, x: Floats) -> Floats:
        """[inputs] → [outputs], for acting."""

    def infer(self, x: Floats) -> Floats:
        """[batch, inputs] → [batch, outputs], for acting. It leaves the last `forward` as it was."""

    def forward(self, x: Floats) -> Floats:
        """[batch, inputs] → [batch, outputs], for learning."""

    def backward(self, dy: Floats) -> None:
        """Set `gradient`, given the loss's gradient with respect to the last `forward`'s result."""


class Differentiable(Network, Protocol):
    """A network straight from a back end, through which a gradient can also pass on to another."""

    def backward_to_inputs(self, dy: Floats, dx: Floats) -> None:
        """In place of `backward`: set dx[batch, n] to the gradient with respect to the last n inputs."""


@runtime_checkable
class Remembering(Protocol):
    """A network or a frozen policy that has a memory."""

    @property
    def state(self) -> Floats:
        """What the next action starts from, and then overwrites. It is zeros when an episode begins."""


class Recurrent(Network, Remembering, Protocol):
    states: Floats
    """What `state` is to `predict`, for each row of `infer`. The caller provides it."""

    def unroll(self, states: Floats, kept: Floats) -> None:
        """Have `forward` read its rows as sequences, which begin at `states`.

        kept[sequence, step] is 0 where an episode begins, and otherwise 1.
        """


class Parameters(Protocol):
    """One process's hold on a trained block: it learns on a private copy, and steps the shared one."""

    @property
    def network(self) -> Differentiable:
        """Computes with the private copy."""

    @property
    def shared(self) -> Floats: ...

    @property
    def version(self) -> int:
        """How many updates the shared block has had, from all processes."""

    def pull(self) -> None:
        """Refresh the private copy."""

    def apply(self, gradient: Floats, counted: bool = True) -> int:
        """Step the shared block, and return the update's number in the run, which goes to one caller.

        It is 0 for a gradient that was dropped, or that another caller's step will take along.
        A step that is not `counted` stays out of the run's `updates` and `staleness`.
        """

    @property
    def dropped(self) -> NDArray[np.int64]:
        """A cell, as `tape.py` has them, that is 1 if the last gradient was dropped, and otherwise 0."""

    def probe_with(self, backpropagate: Callable[[], object], *batch: NDArray[Any]) -> None:
        """Say how `probe_every` can take the gradients that are applied from now on again, at later weights.

        `backpropagate` sets the network's gradient. `batch` has the arrays that it reads, and any that it
        writes and that are read after `apply`.
        """


class UpdateRule(Protocol):
    """What `update_rule` names. Each learner makes one for each block that it trains."""

    def __call__(self, gradient: Floats, read: Floats, now: Floats, staleness: int) -> float:
        """Correct the gradient in place, and return a factor on the optimizer's step. 0 drops the update.

        The gradient was taken at the weights `read`, and `staleness` updates of others have since made them `now`.
        Both are read-only, and others go on changing `now`.
        """


class Target(Protocol):
    """A shared block that follows another."""

    @property
    def network(self) -> Network:
        """Computes with the shared block itself. It changes under the caller, so take no gradient of it."""

    def polyak_update(self, parameters: Parameters, tau: float) -> None:
        """Move the fraction `tau` of the way to the other's shared weights."""


class Transitions(NamedTuple):
    """One step of a worker's environments, with a row for each. Replay, rollouts and Q-tables all take this."""

    observation: Floats
    # A number from 0 for a listed action, a row of such numbers for one with too many combinations to list, or a row
    # of float64 in a Box's own units. An action of both kinds is a row of float64 with the discrete parts first.
    action: NDArray[Any]
    reward: Doubles  # After the `reward` settings.
    next_observation: Floats  # Where an episode ended, this is its final observation.
    terminated: NDArray[Any]  # Booleans, or in what a `WorldModel` predicts, chances as float32.
    truncated: Bools
    # A row that is not valid is no transition, and has to be skipped. Some simulators spend a step on beginning an
    # episode, and the last batch of a budget may not be full.
    valid: Bools


class Batch(NamedTuple):
    """Transitions whose target is reward + discount × the value of next_observation."""

    observation: Floats
    action: NDArray[Any]  # Integers, or a row of floats each.
    reward: Floats
    next_observation: Floats
    discount: Floats


class Replay(Protocol):
    @property
    def weights(self) -> Floats:
        """What each row of the last sample counts for in a loss."""

    def __len__(self) -> int: ...

    def extend(self, step: Transitions) -> int:
        """Add the valid rows of a batch, and return how many they were."""

    def sample(self) -> Batch:
        """A batch that is valid until the next call."""

    def update_priorities(self, errors: Floats) -> None:
        """Take note of the last sample's TD errors."""


class GoalHistory(Protocol):
    """The steps that a goal environment has taken since its episode began, or since `clear`. They count from 0."""

    def achieved(self, step: int) -> Floats:
        """Return the goal that a step achieved, as the `Task.goal_columns` of an observation that desired it."""

    def outcome(self, step: int, later: int) -> tuple[float, bool]:
        """Return a step's own reward and termination, had its goal been what the step `later` achieved."""

    def clear(self) -> None: ...


class Progress(NamedTuple):
    """Totals over all the workers. Agents and helpers get those since the schedules last began."""

    steps: int
    episodes: int


class Shared(Protocol):
    """What the algorithm declared, as any process sees it."""

    def array(self, name: str) -> NDArray[Any]: ...


class Context(Shared, Protocol):
    """One process's view of the run."""

    @property
    def task(self) -> Task: ...

    @property
    def rank(self) -> int:
        """Its number among the processes of its role, from 0."""

    @property
    def reward_scaling(self) -> Doubles:
        """What `kernels.scaling.scaled_reward` takes. It changes in place, and without `normalize_rewards` never."""

    @property
    def observation_scaling(self) -> Floats:
        """A row of means and a row of gains, which change in place. It is empty without `normalize_observations`."""

    def seed(self, purpose: str) -> int:
        """A seed that no other process or purpose gets."""

    def parameters(self, block: str) -> Parameters: ...

    def exclusive(self, *refresh: Parameters) -> AbstractContextManager[None]:
        """To enter around each read, compute and write. It does nothing unless `sync` is `locked`.

        Then it holds the lock, and first pulls `refresh`: the blocks that the update does not pull for itself.
        """

    def target(self, block: str) -> Target: ...

    def record(self, gauge: str, value: float) -> None: ...

    def goal_history(self, row: int) -> GoalHistory:
        """Return that of one of a worker's environments. They have one only if the settings relabel goals."""

    def count_update(self, count: int = 1) -> None:
        """Add to the run's `updates` so many that went through no `Parameters`."""

    def steps(self) -> int:
        """The run's total, which unlike `Progress` never starts over."""

    def budget_used(self) -> float:
        """Return the share of a budget of seconds or episodes that is spent, or 0 once schedules have started over."""

    def pause_requested(self) -> bool:
        """Return True if the run is waiting for this process's turn to end."""

    def should_stop(self) -> bool:
        """Send a heartbeat and return True if the run is stopping. Call this between consecutive updates."""

    def on_finish(self, callback: Callable[[], None]) -> None:
        """Have a worker call this after its last step."""


class Frozen(dict[str, Network]):
    """The blueprint's `policy`, frozen: its networks by name, and its `arrays`."""

    def __init__(self, networks: Mapping[str, Network], arrays: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(networks)
        self.arrays = arrays


# What it provides.


class BatchAgent(Protocol):
    """One worker's share of the algorithm. Each call has a row for each of the worker's environments."""

    def advance(self, progress: Progress) -> None:
        """Follow the run's schedules. This is called before the first step, and then every few batches."""

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        """Write an action for each observation into `out`, which is laid out as `Transitions.action` is."""

    def observe(self, step: Transitions) -> None:
        """Take in what followed `act`, and learn if it is time to. The arrays are reused, so copy what you keep."""

    def end_episode(self, number: int) -> None:
        """Take note of an episode's number in the run, from 1, which no other worker gets."""


class Updating(BatchAgent, Protocol):
    """An agent that leaves its updates to the worker, which can then stop or take turns between any two of them."""

    def updates_due(self) -> int:
        """Return how many times to call `learn` now. The worker asks once after each `observe`."""

    def learn(self) -> object:
        """Make one update."""


class Agent(Protocol):
    """An agent that takes one transition at a time, in new arrays. It is simpler than a `BatchAgent`, and slower.

    Discrete actions count from 0: a number, or an array of the parts'.
    Each `act` is followed by its `observe`. With several environments, the steps go round them in a fixed order.
    """

    def advance(self, progress: Progress) -> None:
        """Follow the run's schedules. Called before the first step, and then every few dozen."""

    def act(self, observation: Floats) -> Any: ...

    def observe(
        self,
        observation: Floats,
        action: Any,
        reward: float,
        next_observation: Floats,
        terminated: bool,
        truncated: bool,
    ) -> None:
        """Take in a step, and learn if it is time to."""

    def end_episode(self, number: int) -> None:
        """Called with the episode's number in the run, from 1, which no other worker gets."""


class PlanningContext(Protocol):
    """What a `WorldModel` or a `SearchControl` is made with. Each planner has its own, and makes its own of both.

    Observations are flat float32 rows, with discrete parts one-hot. The caller may keep the arrays that it returns.
    """

    @property
    def task(self) -> Task: ...

    @property
    def actions(self) -> int:
        """How many there are. They count from 0."""

    @property
    def rng(self) -> np.random.Generator:
        """It is seeded from the run's seed."""

    def values(self, observation: Floats) -> Floats:
        """Return the current Q-values, as [rows, actions]. A forbidden action's is below all others."""

    def predict(self, observation: Floats, action: NDArray[np.int64]) -> Transitions:
        """Return what the planner's model expects. A row is `valid` if its uncertainty is within the limit."""

    def sample(self, count: int) -> Transitions:
        """Draw real transitions uniformly from the planner's memory. It has some from the first `fit` or `add` on."""

    def steps(self) -> int:
        """Return the run's real steps so far."""

    def record(self, gauge: str, value: float) -> None:
        """Add a value to one of `planning.gauges`."""


class WorldModel(Protocol):
    """What `planning.model` names. Its class is called with a `PlanningContext` and `planning.model_kwargs`."""

    def fit(self, real: Transitions) -> None:
        """Learn from the items that have just left the queue."""

    def predict(self, out: Transitions, uncertainty: Floats) -> None:
        """Fill `reward`, `next_observation` and `terminated` for `out.observation` and `out.action`, in place.

        Here `terminated` is a chance from 0 to 1. `uncertainty` begins as zeros, and may be left so.
        """


class SearchControl(Protocol):
    """What `planning.order` names. Its class is called with a `PlanningContext` and `planning.order_kwargs`."""

    def add(self, real: Transitions, td_errors: Floats) -> None:
        """Take note of the items that have just left the queue."""

    def select(self, out: Transitions) -> int:
        """Write the observations to plan from into the first rows of `out.observation`, and return how many.

        `out.action` begins as −1, which stands for a random action.
        """


class Actor(Protocol):
    """A frozen policy."""

    def best(self, observation: Floats) -> Any: ...

    def sample(self, observation: Floats, rng: random.Random) -> Any: ...


@runtime_checkable
class BatchActor(Actor, Protocol):
    """A frozen policy that can play several episodes side by side."""

    def begin(self, rows: int) -> None:
        """Prepare for so many new episodes."""

    def best_actions(self, observation: Floats, out: NDArray[Any]) -> None:
        """Write the best action for each observation into `out`, which is laid out as `Transitions.action` is."""


class Algorithm(Protocol[SettingsT]):
    @property
    def settings_class(self) -> type[SettingsT]: ...

    def blueprint(self, settings: SettingsT, task: Task) -> Blueprint:
        """Raises InputError if the task does not suit the algorithm."""

    def agent(self, settings: SettingsT, context: Context) -> BatchAgent | Agent: ...

    def actor(self, settings: SettingsT, task: Task, networks: Frozen) -> Actor:
        """The policy that the blueprint's `policy` blocks stand for."""
