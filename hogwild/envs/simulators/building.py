"""Making what steps a run's environment. `choice.py` has settled which simulator that is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gymnasium.envs.registration import EnvSpec

from hogwild.envs.compiled import catalog
from hogwild.envs.making.factory import EnvFactory, Simulator
from hogwild.envs.simulators import atari, pool
from hogwild.envs.simulators.checked_vector import CheckedVector
from hogwild.envs.simulators.gymnasium_vector import GymnasiumVector
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.envs.wrappers.goals import GoalRecorder

_SCORING_ROWS, _COMPILED_ROWS = 10, 16
_KNOWN = "gymnasium.", "ale_py.", "minatar.", "hogwild."
# These take little memory, and any number of them may be open at once.
_CHEAP = tuple(
    f"gymnasium.envs.{name}" for name in ("classic_control.", "toy_text.", "box2d.lunar_lander", "box2d.bipedal_walker")
)


def for_training(make_env: EnvFactory, count: int) -> VectorEnv:
    """So many rows on the run's simulator. With a single row, every step is a transition."""
    simulator, settings = make_env.simulator, make_env.settings
    if settings.relabels_goals:
        make_next = make_env.one_after_another()
        return GymnasiumLoop(lambda: GoalRecorder(make_next(), settings), count, settings)
    if simulator is Simulator.COMPILED:
        return catalog.make(make_env, count)
    if simulator is Simulator.ALE:
        assert isinstance(make_env.source, EnvSpec)
        return atari.GamesVector(make_env.source, settings, count)
    if simulator is Simulator.ENVPOOL and not make_env.envpool_only:
        twin = make_pool(make_env, count)
        with make_env() as own:  # EnvPool declares other bounds, and a policy is scaled by Gymnasium's.
            twin.single_observation_space, twin.single_action_space = own.observation_space, own.action_space
        return GymnasiumVector(CheckedVector(twin, settings.env), settings)
    return _in_a_loop(make_env, count) if simulator is Simulator.LOOP else _in_batches(make_env, count)


def for_scoring(make_env: EnvFactory) -> VectorEnv:
    """The environment whose scores count, which is Gymnasium's own where there is one. It takes a seed for each row."""
    settings = make_env.settings
    if make_env.vector_only:
        return _in_batches(make_env, settings.envs_per_worker)
    # A saved policy's factory has no plan behind it, so its simulator is not settled.
    unsettled = settings.simulator in ("auto", "compiled") and isinstance(make_env.source, EnvSpec)
    may_compile = make_env.simulator is Simulator.COMPILED or unsettled
    if may_compile and not catalog.has_reference(make_env) and catalog.why_not(make_env) is None:
        return catalog.make(make_env, _COMPILED_ROWS)
    if is_cheap(make_env):
        return _in_a_loop(make_env, _SCORING_ROWS)
    # Each instance of a user's environment may hold a port or a licence, so scoring adds only one to the workers'.
    return _in_a_loop(make_env, min(settings.envs_per_worker, _SCORING_ROWS) if is_known(make_env) else 1)


def is_known(make_env: EnvFactory) -> bool:
    """Return whether the environment is from a library whose instances are independent, and follow their seeds."""
    return isinstance(make_env.source, EnvSpec) and str(make_env.source.entry_point).startswith(_KNOWN)


def is_cheap(make_env: EnvFactory) -> bool:
    """Return whether further instances of the environment are known to be small, and safe in any process."""
    spec, settings = make_env.source, make_env.settings
    if not (isinstance(spec, EnvSpec) and str(spec.entry_point).startswith(_CHEAP)):
        return False
    return not (settings.wrappers or spec.additional_wrappers or "render_mode" in spec.kwargs | settings.env_kwargs)


def for_screening(make_env: EnvFactory) -> VectorEnv | None:
    """A far cheaper simulator of the same task, if the run has one. Its scores only pick the snapshots to confirm."""
    if make_env.simulator is Simulator.COMPILED and catalog.why_not(make_env) is None:
        return catalog.make(make_env.shifted(_COMPILED_ROWS), _COMPILED_ROWS)
    return None


def evaluation_rows(make_env: EnvFactory) -> int:
    """Return how many values of `env_index` scoring and screening may use, in an environment that takes one."""
    if make_env.simulator is Simulator.COMPILED:
        return 2 * _COMPILED_ROWS
    return make_env.settings.envs_per_worker if make_env.vector_only else 1


def prepare(make_env: EnvFactory, announce: Callable[[], object] | None) -> None:
    """Compile a compiled simulator once, rather than in every process. `announce` is called if that takes a while."""
    if make_env.simulator is Simulator.COMPILED:
        catalog.prepare(make_env, announce)


def modules(make_env: EnvFactory) -> list[str]:
    """What the run's environments import and is safe to import before a fork, so that the processes share it."""
    if make_env.simulator is Simulator.COMPILED:
        return [*make_env.builtin_modules, *catalog.modules(make_env)]
    own = {Simulator.ENVPOOL: ["envpool"], Simulator.ALE: ["ale_py.vector_env"]}
    return [*make_env.builtin_modules, *own.get(make_env.simulator, [])]


def make_pool(make_env: EnvFactory, count: int) -> pool.Pool:
    """EnvPool's twin of one of Gymnasium's ids."""
    spec, settings = make_env.source, make_env.settings
    assert isinstance(spec, EnvSpec)
    kwargs: dict[str, Any] = settings.env_kwargs | {"max_episode_steps": make_env.step_limit}
    return pool.Pool(spec.id, count, own_limit=False, **kwargs)


def _in_a_loop(make_env: EnvFactory, count: int) -> VectorEnv:
    kind = atari.LoopWithLives if make_env.settings.atari.episodic_life else GymnasiumLoop
    return kind(make_env.one_after_another(), count, make_env.settings)


def _in_batches(make_env: EnvFactory, count: int) -> VectorEnv:
    if count == 1 or make_env.why_single_rows():
        return _in_a_loop(make_env, count)
    return GymnasiumVector(make_env.vector(count), make_env.settings)
