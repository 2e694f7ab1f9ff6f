"""Recording rollouts, and estimating returns along them.

`steps` has a row per step, with the columns below. The rows of one environment's rollout lie together, and end
with one more for the observation that it stopped at, whose LIVE is 0.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, Ints, kernel

LIVE, REWARD, DISCOUNT = range(3)
ENDED = 3  # Whether the episode did, by termination or truncation.
LOG_PROB = 4  # Of the action, under the policy that took it.
ACTION = 5  # One column, or one for each dimension.


@kernel("matrix matrix matrix int vector real vector real boolean")
def record(
    observations: Floats,
    finals: Floats,
    steps: Floats,
    row: int,
    observation: Floats,
    reward: float,
    next_observation: Floats,
    discount: float,
    ended: bool,
) -> None:
    """`finals` keeps an episode's last observation, since the next row will hold the first of another."""
    following = finals[row] if ended else observations[row + 1]
    for i in range(observations.shape[1]):
        observations[row, i], following[i] = observation[i], next_observation[i]
    steps[row, LIVE], steps[row, REWARD], steps[row, DISCOUNT], steps[row, ENDED] = 1, reward, discount, ended


@kernel("matrix matrix vector vector ints")
def split_values(steps: Floats, outputs: Floats, values: Floats, next_values: Floats, truncated: Ints) -> int:
    """Read each row's value from the last column of `outputs`, and that of its next observation from the next row.

    Returns how many rows it listed in `truncated`, whose next values the caller has to find from `finals`.
    """
    count = 0
    for row in range(len(steps)):
        values[row] = outputs[row, -1]
        next_values[row] = outputs[row + 1, -1] if steps[row, LIVE] and not steps[row, ENDED] else 0
        if steps[row, ENDED] and steps[row, DISCOUNT]:
            truncated[count] = row
            count += 1
    return count


@kernel("matrix vector vector vector real real real vector vector")
def v_trace(
    steps: Floats,
    values: Floats,
    next_values: Floats,
    log_probs: Floats,
    trace_decay: float,
    rho_limit: float,
    c_limit: float,
    errors: Floats,
    advantages: Floats,
) -> None:
    """V-trace (Espeholt et al. 2018), for a policy that now gives the actions `log_probs`.

    With ρ = min(rho_limit, π/μ), c = min(c_limit, π/μ), δ = r + γV′ − V, and e′ = 0 where an episode or a
    rollout ends:

        errors:      e = ρδ + γλc e′   which is the value's target less V
        advantages:  A = ρ(δ + γλ e′)

    Where π is μ both are GAE (Schulman et al. 2016), and with λ = 1 the n-step return less V.
    """
    later = 0.0
    for row in range(len(steps) - 1, -1, -1):
        step = steps[row]
        if not step[LIVE]:
            errors[row] = advantages[row] = later = 0
            continue
        ratio = np.exp(np.float64(log_probs[row] - step[LOG_PROB]))
        rho = min(ratio, rho_limit)
        delta = step[REWARD] + step[DISCOUNT] * next_values[row] - values[row]
        trace = 0.0 if step[ENDED] else step[DISCOUNT] * trace_decay * later
        later = rho * delta + min(ratio, c_limit) * trace
        errors[row], advantages[row] = later, rho * (delta + trace)


@kernel("vector real matrix")
def value_loss(errors: Floats, weight: float, gradient: Floats) -> float:
    """weight × Σ errors², whose gradient with respect to the values goes into the last column of `gradient`."""
    total = 0.0
    for row in range(len(errors)):
        total += errors[row] * errors[row]
        gradient[row, -1] = -2 * weight * errors[row]
    return weight * total
