import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import add_one, batch_of

from hogwild.buffers.uniform import UniformReplay

NO, TERMINATED, TRUNCATED, BOTH = (False, False), (True, False), (False, True), (True, True)


def fill(steps, n_step, gamma=0.5, capacity=100, batch_size=2000):
    """Step t sees [t, -t], takes action t, and then sees [t + 0.5, 9]."""
    replay = UniformReplay(capacity, 2, batch_size, gamma, n_step, seed=0)
    for t, (reward, ending) in enumerate(steps):
        add_one(replay, 0, [t, -t], t, reward, [t + 0.5, 9], *ending)
    return replay


def contents(replay):
    """{t: (reward, the last step included, discount)} for all that sampling finds."""
    found = {}
    for seen, action, reward, after, discount in zip(*replay.sample(), strict=True):
        assert list(seen) == [action, -action] and after[1] == 9
        found[action] = (reward, after[0] - 0.5, discount)
    return found


@pytest.mark.parametrize(("ending", "discount"), [(TERMINATED, 0), (TRUNCATED, 0.5), (BOTH, 0)])
def test_only_termination_stops_the_bootstrap(ending, discount):
    assert contents(fill([(1, ending)], n_step=1)) == {0: (1, 0, discount)}


@pytest.mark.parametrize(("ending", "last"), [(TERMINATED, 0), (TRUNCATED, 1), (BOTH, 0)])
def test_n_step_returns_stop_at_the_end_of_an_episode(ending, last):
    assert contents(fill([(1, NO), (2, NO), (4, NO), (8, ending), (100, NO)], n_step=3)) == {
        0: (1 + 2 / 2 + 4 / 4, 2, 1 / 8),
        1: (2 + 4 / 2 + 8 / 4, 3, last / 8),
        2: (4 + 8 / 2, 3, last / 4),
        3: (8, 3, last / 2),
        4: (100, 4, 1 / 2),
    }


@given(
    steps=st.lists(
        st.tuples(st.integers(-5, 5), st.sampled_from([NO, NO, NO, NO, TERMINATED, TRUNCATED, BOTH])),
        min_size=1,
        max_size=60,
    ),
    n_step=st.integers(1, 8),
    gamma=st.sampled_from([0, 0.9, 1]),
    capacity=st.integers(1, 25),
)
def test_buffer_holds_the_naive_returns_of_the_latest_steps(steps, n_step, gamma, capacity):
    found = contents(fill(steps, n_step, gamma, capacity))
    assert sorted(found) == list(range(len(steps)))[-capacity:]
    for start, row in found.items():
        total = 0
        for k, (reward, (terminated, truncated)) in enumerate(steps[start : start + n_step]):
            total += gamma**k * reward
            if terminated or truncated:
                break
        assert row == pytest.approx((total, start + k, 0 if terminated else gamma ** (k + 1)), abs=1e-5)


def test_sampling_is_uniform_and_moves_on():
    replay = fill([(0, NO)] * 10, n_step=1, batch_size=50_000)
    first = replay.sample().action.copy()
    assert np.bincount(first) == pytest.approx([5000] * 10, abs=300)  # 4.5 standard deviations.
    assert np.mean(first == replay.sample().action) == pytest.approx(0.1, abs=0.01)


@given(
    st.lists(st.lists(st.sampled_from([NO, NO, NO, TERMINATED, TRUNCATED, None]), min_size=3, max_size=3), max_size=20),
    st.integers(9, 20),
)
def test_batches_get_the_returns_that_each_environment_would_alone_and_skip_what_is_no_transition(batches, capacity):
    together, apart = UniformReplay(capacity, 2, 2000, 0.5, 3, 0, envs=3), [fill([], n_step=3) for _ in range(3)]
    added, ended = [], [False] * 3
    for number, endings in enumerate([[NO] * 3, *batches]):
        # A simulator spends a step only between two episodes.
        endings = [ending or (None if over else NO) for ending, over in zip(endings, ended, strict=True)]
        ended = [ending != NO for ending in endings]
        t, valid = 3 * number + np.arange(3), [ending is not None for ending in endings]
        flags = np.array([ending or NO for ending in endings]).T
        step = batch_of(np.stack([t, -t], 1), t, t % 7, np.stack([t + 0.5, [9] * 3], 1), *flags, valid)
        assert together.extend(step) == sum(valid)
        for env in np.flatnonzero(valid):
            add_one(apart[env], 0, *(part[env] for part in step[:6]))
            added.append(t[env])
    expected = {t: row for replay in apart for t, row in contents(replay).items()}
    assert contents(together) == {t: expected[t] for t in added[-capacity:]}
