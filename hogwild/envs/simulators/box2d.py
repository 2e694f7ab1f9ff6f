"""What a run does where Box2D is not installed. It has no wheel for Python 3.14, or for Linux on Arm."""

from __future__ import annotations

import dataclasses
import importlib.util
import warnings

from gymnasium.envs.registration import EnvSpec

HOW_TO_INSTALL = (
    "To get Box2D, install a C++ compiler and run: "
    "pip install swig setuptools && pip install --no-build-isolation box2d-py"
)
_LANDER = "gymnasium.envs.box2d.lunar_lander:LunarLander"


def with_stand_in(spec: EnvSpec) -> EnvSpec:
    """Without Box2D, the compiled twin of LunarLander is the environment itself, and so also gives the scores."""
    if spec.entry_point != _LANDER or importlib.util.find_spec("Box2D"):
        return spec
    warnings.warn(
        f"Box2D is not installed, so {spec.id} is hogwild's compiled twin of it, also in evaluation, and cannot be "
        f"drawn. {HOW_TO_INSTALL}",
        stacklevel=1,
    )
    return dataclasses.replace(spec, entry_point=f"{__name__}:make_lander")


def make_lander(continuous: bool = False, render_mode: str | None = None, **kwargs: object) -> object:
    from hogwild.envs.compiled import lunar_lander

    kind = lunar_lander.ContinuousLunarLander if continuous else lunar_lander.LunarLander
    try:
        if render_mode:
            raise ValueError("It draws nothing.")
        return kind(**kwargs)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise type(error)(f"The compiled twin cannot stand in for it. {error} {HOW_TO_INSTALL}") from None
