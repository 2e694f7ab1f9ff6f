"""Finding an environment, and making it again in any process."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import enum
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, load_env_creator, parse_env_id

from hogwild.config import data
from hogwild.config.imports import import_for
from hogwild.config.settings import Settings
from hogwild.envs.making import captured, suites
from hogwild.envs.making.patches import PLAIN_MODULES, Patches, portable
from hogwild.envs.simulators import box2d, pool
from hogwild.envs.simulators.checked_vector import CheckedVector, GymVectorEnv
from hogwild.envs.simulators.single_row import SingleRow
from hogwild.envs.wrappers import configured, normalizers, step_limits
from hogwild.envs.wrappers.lives import WithLives
from hogwild.errors import InputError, needs_extra, suggest

Env = gym.Env[Any, Any]
EnvFunction = Callable[..., Env | GymVectorEnv]


class Simulator(enum.Enum):
    """What steps a run's environment."""

    LOOP = enum.auto()
    VECTOR = enum.auto()
    ALE = enum.auto()
    ENVPOOL = enum.auto()
    COMPILED = enum.auto()

    @property
    def family(self) -> str:
        """Its name in summary.json."""
        return self.name.lower() if self in (Simulator.ENVPOOL, Simulator.COMPILED) else "gymnasium"


def function_name(function: EnvFunction) -> str:
    """What stands for an environment function in a run's files."""
    return f"<function {getattr(function, '__name__', type(function).__name__)}>"


def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some extension types have no signature.
        return {}


