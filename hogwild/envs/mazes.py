"""The mazes of Sutton and Barto 2018, examples 8.1 to 8.3."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]
ROWS, COLUMNS, GOAL = 6, 9, (0, 8)
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
_COLOURS = {".": (245, 245, 245), "#": (70, 70, 70), "S": (170, 200, 240), "G": (70, 170, 90), "A": (220, 80, 60)}
_CELL_PIXELS = 48


class Maze(gym.Env[int, int]):
    """The observation is row × 9 + column, and the actions are up, right, down and left. The goal pays 1.

    With `change_after`, the walls move once it has taken that many steps, counted over all its episodes.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}  # noqa: RUF012
    start: Cell
    walls: frozenset[Cell]
    later_walls: frozenset[Cell]

    def __init__(self, change_after: int | None, render_mode: str | None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode cannot be {render_mode!r}. Use ansi or rgb_array.")
        if change_after is not None and (not isinstance(change_after, int) or change_after < 0):
            raise ValueError(f"change_after cannot be {change_after!r}. Give a number of steps, or null for never.")
        self.observation_space = gym.spaces.Discrete(ROWS * COLUMNS)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(len(_MOVES))  # type: ignore[assignment]
        self.render_mode = render_mode
        self._change_after, self._steps, self._cell = change_after, 0, self.start
        self._change_if_due()

    def _change_if_due(self) -> None:
        if self._steps == self._change_after:
            self.walls = self.later_walls

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        row, column = self._cell = self.start
        return row * COLUMNS + column, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(_MOVES):
            raise ValueError(f"The action {action} is outside {self.action_space}.")
        (row, column), (down, right) = self._cell, _MOVES[action]
        if 0 <= row + down < ROWS and 0 <= column + right < COLUMNS and (row + down, column + right) not in self.walls:
            row, column = self._cell = row + down, column + right
        self._steps += 1
        self._change_if_due()
        arrived = self._cell == GOAL
        return row * COLUMNS + column, float(arrived), arrived, False, {}

    def render(self) -> str | NDArray[np.uint8] | None:
        marks = {**dict.fromkeys(self.walls, "#"), self.start: "S", GOAL: "G", self._cell: "A"}
        lines = ["".join(marks.get((row, column), ".") for column in range(COLUMNS)) for row in range(ROWS)]
        if self.render_mode != "rgb_array":
            return "\n".join(lines) + "\n" if self.render_mode else None
        cells = np.array([[_COLOURS[mark] for mark in line] for line in lines], np.uint8)
        picture = cells.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
        picture[::_CELL_PIXELS] = picture[:, ::_CELL_PIXELS] = 200
        return picture


def _barrier(first: int, last: int) -> frozenset[Cell]:
    return frozenset((3, column) for column in range(first, last + 1))


class DynaMaze(Maze):
    """The shortest path is 14 steps."""

    start = (2, 0)
    walls = frozenset([(1, 2), (2, 2), (3, 2), (0, 7), (1, 7), (2, 7), (4, 5)])

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(None, render_mode)


class BlockingMaze(Maze):
    """The way on the right, of 10 steps, closes. One on the left, of 16, opens."""

    start, walls, later_walls = (5, 3), _barrier(0, 7), _barrier(1, 8)

    def __init__(self, change_after: int | None = 1000, render_mode: str | None = None) -> None:
        super().__init__(change_after, render_mode)


class ShortcutMaze(Maze):
    """The way on the left, of 16 steps, stays open. One on the right, of 10, opens too."""

    start, walls, later_walls = (5, 3), _barrier(1, 8), _barrier(1, 7)

    def __init__(self, change_after: int | None = 3000, render_mode: str | None = None) -> None:
        super().__init__(change_after, render_mode)
