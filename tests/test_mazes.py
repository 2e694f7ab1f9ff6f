import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from support import python

NAMES = ["hogwild/DynaMaze-v0", "hogwild/BlockingMaze-v0", "hogwild/ShortcutMaze-v0"]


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
