"""The settings that every algorithm has. An algorithm adds its own in a subclass."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hogwild.config.declarations import (
    FIXED,
    NETWORK,
    OUTDATES_REPLAY,
    PER_TASK,
    POLICY_MEANING,
    POLICY_SHAPE,
    PRIVATE,
    TASK,
    TIMED,
    Needs,
    Outdates,
    when,
    when_on,
)
from hogwild.config.files import THOUSANDS, MaybeThousands
from hogwild.config.imports import name_of
from hogwild.config.layers import BUDGET_KEYS

MAX_WORKERS = 1024
FEW_WORKERS = 4  # Up to so many learn well with a lone worker's settings.
_TARGET = Needs("the run has a target_score", lambda run: run.settings.target_score is not None)
_CLUSTER = Needs("the run is on a cluster, with --ray", lambda run: run.on_cluster)
_PLAIN_RUN = Needs(
    "the run has a budget, is on one machine with sync=hogwild, and has no init_from, retry_every, gradient_delay, "
    "simulated_clock, update_rule or probe_every",
    lambda run: run.settings.can_switch and not run.on_cluster,
)
_ENDLESS = Needs("episodes have no step limit. To change theirs, set max_episode_steps", lambda run: not run.limited)
_IMAGE = Needs("the observation has an image", lambda run: run.has_image)
_HIDDEN = Needs(
    "a network has a hidden layer",
    lambda run: any(b.shape.hidden or b.shape.streams or b.shape.trunk for b in run.blueprint.blocks.values()),
)
_MEAN_SQUARE = when("optimizer.name", "adam", "rmsprop")
_PROCESSES = Needs("serial is false", lambda run: not run.settings.serial)
_MOMENTUM = Needs("the optimizer has momentum", lambda run: run.settings.optimizer.has_momentum)
_REPLAY = Needs("the algorithm replays", lambda run: any(name.startswith("replay") for name in run.blueprint.arrays))
_NOT_STANDARDIZED = Needs("normalize_observations is false", lambda run: not run.settings.standardizes_by_kind)
_STANDARDIZED = Needs("normalize_observations is true", lambda run: run.settings.standardizes)
_TAIL = 3  # It is part of what a stored policy's weights mean.
_STOCHASTIC = Needs("the algorithm is an actor-critic", lambda run: hasattr(run.settings, "entropy_bonus"))
_FALLING_RATE = when("optimizer.schedule", "linear", "cosine")
_REWARD_STATISTICS = Outdates("the statistics of the rewards", ("reward_statistics",))
_TABLE_MODEL = Outdates("the planner's model", ("model_pairs", "model_outcomes"))
_DEEPEST_ARGUMENT = 30  # Levels of nesting, within what a file of settings may have.


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"it must be a number, not {str(value).lower()}")
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+(,\d+)+([eE].*)?", value.strip()):
        raise ValueError("a comma is ambiguous. Write a half as 0.5, and a thousand as 1000 or 1_000")
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d+", value.strip()):
        return float(value)
    return value


def _integer(value: Any) -> Any:
    if isinstance(value, MaybeThousands) or (isinstance(value, str) and THOUSANDS.fullmatch(value.strip())):
        raise ValueError("a point before three digits is ambiguous. Write a thousand as 1000 or 1_000")
    return _number(value)


def _depth(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, parts), default=0)


def _storable(value: dict[str, Any]) -> dict[str, Any]:
    try:
        if _depth(json.loads(json.dumps(value))) > _DEEPEST_ARGUMENT:
            raise RecursionError
    except (TypeError, ValueError, RecursionError):
        raise ValueError(
            "config.yaml can hold only numbers, text, lists and dicts. An environment or a wrapper also takes arrays "
            "and DataFrames. For anything else, pass a function that makes the environment as env"
        ) from None
    return value


def _wrappers(given: Any) -> Any:
    """Each as {name: arguments}. A class stands for its name, and one wrapper for a list of one."""
    entries = [given] if isinstance(given, str | type) else [] if given is None else given
    if not isinstance(entries, list | tuple) or any(isinstance(each, dict) and len(each) != 1 for each in entries):
        raise ValueError("it should be a list such as [my_module:Plain, {my_module:Other: {size: 2}}]")
    pairs = (next(iter(each.items())) if isinstance(each, dict) else (each, None) for each in entries)
    return [{name_of(name) if isinstance(name, type) else str(name): kwargs or {}} for name, kwargs in pairs]


Keywords = Annotated[dict[str, Any], AfterValidator(_storable)]
Wrappers = Annotated[tuple[dict[str, Keywords], ...], BeforeValidator(_wrappers)]
Integer = Annotated[int, BeforeValidator(_integer), Field(lt=2**63)]
Count = Annotated[Integer, Field(ge=1)]
Whole = Annotated[Integer, Field(ge=0)]
Real = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
BudgetShare = Annotated[
    Annotated[Real, Field(gt=0, le=1)] | None,
    Needs("the budget is of seconds or episodes", lambda run: run.settings.seconds or run.settings.episodes),
]
NamedConvolutions = Literal["nature", "narrow", "small"]
Convolutions = NamedConvolutions | tuple[tuple[Count, Count, Count], ...]


def _convolutions(given: Any) -> Any:
    """Check the form here, since a union's own errors would describe each of its alternatives."""
    word = given.strip().lower() if isinstance(given, str) else given
    if word in (None, "none", "null", [], ()):
        return None
    if word in get_args(NamedConvolutions):
        return word
    layers = given if isinstance(given, list | tuple) else [given]
    triples = all(isinstance(layer, list | tuple) and len(layer) == 3 for layer in layers)
    if not (triples and all(type(number) is int and 0 < number < 2**31 for layer in layers for number in layer)):
        raise ValueError(
            "it should be nature, narrow, small, null, or each layer's filters, size and stride as positive whole "
            "numbers, such as [[16, 4, 2], [32, 3, 1]]"
        )
    return given


