import numba
import numpy as np
import pytest

from hogwild.kernels import elementary


@numba.njit
def both(x, exps, logs):
    for i in range(len(x)):
        exps[i], logs[i] = elementary.exp(x[i]), elementary.log(x[i])


def computed(values):
    x = np.array(values, np.float32)
    out = np.zeros((2, len(x)), np.float32)
    both(x, *out)
    return x.astype(float), *out


def test_exp_is_within_a_few_last_places_of_libms():
    x, exps, _ = computed(np.linspace(-87, 88, 200_001))
    assert (np.abs(exps / np.exp(x) - 1) < 2e-7 + 6e-8 * np.abs(x)).all()


def test_log_is_within_a_few_last_places_of_libms():
    x, _, logs = computed(np.concatenate([np.geomspace(1e-37, 1e38, 100_001), np.linspace(0.5, 2, 100_001)]))
    np.testing.assert_allclose(logs, np.log(x), rtol=4e-7)


def test_edges():
    _, exps, logs = computed([0, 1, -1e30, -np.inf, np.nan, 1e30])
    assert exps[[0, 2, 3]].tolist() == [1, 0, 0] and logs[1] == 0 and np.isnan([exps[4], logs[4]]).all()
    assert exps[5] == pytest.approx(np.exp(88), rel=1e-5)
