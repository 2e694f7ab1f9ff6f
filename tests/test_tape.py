"""The tape itself. `test_taped_agents.py` holds it against Python for whole runs."""

import threading

import numpy as np
import pytest

from hogwild.kernels.atomics import fetch_add
from hogwild.kernels.bounds import to_bounds
from hogwild.kernels.cells import count_round, count_up, increase
from hogwild.kernels.optimizers import blend
from hogwild.tape import Tape, cell, explained, in_python, repeat, repeat_while, unless, when


def played(function):
    return Tape(function)


def called(function):
    return function


both_ways = pytest.mark.parametrize("way", [played, called])


def test_recording_runs_nothing_and_each_playing_runs_it_all():
    total = cell(0)
    tape = Tape(lambda: (increase(total, 2), increase(total, 3)))
    assert total == 0
    tape(), tape()
    assert total == 10


@both_ways
def test_a_cell_is_read_anew_at_each_call(way):
    target, source, share = np.zeros(3, np.float32), np.full(3, 8, np.float32), cell(0.5)
    run = way(lambda: blend(target, source, share))
    run()
    share[()] = 0.25
    run()
    assert target.tolist() == [5, 5, 5]


@both_ways
def test_branches_and_loops_follow_the_data(way):
    """For n passes, it adds 0 + 1 + … + (n − 1), and 100 at every third pass."""
    passes, phase, total = cell(0), cell(0), cell(0)

    def one_pass(number):
        increase(total, number)
        when(count_round(phase, 3), increase, total, 100)

    run = way(lambda: repeat(passes, one_pass))
    for count, expected in (0, 0), (2, 1), (7, 1 + 21 + 300):
        passes[()] = count
        run()
        assert total == expected


@both_ways
def test_unless_takes_the_branch_that_when_does_not(way):
    condition, first, second = cell(np.float32(0.5)), cell(0), cell(0)
    run = way(lambda: (when(condition, increase, first, 1), unless(condition, increase, second, 1)))
    for value in (0.5, 0, -1):
        condition[()] = value
        run()
    assert (first, second) == (1, 2)


@both_ways
def test_a_loop_asks_its_test_before_each_pass(way):
    number, total = cell(0), cell(0)
    way(lambda: repeat_while(lambda: count_up(number, 5), lambda: increase(total, number)))()
    assert total == 1 + 2 + 3 + 4


@both_ways
def test_python_gets_results_in_order_and_gives_its_own_back(way):
    counter, total, seen = np.array([7]), cell(0), []

    @in_python
    def doubled(label, number):
        seen.append((label, number))
        return 2 * number

    run = way(lambda: increase(total, doubled("was", fetch_add(counter, 1))))
    run(), run()
    assert seen == [("was", 7), ("was", 8)] and total == 30


@pytest.mark.parametrize("misuse", [bool, float, lambda n: n + 1, lambda n: n == 0, lambda n: n > 0, range])
def test_python_cannot_use_a_result_that_does_not_exist_yet(misuse):
    counter = np.array([0])
    with pytest.raises(TypeError):
        Tape(lambda: misuse(fetch_add(counter, 1)))
    assert fetch_add(counter, 1) == 0  # Kernels run again.


@pytest.mark.parametrize("wrong", [np.zeros(4), np.zeros(8, np.float32)[::2], np.zeros((1, 4), np.float32), 1.0])
def test_a_wrong_array_is_refused_when_it_is_recorded(wrong):
    with pytest.raises(TypeError, match="blend takes a contiguous, writable 1-dimensional array of float32"):
        Tape(lambda: blend(wrong, np.zeros(4, np.float32), 1.0))


def test_an_error_in_a_kernel_is_raised_and_ends_the_playing():
    action, later = np.zeros((1, 1), np.float32), cell(0)
    tape = Tape(lambda: (to_bounds(action, np.ones((4, 1)), np.zeros((1, 1))), increase(later, 1)))
    tape()
    action[:] = np.nan
    with pytest.raises(FloatingPointError, match="action is not finite"):
        tape()
    assert later == 1


def test_an_explanation_serves_the_subclasses_of_its_error():
    action = np.full((1, 1), np.nan, np.float32)
    tape = Tape(
        lambda: explained(ArithmeticError, KeyError, lambda: to_bounds(action, np.ones((4, 1)), np.ones((1, 1))))
    )
    with pytest.raises(KeyError, match="action is not finite"):
        tape()


def test_another_thread_is_not_recorded():
    theirs = cell(0)

    def let_another_thread_work():
        thread = threading.Thread(target=increase, args=(theirs, 1))
        thread.start()
        thread.join()

    Tape(let_another_thread_work)()
    assert theirs == 1
