import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import python

from hogwild.envs.compiled import catalog
from hogwild.runtime.plan.resolve import make_plan

NAMES = ["hogwild/DynaMaze-v0", "hogwild/BlockingMaze-v0", "hogwild/ShortcutMaze-v0"]
# The textbook's figures 8.2, 8.4 and 8.5, before and after the change.
DYNA = ".......#G ..#....#. S.#....#. ..#...... .....#... ........."
BARRIER = "........G ......... ......... {} ......... ...S....."
FIGURES = {
    NAMES[0]: (DYNA, DYNA),
    NAMES[1]: (BARRIER.format("########."), BARRIER.format(".########")),
    NAMES[2]: (BARRIER.format(".########"), BARRIER.format(".#######.")),
}


def shortest_path(name, **kwargs):
    """By breadth-first search, through reset and step alone."""
    paths, seen = [[]], set()
    for path in paths:
        env = gym.make(name, **kwargs)
        state, _ = env.reset()
        for action in path:
            state, reward, terminated, truncated, _ = env.step(action)
            assert reward == terminated == (state == 8) and not truncated
        if state == 8:
            return len(path)
        if state not in seen:
            seen.add(state)
            paths += [[*path, action] for action in range(4)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_maze_passes_gymnasiums_checks(name):
    check_env(gym.make(name).unwrapped)


@pytest.mark.parametrize(
    ("name", "kwargs", "length"),
    [
        (NAMES[0], {}, 14),
        (NAMES[1], {}, 10),
        (NAMES[1], {"change_after": 0}, 16),
        (NAMES[2], {}, 16),
        (NAMES[2], {"change_after": 0}, 10),
    ],
)
def test_shortest_paths_are_the_textbooks(name, kwargs, length):
    assert shortest_path(name, **kwargs) == length


@pytest.mark.parametrize("name", NAMES)
def test_every_row_walks_the_textbooks_figure(name):
    kwargs = {} if name == NAMES[0] else {"change_after": 700}
    env = catalog.make(make_plan(None, {"env": name, "algo": "dyna-q", "env_kwargs": kwargs}).make_env, 4)
    figures = [figure.replace(" ", "") for figure in FIGURES[name]]
    start, random, arrivals = figures[0].index("S"), np.random.default_rng(0), 0
    cells, step = [start] * 4, env.transitions
    env.reset(range(4))
    for count in range(2000):
        step.action[:] = random.choice(4, 4, p=[0.3, 0.25, 0.2, 0.25])
        ended = env.ended(env.step()[1])
        for row, (cell, action) in enumerate(zip(cells, step.action, strict=True)):
            at_edge = [cell < 9, cell % 9 == 8, cell >= 45, cell % 9 == 0][action]
            ahead = cell + [-9, 1, 9, -1][action]
            cell = cell if at_edge or figures[count >= 700][ahead] == "#" else ahead
            assert step.next_observation[row].tolist() == [float(other == cell) for other in range(54)]
            assert step.reward[row] == step.terminated[row] == (row in ended) == (cell == 8)
            cells[row] = start if cell == 8 else cell
        env.restart(ended)
        arrivals += len(ended)
    assert arrivals >= 5


def test_maze_is_drawn_as_in_the_textbook():
    text, picture = (gym.make(NAMES[0], render_mode=mode) for mode in ("ansi", "rgb_array"))
    for env in (text, picture):
        assert (env.reset()[0], env.step(1)[0]) == (18, 19)
    lines = text.render().split()
    assert lines == [".......#G", "..#....#.", "SA#....#.", "..#......", ".....#...", "........."]
    centres = picture.render()[24::48, 24::48].reshape(54, 3)
    assert len({(mark, *colour) for mark, colour in zip("".join(lines), centres.tolist(), strict=True)}) == 5
    assert len({tuple(colour) for colour in centres.tolist()}) == 5


@pytest.mark.parametrize(("name", "steps", "after"), [(NAMES[1], 1000, ".########"), (NAMES[2], 3000, ".#######.")])
def test_walls_move_on_time_however_many_episodes_that_takes(name, steps, after):
    env, barriers = gym.make(name, render_mode="ansi"), []
    for _ in range(steps):
        env.reset()
        env.step(0)
        barriers.append(env.render().split()[3])
    assert barriers.index(after) == steps - 1


@pytest.mark.parametrize("imports", ["hogwild, gymnasium", "gymnasium, hogwild"])
def test_importing_hogwild_registers_the_mazes(imports):
    result = python("-c", f"import {imports}; print(gymnasium.make('hogwild/DynaMaze-v0').reset()[0])")
    assert (result.stdout, result.stderr) == ("18\n", "")