class Schedule(NamedTuple):
    """A stretch of a run that has to fit into its budget. The names are those of settings in the same section."""

    length: str  # The setting that a small budget of steps shortens.
    share_setting: str | None  # The one that is set to `share` under a budget of seconds or episodes.
    share: float  # The most of a budget that it may take.
    least: int = 1  # Steps.
    in_steps: bool = True  # Whether its length counts steps.


def schedule_progress(taken: int, length: int | None, budget_used: float, budget_share: float | None) -> float:
    """Return how far along a schedule is. It ends after its `length` or its share of the budget, whichever is first."""
    return min(1.0, max(taken / length if length else 0.0, budget_used / budget_share if budget_share else 0.0))


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_words(cls, values: Any) -> Any:
        """A choice may be in any case, with _ for -, and `none` may be quoted."""
        if not isinstance(values, dict):
            return values
        values = dict(values)
        for name, field in cls.model_fields.items():
            if isinstance(values.get(name), str):
                word, options = values[name].strip().lower().replace("_", "-"), get_args(field.annotation)
                kinds = (field.annotation, *options)
                if any(get_origin(kind) is Literal and word in get_args(kind) for kind in kinds):
                    values[name] = word
                elif word in ("none", "null") and type(None) in options:
                    values[name] = None
        return values

    def mistakes(self) -> Iterator[str]:
        """Yield a message for each case of settings that are right by themselves, but do not go together."""
        yield from ()

    def schedules(self) -> Iterator[Schedule]:
        yield from ()


class NetworkSettings(Section):
    hidden: tuple[Count, ...] = (64, 64)
    """The hidden layers have these widths. `[]` is a linear model."""
    activation: Annotated[Literal["relu", "tanh"], _HIDDEN] = "relu"
    """The activation is `relu` or `tanh`."""
    layer_norm: bool = False
    """Each convolution and hidden layer has a [layer norm](networks.md#layer-norm)."""
    convolutions: Annotated[Convolutions | None, BeforeValidator(_convolutions)] = None
    """The convolutions are `nature`, `narrow`, `small`, null, or a list of `[filters, size, stride]`. By default [the
    image chooses](networks.md#images)."""
    channels: Annotated[Literal["auto", "first", "last"], _IMAGE, POLICY_MEANING] = "auto"
    """An image has its channels `first` or `last`."""
    module: str | None = None
    """[Your own torch module](networks.md#your-own-module), named as `module:Class`, extracts the features."""
    module_kwargs: Annotated[Keywords, when_on("network.module")] = Field(default_factory=dict)
    """These arguments are passed to your module."""

    @property
    def needs_torch(self) -> str | None:
        """The setting that needs torch whichever layers the compiled back end has, if there is one."""
        return "network.module" if self.module else None

    def mistakes(self) -> Iterator[str]:
        if self.module and self.convolutions:
            yield "network.module takes the place of network.convolutions. Set that to null"


