"""Recording a function's kernel calls once, and playing them from machine code, as a CUDA graph does for a GPU.

While a function is recorded, no kernel runs. Its Python runs that once and never again, so code that may be recorded
keeps to these rules. It then does the same, to the bit, when it is called as ordinary Python.

- Its arrays stay where they are. Only kernels read and write them, and not NumPy.
- A number that changes lives in a `cell`, which a kernel takes in place of a number.
- What a kernel returns goes only to kernels and to the functions of this module. Any other use raises an error.
- A choice that the settings make is an `if`. One that depends on data is `when`, `unless`, `repeat` or `repeat_while`.
- Anything else goes in a function that is marked `in_python`, for which the tape returns to Python each time.
- An error ends the playing at once. No `except`, `finally` or end of a `with` that was recorded sees it.
"""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hogwild.kernels import jit
from hogwild.kernels.cells import assign, count_up
from hogwild.kernels.playback import BRANCH, CALL, END, PYTHON, play
from hogwild.kernels.thunks import IS_FLOAT

# An int64 or a float64 with no dimensions. A kernel takes one where its annotation says int or float.
Cell = Any
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)
_recordable: dict[type, list[tuple[str, Any]]] = {}  # Each class, with the methods that it was declared with.
_HEAD = 2  # The words of an instruction before its operands.


def cell(value: float) -> Cell:
    """Make a cell of the value's type. Python writes it as `cell[()] = value`."""
    return np.array(value, np.float64 if isinstance(value, float | np.floating) else np.int64)


def cell_at(array: NDArray[Any], *index: int) -> Cell:
    """Return one number of an array, as a cell that is a view of it."""
    return cast(Any, array)[*index, ...]


class Pending:
    """What a call returns while it is recorded: the cell that its result will be in."""

    def __init__(self, result: Cell) -> None:
        self.cell = result

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("A recorded call has no result yet. Pass it to a kernel, to `when`, or to code `in_python`.")

    __bool__ = __eq__ = __int__ = __float__ = _refuse


class _Recording(threading.local):
    tape: Tape | None = None


_recording, _one_at_a_time = _Recording(), threading.Lock()


def _call_or_record(kernel: jit.Kernel[..., Any], *arguments: Any) -> Any:
    """Another thread may call a kernel while this one records."""
    return _recording.tape._add_call(kernel, arguments) if _recording.tape else kernel.entry(*arguments)


