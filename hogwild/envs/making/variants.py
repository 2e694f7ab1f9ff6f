"""Whether settings make another task of an environment, so that a score which was set for it no longer holds."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import wrappers as known
from gymnasium.envs.registration import EnvSpec, load_env_creator

from hogwild.config.imports import find_named
from hogwild.config.settings import Settings
from hogwild.envs.making.factory import Env, EnvFactory
from hogwild.envs.simulators.single_row import SingleRow
from hogwild.envs.wrappers import step_limits
from hogwild.envs.wrappers.lives import WithLives
from hogwild.envs.wrappers.normalizers import wrappers_of

_NOT_OF_THE_TASK = ("render_mode", "env_index", "num_envs", "vectorization_mode", "vector_kwargs")  # Arguments.
_KEEP_THE_SCORE = (
    *(gym.ObservationWrapper, gym.ActionWrapper, gym.vector.VectorObservationWrapper, gym.vector.VectorActionWrapper),
    *(known.OrderEnforcing, known.PassiveEnvChecker, known.FrameStackObservation, known.HumanRendering, WithLives),
    *(known.RecordEpisodeStatistics, known.RecordVideo, known.RenderCollection, known.vector.RecordEpisodeStatistics),
    known.TimeLimit,  # The limit is compared by itself.
    known.NormalizeReward,  # The run turns it off.
)


class Variant(NamedTuple):
    """What decides the scores in an environment. Each part has its setting's name."""

    wrappers: list[Any]
    max_episode_steps: int | None
    env_kwargs: dict[str, Any]

    @classmethod
    def of(cls, spec: EnvSpec, kwargs: Mapping[str, Any], limit: int | None, wrappers: Iterable[Any]) -> Variant:
        """`wrappers` has each one's class and arguments."""
        arguments = {name: value for name, value in {**spec.kwargs, **kwargs}.items() if name not in _NOT_OF_THE_TASK}
        limit = arguments.pop("max_episode_steps", None) or limit or spec.max_episode_steps
        usual = _default_arguments(spec) if arguments else {}
        arguments = {name: repr(value) for name, value in arguments.items() if not _is(value, usual.get(name, cls))}
        return cls([wrapper for wrapper in wrappers if _may_change_the_score(wrapper[0])], limit, arguments)

    @classmethod
    def evaluated(cls, spec: EnvSpec, settings: Settings) -> Variant:
        wrappers = [(find_named(name), kwargs) for entry in settings.wrappers for name, kwargs in entry.items()]
        return cls.of(spec, settings.env_kwargs | settings.eval.env_kwargs, settings.max_episode_steps, wrappers)

    def difference(self, other: Variant) -> str | None:
        """Return the name of a setting that sets them apart, if one does."""
        return next((name for name, own, theirs in zip(self._fields, self, other, strict=True) if own != theirs), None)


def _is(value: Any, usual: Any) -> bool:
    return (
        isinstance(value, str | int | float | None) and isinstance(usual, str | int | float | None) and value == usual
    )


def _default_arguments(spec: EnvSpec) -> dict[str, Any]:
    creator = spec.entry_point or spec.vector_entry_point
    try:
        parameters = inspect.signature(load_env_creator(creator) if isinstance(creator, str) else creator).parameters  # type: ignore[arg-type]
    except Exception:  # It may have no signature. If it cannot be imported, making it will say so.
        return {}
    return {name: parameter.default for name, parameter in parameters.items()}


def _may_change_the_score(kind: Any) -> bool:
    if not isinstance(kind, type):  # Making the environment will refuse it.
        return True
    passes_steps_on = getattr(kind, "step", None) in (gym.Wrapper.step, gym.vector.VectorWrapper.step)
    return not (passes_steps_on or issubclass(kind, _KEEP_THE_SCORE))


def active_wrappers(env: Env) -> Iterator[Any]:
    inner = env.unwrapped
    for wrapper in (*wrappers_of(inner.vector.env if isinstance(inner, SingleRow) else None), *wrappers_of(env)):
        if "step" not in vars(wrapper):  # One that the run has turned off has its inner environment's.
            yield type(wrapper), {}


def registered_threshold(make_env: EnvFactory, env: Env) -> tuple[float | None, str | None]:
    """Return the threshold of the environment that was made. If that is for another task, also name the difference."""
    settings, made = make_env.settings, env.unwrapped.spec
    if isinstance(make_env.source, EnvSpec):
        spec, variant = make_env.source, Variant.evaluated(make_env.source, settings)
    elif made and made.id in gym.registry:
        spec, limit = gym.registry[made.id], settings.max_episode_steps or step_limits.of(env)
        variant = Variant.of(spec, made.kwargs | settings.eval.env_kwargs, limit, active_wrappers(env))
    else:
        return made.reward_threshold if made else None, None
    if make_env.patches.code:
        return _threshold(spec), f"the new {make_env.patches.code[0]}"
    # Another id may be registered for this very variant, as CartPole-v0 is for CartPole-v1 with 200 steps.
    alike = (other for other in gym.registry.values() if spec.entry_point and other.entry_point == spec.entry_point)
    for other in (spec, *alike):
        if Variant.of(other, {}, None, ()) == variant:
            return _threshold(other), None
    return _threshold(spec), variant.difference(Variant.of(spec, {}, None, ()))


def _threshold(spec: EnvSpec) -> float | None:
    """Gymnasium registers 0 for Pusher as a placeholder: every score there is below it."""
    placeholder = spec.reward_threshold == 0 and str(spec.entry_point).startswith("gymnasium.")
    return None if placeholder else spec.reward_threshold
