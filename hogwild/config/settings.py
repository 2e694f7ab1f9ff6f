"""The settings that every algorithm has. An algorithm adds its own in a subclass."""

from __future__ import annotations

import json
import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hogwild.config.effects import NETWORK, Needs, when, when_on
from hogwild.config.files import THOUSANDS, MaybeThousands
from hogwild.config.imports import name_of

MAX_WORKERS = 1024
FEW_WORKERS = 4  # Up to so many learn well with a lone worker's settings.
_TARGET = Needs("the run has a target_score", lambda run: run.settings.target_score is not None)
_CLUSTER = Needs("the run is on a cluster, with --ray", lambda run: run.on_cluster)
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


def _storable(value: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(value)
    except (TypeError, ValueError, RecursionError):
        raise ValueError(
            "config.yaml can hold only numbers, text, lists and dicts. "
            "For anything else, pass a function that makes the environment as env"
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


class NetworkSettings(Section):
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths; `[]` is a linear model."""
    activation: Annotated[Literal["relu", "tanh"], _HIDDEN] = "relu"
    """`relu` or `tanh`."""
    layer_norm: bool = False
    """Puts a [layer norm](networks.md#layer-norm) before the activation of each convolution and hidden layer."""
    convolutions: Annotated[Convolutions | None, BeforeValidator(_convolutions)] = None
    """The convolutions are `nature`, `narrow`, `small`, null, or a list that has `[filters, size, stride]` for each.
    Unless they are given, [an image chooses](networks.md#images)."""
    channels: Annotated[Literal["auto", "first", "last"], _IMAGE] = "auto"
    """Whether an image has them `first` or `last`."""
    module: str | None = None
    """[Your own torch module](networks.md#your-own-module), as `module:Class`."""
    module_kwargs: Annotated[Keywords, when_on("network.module")] = Field(default_factory=dict)
    """Passed to that class."""

    @property
    def needs_torch(self) -> str | None:
        """The setting that needs torch whichever layers the compiled back end has, if there is one."""
        return "network.module" if self.module else None

    @model_validator(mode="after")
    def _check_trunk(self) -> Self:
        if self.module and self.convolutions:
            raise ValueError("network.module takes the place of network.convolutions. Set that to null")
        return self


class AtariSettings(Section):
    preprocess: bool = False
    """[The usual preprocessing](networks.md#atari-and-minatar). For Atari's games it is on."""
    noop_max: Annotated[Whole, when_on("atari.preprocess")] = 30
    """The most no-ops at a game's start."""
    frame_skip: Annotated[Count, when_on("atari.preprocess")] = 4
    """Frames for each action."""
    screen_size: Annotated[Count, when_on("atari.preprocess")] = 84
    """The frames' height and width, in pixels."""
    fire_reset: bool = False
    """In a game that has FIRE, each life begins by pressing it. A run turns this on for Atari's games."""
    episodic_life: bool = False
    """The agent learns as if losing a life ended the episode. Logged scores are still those of whole games."""


class OptimizerSettings(Section):
    name: Annotated[Literal["sgd", "rmsprop", "adam"], NETWORK] = "adam"
    """`adam`, `sgd` or `rmsprop`, each as `torch.optim` defines it. Workers share RMSprop's statistics."""
    lr: Positive = 1e-3
    """The learning rate."""
    momentum: Annotated[Annotated[Real, Field(ge=0, lt=1)] | None, NETWORK] = None
    """SGD's momentum (0 if null), or Adam's β₁ (0.9)."""
    warm_up: Annotated[Whole, NETWORK] = 0
    """The rate rises evenly from 0 over so many of each learner's first updates."""
    look_ahead: Annotated[NonNegative, NETWORK, _MOMENTUM] = 0.0
    """Adds so many times the momentum's latest change to each step, which [offsets the delay](scaling.md#many-workers)
    that momentum causes."""
    whiten: Annotated[Whole, Field(le=256), NETWORK] = 0
    """In each dense layer's gradient, so many of the largest directions are [evened out](scaling.md#many-workers)."""
    decay: Annotated[Annotated[Real, Field(gt=0, lt=1)] | None, NETWORK, _MEAN_SQUARE] = None
    """Of the mean square: RMSprop's α (0.99 if null), or Adam's β₂ (0.999)."""
    eps: Annotated[Real, Field(ge=1e-12), NETWORK, _MEAN_SQUARE] = 1e-8
    """Added to the root of the mean square."""
    clip_norm: Annotated[Positive | None, NETWORK] = None
    """The greatest norm of each network's gradient."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """Or `linear` or `cosine`, which fall from `lr`."""
    final_fraction: Annotated[Fraction, when("optimizer.schedule", "linear", "cosine")] = 0.0
    """The share of `lr` that the schedule ends at."""
    schedule_steps: Annotated[Count | None, when("optimizer.schedule", "linear", "cosine")] = None
    """Environment steps, over all workers, until the schedule ends. If null, `steps`."""

    @property
    def has_momentum(self) -> bool:
        return bool(self.momentum) or (self.name == "adam" and self.momentum is None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == "rmsprop" and self.momentum:
            raise ValueError("rmsprop takes no momentum. Set optimizer.momentum to null, or use sgd or adam")
        return self


class SharedRMSprop(OptimizerSettings):
    """The defaults of the algorithms that learn from rollouts."""

    name: Literal["sgd", "rmsprop", "adam"] = "rmsprop"
    eps: Annotated[Real, Field(ge=1e-12)] = 1e-5
    clip_norm: Positive | None = 5.0


class RewardSettings(Section):
    scale: Positive = 1.0
    """The agent learns from clip(`scale` × reward), less the penalty. Logged scores are never changed."""
    clip: Positive | None = None
    """The greatest size of a scaled reward. For Atari it is 1."""
    terminal_penalty: Real = 0.0
    """Subtracted when an episode terminates, but not when it is truncated."""

    def shaped(self, rewards: Any, terminated: Any) -> Any:
        """Return what the agent learns from, given arrays of the environment's rewards and terminations."""
        limit = self.clip or math.inf
        return (self.scale * rewards).clip(-limit, limit) - self.terminal_penalty * terminated


class EvalSettings(Section):
    every_steps: Count | None = 2000
    """Between snapshots; null evaluates only the last one."""
    episodes: Annotated[Integer, Field(ge=2)] = 100
    """The episodes of a full evaluation, which "solved" needs. There are at least 2."""
    time_share: Positive | None = None
    """An evaluation that cannot end in "solved" [stops early](runs.md#evaluation-in-proportion) once it has cost this
    share of training. It is 0.25 unless `eval.episodes` is given."""
    own_env: bool = True
    """If false, evaluation makes no environment, and [borrows a worker's](own-problem.md#real-simulators)."""
    screen_episodes: Annotated[Count, when_on("eval.every_steps")] = 5
    """The most that a screening plays."""
    screen_share: Annotated[Positive | None, when_on("eval.every_steps")] = 0.1
    """The most that [screening](runs.md#solved) may cost, as a share of learning; null screens every snapshot that it
    can."""
    stop_clock: bool = False
    """Evaluates snapshots while [training and its clock stand still](runs.md#stopping-the-clock)."""
    max_episode_steps: Annotated[Count, _ENDLESS] = 10_000
    """Cuts an evaluation episode off, only where the environment has no step limit."""
    env_kwargs: Keywords = Field(default_factory=dict)
    """Override `env_kwargs` wherever a frozen policy plays."""


class CheckpointSettings(Section):
    every_seconds: Positive | None = 60.0
    """Between full checkpoints; null saves only at the start and the end."""
    replay: Annotated[bool, _REPLAY] = False
    """Keeps replay buffers in shared memory and in checkpoints, so that they outlive a restart or a resume."""


class RestartSettings(Section):
    limit: Whole = 3
    """[Restarts](faults.md) of one process in a row, before the run fails; 0 for none."""
    stall_seconds: Annotated[Real, Field(ge=0.5)] | None = 30.0
    """Without a step, before a process is restarted; null waits for ever."""


class LogSettings(Section):
    every_seconds: Annotated[Real, Field(ge=0.05)] = 1.0
    """Between lines of `metrics.jsonl`, and between redraws of the progress."""
    every_steps: Count | None = None
    """The real steps between lines of `metrics.jsonl`, in place of `every_seconds`. A line comes at the first chance
    after each multiple, which in serial mode is when every worker has had its turn."""
    tensorboard: bool = False
    """Writes [TensorBoard's event files](watching.md#tensorboard)."""


class VideoSettings(Section):
    every_steps: Count | None = None
    """Between recordings of the current policy; null for none."""
    format: Annotated[Literal["mp4", "gif"], when_on("video.every_steps")] = "mp4"
    """Or `gif`."""
    max_steps: Annotated[Count, when_on("video.every_steps")] = 1000
    """The longest that a recording is."""


class ExchangeSettings(Section):
    every_seconds: Annotated[Real, Field(ge=0.001, le=10)] = 0.05
    """Between two [exchanges](cluster.md#the-exchange) of one node."""


class Adapted(Section):
    setting: str
    usual: Any
    now: Any


class Settings(Section):
    honours_masks: ClassVar[bool] = True
    plug_ins: ClassVar[tuple[str, ...]] = ()  # The dotted settings that may be a class, or name one as module:Class.
    takes_trunks: ClassVar[bool] = True

    algo: str
    """One of the [algorithms](algorithms.md), or [your own](extending.md#an-algorithm). Unless it is given, [the
    actions choose](own-problem.md#the-algorithm)."""
    env: str
    """A Gymnasium id, or `module:Id`."""
    env_kwargs: Keywords = Field(default_factory=dict)
    """Passed to `gym.make`."""
    simulator: Literal["auto", "gymnasium", "gymnasium-loop", "envpool", "compiled"] = "auto"
    """The [simulator](simulators.md) that steps the environment in training: `gymnasium`, `gymnasium-loop`, `envpool`
    or `compiled`. `auto` takes the fastest that is known to be the same task."""
    max_episode_steps: Count | None = None
    """Truncates episodes, in training and in evaluation, in place of the environment's own limit. Null leaves that."""
    wrappers: Wrappers = ()
    """[Classes that wrap the environment](extending.md#wrappers)."""
    frame_stack: Annotated[Count, Field(le=1000)] = 1
    """The agent sees so many of the latest observations. For Atari it is the preset's, or else 4."""
    atari: AtariSettings = Field(default_factory=AtariSettings)
    step_cost: Annotated[Real, Field(ge=0, le=1)] = 0.0
    """Seconds of CPU time, at most 1, added to each training step."""
    rescale_observations: Annotated[bool, NETWORK, _NOT_STANDARDIZED] = False
    """Maps each bounded part of the observation onto [−1, 1], unless `normalize_observations` is on."""
    action_masks: bool = False
    """Honours [action masks](algorithms.md#action-masks). It turns itself on if there is one after `reset`."""
    workers: Annotated[Count, Field(le=MAX_WORKERS)]
    """By default the cores that the affinity mask and any quota allow, or for a GPU at most 4."""
    nodes: Annotated[Count, Field(le=MAX_WORKERS)] = 1
    """With `--ray`, the [nodes that train together](cluster.md#one-run-on-several-nodes). Each has `workers`."""
    envs_per_worker: Annotated[Count, Field(le=MAX_WORKERS)] = 1
    """The environments that each worker steps together, as one batch."""
    seed: Whole
    """Every other seed derives from it. By default it is random."""
    init_from: str | None = None
    """[A saved policy to start from](export.md#starting-from-a-saved-policy)."""
    serial: bool = False
    """Runs every role in turn in one process."""
    sync: Literal["hogwild", "locked", "synchronous", "independent"] = "hogwild"
    """Or one of the [controls](scaling.md#controls): `locked`, `synchronous`, `independent`."""
    gradient_delay: Whole | None = None
    """Adds so many updates to each gradient's staleness; needs `serial` and `sync: hogwild`. With any number, even 0,
    workers take turns after each batch and update, so snapshots also fall on other steps."""
    simulated_clock: bool = False
    """Serial workers run [as if each had a core](scaling.md#simulating-more-cores), and the run's times are that
    machine's; needs `serial` and `sync: hogwild`."""
    clock_profile: str | None = None
    """An earlier simulated run's folder or `profile.json`, to draw the times from. If null, a short real run measures
    them."""
    update_rule: str = "plain"
    """What [corrects a late gradient](scaling.md#update-rules): `plain` (nothing), `inverse-staleness`, `dc-asgd`,
    `gap-aware`, or your own as `module:Class`."""
    update_rule_kwargs: Keywords = Field(default_factory=dict)
    """Passed to that class."""
    probe_every: Count | None = None
    """One in so many updates is [measured for what lateness did to it](scaling.md#probes); null for none."""
    pin: bool = False
    """Ties each worker and planner to a core of the affinity mask, using every core before any core's second thread;
    Linux only."""
    adapt_to_workers: Annotated[bool, NETWORK] = True
    """With more than 4 workers, [adapts the settings](scaling.md#many-workers) so that they learn as well as one."""
    adapted: tuple[Adapted, ...] = ()
    """The run's own record of the settings that follow `workers`, each with its usual value and its value now."""
    backend: Annotated[Literal["auto", "compiled", "torch"], NETWORK] = "auto"
    """`compiled` or `torch`; `auto` is `compiled` unless [your own module](networks.md) or the device needs torch."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Or [`cuda`](networks.md#on-a-gpu)."""
    steps: Count | None = None
    """The budget of environment steps, over all workers; met exactly."""
    episodes: Count | None = None
    """The budget of episodes, over all workers; met exactly."""
    seconds: Positive | None = None
    """The budget of time, from the first step; the last evaluation comes after it."""
    target_score: Real | None = None
    """The run stops once it is [solved](runs.md#solved). Unless given, it [follows the environment's
    threshold](runs.md#the-default-target); `none` turns it off."""
    stop_at_target: Annotated[bool, _TARGET] = True
    """If false, a solved run goes on to its budget, and keeps the policy that solved it."""
    retry_every: Annotated[Count | None, _TARGET] = None
    """A run that has a target starts its exploration and learning-rate schedules over after every so many steps, until
    it is solved."""
    gamma: Fraction = 0.99
    """The discount."""
    max_staleness: Annotated[Whole | None, NETWORK, when("sync", "hogwild")] = None
    """A gradient that more updates than this overtook is dropped and counted."""
    pull_slack: Annotated[Whole | None, NETWORK, when("sync", "hogwild")] = None
    """A lock-free worker [reads the weights as its last step left them](scaling.md#what-sharing-costs), if at most so
    many updates have come since. If null, 2 to 4 workers that replay allow one for each other worker, unless the
    network has over 524,288 weights."""
    network: Annotated[NetworkSettings, NETWORK] = Field(default_factory=NetworkSettings)
    optimizer: OptimizerSettings = Field(default_factory=OptimizerSettings)
    reward: RewardSettings = Field(default_factory=RewardSettings)
    eval: EvalSettings = Field(default_factory=EvalSettings)
    checkpoint: CheckpointSettings = Field(default_factory=CheckpointSettings)
    exchange: Annotated[ExchangeSettings, _CLUSTER] = Field(default_factory=ExchangeSettings)
    restart: Annotated[RestartSettings, _PROCESSES] = Field(default_factory=RestartSettings)
    log: LogSettings = Field(default_factory=LogSettings)
    render: bool = False
    """[Shows the current policy](watching.md#while-it-trains) in a window."""
    video: VideoSettings = Field(default_factory=VideoSettings)
    edition: Annotated[Count, Field(le=2)] = 2
    """The set of defaults and conventions that the run follows. [Edition 1](own-problem.md#earlier-runs) is that of
    the first release."""

    @property
    def standardizes(self) -> bool:
        """Whether networks see observations standardized. `NormalizingSettings` has the setting for it."""
        return False

    @property
    def standardizes_by_kind(self) -> bool:
        """Whether that treats images and one-hot parts in their own ways, and leaves nothing for bounds to do."""
        return self.standardizes and self.edition > 1

    @property
    def scales_rewards(self) -> bool:
        return False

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
    def crowding(self) -> float:
        """How many times 8 workers race for the weights, and at least 1. Algorithms adapt to it."""
        return max(1.0, self.workers / 8) if self.adapt_to_workers and self.sync == "hogwild" else 1.0

    @property
    def effective_pull_slack(self) -> int:
        """`pull_slack`, as it applies."""
        return self.pull_slack or 0 if self.sync == "hogwild" else 0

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

    def as_plain(self) -> dict[str, Any]:
        """Every setting, in the types that JSON and YAML have."""
        plain: dict[str, Any] = json.loads(json.dumps(self.model_dump()))
        return plain

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.optimizer.schedule != "constant" and not (self.optimizer.schedule_steps or self.steps):
            raise ValueError(
                f"a {self.optimizer.schedule} learning rate needs an end. Set optimizer.schedule_steps or steps"
            )
        return self

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        needs_torch = self.network.needs_torch or ("device=cuda" if self.device == "cuda" else None)
        if needs_torch and self.backend == "compiled":
            raise ValueError(f"backend cannot be compiled: {needs_torch} needs torch. Set it to auto")
        trunk = "network.convolutions" if self.network.convolutions else self.network.needs_torch
        if trunk and not self.takes_trunks:
            raise ValueError(f"{trunk} is not for {self.algo}, which has only perceptrons. Use dqn")
        if self.network.convolutions and self.rescaling:
            raise ValueError(f"{self.rescaling} is not for convolutions, which scale an image. Set it to false")
        return self

    @model_validator(mode="after")
    def _check_borrowing(self) -> Self:
        conflicts = {
            "eval.stop_clock": self.eval.stop_clock,
            "eval.env_kwargs": self.eval.env_kwargs,
            "simulated_clock": self.simulated_clock,
            "render": self.render,
            "video.every_steps": self.video.every_steps,
            f"simulator={self.simulator}": self.simulator in ("envpool", "compiled"),
            "sync=synchronous in a serial run": self.serial and self.at_barrier,
        }
        if not self.eval.own_env and (name := next((name for name, given in conflicts.items() if given), None)):
            raise ValueError(f"{name} needs evaluation to have an environment of its own. Set eval.own_env to true")
        return self

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.gradient_delay is not None and (not self.serial or self.sync != "hogwild"):
            raise ValueError(
                "gradient_delay stands in for real lock-free workers. Set serial to true and sync to hogwild"
            )
        if self.simulated_clock and (not self.serial or self.sync != "hogwild" or self.gradient_delay is not None):
            raise ValueError(
                "simulated_clock stands in for real lock-free workers. "
                "Set serial to true, sync to hogwild and gradient_delay to null"
            )
        if self.clock_profile and not self.simulated_clock:
            raise ValueError("clock_profile has the times for a simulated clock. Set simulated_clock to true")
        if self.sync == "independent" and self.checkpoint.replay:
            raise ValueError("checkpoint.replay needs shared memory, which sync=independent forgoes. Set it to false")
        if self.action_masks and not self.honours_masks:
            raise ValueError(f"action_masks cannot be true: {self.algo} does not use them. Use ppo")
        if self.pin and self.serial:
            raise ValueError("pin gives each process a core, and a serial run starts none. Set it to false")
        return self
