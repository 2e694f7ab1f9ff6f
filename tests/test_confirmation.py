"""The arithmetic of "solved", against tables and against draws from distributions whose means are known."""

import collections

import numpy as np
import pytest

from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.scores import Played, Scores, Spread, student


def scores_of(values, cut_off=False):
    return Scores([Played(0, float(value), 1, cut_off, {}) for value in values])


@pytest.mark.parametrize(("episodes", "tabled"), [(2, 12.706), (3, 4.303), (5, 2.776), (10, 2.262), (100, 1.984)])
def test_students_quantile_is_the_tabled_one(episodes, tabled):
    assert student(1.959964, episodes) == pytest.approx(tabled, rel=0.01)


def test_spread_of_a_rare_loss_is_that_of_a_bernoulli_variable_at_any_scale():
    for loss in (1e-200, 1, 1e200):
        spread = Spread.of([-loss] + [0] * 49)
        assert spread.std == pytest.approx(loss / 50**0.5)
        assert spread.skew == pytest.approx(-(1 - 2 * 0.02) / (0.02 * 0.98) ** 0.5)


def test_first_margin_is_about_two_standard_errors():
    scores = scores_of([9, 11] * 50)  # The standard error is 0.1005, and Student's t makes 2.026 of 2.
    assert Confirmation(9.796, 100, rehearsed=100).passes(scores) and not Confirmation(
        9.797, 100, rehearsed=100
    ).passes(scores)


def test_too_few_episodes_or_one_that_was_cut_off_never_pass():
    test = Confirmation(0, 100, training=[5] * 100)
    assert test.passes(scores_of([5] * 100))
    assert not test.passes(scores_of([5] * 99))
    assert not test.passes(Scores(scores_of([5] * 200).episodes + scores_of([5], cut_off=True).episodes))


@pytest.mark.parametrize("where", ["training", "failed"])
def test_rare_losses_that_were_seen_have_to_be_ruled_out(where):
    seen = {where: ([10] * 49 + [-990]) * 2}
    assert not Confirmation(9, 100, **seen).passes(scores_of([10] * 400))
    assert Confirmation(9, 100, **seen).passes(scores_of([10] * 500))
    assert Confirmation(-100, 100, **seen).passes(scores_of([10] * 100))  # They could not matter to this target.


def test_few_scores_without_the_losses_that_training_had_are_marked():
    test = Confirmation(None, 100, training=([10] * 49 + [-990]) * 2)
    assert test.may_have_missed_losses(scores_of([10] * 25))
    assert not test.may_have_missed_losses(scores_of([10] * 24 + [-990]))
    assert not test.may_have_missed_losses(scores_of([10] * 500))


def test_young_run_makes_up_for_the_episodes_that_training_has_not_seen():
    test = Confirmation(9, 100, training=[10] * 20)  # A loss in 1 of 50 is missing from 200 episodes 2% of the time.
    assert not test.passes(scores_of([10] * 179)) and test.passes(scores_of([10] * 180))


def test_one_outlier_asks_for_at_most_twenty_times_the_episodes():
    assert Confirmation(1, 5, training=[1] * 1999 + [0]).passes(scores_of([1] * 100))


def is_ever_confirmed(draw, target, rng, tries=8):
    failures, training, failed = 0, draw(rng, 500), collections.deque(maxlen=2000)
    for _ in range(tries):
        test = Confirmation(target, 100, failures, training, failed)
        episodes, count = scores_of(draw(rng, test.most)).episodes, 10
        while not test.is_decided(scores := Scores(episodes[:count])):
            count = min(test.most, count + max(10, count // 4))
        if test.passes(scores):
            return True
        failures += test.was_a_chance(scores)
        failed.extend(scores.values)
    return False


WITH_A_MEAN_OF_0 = {
    "normal": lambda rng, count: rng.normal(size=count),
    "skewed": lambda rng, count: 1 - rng.exponential(size=count),
    "rare loss": lambda rng, count: (rng.random(count) > 0.02) - 0.98,
}


@pytest.mark.parametrize("name", WITH_A_MEAN_OF_0)
def test_many_tries_seldom_confirm_a_policy_that_is_just_short(name):
    rng = np.random.default_rng(0)
    assert sum(is_ever_confirmed(WITH_A_MEAN_OF_0[name], 1e-9, rng) for _ in range(200)) <= 10


def test_policy_that_is_narrowly_above_the_target_is_confirmed_in_the_end():
    rng = np.random.default_rng(0)
    assert sum(is_ever_confirmed(WITH_A_MEAN_OF_0["normal"], -0.15, rng, tries=20) for _ in range(20)) >= 18