class AtariSettings(Section):
    preprocess: bool = False
    """Frames get [the usual preprocessing](networks.md#atari-and-minatar). It is on for Atari's games."""
    noop_max: Annotated[Whole, when_on("atari.preprocess")] = 30
    """A game begins with up to this many no-ops."""
    frame_skip: Annotated[Count, when_on("atari.preprocess")] = 4
    """Each action is held for this many frames."""
    screen_size: Annotated[Count, when_on("atari.preprocess")] = 84
    """Frames are resized to this height and width."""
    fire_reset: bool = False
    """Each life begins by pressing FIRE. It is on for Atari's games."""
    episodic_life: bool = False
    """The agent learns as if losing a life ended the episode. Logged scores are of whole games."""


class OptimizerSettings(Section):
    name: Annotated[Literal["sgd", "rmsprop", "adam"], NETWORK, FIXED, TIMED] = "adam"
    """The optimizer is `adam`, `sgd` or `rmsprop`, as `torch.optim` defines it."""
    lr: Positive = 1e-3
    """The learning rate begins at this value."""
    momentum: Annotated[Annotated[Real, Field(ge=0, lt=1)] | None, NETWORK] = None
    """This is SGD's momentum (0 if null), or Adam's β₁ (0.9)."""
    warm_up: Annotated[Whole, NETWORK] = 0
    """The rate rises from 0 over this many of each learner's first updates."""
    look_ahead: Annotated[NonNegative, NETWORK, _MOMENTUM] = 0.0
    """Each step adds this many times the momentum's latest change, which [offsets its
    delay](scaling.md#many-workers)."""
    whiten: Annotated[Whole, Field(le=256), NETWORK, TIMED] = 0
    """This many of the largest directions of each dense layer's gradient are [evened out](scaling.md#many-workers)."""
    decay: Annotated[Annotated[Real, Field(gt=0, lt=1)] | None, NETWORK, _MEAN_SQUARE] = None
    """This is RMSprop's α (0.99 if null), or Adam's β₂ (0.999)."""
    eps: Annotated[Real, Field(ge=1e-12), NETWORK, _MEAN_SQUARE] = 1e-8
    """This is added to the root of the gradient's mean square."""
    clip_norm: Annotated[Positive | None, NETWORK] = None
    """Each network's gradient is clipped at this norm."""
    input_l1: Annotated[NonNegative, NETWORK] = 0.0
    """Each step moves the first dense layer's small weights toward 0 by this share of the learning rate, so that the
    network [ignores inputs that tell it nothing](algorithms.md#noise)."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """The learning rate is `constant`, or falls on a `linear` or a `cosine` curve."""
    final_fraction: Annotated[Fraction, _FALLING_RATE] = 0.0
    """The learning rate ends at this share of `lr`."""
    schedule_steps: Annotated[Count | None, _FALLING_RATE] = None
    """The learning rate falls for this many steps. By default it falls until the budget ends."""
    budget_share: Annotated[BudgetShare, _FALLING_RATE] = None
    """The learning rate also ends its fall by this share of a budget of seconds or episodes. It is 1 unless
    `schedule_steps` is given."""

    @property
    def has_momentum(self) -> bool:
        return bool(self.momentum) or (self.name == "adam" and self.momentum is None)

    def mistakes(self) -> Iterator[str]:
        if self.name == "rmsprop" and self.momentum:
            yield "rmsprop takes no momentum. Set optimizer.momentum to null, or use sgd or adam"

    def schedules(self) -> Iterator[Schedule]:
        if self.schedule != "constant":
            yield Schedule("schedule_steps", "budget_share", 1.0)


class SharedRMSprop(OptimizerSettings):
    """The defaults of the algorithms that learn from rollouts."""

    name: Literal["sgd", "rmsprop", "adam"] = "rmsprop"
    eps: Annotated[Real, Field(ge=1e-12)] = 1e-5
    clip_norm: Positive | None = 5.0


class RewardSettings(Section):
    scale: Positive = 1.0
    """The agent learns from rewards times this. Logged scores never change."""
    clip: Positive | None = None
    """A scaled reward is clipped at this size. For Atari it is 1."""
    terminal_penalty: Real = 0.0
    """This is subtracted from the scaled and clipped reward when an episode terminates."""

    def shaped(self, rewards: Any, terminated: Any) -> Any:
        """Return what the agent learns from, given arrays of the environment's rewards and terminations."""
        limit = self.clip or math.inf
        return (self.scale * rewards).clip(-limit, limit) - self.terminal_penalty * terminated


