"""Policies that are known to be best, or nearly so. Each takes the unwrapped environment and its observation."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

Rule = Callable[[Any, Any], Any]
_LEFT, _RIGHT, _FORWARD, _PICK_UP, _TOGGLE = 0, 1, 2, 3, 5
_AHEAD = (1, 0), (0, 1), (-1, 0), (0, -1)


def own_rule(env: Any, observation: Any) -> Any:
    return env.rule()


def shortest_path(env: Any, observation: Any) -> int:
    """MiniGrid's best action, by a search of the whole map, which the agent does not see."""
    is_open = any(cell and cell.type == "door" and cell.is_open for cell in env.grid.grid)
    start = (*map(int, env.agent_pos), int(env.agent_dir), env.carrying is not None, is_open)
    frontier, seen = collections.deque([(start, None)]), {start}
    while True:
        (x, y, facing, has_key, opened), first = frontier.popleft()
        ahead = x + _AHEAD[facing][0], y + _AHEAD[facing][1]
        kind = getattr(env.grid.get(*ahead), "type", None)
        if kind == "goal":
            return _FORWARD if first is None else first
        free = kind is None or (kind == "key" and has_key) or (kind == "door" and opened)
        moves = {
            _LEFT: (x, y, (facing - 1) % 4, has_key, opened),
            _RIGHT: (x, y, (facing + 1) % 4, has_key, opened),
            _FORWARD: (*(ahead if free else (x, y)), facing, has_key, opened),
            _PICK_UP: (x, y, facing, has_key or kind == "key", opened),
            _TOGGLE: (x, y, facing, has_key, opened or (kind == "door" and has_key)),
        }
        for action, state in moves.items():
            if state not in seen:
                seen.add(state)
                frontier.append((state, action if first is None else first))


def flap_when_low(env: Any, observation: Any) -> int:
    """Stay just above the lower edge of the next gap."""
    edge = next(observation[i + 2] for i in (0, 3, 6) if observation[i] > 0.015)
    return int(observation[9] + 0.02 * observation[10] > min(edge, 0.6) - 0.075)


def guess_toward_the_middle(env: Any, observation: Any) -> int:
    """The best that can be done with no memory of the cards."""
    return int(observation > 6)


def drive_slowly(env: Any, observation: Any) -> int:
    return int(env.action_type.actions_indexes["SLOWER"])


@functools.cache
def _optimal_actions(env: Any) -> Any:
    """Value iteration on a toy-text environment's table. The discount is just low enough to make it hurry."""
    rows = [(state, action, *each) for state in env.P for action in env.P[state] for each in env.P[state][action]]
    state, action, chance, following, reward, ended = map(np.array, zip(*rows, strict=True))
    values = np.zeros((env.observation_space.n, env.action_space.n))
    for _ in range(3000):
        returns, values = chance * (reward + 0.995 * ~ended * values.max(1)[following]), np.zeros_like(values)
        np.add.at(values, (state, action), returns)
    return values.argmax(1)


def value_iteration(env: Any, observation: Any) -> int:
    return int(_optimal_actions(env)[observation])


def basic_strategy(env: Any, observation: Any) -> int:
    """Blackjack's optimal policy (Sutton and Barto 2018, figure 5.2)."""
    total, dealer, has_ace = observation
    if has_ace:
        return int(total < (18 if 2 <= dealer <= 8 else 19))
    return int(total < (12 if 4 <= dealer <= 6 else 13 if dealer in (2, 3) else 17))


def take_umbrella_if_needed(env: Any, observation: Any) -> int:
    return int(observation[0])


def swap_into_place(env: Any, observation: Any) -> Any:
    """Each swap puts a number where it belongs, which sorts in the fewest."""
    order = np.argsort(observation)
    place = int((order != np.arange(len(order))).argmax())
    return np.array([place, order[place]])


def walk_to_goal(env: Any, observation: Any) -> int:
    x, y = observation[2:] - observation[:2]
    return 0 if x > 0 else 2 if x < 0 else 1 if y > 0 else 3 if y < 0 else 4


def follow_parabola(env: Any, observation: Any) -> Any:
    x, y, a, b, c = observation
    return np.float32(a * (x + 0.05) ** 2 + b * (x + 0.05) + c - y)