def _takes(function: Any, name: str) -> bool:
    parameters = _parameters(function)
    return not parameters or name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def find(name: str, simulator: object = None) -> EnvSpec:
    """The registered environment that `name`, or `module:name`, stands for. The simulator `envpool` adds its own."""
    if name.startswith("<function "):
        raise InputError(
            f"This run's environment came from Python, as {name}, which a file cannot hold. "
            "Name a registered one with --env, or from Python pass it again as env."
        )
    module, _, env_id = name.rpartition(":")
    if module:
        import_for(module, name)
    if env_id not in gym.registry:
        suites.register(env_id)
    if env_id in gym.registry:
        return box2d.with_stand_in(portable(gym.registry[env_id]))
    try:
        namespace, family, version = parse_env_id(env_id)
        latest = get_env_id(namespace, family, find_highest_version(namespace, family))
    except gym.error.Error:
        latest, version = "", None
    if latest in gym.registry and version is None:
        return box2d.with_stand_in(portable(gym.registry[latest]))
    if str(simulator).strip().lower() == "envpool":
        return pool.find(env_id)
    if suites.is_game(env_id):
        raise InputError(f"There is no environment named {env_id}. Did you mean ALE/{env_id}?")
    listing = "gymnasium.pprint_registry() lists those that are registered."
    advice = f"Did you mean {latest}?" if latest in gym.registry else suggest(env_id, gym.registry, 0.75, listing)
    if re.fullmatch(r"[A-Za-z]+-v[04]", env_id) and not module and not suites.has("ale-py", ()):
        advice += ' If it is an Atari game, install the extra: pip install "hogwild[atari]".'
    own = "" if module or latest in gym.registry else " For your own, name the module that registers it: module:Id."
    raise InputError(f"There is no environment named {env_id}. {advice}{own}")


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    """Makes the run's environment. It carries the spec, so other processes need not have it registered."""

    source: EnvSpec | EnvFunction
    settings: Settings
    patches: Patches = dataclasses.field(default_factory=Patches)  # What the user's program has changed.
    wrapping: tuple[configured.Wrap, ...] | None = None  # Found once, since a script's own are found only here.
    simulator: Simulator = Simulator.LOOP  # What the workers step, once the plan has chosen it.
    returns_vector: bool = False  # Whether the function is known to return a vector environment.
    fixed_rows: int | None = None  # That environment's size, if the function cannot be told one.
    env_index: int = 0  # For a function or class that takes it. A vector environment's further rows follow on from it.
    unbounded_policy: bool = False  # Whether the run goes on from a policy that knows no bounds to its actions.
    # The settings that do the job of the normalizing wrappers which it has found.
    replaced_by: set[str] = dataclasses.field(default_factory=set, compare=False)

    def __post_init__(self) -> None:
        if self.wrapping is None:
            object.__setattr__(self, "wrapping", configured.find_all(self.settings))

    def __call__(self) -> Env:
        env, stack, atari = self._make(), self.settings.frame_stack, self.settings.atari
        if atari.fire_reset or atari.episodic_life:
            env = WithLives(env, atari.fire_reset)
        for wrap in self.wrapping or ():
            env = wrap(env)
        self._take_over(env)
        if stack == 1:
            return env
        # The stack keeps the very objects that it is given, and an environment may draw each frame into the same one.
        copied: Env = gym.wrappers.TransformObservation(env, copy.deepcopy, env.observation_space)
        return gym.wrappers.FrameStackObservation(copied, stack)

    def shifted(self, by: int) -> EnvFactory:
        """Return the factory of the environment whose `env_index` is so much higher."""
        return dataclasses.replace(self, env_index=self.env_index + by)

    def one_after_another(self) -> Callable[[], Env]:
        """Return a function whose every call makes the environment with the next `env_index`."""
        numbers = itertools.count()

        def make_next() -> Env:
            try:
                return self.shifted(next(numbers))()
            except Exception as error:
                error.add_note(
                    "An earlier instance of this environment was made without fault. If each needs a port of its own, "
                    "give its function or class an env_index argument. If only one can exist, set eval.own_env=false."
                )
                raise

        return make_next

    def _arguments(self, creator: Any, bound: Mapping[str, Any]) -> dict[str, Any]:
        """Return `env_kwargs` and any `bound` tables, and `env_index` if the creator names it and it has no value."""
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        given = {*bound, *(creator.keywords if isinstance(creator, functools.partial) else ())}
        wanted = "env_index" in _parameters(creator) and "env_index" not in given
        held = {name: value for name, value in bound.items() if isinstance(value, data.Data)}
        return data.copies(held | ({"env_index": self.env_index} if wanted else {}) | self.settings.env_kwargs)

    def _take_over(self, env: Env | GymVectorEnv) -> None:
        if not self.settings.keep_wrappers:
            configured.restore_action_bounds(env, in_rows=not self.unbounded_policy)
        self.replaced_by.update(
            normalizers.turn_off(env) if self.settings.has_own_statistics else normalizers.find(env)
        )

    def _make(self) -> Env:
        limit = self.step_limit
        if self.vector_only:
            row = SingleRow(self.vector(1))
            limited = gym.wrappers.TimeLimit if isinstance(self.source, EnvSpec) else step_limits.replaced
            return limited(row, limit) if limit else row
        self._prepare_process()
        if isinstance(self.source, EnvSpec):
            return self._make_registered(self.source)
        if self.settings.atari.preprocess:
            raise ValueError("atari.preprocess needs a game's id. A function has to wrap its own environment")
        # A function that returns a single environment may mean something else by num_envs, so it keeps its default.
        size = _parameters(self.source).get("num_envs")
        env = self._call({"num_envs": 1} if size and size.default is size.empty else {})
        if isinstance(env, gym.vector.VectorEnv):
            env = SingleRow(self._checked_vector(env, None))
        if not isinstance(env, gym.Env):
            raise TypeError(f"it returned {env!r}, which is not a gymnasium.Env or a gymnasium.vector.VectorEnv")
        return step_limits.replaced(env, limit) if limit else env

    def _make_registered(self, spec: EnvSpec) -> Env:
        limit, is_given = self.step_limit, bool(step_limits.given(self.settings))
        # The two wrappers that only check their caller cost time at every step.
        spec = dataclasses.replace(spec, disable_env_checker=True, order_enforce=False)
        kwargs = self._arguments(spec.entry_point, spec.kwargs)
        kwargs.pop(step_limits.KEY, None)
        if self.settings.atari.preprocess:
            game = suites.make_atari(spec, kwargs, self.settings.atari)
            return gym.wrappers.TimeLimit(game, limit) if limit else game
        if is_given and step_limits.KEY in spec.kwargs:  # The environment counts its steps itself.
            spec.kwargs = spec.kwargs | {step_limits.KEY: limit or step_limits.UNLIMITED}
        env = gym.make(spec, max_episode_steps=step_limits.given(self.settings), **kwargs)
        has_another = is_given and len(step_limits.time_limits(env)) > bool(limit)  # From the entry point.
        return step_limits.replaced(env, limit) if has_another else env

    @property
    def step_limit(self) -> int | None:
        """The limit that the settings or the id ask for. A function may add one of its own."""
        spec = self.source
        return step_limits.wanted(spec, self.settings) if isinstance(spec, EnvSpec) else self.settings.max_episode_steps

    @property
    def named_module(self) -> str:
        """The module of `module:Id`, or else an empty string."""
        return self.settings.env.rpartition(":")[0] if isinstance(self.source, EnvSpec) else ""

    def _prepare_process(self) -> None:
        if self.named_module:
            import_for(self.named_module, self.settings.env)
        self.patches.apply()

    def why_not_stock(self) -> str | None:
        """Say why a library's environment may have been changed, so that no other simulator can take its place."""
        if self.patches.code:
            return f"{self.patches.code[0]} has been changed, and only {self.settings.env} itself follows that"
        # A module can change anything, so only a user who names the simulator vouches for it.
        is_own = self.named_module.partition(".")[0] not in ("", "gymnasium", "ale_py")
        if is_own and self.settings.simulator not in ("compiled", "envpool"):
            return f"the module {self.named_module} may have changed the task"
        return None

    def _call(self, size: Mapping[str, int]) -> Any:
        assert not isinstance(self.source, EnvSpec)
        return captured.thawed(self.source)(**{**size, **self._arguments(self.source, {})})

    @property
    def vector_only(self) -> bool:
        """Whether there is no single environment, but only a row of a vector environment."""
        spec = self.source
        return (
            bool(spec.vector_entry_point and not spec.entry_point) if isinstance(spec, EnvSpec) else self.returns_vector
        )

    @property
    def envpool_only(self) -> bool:
        return isinstance(self.source, EnvSpec) and str(self.source.vector_entry_point).startswith(pool.__name__)

    def having_made(self, env: Env) -> EnvFactory:
        """This factory, knowing from an environment that it made whether its function returns vector environments."""
        source, row = self.source, env.unwrapped
        if isinstance(source, EnvSpec) or not isinstance(row, SingleRow):
            return self
        bound = self.settings.env_kwargs | (source.keywords if isinstance(source, functools.partial) else {})
        sized = "num_envs" in _parameters(source) and "num_envs" not in bound
        return dataclasses.replace(self, returns_vector=True, fixed_rows=None if sized else row.vector.count)

    def vector(self, count: int) -> CheckedVector:
        """The Gymnasium vector environment with so many rows, or with `fixed_rows`. It has none of the wrappers."""
        self._prepare_process()
        spec = self.source
        if not isinstance(spec, EnvSpec):
            made = self._call({} if self.fixed_rows else {"num_envs": count})
            return self._checked_vector(made, self.fixed_rows or count)
        if self.settings.atari.preprocess:
            raise ValueError("atari.preprocess is for the screens of ALE's games")
        creator = self._vector_creator()
        kwargs = copy.deepcopy(spec.kwargs) | self._arguments(creator, spec.kwargs)
        if "num_envs" in self.settings.env_kwargs:
            raise InputError("env_kwargs cannot set num_envs. Set envs_per_worker instead.")
        limit = self.step_limit
        kwargs.pop(step_limits.KEY, None)
        if (limit or step_limits.given(self.settings)) and _takes(creator, step_limits.KEY):
            kwargs[step_limits.KEY] = limit or step_limits.UNLIMITED  # As gymnasium.make_vec passes it.
        vector = self._checked_vector(creator(**kwargs | {"num_envs": count}), count)
        vector.env.unwrapped.spec = made = copy.copy(spec)
        made.max_episode_steps = limit
        made.kwargs = {name: value for name, value in spec.kwargs.items() if name != step_limits.KEY}
        return vector

    def _vector_creator(self) -> Any:
        assert isinstance(self.source, EnvSpec)
        entry_point = self.source.vector_entry_point
        with self.blamed():
            return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point

    def _checked_vector(self, env: Any, count: int | None) -> CheckedVector:
        name = self.settings.env
        if not isinstance(env, gym.vector.VectorEnv):
            raise TypeError(f"it returned {env!r}, which is not a gymnasium.vector.VectorEnv")
        with contextlib.ExitStack() as opened:
            opened.callback(env.close)
            if any(kind.__module__.startswith("envpool.") for kind in type(env.unwrapped).__mro__):
                raise InputError(
                    f"{name} returns an EnvPool, which ignores seeds, so every worker would play the same episodes. "
                    "Give its id as env, and set simulator to envpool."
                )
            self._take_over(env)
            vector = CheckedVector(env, name)
            if count not in (None, vector.count):
                raise InputError(f"{name} has num_envs={vector.count}, but it was asked for {count}.")
            opened.pop_all()
        return vector

    def why_single_rows(self) -> str | None:
        """The setting that only single environments can follow, if there is one."""
        settings, spec = self.settings, self.source
        if settings.wrappers or settings.frame_stack > 1:
            return "wrappers" if settings.wrappers else "frame_stack"
        if settings.simulator == "gymnasium-loop":
            return "simulator=gymnasium-loop"
        if not settings.eval.own_env:
            return "eval.own_env=false"
        if not isinstance(spec, EnvSpec):
            return "max_episode_steps" if settings.max_episode_steps else None
        if spec.additional_wrappers:
            return "wrappers"
        # A row that a step limit ends has to be reset alone, and only the environment itself can be relied on for that.
        counts_steps = step_limits.KEY in _parameters(self._vector_creator())
        return step_limits.KEY if self.step_limit and not counts_steps else None

    def vector_takes_env_kwargs(self) -> bool:
        assert isinstance(self.source, EnvSpec)
        return all(_takes(self._vector_creator(), name) for name in self.source.kwargs | self.settings.env_kwargs)

    def for_evaluation(self, /, **more: Any) -> EnvFactory:
        """One of the `more` arguments goes to a wrapper instead, if that lacks a table of this name."""
        kwargs = self.settings.env_kwargs | self.settings.eval.env_kwargs
        more = {name: data.held(value) for name, value in more.items()}
        filled, taken = configured.with_tables(self.settings, more)
        kwargs |= {name: value for name, value in more.items() if name in kwargs or name not in taken}
        settings = self.settings.model_copy(update={"env_kwargs": kwargs, "wrappers": filled})
        return dataclasses.replace(self, settings=settings, wrapping=None if taken else self.wrapping)

    def checked(self) -> Env:
        """Make the environment, and blame the input if that fails."""
        with self.blamed():
            return self()

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a failure to make the environment into a message about the input."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if isinstance(error, gym.error.DependencyNotInstalled) and "mujoco" in str(error).lower():
                raise needs_extra(self.settings.env, "mujoco", ImportError("No module named 'mujoco'")) from None
            if isinstance(error, gym.error.DependencyNotInstalled) and "opencv" in str(error).lower():
                raise needs_extra(self.settings.env, "atari", ImportError("No module named 'cv2'")) from None
            if isinstance(error, gym.error.DependencyNotInstalled) and "box2d" in str(error).lower():
                raise InputError(f"{self.settings.env} needs Box2D. {box2d.HOW_TO_INSTALL}") from None
            raise InputError(f"Cannot make {self.settings.env}: {type(error).__name__}: {error}") from error

    @property
    def builtin_modules(self) -> list[str]:
        """This environment's module, if it is known to be safe to import before a fork."""
        entry_point = self.source.entry_point if isinstance(self.source, EnvSpec) else None
        builtin = isinstance(entry_point, str) and entry_point.startswith(PLAIN_MODULES)
        return [str(entry_point).partition(":")[0]] if builtin else []
