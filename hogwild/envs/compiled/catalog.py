"""Which environments can run compiled, and making them. Importing this loads none of them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from hogwild.envs.making.factory import Env, EnvFactory, Simulator

if TYPE_CHECKING:
    from hogwild.envs.compiled.env import CompiledEnv
    from hogwild.envs.compiled.vector import CompiledVectorEnv


class Twin(NamedTuple):
    """A compiled environment that is tested to be the same task as one of Gymnasium's."""

    reference: str  # The entry point that Gymnasium registers, after "gymnasium.envs.".
    entry_point: str  # The twin's, in this package.
    kwargs: tuple[str, ...] = ()  # Those that it honours. It raises ValueError for a value that it cannot.


_CART_POLE = Twin("classic_control.cartpole:CartPoleEnv", "cart_pole:CartPole", ("sutton_barto_reward",))
_LANDER, _LANDER_KWARGS = "box2d.lunar_lander:LunarLander", ("continuous", "gravity", "enable_wind")
TWINS = {
    "Acrobot-v1": Twin("classic_control.acrobot:AcrobotEnv", "acrobot:Acrobot"),
    "CartPole-v0": _CART_POLE,
    "CartPole-v1": _CART_POLE,
    "LunarLander-v3": Twin(_LANDER, "lunar_lander:LunarLander", _LANDER_KWARGS),
    "LunarLanderContinuous-v3": Twin(_LANDER, "lunar_lander:ContinuousLunarLander", _LANDER_KWARGS),
    "MountainCar-v0": Twin(
        "classic_control.mountain_car:MountainCarEnv", "mountain_car:MountainCar", ("goal_velocity",)
    ),
    "MountainCarContinuous-v0": Twin(
        "classic_control.continuous_mountain_car:Continuous_MountainCarEnv",
        "mountain_car:ContinuousMountainCar",
        ("goal_velocity",),
    ),
    "Pendulum-v1": Twin("classic_control.pendulum:PendulumEnv", "pendulum:Pendulum", ("g",)),
}
# The modules of the project's own compiled environments, each with a class that has the module's one program.
_OWN = {"hogwild.envs.tasks.mazes": "DynaMaze", "hogwild.envs.tasks.changing": "ChangingPole"}
_CHECKERS = gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker  # They change no transition.


class _NotCompiledError(Exception):
    """Its message says why an environment cannot run compiled."""


def _twin(make_env: EnvFactory) -> Twin | None:
    spec = make_env.source
    if not isinstance(spec, EnvSpec) or spec.id not in TWINS:
        return None
    twin = TWINS[spec.id]
    return twin if spec.entry_point == f"gymnasium.envs.{twin.reference}" and not spec.additional_wrappers else None


def _twin_class(twin: Twin) -> Any:
    return load_env_creator(f"{__package__}.{twin.entry_point}")


def _make_twin(twin: Twin, make_env: EnvFactory) -> tuple[CompiledEnv, int]:
    spec, settings = make_env.source, make_env.settings
    assert isinstance(spec, EnvSpec)
    kwargs = spec.kwargs | settings.env_kwargs
    kwargs.pop("max_episode_steps", None)
    if kwargs.get("render_mode") is None:
        kwargs.pop("render_mode", None)
    if unknown := sorted(set(kwargs) - set(twin.kwargs)):
        raise _NotCompiledError(f"The compiled {spec.id} does not take {', '.join(unknown)}.")
    try:
        return _twin_class(twin)(**kwargs), make_env.step_limit or 0
    except (TypeError, ValueError) as error:
        raise _NotCompiledError(f"The compiled {spec.id} cannot take {kwargs}: {error}") from None


def _base_class() -> Any:
    """Return `CompiledEnv`, or None if it has not been imported, and so has no subclasses."""
    return getattr(sys.modules.get(f"{__package__}.env"), "CompiledEnv", None)


def _compiled_inside(env: Env) -> CompiledEnv | None:
    inner: Any = env.unwrapped
    return inner if isinstance(inner, _base_class() or ()) else None


def _unwrap(env: Env, name: str) -> tuple[CompiledEnv, int]:
    """Return the compiled environment inside, and its time limit or 0."""
    inner = _compiled_inside(env)
    if inner is None:
        raise _NotCompiledError(f"{name} is not a hogwild.CompiledEnv, and has no compiled twin.")
    for method in ("reset", "step"):
        if getattr(getattr(inner, method), "__func__", None) is not getattr(_base_class(), method):
            raise _NotCompiledError(f"{name} overrides {method}, which is Python that a kernel cannot call.")
    limits = []
    while isinstance(env, gym.Wrapper):
        if type(env) is gym.wrappers.TimeLimit:
            limits.append(env._max_episode_steps)
        elif type(env) not in _CHECKERS:
            raise _NotCompiledError(f"{name} is inside {type(env).__name__}, a wrapper that a kernel cannot call.")
        env = env.env
    return inner, min(limits, default=0)


