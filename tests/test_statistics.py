import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hogwild.studies import curves
from hogwild.studies.curves import History
from hogwild.studies.statistics import Estimate, Sample, estimate, iqm, ratio
from hogwild.studies.tables import as_text

VALUES = st.lists(st.floats(0.1, 1e6), min_size=1, max_size=40)


def trimmed(values, axis=-1):
    return stats.trim_mean(values, 0.25, axis=axis)


def test_interquartile_mean_by_hand():
    assert iqm(np.array([1000.0, 4, 1, 3, 2, 9, 5, -50])) == (2 + 3 + 4 + 5) / 4
    assert iqm(np.array([1.0, 2, 3, 10, 100])) == 5
    assert estimate(Sample.of([1, 2, 6])) == (3, 3, None, None) and estimate(Sample.of([])) is None


@given(VALUES)
def test_interquartile_mean_equals_scipys(values):
    assert iqm(np.array(values)) == pytest.approx(trimmed(values))


def test_interval_equals_scipys():
    values = np.random.default_rng(1).lognormal(size=30)
    theirs = stats.bootstrap([values], trimmed, method="percentile", n_resamples=50_000, rng=2).confidence_interval
    assert estimate(Sample.of(values))[2:] == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize("paired", [True, False])
def test_ratios_interval_equals_scipys(paired):
    drift, noise = np.random.default_rng(1).lognormal(0, [[0.5], [0.1]], (2, 25))
    above, below = 2 * drift * noise, drift

    def statistic(a, b, axis=-1):
        return trimmed(a, axis) / trimmed(b, axis)

    theirs = stats.bootstrap([above, below], statistic, paired=paired, method="percentile", n_resamples=50_000, rng=2)
    ours = ratio(Sample.of(above), Sample.of(below), paired)
    assert ours.least == ours.most == pytest.approx(statistic(above, below))
    assert ours[2:] == pytest.approx(theirs.confidence_interval, rel=0.015)


def test_interval_holds_the_truth_about_as_often_as_it_claims():
    samples = np.random.default_rng(0).normal(size=(400, 30))
    held = [found.low <= 0 <= found.high for found in (estimate(Sample.of(sample), 500) for sample in samples)]
    assert 0.91 <= np.mean(held) <= 0.98


def test_censored_runs_are_not_dropped():
    values = [1, 2, 3, 4, 5, 6, 10, 10]
    assert estimate(Sample.of(values, [False] * 6 + [True] * 2))[:2] == (4.5, 4.5)  # Dropping them would give 3.5.
    assert estimate(Sample.of([1, 2, 3, 4, 5, 10, 10, 10], [False] * 5 + [True] * 3))[:2] == (5.5, math.inf)
    # One that failed at once may belong anywhere in the order.
    assert estimate(Sample.of([0, 2, 4, 6], [True, False, False, False]))[:2] == (3, 5)


@given(VALUES, st.randoms())
def test_bounds_hold_whatever_the_censored_runs_would_have_needed(values, rng):
    censored = [rng.random() < 0.3 for _ in values]
    seen = [value * rng.random() if cut else value for value, cut in zip(values, censored, strict=True)]
    found, truth = estimate(Sample.of(seen, censored), 10), trimmed(values)
    assert found.least <= truth * (1 + 1e-12) and truth <= found.most * (1 + 1e-12)


def test_ratio_with_censoring_is_shown_as_a_bound():
    quick, never = Sample.of([2, 2]), Sample.of([10, 10], [True, True])
    texts = [as_text(ratio(*pair), "ratio") for pair in [(never, quick), (quick, never), (never, never)]]
    assert texts == ["≥ 5.00×", "≤ 0.20×", "unknown"]
    assert as_text(Estimate(1234.5, 1234.5, 999.9, math.inf), "number") == "1,234 [1,000, ∞]"


def test_curve_averages_a_window_and_keeps_its_last_value():
    history, grid = History(np.array([1.5, 2.2, 2.4, 2.6, 4]), np.array([1.0, 2, 3, 7, 9]), 4), np.arange(1.0, 6)
    np.testing.assert_array_equal(curves.resample(history, grid, 2), [np.nan, 1, 4, 8, 8])
    np.testing.assert_array_equal(curves.resample(history, grid[:3], 1), [np.nan, 1, 4])
    np.testing.assert_array_equal(curves.resample(history, grid, None), [0, 1, 13, 22, 22])


def test_run_that_ended_early_stays_in_the_curve():
    early, late = History(np.array([1.0]), np.array([10.0]), 1), History(np.array([1.0, 9]), np.array([0.0, 2]), 10)
    curve = curves.combine([early, late], 1)
    assert (curve.x[0], curve.y[0], curve.x[-1], curve.y[-1]) == (1, 5, 10, 6)
