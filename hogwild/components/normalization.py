"""Running statistics of observations and rewards, and the scales that follow from them.

Each worker has a row of statistics in shared memory, which only it writes, so none is lost to a race. Every process
pools the rows for itself. `kernels/outliers.py` and `kernels/scaling.py` gather the statistics and apply the scales.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hogwild.config.declarations import NETWORK, POLICY_MEANING
from hogwild.config.settings import Real, Settings, Whole
from hogwild.envs.spaces.observations import AS_IT_IS
from hogwild.interfaces import Array, Blueprint, Context, Doubles, Floats, Task
from hogwild.kernels import outliers, scaling
from hogwild.kernels.cells import falls_on
from hogwild.kernels.moments import TINY
from hogwild.kernels.q_learning import unscaled_mean
from hogwild.kernels.scaling import BASELINE, COUNT, FIXED_LENGTH, GAIN, HIGHEST, LOWEST, RR, RU, STATISTICS, UU, R, U
from hogwild.tape import when

MOMENTS, REWARDS = "observation_moments", "reward_statistics"
_VALUE_EVERY = 64  # Updates between two records of the values.
_FINEST = 1e-6  # Of a column's mean. A smaller spread is float32's rounding.
_GREATEST_GAIN = 1e30
# A column is sparse if at most the first share of its values are not 0, and not at all from the second share on.
_SPARSE, _DENSE = 0.01, 0.03
_VARIED = 0.02  # The least variance of those values, over their mean square, at which they count as wholly varied.
_RARE_WEIGHT = 0.8
_MOSTLY_ZERO, _SELDOM_ZERO = 0.5, 0.8  # Shares of values that are not 0, between which a column stops counting as such.
# So many varied columns that are mostly 0 are left as they are, and twice as many are wholly quietened.
_FEW_SPARSE = 8
_MOST_HEARD = 24  # Together they are never louder than so many columns.
_TYPICAL_RETURN = 0.5  # Once scaled: the root mean square of the rewards, times the root of the horizon.
_LARGEST_REWARD = 1.0
_LONGEST_HORIZON = 1000
_LEAST_DISCOUNT = 5e-4  # 1 − gamma.
_ROUNDING = 1e-9  # Of a sum of squares.


class NormalizingSettings(Settings):
    normalize_observations: Annotated[bool, NETWORK, POLICY_MEANING] = False
    """Networks see observations [standardized](own-problem.md#scale) by running statistics. A tuned preset has its own
    value, and Atari's `nature` network turns it off."""
    normalize_rewards: Annotated[bool, NETWORK, POLICY_MEANING] = False
    """Networks learn from rewards that are [centred and scaled](own-problem.md#scale). A tuned preset has its own
    value, and `reward.scale` or `reward.clip` turns it off."""
    # Not a setting, but part of the policy: the columns that are too large for float32, and what is taken off each.
    observation_offsets: tuple[tuple[Whole, Real], ...] = Field(default=(), exclude=True)

    @property
    def standardizes(self) -> bool:
        return self.normalize_observations

    @property
    def scales_rewards(self) -> bool:
        return self.normalize_rewards

    @property
    def has_own_statistics(self) -> bool:
        return not self.keep_wrappers

    @property
    def column_offsets(self) -> tuple[tuple[int, float], ...]:
        return self.observation_offsets


def moment_rows(settings: Settings) -> int:
    return outliers.NONZERO + (not settings.clip_observations)


def new_history(settings: Settings, task: Task, is_fresh: bool) -> Doubles:
    """Return the `history` of `kernels.outliers`. Only a worker that `is_fresh` has its first values still to come."""
    watched = np.arange(task.features) if task.groups is None else np.flatnonzero(task.groups > AS_IT_IS)
    width = task.features - watched[0] if len(watched) and not settings.clip_observations else 0
    history = np.zeros((outliers.HISTORY_ROWS, width))
    history[outliers.LAST] = np.nan
    if not is_fresh:
        history[[outliers.RUNS, outliers.SEEN]] = outliers.FIRST_RUNS + 1
    return history


def pool_moments(rows: Doubles) -> Doubles:
    """Return the moments of all the rows together (Chan, Golub and LeVeque 1979)."""
    counts, pooled = rows[:, 2, 0], np.zeros(rows.shape[1:])
    if total := sum(counts.tolist()):
        shares, means = counts / total, rows[:, 0]
        # Measured from one row's mean, a column that never changes keeps a variance of exactly 0.
        first = means[(counts > 0).argmax()]
        pooled[0] = first + shares @ (means - first)
        pooled[1] = shares @ (rows[:, 1] + (means - pooled[0]) ** 2)
        pooled[2] = total
        pooled[outliers.NONZERO :] = rows[:, outliers.NONZERO :].sum(0)
    return pooled


def reweighted(moments: Doubles) -> Doubles:
    """Return each column's mean, variance and count, with more weight on the other values of one that is mostly 0."""
    plain = moments[: outliers.NONZERO]
    if len(moments) == len(plain):
        return plain
    count, nonzero = moments[outliers.COUNT], moments[outliers.NONZERO]
    sparse = np.flatnonzero((nonzero > 0) & (nonzero < _SELDOM_ZERO * count))
    if not len(sparse):
        return plain
    mean, variance, count, nonzero = moments[:, sparse]
    share = nonzero / count
    rare_mean, rare_square = mean / share, (variance + mean**2) / share
    varied = np.clip((1 - rare_mean**2 / np.maximum(rare_square, np.finfo(float).tiny)) / _VARIED, 0, 1)
    added, apart = _added_weight(share, varied), rare_mean - mean
    # This is the mixture of all the values with the rare ones alone.
    variance = (1 - added) * (variance + added * apart**2) + added * np.maximum(rare_square - rare_mean**2, 0)
    found = plain.copy()
    found[outliers.MEAN, sparse] += added * apart
    found[outliers.VARIANCE, sparse] = _quietened(variance, rare_square, share, varied)
    return found


def _added_weight(share: Doubles, varied: Doubles) -> Doubles:
    """By the plain moments, very rare values would all lie far out on one side, where a network cannot tell them apart.

    The weight moves 0 off the centre, so a flag, whose rare values are all equal, gets none, and several columns share
    it.
    """
    need = varied * np.clip((_DENSE - share) / (_DENSE - _SPARSE), 0, 1)
    added: Doubles = (_RARE_WEIGHT - share) * need / max(1.0, need.sum()) / (1 - share)
    return added


def _quietened(variance: Doubles, rare_square: Doubles, share: Doubles, varied: Doubles) -> Doubles:
    """Many readings that are mostly 0, such as a robot's contact forces, would drown the others with their spikes.

    So their variance becomes at least the mean square of their other values. Each limit fades in, or the networks'
    inputs would jump when it is crossed.
    """
    mostly_zero = np.minimum((_SELDOM_ZERO - share) / (_SELDOM_ZERO - _MOSTLY_ZERO), 1)
    crowding = np.clip(mostly_zero @ varied / _FEW_SPARSE - 1, 0, 1)
    wanted = rare_square * max(1.0, mostly_zero.sum() / _MOST_HEARD)
    found: Doubles = variance + crowding * mostly_zero * np.maximum(wanted - variance, 0)
    return found


def pool_rewards(rows: Doubles) -> Doubles:
    used = [row for row in rows.tolist() if row[COUNT]] or [[0.0] * STATISTICS]
    columns = list(zip(*used, strict=True))
    lengths = set(columns[FIXED_LENGTH]) - {0}
    length = sum(lengths) if len(lengths) <= 1 else scaling.VARIED
    return np.array([*map(sum, columns[:LOWEST]), min(columns[LOWEST]), max(columns[HIGHEST]), length])


class ObservationScaling:
    """Turns pooled moments into a row of means and a row of gains, given `Task.groups`.

    A number that has never changed gets a gain of 0, since the weights on it have learned nothing.
    """

    def __init__(self, groups: NDArray[np.int64] | None) -> None:
        self._by_kind, self._is_grouped = groups is not None, False
        if groups is not None:
            self._untouched = np.flatnonzero(groups == AS_IT_IS)
            self._own_means = groups < AS_IT_IS
            groups = np.where(groups == AS_IT_IS, np.arange(len(groups)), groups)
            found = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
            _, self._first, self._members, self._sizes = found
            self._is_grouped = len(self._sizes) < len(groups)

    def __call__(self, moments: Doubles) -> Floats:
        mean, variance, count = reweighted(moments)
        if not self._by_kind:
            return np.array([mean, np.where(count, variance + TINY, 1) ** -0.5], np.float32)
        if self._is_grouped:
            first, members, sizes = mean[self._first], self._members, self._sizes
            centre = (first + np.bincount(members, mean - first[members]) / sizes)[members]
            centre = np.where(self._own_means, mean, centre)
            pooled = (np.bincount(members, variance + (mean - centre) ** 2) / sizes)[members]
            mean, variance = centre, pooled + self._own_means * variance
        gain = (variance > 0) / np.maximum(np.maximum(np.sqrt(variance), _FINEST * np.abs(mean)), 1 / _GREATEST_GAIN)
        found = np.array([mean, gain], np.float32)
        if len(self._untouched):
            found[:, self._untouched] = [[0], [1]]
        return found


def reward_scaling(gamma: float, normalizes: bool) -> Doubles:
    """Return the cells that `kernels.scaling` describes, as they are before any reward."""
    cells = np.zeros(scaling.CELLS)
    cells[scaling.GAMMA] = np.float32(gamma)  # As buffers round their discounts.
    cells[scaling.LARGEST] = _LARGEST_REWARD if normalizes else math.inf
    cells[GAIN] = 1
    return cells


def rescale_rewards(cells: Doubles, statistics: Doubles, summed: int | None = None) -> None:
    """Set the baseline to the one value that fits the transitions best, and the gain by what is left of the rewards.

    `summed` is `Settings.summed_rewards`. Without it there is no bonus at an episode's end.
    """
    sums, going_on = statistics.tolist(), 1 - float(cells[scaling.GAMMA])
    if not sums[RR]:
        return
    # Each transition's 1 − discount is one of two values, and the sum of their squares tells which have occurred.
    terminations = (sums[UU] - going_on**2 * sums[COUNT]) / (1 - going_on**2) if going_on < 1 else 0.0
    occurred = {going_on: sums[COUNT] - terminations, 1.0: terminations} if going_on < 1 else {1.0: sums[COUNT]}
    kinds = [share for share, count in occurred.items() if count > 0.5]
    # If every step has earned the same and that is a cost, it is what makes an agent try states that it has not seen.
    uniform = sums[LOWEST] == sums[HIGHEST] and len(kinds) == 1
    baseline = sums[R] / sums[U] if sums[U] and not uniform else 0.0
    squares = max(0.0, sums[RR] - 2 * baseline * sums[RU] + baseline**2 * sums[UU])
    largest = max(abs(reward - baseline * share) for reward in (sums[LOWEST], sums[HIGHEST]) for share in kinds)
    fit = _Fit(baseline, squares, largest)
    # With next to no discount, every value would move with the usual reward, and a better policy moves that.
    if summed and sums[FIXED_LENGTH] > 1 and _LEAST_DISCOUNT < going_on < 1 and len(kinds) == 2:
        fit = _without_the_fall(sums, going_on, round(terminations), summed) or fit
    horizon = sums[COUNT] / max(sums[U], sums[COUNT] / _LONGEST_HORIZON)
    typical = math.sqrt(horizon * fit.squares / sums[COUNT])
    gain = 1 / max(typical / _TYPICAL_RETURN, fit.largest / _LARGEST_REWARD)
    cells[[GAIN, BASELINE, scaling.ENDING, scaling.SURPLUS]] = gain, fit.baseline, fit.ending, fit.surplus


class _Fit(NamedTuple):
    baseline: float
    squares: float  # The sum of the squares of what is left of the rewards.
    largest: float  # The most that is left of any.
    ending: float = 0.0
    surplus: float = 0.0


def _without_the_fall(sums: list[float], going_on: float, ends: int, summed: int) -> _Fit | None:
    """Return the fit for episodes of one length, or None if it would leave nothing of the rewards.

    A value falls to 0 at an episode's end. If the observation does not tell the time, that fall is noise, and can be
    far larger than any action's effect. Since no action moves the end, a bonus there changes no choice, and this one
    makes up for the fall.
    """
    length, last = sums[FIXED_LENGTH], (sums[RU] - going_on * sums[R]) / (1 - going_on) / ends
    usual = (sums[R] - ends * last) / (sums[COUNT] - ends)
    squares = sums[RR] - ends * last**2 - (sums[COUNT] - ends) * usual**2
    if squares <= _ROUNDING * sums[RR]:
        return None
    # A sum that reaches the end does not say how many rewards it has, so the bonus allows for the mean number.
    baseline, others = usual / going_on, usual * (min(summed, length) - 1) / 2
    largest = max(abs(reward - mean) for reward in (sums[LOWEST], sums[HIGHEST]) for mean in (usual, last))
    discounted = (1 - (1 - going_on) ** length) / (going_on * length)  # The mean discount from a step to the end.
    return _Fit(baseline, squares, largest + abs(others), baseline - last - others, discounted * (baseline - last))


def record_value(context: Context, number: int, targets: Floats, weights: Floats) -> None:
    """After some updates, chosen by their number, record the targets' mean in rewards that are not normalized."""

    def record() -> None:
        context.record("value", unscaled_mean(context.reward_scaling, targets.reshape(len(weights), -1), weights))

    when(falls_on(number, _VALUE_EVERY, 1), record)


def _regroup_moments(saved: Doubles, fresh: Doubles) -> None:
    fresh[0] = pool_moments(saved)


def _regroup_rewards(saved: Doubles, fresh: Doubles) -> None:
    fresh[0] = pool_rewards(saved)


def with_statistics(plain: Blueprint, settings: Settings, task: Task) -> Blueprint:
    """Add the statistics that the settings ask for. They belong to the policy, whose weights are in their units."""
    arrays, readout = {}, plain.readout
    if any(block.shape.standardized for block in plain.blocks.values()):
        arrays[MOMENTS] = Array((settings.workers, moment_rows(settings), task.features), regroup=_regroup_moments)
        readout = readout and dataclasses.replace(readout, moments=MOMENTS)
    if settings.scales_rewards and plain.blocks:
        arrays[REWARDS] = Array((settings.workers, STATISTICS), regroup=_regroup_rewards)
    policy = (*plain.policy, *arrays)
    return dataclasses.replace(plain, arrays={**plain.arrays, **arrays}, policy=policy, readout=readout)