def _make_row(make_env: EnvFactory) -> tuple[CompiledEnv, int]:
    if twin := _twin(make_env):
        return _make_twin(twin, make_env)
    with contextlib.closing(make_env()) as env:
        return _unwrap(env, make_env.settings.env)


def _may_be_compiled(make_env: EnvFactory) -> bool:
    """Rule out what can be without making the environment, which may be slow."""
    source = make_env.source
    creator: Any = source.entry_point if isinstance(source, EnvSpec) else source
    if creator is None or make_env.settings.atari.preprocess:
        return False
    if isinstance(creator, str):
        if creator.startswith(("gymnasium.", "ale_py.", "minatar.")):
            return False
        creator = load_env_creator(creator)
    if isinstance(creator, type):
        return issubclass(creator, gym.Wrapper) or hasattr(creator, "step_state")
    return True


def why_not(make_env: EnvFactory, made: Env | None = None) -> str | None:
    """Return None if a kernel can run exactly this environment, or else a sentence that says why not.

    It compiles nothing. Only making a function's environment shows what it is, so pass one as `made` if there is one.
    """
    settings = make_env.settings
    twin = _twin(make_env)
    try:
        if not twin and not _may_be_compiled(make_env):
            return f"{settings.env} is not a hogwild.CompiledEnv, and has no compiled twin."
        if twin and (reason := make_env.why_not_stock()):
            return f"The compiled twin is Gymnasium's own task, but {reason}."
        if settings.wrappers:
            return "The setting wrappers names Python classes, which a kernel cannot call."
        if settings.frame_stack != 1:
            return "A compiled environment does not stack frames."
        if settings.action_masks:
            return "A compiled environment gives no action masks."
        if settings.column_offsets:
            return "A compiled environment rounds its observations to float32, and these are too large for that."
        if not settings.eval.own_env:
            return "A compiled environment cannot be lent to evaluation."
        if made is None or twin:
            _make_row(make_env)
        else:
            _unwrap(made, settings.env)
    except _NotCompiledError as reason:
        return str(reason)
    except Exception as error:  # It may be a vector environment. If it is broken, whatever makes it next will say so.
        return f"{settings.env} cannot be made as one environment: {type(error).__name__}: {error}"
    return None


def why_not_placed(make_env: EnvFactory) -> str | None:
    """Return None if the run's simulator can be set to an observation, or else a sentence that says why not."""
    if make_env.simulator is not Simulator.COMPILED:
        return why_not(make_env) or "Set simulator to auto."
    kind, base = type(_make_row(make_env)[0]), _base_class()
    if kind.observe is not base.observe and kind.set_states is base.set_states:
        return f"{kind.__name__} has its own observe, and no set_states to undo it."
    return None


def state_size(make_env: EnvFactory) -> int:
    return len(_make_row(make_env)[0].state)


def has_reference(make_env: EnvFactory) -> bool:
    """Say whether the compiled environment is a twin of Gymnasium's, on which scores must then be confirmed."""
    return _twin(make_env) is not None


def check(env: Env) -> None:
    """If there is a `CompiledEnv` inside, compile it now, whatever simulator will step it, or raise an InputError."""
    if inner := _compiled_inside(env):
        from hogwild.envs.compiled import compiler

        compiler.load(inner.program)


def prepare(make_env: EnvFactory, announce: Callable[[], object] | None = None) -> None:
    """Compile here, once, what `make` needs, or raise an InputError. `announce` is called if that will take a while."""
    from hogwild.envs.compiled import compiler

    program = _make_row(make_env)[0].program
    if announce and not compiler.is_cached(program):
        announce()
    compiler.load(program)


def make(make_env: EnvFactory, count: int) -> CompiledVectorEnv:
    """Make so many rows of an environment that `why_not` has accepted."""
    from hogwild.envs.compiled.vector import CompiledVectorEnv

    envs, limits = zip(*(_make_row(make_env.shifted(row)) for row in range(count)), strict=True)
    return CompiledVectorEnv(envs, limits, make_env.settings)


def modules(make_env: EnvFactory) -> list[str]:
    """List the modules that `make` imports and that are safe to import before a fork. A user's own are not."""
    names = [f"{__package__}.vector"]
    if twin := _twin(make_env):
        names.append(f"{__package__}.{twin.entry_point.partition(':')[0]}")
    elif (
        isinstance(make_env.source, EnvSpec) and (module := str(make_env.source.entry_point).partition(":")[0]) in _OWN
    ):
        names.append(module)
    return names


def preload() -> None:
    """Read the cached code of the built-in environments that have been imported, so that forks of this share it."""
    twins = [twin for twin in TWINS.values() if f"{__package__}.{twin.entry_point.partition(':')[0]}" in sys.modules]
    classes = [_twin_class(twin) for twin in twins]
    classes += [getattr(sys.modules[module], name) for module, name in _OWN.items() if module in sys.modules]
    for kind in classes:
        from hogwild.envs.compiled import compiler

        if compiler.is_cached(program := kind().program):
            compiler.load(program)