class Tape:
    """Calling it does what calling `function` would."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._words: list[int] = []
        self._arrays: list[NDArray[Any]] = []  # Holding them keeps each at its address.
        self._python: dict[int, Callable[[], object]] = {}  # By the position of its instruction.
        self._explanations: dict[type[Exception], Callable[[Any], Exception]] = {}
        with _one_at_a_time, jit.diverted(_call_or_record):
            _recording.tape = self
            try:
                function()
            finally:
                _recording.tape = None
        self._add(END)
        self._code = np.array(self._words, np.int64)

    def __call__(self) -> None:
        code, python = self._code, self._python
        position = -_HEAD
        while True:
            try:
                position = play(code, position + _HEAD)
            except tuple(self._explanations) as error:
                explain = next(each for kind, each in self._explanations.items() if isinstance(error, kind))
                raise explain(error) from None
            if position < 0:
                return
            python[position]()

    def _add(self, kind: int, *operands: int) -> int:
        """Append an instruction, and return where it begins."""
        position = len(self._words)
        self._words += kind, position + _HEAD + len(operands), *operands
        return position

    def _address(self, array: NDArray[Any]) -> int:
        self._arrays.append(array)
        return array.ctypes.data

    def _number(self, given: Any) -> int:
        """Return the address of a cell, a pending result or a constant."""
        given = given.cell if isinstance(given, Pending) else given
        if not isinstance(given, np.ndarray):
            given = cell(given)
        if given.ndim or given.dtype not in (np.int64, np.float64):
            raise TypeError(f"A number or a cell was expected, and not {given.dtype} with the shape {given.shape}.")
        return self._address(given) | (IS_FLOAT if given.dtype == np.float64 else 0)

    def _add_call(self, kernel: jit.Kernel[..., Any], arguments: tuple[Any, ...]) -> Any:
        thunk = kernel.thunk
        words = [thunk.address]
        for wanted, given in zip(thunk.arrays, arguments, strict=True):
            if wanted is None:
                words.append(self._number(given))
            elif isinstance(given, np.ndarray) and (given.dtype, given.ndim) == wanted and given.flags.carray:
                words += self._address(given), *given.shape
            else:
                dtype, dimensions = wanted
                raise TypeError(f"{kernel} takes a contiguous, writable {dimensions}-dimensional array of {dtype}.")
        room = np.zeros(len(thunk.results), np.int64)
        self._add(CALL, *words, self._address(room))
        results = tuple(Pending(room[n, ...].view(dtype)) for n, dtype in enumerate(thunk.results))
        return results[0] if len(results) == 1 else results or None

    def _add_branch(self, condition: Any, target: int = 0) -> int:
        """Add a jump to the position `target`, unless the condition is above 0. Returns the jump's own position."""
        return self._add(BRANCH, self._number(condition), target)

    def _land(self, branch: int) -> None:
        """Have an earlier jump go to whatever is added next."""
        self._words[branch + _HEAD + 1] = len(self._words)

    def _add_python(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Pending:
        result = cell(0.0)
        pending = [(n, each.cell) for n, each in enumerate(arguments) if isinstance(each, Pending)]
        values = list(arguments)

        def call() -> None:
            for n, place in pending:
                values[n] = place.item()
            result[()] = function(*values) or 0

        self._python[self._add(PYTHON)] = call
        return Pending(result)


def recordable(kind: Class) -> Class:
    """Declare that an agent's `act`, `observe`, `updates_due` and `learn` keep the rules. No subclass inherits it."""
    _recordable[kind] = inspect.getmembers(kind, inspect.isfunction)
    return kind


def is_recordable(agent: object, made_by: Callable[..., object]) -> bool:
    """Return whether its class is, and no other package's code has made it or replaced any of its methods."""
    methods = _recordable.get(type(agent), [])
    own = all(getattr(getattr(agent, name), "__func__", None) is method for name, method in methods)
    packages = {each.__module__.rpartition(".")[0] for each in (made_by, type(agent))}
    return bool(methods) and own and len(packages) == 1


def is_recording() -> bool:
    """Return whether this thread records. Code that a tape could not repeat asks, so as to raise an error."""
    return _recording.tape is not None


def when(condition: Any, body: Callable[..., object], *arguments: Any) -> None:
    """Call `body` if the condition is above 0."""
    if (tape := _recording.tape) and isinstance(condition, Pending | np.ndarray):
        skip = tape._add_branch(condition)
        body(*arguments)
        tape._land(skip)
    elif float(condition) > 0:
        body(*arguments)


def unless(condition: Any, body: Callable[..., object], *arguments: Any) -> None:
    """Call `body` where `when` would not."""
    if (tape := _recording.tape) and isinstance(condition, Pending | np.ndarray):
        enter, skip = tape._add_branch(condition), tape._add_branch(False)
        tape._land(enter)
        body(*arguments)
        tape._land(skip)
    elif not float(condition) > 0:
        body(*arguments)


def repeat_while(test: Callable[[], Any], body: Callable[[], object]) -> None:
    """Call `body` for as long as what `test` returns is above 0."""
    if tape := _recording.tape:
        start = len(tape._words)
        leave = tape._add_branch(test())
        body()
        tape._add_branch(False, start)
        tape._land(leave)
    else:
        while float(test()) > 0:
            body()


def repeat(count: Any, body: Callable[[Cell], object]) -> None:
    """Call `body` so many times, with a number that counts them from 0."""
    if _recording.tape:
        number, end = cell(0), cell(0)
        assign(number, -1)
        assign(end, count)
        repeat_while(functools.partial(count_up, number, end), functools.partial(body, Pending(number)))
    else:
        for each in range(count):
            body(each)


def explained(kind: type[Exception], explain: Callable[[Any], Exception], body: Callable[[], object]) -> None:
    """Call `body`, and raise what `explain` makes of an error of this kind. No other kernel may raise that kind."""
    if _recording.tape:
        _recording.tape._explanations[kind] = explain
    try:
        body()
    except kind as error:
        raise explain(error) from None


def in_python(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function that a tape calls as Python. It returns a number or None.

    On a tape its result is a float, and 0 for None.
    """

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if tape := _recording.tape:
            return tape._add_python(functools.partial(function, **keywords) if keywords else function, arguments)
        return function(*arguments, **keywords)

    return cast(Callable[Arguments, Result], call)
