"""Tabular Q-learning, and planning with a tabular model (Sutton and Barto 2018, chapter 8).

`q` is [states, actions], and `version` counts its updates. A model is two arrays whose links are row numbers,
with 0 for none. `pairs` has a row for each state × actions + action. `outcomes` has one for each thing that a
pair was seen to lead to, after a row 0 that holds the model's totals.

With action masks, `q` has a second row for each state, which is above 0 for the actions that were ever allowed there.
Values and plans use only those.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.kernels.atomics import add
from hogwild.kernels.items import ACTION, DISCOUNT, ERROR, OBSERVATION, REWARD, STEP, TIME, VERSION, tally_age
from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.priority_tree import ARRIVED, PLANNED, PREDECESSORS, enter, pick
from hogwild.kernels.randomness import State, below, uniform
from hogwild.kernels.turns import read

# The columns of `pairs`, after the TIME and VERSION of its latest item.
_TRIES, _TRIED_AT, KNOWN, _FIRST_OUTCOME = range(2, 6)
_FIRST_ARRIVAL = 6  # In a state's first pair: the list of outcomes that lead to that state.
PAIR_COLUMNS = 7
# The columns of `outcomes`. Its next state is −1 if the episode terminated.
_PAIR, _NEXT_STATE, _COUNT, _MEAN_REWARD, _NEXT_OUTCOME, _NEXT_ARRIVAL = range(6)
OUTCOME_COLUMNS = 6
USED, _CLOCK = 0, 1  # In row 0: the outcomes so far, and the items so far.
# The numbers in `rules`.
ALPHA, GAMMA, EPSILON, BONUS, THRESHOLD = range(5)
MARKS = 5  # The row of `q` at which the allowed actions begin, or 0 with no masks.
_EVERY_OUTCOME = cast(bool, np.False_)  # For `last_only`. A literal would be compiled as a type of its own.


@helper
def _state_number(observation: Floats, parts: Ints) -> int:
    """The number of a flat observation. Its parts are one-hot with these sizes, or for 0, a single bit."""
    number, start = 0, 0
    for size in parts:
        value, ones = (int(observation[start] > 0), 1) if size == 0 else (0, 0)
        for i in range(size):
            value, ones = value + i * (observation[start + i] > 0), ones + (observation[start + i] > 0)
        if ones != 1 and size > 1:
            raise ValueError("An observation is outside its space, so the Q-table has no row for it.")
        number, start = number * (size or 2) + value, start + max(size, 1)
    return number


@helper
def _is_allowed(q: Doubles, rules: Doubles, state: int, action: int) -> bool:
    return not rules[MARKS] or bool(q[int(rules[MARKS]) + state, action] > 0)


@helper
def _value(q: Doubles, rules: Doubles, state: int) -> float:
    best = -np.inf
    for action in range(q.shape[1]):
        best = max(best, q[state, action]) if _is_allowed(q, rules, state, action) else best
    return 0.0 if best == -np.inf else float(best)


@helper
def _epsilon_greedy(values: Doubles, marks: Doubles | Floats, epsilon: float, random_state: State) -> int:
    """Choose among the allowed actions. Ties are broken at random."""
    explores = uniform(random_state) < epsilon
    if explores and len(marks) == 0:
        return below(random_state, len(values))
    chosen, best, ties = 0, -np.inf, 0
    for action in range(len(values)):
        value = 0.0 if explores else values[action]
        if value >= best and (len(marks) == 0 or marks[action] > 0):
            ties = ties + 1 if value == best else 1
            best = value
            if ties == 1 or below(random_state, ties) == 0:
                chosen = action
    return chosen


@helper
def _step(q: Doubles, state: int, action: int, target: float, alpha: float) -> float:
    """Move a value toward its target, and return the TD error."""
    value = q[state, action]
    if not abs(target - value) < np.inf:
        raise FloatingPointError("A value is not finite, so it was kept from the Q-table. Lower reward.scale.")
    q[state, action] = value + alpha * (target - value)
    return float(target - value)


@helper
def _learn(q: Doubles, item: Doubles, rules: Doubles) -> float:
    target = item[REWARD] + rules[GAMMA] * item[DISCOUNT] * _value(q, rules, int(item[OBSERVATION + 1]))
    return _step(q, int(item[OBSERVATION]), int(item[ACTION]), target, rules[ALPHA])


@kernel("matrix ints ints")
def state_numbers(observation: Floats, parts: Ints, states: Ints) -> None:
    for b in range(len(states)):
        states[b] = _state_number(observation[b], parts)


@kernel("records ints float64 random matrix matrix ints")
def act(
    q: Doubles, parts: Ints, epsilon: float, random_state: State, observation: Floats, allowed: Floats, action: Ints
) -> None:
    """Choose ε-greedily for each observation. `allowed` is 1 for each action that it may take, or has no columns."""
    for b in range(len(action)):
        action[b] = _epsilon_greedy(q[_state_number(observation[b], parts)], allowed[b], epsilon, random_state)


@kernel("records ints matrix matrix bools bools")
def mark_allowed(marks: Doubles, parts: Ints, observation: Floats, allowed: Floats, valid: Bools, final: Bools) -> None:
    """Note the actions that the observations allow, in the rows that are valid and not final."""
    for b in range(len(valid)):
        if valid[b] and not final[b]:
            state = _state_number(observation[b], parts)
            for action in range(marks.shape[1]):
                if allowed[b, action] and marks[state, action] <= 0:
                    marks[state, action] = 1


@kernel("records ints doubles ints records int_cell int doubles int matrix ints doubles matrix bools bools")
def learn(
    q: Doubles,
    version: Ints,
    rules: Doubles,
    parts: Ints,
    items: Doubles,
    held: Ints,
    most_held: int,
    clock: Doubles,
    steps: int,
    observation: Floats,
    action: Ints,
    reward: Doubles,
    next_observation: Floats,
    terminated: Bools,
    valid: Bools,
) -> tuple[int, float, bool]:
    """A step of Q-learning for each valid row, which joins the `items` that are `held`. With no `clock`, none is held.

    Returns how many there were, the mean of their squared TD errors, and whether more than `most_held` are now held.
    """
    first, count, total, time = int(held[()]), 0, 0.0, read(clock) if len(clock) else 0.0
    for b in range(len(action)):
        if valid[b]:
            item = items[first + count]
            item[OBSERVATION] = _state_number(observation[b], parts)
            item[OBSERVATION + 1] = _state_number(next_observation[b], parts)
            item[ACTION], item[REWARD], item[DISCOUNT] = action[b], reward[b], not terminated[b]
            item[ERROR] = _learn(q, item, rules)
            item[TIME], item[VERSION], item[STEP] = time, add(version, 1) + 1, steps + count + 1
            count += 1
            total += item[ERROR] ** 2
    if len(clock):
        held[()] += count
    return count, total / max(1, count), bool(held[()] > most_held)


@kernel("records ints doubles records")
def replay(q: Doubles, version: Ints, rules: Doubles, items: Doubles) -> float:
    """Q-learning on each item again. Returns the sum of the squared TD errors."""
    total = 0.0
    for n in range(len(items)):
        total += _learn(q, items[n], rules) ** 2
    add(version, len(items))
    return total


@helper
def _target(q: Doubles, pairs: Doubles, outcomes: Doubles, rules: Doubles, pair: int) -> float:
    """The model's expectation of a pair's target. One that was never tried stays put and earns nothing."""
    total, row = 0.0, int(pairs[pair, _FIRST_OUTCOME])
    if not row:
        total = rules[GAMMA] * _value(q, rules, pair // q.shape[1])
    while row:
        state = int(outcomes[row, _NEXT_STATE])
        target = outcomes[row, _MEAN_REWARD] + (rules[GAMMA] * _value(q, rules, state) if state >= 0 else 0.0)
        total += outcomes[row, _COUNT] / pairs[pair, _TRIES] * target
        row = int(outcomes[row, _NEXT_OUTCOME])
    return float(total + rules[BONUS] * np.sqrt(outcomes[0, _CLOCK] - pairs[pair, _TRIED_AT]))


@helper
def _sweep(q: Doubles, pairs: Doubles, outcomes: Doubles, rules: Doubles, tree: Doubles, order: int, pair: int) -> None:
    """After a pair's update, give it and all that lead to its state their errors as priorities."""
    actions = q.shape[1]
    row = int(pairs[pair - pair % actions, _FIRST_ARRIVAL])
    while True:
        error = _target(q, pairs, outcomes, rules, pair) - q[pair // actions, pair % actions]
        enter(tree, order, pair, error if abs(error) > rules[THRESHOLD] else 0.0, ARRIVED)
        if not row:
            return
        pair, row = int(outcomes[row, _PAIR]), int(outcomes[row, _NEXT_ARRIVAL])


@helper
def _test(pairs: Doubles, outcomes: Doubles, pair: int, item: Doubles, state: int, errors: Doubles) -> int:
    """Add the model's errors on an item to `errors`, and return the row of its outcome, if there is one."""
    found, row = 0, int(pairs[pair, _FIRST_OUTCOME])
    right = reward = ends = 0.0
    while row:
        chance = outcomes[row, _COUNT] / pairs[pair, _TRIES]
        reward += chance * outcomes[row, _MEAN_REWARD]
        ends += chance * (outcomes[row, _NEXT_STATE] < 0)
        if outcomes[row, _NEXT_STATE] == state:
            found, right = row, chance
        row = int(outcomes[row, _NEXT_OUTCOME])
    errors[0] += 1
    errors[1] += 1 - right
    errors[2] += (reward - item[REWARD]) ** 2
    errors[3] += (ends - (state < 0)) ** 2
    return found


@helper
def _unlist_arrival(pairs: Doubles, outcomes: Doubles, first: int, row: int) -> None:
    before = int(pairs[first, _FIRST_ARRIVAL])
    if before == row:
        pairs[first, _FIRST_ARRIVAL] = outcomes[row, _NEXT_ARRIVAL]
        return
    while outcomes[before, _NEXT_ARRIVAL] != row:
        before = int(outcomes[before, _NEXT_ARRIVAL])
    outcomes[before, _NEXT_ARRIVAL] = outcomes[row, _NEXT_ARRIVAL]


@helper
def _new_outcome(pairs: Doubles, outcomes: Doubles, actions: int, pair: int, state: int, last_only: bool) -> int:
    """The row for an outcome that the pair does not have: a further one, or with `last_only` the one it had."""
    row = int(pairs[pair, _FIRST_OUTCOME])
    if not (row and last_only):
        row = int(outcomes[0, USED]) + 1
        if row == len(outcomes):
            raise MemoryError("The tabular model has no room for another outcome. Raise planning.memory.")
        outcomes[0, USED], outcomes[row, _PAIR] = row, pair
        outcomes[row, _NEXT_OUTCOME], pairs[pair, _FIRST_OUTCOME] = pairs[pair, _FIRST_OUTCOME], row
    elif outcomes[row, _NEXT_STATE] >= 0:
        _unlist_arrival(pairs, outcomes, int(outcomes[row, _NEXT_STATE]) * actions, row)
    outcomes[row, _NEXT_STATE] = state
    if state >= 0:
        first = state * actions
        outcomes[row, _NEXT_ARRIVAL], pairs[first, _FIRST_ARRIVAL] = pairs[first, _FIRST_ARRIVAL], row
    return row


@kernel("records records records doubles doubles int boolean records doubles")
def fit(
    q: Doubles,
    pairs: Doubles,
    outcomes: Doubles,
    rules: Doubles,
    tree: Doubles,
    order: int,
    last_only: bool,
    items: Doubles,
    errors: Doubles,
) -> None:
    """Test the model on each item, add the item to it, and put its pair in the tree."""
    actions = q.shape[1]
    for n in range(len(items)):
        item = items[n]
        first = int(item[OBSERVATION]) * actions
        pair, state = first + int(item[ACTION]), int(item[OBSERVATION + 1]) if item[DISCOUNT] else -1
        row = _test(pairs, outcomes, pair, item, state, errors)
        outcomes[0, _CLOCK] += 1
        if last_only and pairs[pair, _TRIES] and item[VERSION] < pairs[pair, VERSION]:
            continue  # A newer item has overtaken it.
        row = row or _new_outcome(pairs, outcomes, actions, pair, state, last_only)
        if last_only:
            pairs[pair, _TRIES] = outcomes[row, _COUNT] = 0
        pairs[pair, _TRIES] += 1
        outcomes[row, _COUNT] += 1
        outcomes[row, _MEAN_REWARD] += (item[REWARD] - outcomes[row, _MEAN_REWARD]) / outcomes[row, _COUNT]
        pairs[pair, _TRIED_AT] = outcomes[0, _CLOCK]
        for each in range(first, first + actions):
            # Dyna-Q+ plans for the untried actions of a visited state too.
            untried = rules[BONUS] > 0 and not pairs[each, KNOWN]
            if each == pair or (untried and _is_allowed(q, rules, int(item[OBSERVATION]), each - first)):
                pairs[each, TIME], pairs[each, VERSION], pairs[each, KNOWN] = item[TIME], item[VERSION], 1
                enter(tree, order, each, item[ERROR], ARRIVED)
        if order == PREDECESSORS:
            _sweep(q, pairs, outcomes, rules, tree, order, pair)


@kernel("records records int records doubles")
def add_errors(pairs: Doubles, outcomes: Doubles, actions: int, items: Doubles, errors: Doubles) -> None:
    """Test the model on the items as `fit` does, and leave it as it is."""
    for n in range(len(items)):
        item = items[n]
        pair = int(item[OBSERVATION]) * actions + int(item[ACTION])
        _test(pairs, outcomes, pair, item, int(item[OBSERVATION + 1]) if item[DISCOUNT] else -1, errors)


@helper
def _draw_outcome(pairs: Doubles, outcomes: Doubles, random_state: State, pair: int) -> int:
    """Return the row of one of the pair's outcomes, drawn by their counts, or 0 if it has none."""
    drawn, row, draw = 0, int(pairs[pair, _FIRST_OUTCOME]), uniform(random_state) * pairs[pair, _TRIES]
    while row and draw >= 0:
        drawn, draw, row = row, draw - outcomes[row, _COUNT], int(outcomes[row, _NEXT_OUTCOME])
    return drawn


@kernel("records records int random ints ints doubles vector vector")
def predict(
    pairs: Doubles,
    outcomes: Doubles,
    actions: int,
    random_state: State,
    state: Ints,
    action: Ints,
    reward: Doubles,
    ending: Floats,
    uncertainty: Floats,
) -> None:
    """Move each state on by a drawn outcome. A pair that was never tried stays put, and is infinitely uncertain."""
    for b in range(len(state)):
        row = _draw_outcome(pairs, outcomes, random_state, state[b] * actions + action[b])
        reward[b], ending[b], uncertainty[b] = 0.0, 0.0, 0.0 if row else np.inf
        if row:
            reward[b], ending[b] = outcomes[row, _MEAN_REWARD], outcomes[row, _NEXT_STATE] < 0
            state[b] = state[b] if ending[b] else outcomes[row, _NEXT_STATE]


@kernel("records records int random records table")
def count_strays(
    pairs: Doubles, outcomes: Doubles, actions: int, random_state: State, items: Doubles, chains: Ints
) -> int:
    """Take the actions of each chain of items in the model, and count the chains that end elsewhere than they did."""
    strays = 0
    for n in range(len(chains)):
        state, last = int(items[chains[n, 0], OBSERVATION]), items[chains[n, -1]]
        for step in range(chains.shape[1]):
            pair = state * actions + int(items[chains[n, step], ACTION])
            row = _draw_outcome(pairs, outcomes, random_state, pair) if state >= 0 else 0
            state = int(outcomes[row, _NEXT_STATE]) if row else -2
        strays += state != (last[OBSERVATION + 1] if last[DISCOUNT] else -1)
    return strays


@helper
def _follow(q: Doubles, pairs: Doubles, outcomes: Doubles, rules: Doubles, random_state: State, pair: int) -> int:
    """The next pair of a rollout, or −1 if it has terminated or left what the model knows."""
    row = _draw_outcome(pairs, outcomes, random_state, pair)
    state = int(outcomes[row, _NEXT_STATE]) if row else pair // q.shape[1]
    if state < 0:
        return -1
    marks = q[int(rules[MARKS]) + state, : q.shape[1] if rules[MARKS] else 0]
    pair = state * q.shape[1] + _epsilon_greedy(q[state], marks, rules[EPSILON], random_state)
    return pair if pairs[pair, KNOWN] else -1


@kernel("records records records doubles doubles int ints random ints int int table float64")
def plan(
    q: Doubles,
    pairs: Doubles,
    outcomes: Doubles,
    rules: Doubles,
    tree: Doubles,
    order: int,
    version: Ints,
    random_state: State,
    rollout: Ints,
    longest: int,
    updates: int,
    ages: Ints,
    time: float,
) -> tuple[int, int, float]:
    """Make up to `updates` expected updates. Returns how many, the rollouts begun, and the summed squared errors.

    `rollout` carries one from call to call: its next pair, and the steps that it has left.
    """
    pair, left, actions, before = rollout[0], rollout[1], q.shape[1], version[0]
    made, begun, total = 0, 0, 0.0
    while made < updates:
        if left == 0 or pair < 0:
            if tree[1] == 0:
                break
            pair, left, begun = pick(tree, order, random_state), longest, begun + 1
            tally_age(ages, pairs[pair], time, before + made)
        error = _step(q, pair // actions, pair % actions, _target(q, pairs, outcomes, rules, pair), rules[ALPHA])
        if order == PREDECESSORS:
            _sweep(q, pairs, outcomes, rules, tree, order, pair)
        else:
            enter(tree, order, pair, (1 - rules[ALPHA]) * error, PLANNED)
        made, left, total = made + 1, left - 1, total + error * error
        if left:
            pair = _follow(q, pairs, outcomes, rules, random_state, pair)
    rollout[0], rollout[1] = pair, left
    add(version, made)
    return made, begun, total


@kernel("records records records doubles doubles int float64")
def rebuild(
    q: Doubles, pairs: Doubles, outcomes: Doubles, rules: Doubles, tree: Doubles, order: int, time: float
) -> None:
    """Make every link, and the priority tree, anew from the outcomes. The model may have been left in mid-change."""
    actions, used = q.shape[1], 0
    for pair in range(len(pairs)):
        pairs[pair, _TRIES] = pairs[pair, _FIRST_OUTCOME] = pairs[pair, _FIRST_ARRIVAL] = 0
        pairs[pair, TIME], pairs[pair, _TRIED_AT] = time, min(pairs[pair, _TRIED_AT], outcomes[0, _CLOCK])
    for row in range(1, len(outcomes)):
        pair, state = int(outcomes[row, _PAIR]), int(outcomes[row, _NEXT_STATE])
        count, reward = outcomes[row, _COUNT], outcomes[row, _MEAN_REWARD]
        if count or reward:
            outcomes[row, _COUNT] = outcomes[row, _MEAN_REWARD] = 0
        if count:
            outcomes[0, USED] = used
            used = _new_outcome(pairs, outcomes, actions, pair, state, _EVERY_OUTCOME)
            outcomes[used, _COUNT], outcomes[used, _MEAN_REWARD] = count, reward
            pairs[pair, _TRIES] += count
    outcomes[0, USED] = used
    for pair in range(len(pairs)):
        pairs[pair, KNOWN] = pairs[pair, _TRIES] > 0 or (rules[BONUS] > 0 and pairs[pair, KNOWN] > 0)
        if pairs[pair, KNOWN]:
            enter(
                tree,
                order,
                pair,
                _target(q, pairs, outcomes, rules, pair) - q[pair // actions, pair % actions],
                ARRIVED,
            )
