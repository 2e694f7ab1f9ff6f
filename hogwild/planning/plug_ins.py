"""Users' own models and orders: their trial before any process starts, and the guards that they run in."""

from __future__ import annotations

import copy
import numbers
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.envs.spaces import discrete_parts
from hogwild.errors import InputError, TrainingError
from hogwild.interfaces import Floats, PlanningContext, Task, Transitions
from hogwild.kernels.jit import Ints
from hogwild.planning.settings import PlanningSettings, is_plug_in
from hogwild.planning.steps import empty_steps
from hogwild.planning.view import TOO_EARLY, as_rows, gauge_number, to_predict
from hogwild.roles import Trial

MODEL, ORDER = "planning.model", "planning.order"
_MOST_ONE_HOT = 4  # A fitted model may overshoot 1, but a larger value is a state's number.


class _Guard:
    """Whatever goes wrong in the class is raised as `error`, in its name. Nothing wrong reaches a kernel."""

    setting: str
    signatures: Mapping[str, str]

    def __init__(
        self, settings: PlanningSettings, kind: type, context: PlanningContext, error: type[Exception] = TrainingError
    ) -> None:
        key = self.setting.removeprefix("planning.")
        self._name, self._error, self._actions = getattr(settings, key), error, context.actions
        for method, arguments in self.signatures.items():
            if not callable(getattr(kind, method, None)):
                raise self._fault(f"has no method {method}(self, {arguments}).")
        self._file = getattr(getattr(getattr(kind, method), "__code__", None), "co_filename", "")
        self._discrete = discrete_parts(context.task.observation_space) is not None and not context.task.mask_size
        keywords = copy.deepcopy(dict(getattr(settings, f"{key}_kwargs")))
        advice = f" It is called with a PlanningContext and {self.setting}_kwargs."
        self._own = self._call("__init__", lambda: kind(context, **keywords), advice=advice)

    def _fault(self, problem: str) -> Exception:
        return self._error(f"The {self.setting} {self._name} {problem}")

    def _call(self, method: str, function: Callable[..., Any], *arguments: Any, advice: str = "") -> Any:
        try:
            return function(*arguments)
        except self._error:
            raise  # An order called a model, which has been named.
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
            if isinstance(error, AttributeError) and "can't set attribute" in cause:
                advice = " Fill an array in place, as in out.reward[:] = …"
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._file]
            where = f" ({Path(self._file).name}, line {own[-1].lineno})" if own else ""
            raise self._fault(f"failed in {method}: {cause}{where}.{advice}") from error

    def _require_filled(self, method: str, name: str, values: Any) -> None:
        if not np.isfinite(values).all():
            raise self._fault(
                f"left out.{name} unfilled or not finite in {method}. Fill it in place, as in out.{name}[:] = …"
            )
        if self._discrete and name.endswith("observation") and values.size and np.abs(values).max() > _MOST_ONE_HOT:
            raise self._fault(f"put {values.max():g} into out.{name} in {method}. A discrete observation is one-hot.")


class GuardedModel(_Guard):
    setting, signatures = MODEL, {"fit": "real", "predict": "out, uncertainty"}

    def fit(self, real: Transitions) -> None:
        self._call("fit", self._own.fit, real)

    def predict(self, out: Transitions, uncertainty: Floats) -> None:
        outcomes = "reward", "next_observation", "terminated"
        for name in outcomes:
            getattr(out, name).fill(np.nan)
        # It has copies of the inputs, so it may keep or change them.
        given = out._replace(observation=out.observation.copy(), action=out.action.copy())
        self._call("predict", self._own.predict, given, uncertainty)
        for name in outcomes:
            self._require_filled("predict", name, getattr(out, name))
        if out.terminated.min() < 0 or out.terminated.max() > 1:
            raise self._fault("gave an out.terminated outside 0 to 1 in predict. It is a chance.")
        if not uncertainty.min() >= 0:
            raise self._fault("gave an uncertainty that is negative or not a number in predict.")


class GuardedOrder(_Guard):
    setting, signatures = ORDER, {"add": "real, td_errors", "select": "out"}

    def add(self, real: Transitions, td_errors: Floats) -> None:
        self._call("add", self._own.add, real, td_errors)

    def select(self, out: Transitions) -> int:
        out.observation.fill(np.nan)
        count, rows = self._call("select", self._own.select, out), len(out.action)
        if not (isinstance(count, numbers.Integral) and 0 <= int(count) <= rows):
            raise self._fault(f"returned {count!r} from select. It must return how many rows it filled, 0 to {rows}.")
        count = int(count)
        self._require_filled("select", "observation", out.observation[:count])
        if count and not -1 <= out.action[:count].min() <= out.action[:count].max() < self._actions:
            raise self._fault(f"chose an action outside 0 to {self._actions - 1} in select. A random one is -1.")
        return count


class _TrialContext:
    """Its values are random, and without a user's model it predicts that nothing changes."""

    def __init__(self, settings: PlanningSettings, task: Task, actions: int) -> None:
        self.task, self.actions, self.rng = task, actions, np.random.default_rng(0)
        self.real: Transitions | None = None
        self.model: GuardedModel | None = None
        self._gauges = settings.gauges

    def values(self, observation: Floats) -> Floats:
        return self.rng.random((len(as_rows(observation, self.task.observation_size)), self.actions), np.float32)

    def predict(self, observation: Floats, action: Ints) -> Transitions:
        if self.real is None:
            raise ValueError(TOO_EARLY)
        out = to_predict(observation, action, self.task.observation_size, self.actions)
        out.next_observation[:] = out.observation
        if self.model and len(out.action):
            self.model.predict(out, np.zeros(len(out.action), np.float32))
        return out

    def sample(self, count: int) -> Transitions:
        if self.real is None:
            raise ValueError(TOO_EARLY)
        rows = self.rng.integers(len(self.real.action), size=count)
        return Transitions._make([part[rows] for part in self.real])

    def steps(self) -> int:
        return 0 if self.real is None else len(self.real.action)

    def record(self, gauge: str, value: float) -> None:
        gauge_number(self._gauges, gauge, value)


def try_out(settings: PlanningSettings, task: Task, actions: int, rows: int, trial: Trial) -> None:
    """Call every method of the user's classes, on a batch of real steps, and raise InputError if one is wrong."""
    context = _TrialContext(settings, task, actions)
    model = GuardedModel(settings, trial.plug_in(MODEL), context, InputError) if is_plug_in(settings.model) else None
    order = GuardedOrder(settings, trial.plug_in(ORDER), context, InputError) if is_plug_in(settings.order) else None
    context.real, context.model = trial.random_steps(rows), model
    if model:
        model.fit(context.sample(rows))
        for count in (rows, rows + 1, 1):  # A wrong shape may happen to fit one of them.
            context.predict(*context.sample(count)[:2])
    if order:
        order.add(context.sample(rows), np.ones(rows, np.float32))
        out = empty_steps(rows, task.observation_size, np.float32)
        out.action.fill(-1)
        order.select(out)
