"""Arithmetic on cells, for code that a tape records. `hogwild.tape` says what a cell is."""

from __future__ import annotations

from hogwild.kernels.jit import Doubles, Ints, kernel


@kernel("int_cell int")
def assign(cell: Ints, value: int) -> None:
    cell[()] = value


@kernel("int_cell int")
def increase(cell: Ints, amount: int) -> None:
    cell[()] += amount


@kernel("int_cell int")
def decrease(cell: Ints, amount: int) -> None:
    cell[()] -= amount


@kernel("int_cell")
def take(cell: Ints) -> int:
    """Return what the cell holds, and leave 0."""
    held, cell[()] = cell[()], 0
    return int(held)


@kernel("int_cell int")
def count_up(cell: Ints, end: int) -> bool:
    """Add 1, and return whether the cell is still below `end`."""
    cell[()] += 1
    return bool(cell[()] < end)


@kernel("int_cell int")
def count_round(cell: Ints, period: int) -> bool:
    """Add 1, and start again from 0 on reaching `period`. Return whether it did."""
    cell[()] = 0 if cell[()] + 1 >= period else cell[()] + 1
    return bool(cell[()] == 0)


@kernel("int int int")
def falls_on(number: int, period: int, phase: int) -> bool:
    """Return whether a number above 0 leaves the remainder `phase`."""
    return number > 0 and number % period == phase


@kernel("float64 float64")
def exceeds(first: float, second: float) -> bool:
    return first > second


@kernel("int_cell int int")
def fall_due(steps_left: Ints, every: int, repeats: int) -> int:
    """Return `repeats` updates for each time that `steps_left` has run out, and wind it on by `every` as often."""
    if steps_left[()] > 0:
        return 0
    due = 1 + -steps_left[()] // every
    steps_left[()] += due * every
    return int(due * repeats)


@kernel("float_cell float64")
def accumulate(total: Doubles, amount: float) -> None:
    total[()] += amount


@kernel("doubles float64")
def add_to_mean(gauge: Doubles, value: float) -> None:
    """A gauge is a sum and a count."""
    gauge[0] += value
    gauge[1] += 1
