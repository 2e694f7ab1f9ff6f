"""Choosing a run's simulator from its `simulator` setting, and trying it out before any process starts."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings

from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode

from hogwild.config.settings import NetworkSettings
from hogwild.envs import spaces
from hogwild.envs.compiled import catalog
from hogwild.envs.making.factory import Env, EnvFactory, Simulator
from hogwild.envs.making.randomness import seeded_globals
from hogwild.envs.simulators import atari, building, pool
from hogwild.envs.simulators.gymnasium_vector import GymnasiumVector
from hogwild.errors import InputError

_FEWEST_NUMPY_ROWS = 8  # With fewer, the loop is faster than Gymnasium's own vector environments.
_Spaces = tuple[Space[object], Space[object]]


def choose(make_env: EnvFactory, probe: Env) -> EnvFactory:
    """The factory with its simulator settled. `probe` is an environment that it made, and may be closed."""
    return dataclasses.replace(make_env, simulator=_choose(make_env, probe))


def _choose(make_env: EnvFactory, probe: Env) -> Simulator:
    run_spaces = probe.observation_space, probe.action_space
    wanted = make_env.settings.simulator
    if make_env.settings.relabels_goals:
        return Simulator.LOOP
    if wanted == "envpool":
        _check_envpool(make_env, run_spaces)
        return Simulator.ENVPOOL
    if wanted in ("auto", "compiled"):
        reason = catalog.why_not(make_env, probe)
        if reason is None:
            return Simulator.COMPILED
        if wanted == "compiled":
            raise _refusal("compiled", reason)
    # EnvPool is never chosen unasked: its tasks are rewritten, and its LunarLander is measurably not Gymnasium's.
    if make_env.vector_only:
        return _for_vector_only(make_env, run_spaces)
    source = make_env.source
    if wanted == "gymnasium-loop" or not make_env.settings.eval.own_env or not isinstance(source, EnvSpec):
        return Simulator.LOOP
    if atari.is_same_task(source, make_env.settings) and not make_env.why_not_stock():
        return Simulator.ALE
    return Simulator.VECTOR if _vector_is_better(make_env, source, run_spaces) else Simulator.LOOP


def _refusal(simulator: str, reason: str) -> InputError:
    return InputError(f"simulator cannot be {simulator}: {reason.rstrip('.')}. Set simulator to auto.")


def _why_not_envpool(make_env: EnvFactory) -> str | None:
    spec, settings = make_env.source, make_env.settings
    if make_env.envpool_only:
        return None
    if not isinstance(spec, EnvSpec):
        return "it needs an id, and this run's environment comes from a function"
    if not str(spec.entry_point).startswith("gymnasium.") or spec.additional_wrappers:
        return f"it has no twin of {spec.id}"
    if settings.wrappers or settings.frame_stack > 1:
        return "wrappers and frame_stack need Gymnasium's own environment"
    return "it gives no action masks" if settings.action_masks else make_env.why_not_stock()


def _check_envpool(make_env: EnvFactory, run_spaces: _Spaces) -> None:
    if reason := _why_not_envpool(make_env):
        raise _refusal("envpool", reason)
    if make_env.envpool_only:
        return  # The plan has made it already.
    pool.load()
    try:
        theirs = building.make_pool(make_env, 1)
    except (TypeError, ValueError) as error:
        raise _refusal("envpool", str(error)) from None
    for ours, other in zip(run_spaces, (theirs.single_observation_space, theirs.single_action_space), strict=True):
        if not (ours.shape == other.shape if isinstance(ours, Box) and isinstance(other, Box) else ours == other):
            raise _refusal("envpool", f"its {make_env.settings.env} has {other} where Gymnasium's has {ours}")


def _for_vector_only(make_env: EnvFactory, run_spaces: _Spaces) -> Simulator:
    settings, reason = make_env.settings, make_env.why_single_rows()
    if reason and (make_env.fixed_rows or 1) > 1:
        raise InputError(
            f"{reason} needs the rows of {settings.env} one at a time, but it always makes {make_env.fixed_rows}. "
            "Give the function a num_envs argument, or wrap the environments inside it."
        )
    if reason or settings.envs_per_worker == 1:
        _try_out(make_env, 1, None)
        return Simulator.LOOP
    if _try_out(make_env, settings.envs_per_worker, run_spaces) and _must_keep_step(make_env):
        raise InputError(
            f"sync cannot be synchronous in a serial run of {settings.env}: its autoreset mode, NEXT_STEP, spends "
            "steps on resets, which puts the workers out of step. Use SAME_STEP or DISABLED, or set serial to false."
        )
    return Simulator.VECTOR


def _vector_is_better(make_env: EnvFactory, spec: EnvSpec, run_spaces: _Spaces) -> bool:
    """For an id that has a plain entry point to fall back on."""
    settings = make_env.settings
    # ALE's vector entry point preprocesses the screen in a way of its own, whatever the id says.
    if not spec.vector_entry_point or str(spec.vector_entry_point).startswith("ale_py."):
        return False
    is_gymnasiums = str(spec.vector_entry_point).startswith("gymnasium.")
    if settings.envs_per_worker < (_FEWEST_NUMPY_ROWS if is_gymnasiums else 2):
        return False
    if is_gymnasiums and (make_env.why_not_stock() or not str(spec.entry_point).startswith("gymnasium.")):
        return False
    try:
        if make_env.why_single_rows() or not make_env.vector_takes_env_kwargs():
            return False
        return not (_try_out(make_env, settings.envs_per_worker, run_spaces) and _must_keep_step(make_env))
    except InputError as error:
        if settings.simulator != "auto":
            raise InputError(f"{error} To use its plain entry point, set simulator to gymnasium-loop.") from error
        warnings.warn(f"{error} Its plain entry point is used instead.", stacklevel=1)
        return False


def _must_keep_step(make_env: EnvFactory) -> bool:
    return make_env.settings.serial and make_env.settings.at_barrier


def _try_out(make_env: EnvFactory, count: int, run_spaces: _Spaces | None) -> bool:
    """Check the spaces, and the shapes of a reset and a step. Returns whether some steps will be no transitions."""
    settings = make_env.settings
    if run_spaces is None:  # Wrappers may change the spaces, and the network and the masks are for the changed ones.
        plain = {"network": NetworkSettings(), "action_masks": False, "observation_offsets": ()}
        settings = settings.model_copy(update=plain)
    with seeded_globals(0):
        with make_env.blamed():
            vector = make_env.vector(count)
        with contextlib.closing(GymnasiumVector(vector, settings)) as env:
            for ours, other in zip(run_spaces or (), (vector.observation_space, vector.action_space), strict=False):
                if spaces.describe(ours) != spaces.describe(other):
                    raise InputError(f"{env.name} has {other} as a vector environment, but {ours} as a single one.")
            try:
                env.reset(range(len(env)))
                env.live[:] = False  # Such rows take an action that is allowed.
                env.step()
            except InputError:
                raise
            except Exception:  # A worker will report it, with the traceback.
                pass
    if settings.action_masks and not (vector.gave_masks or make_env.vector_only):
        raise InputError(f"{vector.name} gives no action masks as a vector environment.")
    return vector.mode is AutoresetMode.NEXT_STEP
