"""Recognizing an environment that was written for Gym before 0.26."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import textwrap
import traceback
from typing import Any

import gymnasium as gym

from hogwild.errors import InputError

_LOOP = "hogwild.envs.simulators.loop"
_SYMPTOMS = re.compile(r"\(expected 5, got 4\)|reset\(\) got an unexpected keyword argument '(seed|options)'")
_FIXES = {
    "step": "must return five values, (observation, reward, terminated, truncated, info), and not four",
    "reset": "must be `reset(self, *, seed=None, options=None)` and return (observation, info)",
}


def refusal(name: str, method: str) -> InputError:
    return InputError(f"{name} has Gym's old interface. Its {method} {_FIXES[method]}.")


def caused(error: Exception) -> bool:
    """Return whether the error came from calling the environment, and not from a mistake inside it."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    from_a_caller = isinstance(frame.f_locals.get("self"), gym.Wrapper) or frame.f_globals.get("__name__") == _LOOP
    return from_a_caller and bool(_SYMPTOMS.search(str(error))) and _calls_the_environment(error)


def _calls_the_environment(error: Exception) -> bool:
    """A wrapper of the user's may unpack other things too. Without its source, the error is left as it is."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    return bool(re.search(r"\b(step|reset)\(", last.line or ""))


def check(name: str, env: Any) -> None:
    """From its source, since running it here could crash the launcher. What this misses, its first step shows."""
    if type(env).__module__.startswith("gymnasium.envs."):  # Reading the source would only slow the start.
        return
    if method := _old_method(env):
        raise refusal(name, method)


def _old_method(env: Any) -> str | None:
    with contextlib.suppress(OSError, SyntaxError, TypeError, ValueError, AttributeError):
        parameters = inspect.signature(env.reset).parameters.values()
        if not any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters):
            return "reset"
        last = ast.parse(textwrap.dedent(inspect.getsource(env.step))).body[0].body[-1]  # type: ignore[attr-defined]
        values = last.value.elts if isinstance(last, ast.Return) and isinstance(last.value, ast.Tuple) else []
        if len(values) == 4 and not any(isinstance(value, ast.Starred) for value in values):
            return "step"
    return None