class EvalSettings(Section):
    every_steps: Count | None = 2000
    """A snapshot is taken this often. Null evaluates only the last policy."""
    episodes: Annotated[Integer, Field(ge=2)] = 100
    """The saved policy is scored on this many episodes, and a [confirmation](evaluation.md#solved) plays at least as
    many."""
    time_share: Positive | None = None
    """An evaluation that cannot solve the task [stops](evaluation.md#evaluation-in-proportion) at this share of the
    training time. It is null if `eval.episodes` is given."""
    own_env: bool = True
    """Evaluation makes its own environment. If false, it [borrows a worker's](own-problem.md#real-simulators)."""
    screen_episodes: Annotated[Count, when_on("eval.every_steps")] = 5
    """A screening plays up to this many episodes."""
    screen_share: Annotated[Positive | None, when_on("eval.every_steps")] = 0.1
    """[Screening](evaluation.md#solved) may cost this share of what learning costs. Null sets no limit."""
    stop_clock: bool = False
    """[Training and its clock stand still](evaluation.md#stopping-the-clock) during evaluation."""
    max_episode_steps: Annotated[Count, _ENDLESS] = 10_000
    """If the environment has no step limit, evaluation [cuts an episode off](evaluation.md#episodes-that-do-not-end)
    here, or at twice the longest training episode if that is more."""
    env_kwargs: Annotated[Keywords, TASK, PRIVATE] = Field(default_factory=dict)
    """These arguments override `env_kwargs` in evaluation."""


class CheckpointSettings(Section):
    every_seconds: Positive | None = 60.0
    """A checkpoint is saved this often. Null saves only at the start and the end."""
    replay: Annotated[bool, _REPLAY] = True
    """The replay is [saved beside the checkpoints](faults.md#the-replay), and a resumed run goes on with it."""


class RestartSettings(Section):
    limit: Whole = 3
    """The run fails when a process needs more than this many [restarts](faults.md) in a row."""
    stall_seconds: Annotated[Real, Field(ge=0.5)] | None = 30.0
    """A process is restarted after this long without progress. Null waits for ever."""


class LogSettings(Section):
    every_seconds: Annotated[Real, Field(ge=0.05)] = 1.0
    """The metrics are logged and the progress is shown this often."""
    every_steps: Count | None = None
    """The metrics are logged at the first chance after each multiple of this many steps, and not by the clock."""
    tensorboard: bool = False
    """The run writes [TensorBoard's event files](watching.md#tensorboard)."""


class VideoSettings(Section):
    every_steps: Count | None = None
    """The current policy is recorded this often."""
    format: Annotated[Literal["mp4", "gif"], when_on("video.every_steps")] = "mp4"
    """A recording is an `mp4` or a `gif`."""
    max_steps: Annotated[Count, when_on("video.every_steps")] = 1000
    """A recording has at most this many steps."""


class ExchangeSettings(Section):
    every_seconds: Annotated[Real, Field(ge=0.001, le=10)] = 0.05
    """A node [exchanges](cluster.md#the-exchange) with the hub this often."""


