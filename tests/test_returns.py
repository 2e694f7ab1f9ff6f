"""Returns, GAE and V-trace against their definitions, written as the papers' sums."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import batch_of

from hogwild.buffers.rollouts import RolloutBuffer, RolloutReplay
from hogwild.components.normalization import reward_scaling
from hogwild.kernels import returns

GAMMA = 0.9
ENDINGS = st.sampled_from([(False, False)] * 4 + [(True, False), (False, True), (True, True)])


@st.composite
def rollouts(draw):
    """For each environment, steps of (value, reward, next value, terminated, truncated, log of π/μ)."""
    envs, length, number = draw(st.integers(1, 3)), draw(st.integers(1, 7)), st.integers(-9, 9)
    drawn = []
    for _ in range(envs):
        steps, value = [], draw(number)
        for _ in range(length):
            steps.append((value, draw(number), draw(number), *draw(ENDINGS), draw(number) / 6))
            value = draw(number) if any(steps[-1][3:5]) else steps[-1][2]
        drawn.append(steps)
    return drawn


def estimate(drawn, decay, limits=(1, 1), off_policy=False):
    """Record the steps, with each observation its own value, and return the targets and the advantages."""
    recorder = RolloutBuffer(len(drawn), len(drawn[0]), 1, 1, GAMMA)
    observations, finals, steps = recorder.rollouts
    log_probs = np.zeros(len(steps), np.float32)
    for part in recorder.rollouts:  # What an earlier rollout left must not matter.
        part[:] = 1
    steps[len(drawn[0]) :: len(drawn[0]) + 1] = 0
    full = []
    for time, batch in enumerate(zip(*drawn, strict=True)):
        value, reward, following, terminated, truncated, log_ratio = np.array(batch).T
        rows = slice(time, None, len(drawn[0]) + 1)
        steps[rows, returns.LOG_PROB], log_probs[rows] = -2, -2 + log_ratio * off_policy
        full.append(recorder.extend(batch_of(value[:, None], 0, reward, following[:, None], terminated, truncated)))
    assert full.index(True) == len(full) - 1
    (values, next_values, targets, advantages), cut = np.ones((4, len(steps)), np.float32), np.zeros(len(steps), int)
    cut = cut[: returns.split_values(steps, observations, values, next_values, cut)]
    next_values[cut] = finals[cut, 0]
    given = reward_scaling(0.99, False), steps, values, next_values
    if off_policy:
        returns.v_trace(*given, log_probs, decay, *limits, targets, advantages)
    else:
        returns.gae(*given, decay, targets, advantages)
    targets, advantages = (part.reshape(len(drawn), -1) for part in (targets, advantages))
    assert not advantages[:, -1].any()
    return targets[:, :-1], advantages[:, :-1]


def until_the_end(steps, start):
    """The steps from `start` to the end of their episode or rollout."""
    last = next((t for t in range(start, len(steps)) if any(steps[t][3:5])), len(steps) - 1)
    return steps[start : last + 1]


def n_step_return(steps):
    _, _, following, terminated, *_ = steps[-1]
    return sum(GAMMA**k * step[1] for k, step in enumerate(steps)) + GAMMA ** len(steps) * following * (not terminated)


@given(rollouts())
def test_targets_are_n_step_returns(drawn):
    expected = [[n_step_return(until_the_end(steps, t)) for t in range(len(steps))] for steps in drawn]
    np.testing.assert_allclose(estimate(drawn, decay=1)[0], expected, atol=1e-4)


@given(rollouts(), st.sampled_from([0, 0.3, 0.95]))
def test_gae_is_the_weighted_mean_of_n_step_advantages(drawn, decay):
    def gae(rest):
        weights = [(1 - decay) * decay**k for k in range(len(rest) - 1)] + [decay ** (len(rest) - 1)]
        return sum(weight * n_step_return(rest[: k + 1]) for k, weight in enumerate(weights)) - rest[0][0]

    expected = [[gae(until_the_end(steps, t)) for t in range(len(steps))] for steps in drawn]
    np.testing.assert_allclose(estimate(drawn, decay)[1], expected, atol=1e-4)


@given(rollouts(), st.sampled_from([(1, 1), (2, 0.7), (100, 100)]))
def test_v_trace_is_equation_1_of_its_paper(drawn, limits):
    def rho(step, limit=limits[0]):
        return min(limit, math.exp(step[5]))

    def target(rest):
        return rest[0][0] + sum(
            GAMMA**k * math.prod(rho(s, limits[1]) for s in rest[:k]) * rho(step) * (n_step_return([step]) - step[0])
            for k, step in enumerate(rest)
        )

    def advantage(rest):
        value, reward, *_ = rest[0]
        return rho(rest[0]) * ((reward + GAMMA * target(rest[1:]) if rest[1:] else n_step_return(rest)) - value)

    for found, definition in zip(estimate(drawn, 1, limits, off_policy=True), (target, advantage), strict=True):
        expected = [[definition(until_the_end(steps, t)) for t in range(len(steps))] for steps in drawn]
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


def test_replay_gives_the_newest_rollouts_and_then_any_that_it_still_holds():
    recorder = RolloutBuffer(2, 3, 1, 1, GAMMA)
    replay = RolloutReplay(5, 3, recorder.rollouts, drawn=5000, seed=0)
    for first in range(0, 8, 2):
        for part in recorder.rollouts:
            part[:4], part[4:] = first, first + 1
        batch = replay.add_and_sample()
    numbers = batch.steps[::4, 0].astype(int)
    assert all((part == numbers.repeat(4)[:, None]).all() for part in batch) and numbers[:2].tolist() == [6, 7]
    assert np.bincount(numbers[2:]) / 5000 == pytest.approx([0, 0, 0] + [0.2] * 5, abs=0.02)
