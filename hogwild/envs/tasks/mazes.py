"""The mazes of Sutton and Barto 2018, examples 8.1 to 8.3."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from hogwild.envs.compiled.draws import Random
from hogwild.envs.compiled.env import CompiledEnv
from hogwild.envs.tasks.changing import moment_of_change
from hogwild.interfaces import Doubles

Cell = tuple[int, int]
Listing = dict[int, dict[int, list[tuple[float, int, float, bool]]]]
ROWS, COLUMNS, GOAL = 6, 9, (0, 8)
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
_COLOURS = {".": (245, 245, 245), "#": (70, 70, 70), "S": (170, 200, 240), "G": (70, 170, 90), "A": (220, 80, 60)}
_CELL_PIXELS = 48
_CELLS = ROWS * COLUMNS
_CELL, _STEPS = range(2)  # The state.
_START, _CHANGE_AFTER, _WALLS, _LATER_WALLS = 0, 1, 2, 2 + _CELLS  # Where each of the parameters begins.


def _grid(walls: frozenset[Cell]) -> list[bool]:
    return [divmod(cell, COLUMNS) in walls for cell in range(_CELLS)]


class Maze(CompiledEnv):
    """The observation is row × 9 + column, and the actions are up, right, down and left. The goal pays 1.

    With `change_after`, the walls move once it has taken that many steps, counted over all its episodes.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}  # noqa: RUF012
    start: Cell
    walls: frozenset[Cell]  # Those that it begins with.
    later_walls: frozenset[Cell] = frozenset()

    def __init__(self, change_after: int | None, render_mode: str | None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode cannot be {render_mode!r}. Use ansi or rgb_array.")
        start = self.start[0] * COLUMNS + self.start[1]
        parameters = [start, moment_of_change(change_after), *_grid(self.walls), *_grid(self.later_walls)]
        super().__init__(Discrete(_CELLS), Discrete(len(_MOVES)), 2, parameters)
        self.state[_CELL] = start
        self.render_mode = render_mode
        self._listings: dict[bool, Listing] = {}  # By whether the walls have moved.

    @staticmethod
    def reset_state(state: Doubles, parameters: Doubles, random: Random) -> None:
        state[_CELL] = parameters[_START]

    @staticmethod
    def step_state(state: Doubles, action: int, parameters: Doubles, random: Random) -> tuple[float, bool]:
        row = int(state[_CELL]) // COLUMNS + _MOVES[action][0]
        column = int(state[_CELL]) % COLUMNS + _MOVES[action][1]
        walls = _LATER_WALLS if state[_STEPS] >= parameters[_CHANGE_AFTER] else _WALLS
        if 0 <= row < ROWS and 0 <= column < COLUMNS and not parameters[walls + row * COLUMNS + column]:
            state[_CELL] = row * COLUMNS + column
        state[_STEPS] += 1
        arrived = state[_CELL] == GOAL[0] * COLUMNS + GOAL[1]
        return 1.0 if arrived else 0.0, arrived

    @property
    def P(self) -> Listing:
        """Each move's chance, next state, reward and termination under the present walls, as FrozenLake gives them."""
        changed = bool(self.state[_STEPS] >= self.parameters[_CHANGE_AFTER])

        def outcome(cell: int, action: int) -> tuple[float, int, float, bool]:
            state = np.array([cell, self.state[_STEPS]])
            reward, arrived = self.step_state(state, action, self.parameters, np.zeros(1, np.uint64))
            return 1.0, int(state[_CELL]), reward, bool(arrived)

        if changed not in self._listings:
            actions = range(len(_MOVES))
            self._listings[changed] = {cell: {a: [outcome(cell, a)] for a in actions} for cell in range(_CELLS)}
        return self._listings[changed]

    @property
    def initial_state_distrib(self) -> Doubles:
        return np.array(_grid(frozenset([self.start])), np.float64)

    def render(self) -> str | NDArray[np.uint8] | None:
        walls = self.later_walls if self.state[_STEPS] >= self.parameters[_CHANGE_AFTER] else self.walls
        agent = divmod(int(self.state[_CELL]), COLUMNS)
        marks = {**dict.fromkeys(walls, "#"), self.start: "S", GOAL: "G", agent: "A"}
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