class Settings(Section):
    honours_masks: ClassVar[bool] = True
    plug_ins: ClassVar[tuple[str, ...]] = ()  # The dotted settings that may be a class, or name one as module:Class.
    takes_trunks: ClassVar[bool] = True

    algo: Annotated[str, FIXED, TIMED]
    """The run uses one of the [algorithms](algorithms.md), or [your own](extending.md#an-algorithm). By default [the
    actions choose](own-problem.md#the-algorithm)."""
    env: Annotated[str, TASK, TIMED]
    """The environment is a Gymnasium id, or `module:Id`."""
    env_kwargs: Annotated[Keywords, TASK, TIMED, PRIVATE] = Field(default_factory=dict)
    """These arguments are passed to `gym.make`. From Python they may hold [tables](own-problem.md#tables-of-data)."""
    simulator: Annotated[Literal["auto", "gymnasium", "gymnasium-loop", "envpool", "compiled"], TIMED] = "auto"
    """Training steps the environment with this [simulator](simulators.md): `auto`, `compiled`, `envpool`, `gymnasium`
    or `gymnasium-loop`."""
    max_episode_steps: Annotated[Count | None, TASK] = None
    """Episodes are truncated at this length, in place of the environment's own limit."""
    wrappers: Annotated[Wrappers, TASK, TIMED, PRIVATE] = ()
    """These classes [wrap the environment](extending.md#wrappers)."""
    frame_stack: Annotated[Count, Field(le=1000), POLICY_SHAPE, TIMED] = 1
    """The agent sees this many of the latest observations. For Atari it is the preset's number, or else 4."""
    atari: Annotated[AtariSettings, POLICY_SHAPE, TIMED] = Field(default_factory=AtariSettings)
    step_cost: Annotated[Real, Field(ge=0, le=1), TIMED] = 0.0
    """Each training step uses this many more seconds of CPU time, at most 1."""
    rescale_observations: Annotated[bool, NETWORK, _NOT_STANDARDIZED, POLICY_MEANING] = False
    """Bounded observations are mapped onto [−1, 1], unless `normalize_observations` is on."""
    action_masks: Annotated[bool, TASK] = False
    """The agent obeys [action masks](algorithms.md#action-masks). This turns itself on if there are any."""
    workers: Annotated[Count, Field(le=MAX_WORKERS)]
    """This many workers train. The default is the usable cores, and at most 4 with a GPU."""
    nodes: Annotated[Count, Field(le=MAX_WORKERS)] = 1
    """With `--ray`, this many [nodes train together](cluster.md#one-run-on-several-nodes), each with `workers`."""
    envs_per_worker: Annotated[Count, Field(le=MAX_WORKERS), TIMED] = 1
    """Each worker steps this many environments as one batch."""
    seed: Whole
    """Every other seed derives from this one, which is random by default."""
    init_from: Annotated[str | None, FIXED, PRIVATE] = None
    """The run [starts from this saved policy](export.md#starting-from-a-saved-policy)."""
    anchor: Annotated[bool, FIXED, when_on("init_from")] = True
    """The policy is [held near the starting one](export.md#starting-from-a-saved-policy) at first."""
    serial: bool = False
    """All the roles take turns in one process."""
    sync: Literal["hogwild", "locked", "synchronous", "independent"] = "hogwild"
    """Workers update with no lock (`hogwild`), or as a [control](scaling.md#controls) does: `locked`, `synchronous` or
    `independent`."""
    gradient_delay: Whole | None = None
    """In serial mode, each gradient lands this many updates later. With any number, even 0, workers take turns after
    each batch and update."""
    simulated_clock: Annotated[bool, FIXED] = False
    """Serial workers run [as if each had a core](scaling.md#simulating-more-cores)."""
    clock_profile: Annotated[str | None, PRIVATE] = None
    """A simulated clock draws its times from this earlier run's folder or `profile.json`. If null, a short real run
    measures them."""
    update_rule: Annotated[str, TIMED] = "plain"
    """This rule [corrects a late gradient](scaling.md#update-rules): `plain`, `inverse-staleness`, `dc-asgd`,
    `gap-aware` or `module:Class`."""
    update_rule_kwargs: Annotated[Keywords, PRIVATE] = Field(default_factory=dict)
    """These arguments are passed to the update rule."""
    probe_every: Annotated[Count | None, TIMED] = None
    """One in this many updates is [probed](scaling.md#probes)."""
    pin: bool = False
    """On Linux, each worker and planner is tied to a core. Every core is used before any core's second thread."""
    adapt_to_workers: Annotated[bool, NETWORK] = True
    """With more than 4 workers, the run [adapts its settings](scaling.md#many-workers)."""
    backend: Annotated[Literal["auto", "compiled", "torch"], NETWORK, TIMED] = "auto"
    """Networks run on `compiled` kernels or on `torch`. `auto` takes torch only for your own module or a GPU."""
    precision: Annotated[Literal["auto", "float32"], NETWORK, TIMED] = "float32"
    """With `auto`, large networks learn with [bfloat16 products](networks.md#precision) on processors where that
    pays."""
    device: Literal["cpu", "cuda"] = "cpu"
    """The networks train on `cpu` or [`cuda`](networks.md#on-a-gpu)."""
    steps: Count | None = None
    """The run ends after exactly this many steps, over all workers."""
    episodes: Count | None = None
    """The run ends after exactly this many episodes, over all workers."""
    seconds: Positive | None = None
    """Training ends this long after its first step. The last evaluation comes after that."""
    target_score: Annotated[Real | None, PER_TASK] = None
    """The run is [solved](evaluation.md#solved) at this score, which by default [follows the environment's
    threshold](evaluation.md#the-default-target). `none` turns it off."""
    stop_at_target: Annotated[bool, _TARGET] = True
    """A solved run stops. If false, it goes on to its budget, and keeps the policy that solved it."""
    retry_every: Annotated[Count | None, _TARGET] = None
    """An unsolved run starts its exploration and learning-rate schedules over after this many steps."""
    remedies: Annotated[bool, _PLAIN_RUN] = False
    """A run that stalls [tries other settings](runs.md#when-a-run-stalls). It is on if no `algo` is given and no preset
    applies."""
    gamma: Annotated[Fraction, OUTDATES_REPLAY, _REWARD_STATISTICS] = 0.99
    """Rewards are discounted by this factor at each step."""
    max_staleness: Annotated[Whole | None, NETWORK, when("sync", "hogwild")] = None
    """A gradient is dropped if more updates than this have overtaken it."""
    pull_slack: Annotated[Whole | None, NETWORK, when("sync", "hogwild")] = None
    """A worker [reuses the weights that its last step left](scaling.md#what-sharing-costs) if at most this many updates
    have come since. If null, the run chooses."""
    network: Annotated[NetworkSettings, NETWORK, POLICY_SHAPE, TIMED] = Field(default_factory=NetworkSettings)
    optimizer: OptimizerSettings = Field(default_factory=OptimizerSettings)
    reward: Annotated[RewardSettings, OUTDATES_REPLAY, _REWARD_STATISTICS, _TABLE_MODEL] = Field(
        default_factory=RewardSettings
    )
    eval: EvalSettings = Field(default_factory=EvalSettings)
    checkpoint: CheckpointSettings = Field(default_factory=CheckpointSettings)
    exchange: Annotated[ExchangeSettings, _CLUSTER] = Field(default_factory=ExchangeSettings)
    restart: Annotated[RestartSettings, _PROCESSES] = Field(default_factory=RestartSettings)
    log: LogSettings = Field(default_factory=LogSettings)
    render: bool = False
    """A window [shows the current policy](watching.md#while-it-trains)."""
    video: VideoSettings = Field(default_factory=VideoSettings)
    defaults: Annotated[Literal["auto", "plain"], FIXED] = "auto"
    """With `plain`, the run makes [no automatic choices](#plain-defaults) but those that it needs to start."""
    joint_actions: Annotated[bool, _STOCHASTIC, POLICY_MEANING] = False
    """A stochastic policy has one distribution over all combinations of discrete actions, and not one for each part."""
    standardize_each_column: Annotated[bool, _STANDARDIZED, POLICY_MEANING] = False
    """Standardizing treats one-hot parts, pixels and constant numbers as it does any other number."""
    clip_observations: Annotated[bool, _STANDARDIZED, POLICY_MEANING] = False
    """Standardizing clips to ±10 deviations, and its statistics treat outliers and rare values as they do any other."""
    keep_wrappers: Annotated[bool, POLICY_MEANING] = False
    """Gymnasium's normalizing wrappers stay on, and `ClipAction` hides the actions' bounds. The saved policy then lacks
    the wrappers' statistics."""

    @property
    def standardizes(self) -> bool:
        """Whether networks see observations standardized. `NormalizingSettings` has the setting for it."""
        return False

    @property
    def standardizes_by_kind(self) -> bool:
        """Whether that treats images and one-hot parts in their own ways, and leaves nothing for bounds to do."""
        return self.standardizes and not self.standardize_each_column

    @property
    def tail(self) -> int:
        """The slope of the logarithm that standardized observations follow beyond ±10."""
        return 0 if self.clip_observations else _TAIL

    @property
    def scales_rewards(self) -> bool:
        return False

    @property
    def summed_rewards(self) -> int:
        """The most rewards that are scaled as one sum."""
        return 1

    @property
    def allows_ending_bonus(self) -> bool:
        """Whether the scaling may add a bonus at an episode's end, so that values do not fall as it nears."""
        return True

    @property
    def relabels_goals(self) -> bool:
        return False

    @property
    def has_own_statistics(self) -> bool:
        """Whether the run can normalize in full: with offsets, and in place of a normalizing wrapper."""
        return False

    @property
    def column_offsets(self) -> tuple[tuple[int, float], ...]:
        return ()

    @property
    def has_budget(self) -> bool:
        return any(getattr(self, key) for key in BUDGET_KEYS)

    @property
    def can_switch(self) -> bool:
        """Whether it may move to another attempt. A run that measures how workers share their learning may not."""
        measures = self.gradient_delay is not None or self.simulated_clock or self.probe_every
        is_plain = self.sync == "hogwild" and self.update_rule == "plain" and self.nodes == 1 and not measures
        return is_plain and self.has_budget and not (self.init_from or self.retry_every)

    @property
    def crowding(self) -> float:
        """How many times 8 workers race for the weights, and at least 1. Algorithms adapt to it."""
        return max(1.0, self.workers / 8) if self.adapt_to_workers and self.sync == "hogwild" else 1.0

    @property
    def effective_pull_slack(self) -> int:
        """`pull_slack`, as it applies."""
        return self.pull_slack or 0 if self.sync == "hogwild" else 0

    def in_effect(self) -> dict[str, Any]:
        """Return what the learners make of each setting that they scale to their number as they start."""
        return {"pull_slack": self.effective_pull_slack} if self.effective_pull_slack else {}

    def implied(self, given: frozenset[str]) -> dict[str, Any]:
        """Return the values, by dotted key, that other settings call for. The user has `given` these keys."""
        return {} if self.eval.own_env else {"workers": 1, "envs_per_worker": 1}  # There may be room for only one.

    def general_defaults(self, continuous: bool) -> dict[str, Any]:
        """Return the values for a perceptron on a task that has no preset, given whether its actions are continuous."""
        return {}

    def large_task_defaults(self, features: int, has_large_budget: bool) -> dict[str, Any]:
        """Return the values that go before the general defaults where observations and actions are large."""
        return {}

    def image_defaults(self) -> dict[str, Any]:
        """Return the values for built-in convolutions on a task that has no preset."""
        return {}

    def general_schedules(self, continuous: bool) -> dict[str, Any]:
        """Return those general defaults that depend on the budget."""
        return {}

    def falling_rate(self) -> dict[str, Any]:
        """Return the usual schedule for `general_schedules`, unless there is one already or nothing to end it."""
        wanted = self.has_budget and "schedule" not in self.optimizer.model_fields_set
        return {"optimizer.schedule": "linear", "optimizer.final_fraction": 0.05} if wanted else {}

    def for_many_workers(self, fixed: frozenset[str]) -> dict[str, Any]:
        """Return the values, by dotted key, that suit this many workers. The `fixed` ones will not be taken up."""
        has_momentum = self.optimizer.has_momentum
        return {
            # Whitening shrinks a gradient, and only an optimizer that divides by its size makes up for that.
            "optimizer.whiten": self.optimizer.whiten or (0 if self.optimizer.name == "sgd" else 16),
            "optimizer.look_ahead": 2.0 if has_momentum else 0.0,
            "optimizer.warm_up": 0 if has_momentum else 10,  # Looking ahead warms up by itself.
        }

    def envs_shared_out(self, fixed: frozenset[str]) -> int:
        """Return `envs_per_worker` for many workers. With more in all, a run would end before their episodes do."""
        return (
            self.envs_per_worker
            if "envs_per_worker" in fixed
            else max(1, FEW_WORKERS * self.envs_per_worker // self.workers)
        )

    @property
    def is_anchored(self) -> bool:
        return bool(self.init_from) and self.anchor

    @property
    def at_barrier(self) -> bool:
        """Whether the workers wait for each other at every update."""
        return self.sync == "synchronous"

    @property
    def shares_weights(self) -> bool:
        return self.sync != "independent"

    @property
    def rescaling(self) -> str | None:
        """The setting that changes an observation's numbers, so that they are no longer an image's."""
        if self.standardizes and (self.network.module or not self.standardizes_by_kind):
            return "normalize_observations"
        return "rescale_observations" if self.rescale_observations else None

    @property
    def watched(self) -> bool:
        """Whether a process of its own shows or records the policy."""
        return self.render or self.video.every_steps is not None

    def with_offsets(self, offsets: Iterable[Sequence[Any]]) -> Self:
        """Return these settings with `column_offsets`, which belong to the policy and so are not in `as_plain`."""
        pairs = tuple((int(column), float(offset)) for column, offset in offsets)
        return self.model_copy(update={"observation_offsets": pairs}) if pairs or self.column_offsets else self

    def as_plain(self) -> dict[str, Any]:
        """Every setting, in the types that JSON and YAML have."""
        plain: dict[str, Any] = json.loads(json.dumps(self.model_dump()))
        return plain

    def mistakes(self) -> Iterator[str]:
        if self.optimizer.schedule != "constant" and not (self.optimizer.schedule_steps or self.has_budget):
            yield f"a {self.optimizer.schedule} learning rate needs an end. Set optimizer.schedule_steps or a budget"
        yield from self._mistakes_of_the_network()
        yield from self._mistakes_of_borrowing()
        yield from self._mistakes_of_the_mode()

    def _mistakes_of_the_network(self) -> Iterator[str]:
        needs_torch = self.network.needs_torch or ("device=cuda" if self.device == "cuda" else None)
        if needs_torch and self.backend == "compiled":
            yield f"backend cannot be compiled: {needs_torch} needs torch. Set it to auto"
        trunk = "network.convolutions" if self.network.convolutions else self.network.needs_torch
        if trunk and not self.takes_trunks:
            yield f"{trunk} is not for {self.algo}, which has only perceptrons. Use dqn"
        if self.network.convolutions and self.rescaling:
            yield f"{self.rescaling} is not for convolutions, which scale an image. Set it to false"

    def _mistakes_of_borrowing(self) -> Iterator[str]:
        conflicts = {
            "eval.stop_clock": self.eval.stop_clock,
            "eval.env_kwargs": self.eval.env_kwargs,
            "simulated_clock": self.simulated_clock,
            "render": self.render,
            "video.every_steps": self.video.every_steps,
            f"simulator={self.simulator}": self.simulator in ("envpool", "compiled"),
            "sync=synchronous in a serial run": self.serial and self.at_barrier,
        }
        for name in () if self.eval.own_env else filter(conflicts.get, conflicts):
            yield f"{name} needs evaluation to have an environment of its own. Set eval.own_env to true"

    def _mistakes_of_the_mode(self) -> Iterator[str]:
        if self.gradient_delay is not None and (not self.serial or self.sync != "hogwild"):
            yield "gradient_delay stands in for real lock-free workers. Set serial to true and sync to hogwild"
        if self.simulated_clock and (not self.serial or self.sync != "hogwild" or self.gradient_delay is not None):
            yield (
                "simulated_clock stands in for real lock-free workers. "
                "Set serial to true, sync to hogwild and gradient_delay to null"
            )
        if self.clock_profile and not self.simulated_clock:
            yield "clock_profile has the times for a simulated clock. Set simulated_clock to true"
        if self.action_masks and not self.honours_masks:
            yield f"action_masks cannot be true: {self.algo} does not use them. Use ppo"
        if self.pin and self.serial:
            yield "pin gives each process a core, and a serial run starts none. Set it to false"
