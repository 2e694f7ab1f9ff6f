import re
import shutil
import sys

import numba
import numpy as np
import pytest
from support import ENVIRON, ROOT, python

from hogwild.kernels import atomics

PROBE = """
import numpy as np
from hogwild.kernels import atomics, jit
next(jit.load_stepwise(()))
print(jit.cache_folder(), atomics.fetch_add(np.array([7]), 1), int(not atomics.fetch_add.dispatcher.signatures))
"""


def probe(folder, cache):
    environ = {**ENVIRON, "PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(cache)}
    result = python("-c", PROBE, cwd=folder, env=environ)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def copy_package(folder):
    shutil.copytree(ROOT / "hogwild", folder / "hogwild", ignore=shutil.ignore_patterns("__pycache__"))
    return folder / "hogwild" / "kernels"


def test_cache_is_reused_until_any_kernel_file_changes(tmp_path):
    kernels = copy_package(tmp_path)
    assert [probe(tmp_path, tmp_path / "cache")[2] for _ in range(2)] == ["0", "1"]
    with (kernels / "tile.py").open("a") as file:
        file.write("# edited\n")
    assert probe(tmp_path, tmp_path / "cache")[2] == "0"


def test_cached_kernels_load_without_numbas_compiler():
    program = "import sys; from hogwild.kernels import jit; jit.load(); print('numba.np.arraymath' in sys.modules)"
    result = python("-c", program)
    assert result.stdout.split() == ["False"], result.stderr


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    (copy_package(tmp_path) / "__pycache__").touch()  # A file in the folder's place stops even root.
    assert probe(tmp_path, "/dev/null/cache") == ["None", "7", "0"]


@pytest.mark.parametrize("kept", [0, 1000])
def test_cache_file_that_was_cut_short_is_replaced(tmp_path, kept):
    probe(ROOT, tmp_path)
    (damaged,) = tmp_path.rglob("*.nbc")
    damaged.write_bytes(damaged.read_bytes()[:kept])
    assert [probe(ROOT, tmp_path)[1:] for _ in range(2)] == [["7", "0"], ["7", "1"]]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_kernels_and_environments_run_when_the_cache_has_no_room(tmp_path):
    program = """
import resource, gymnasium as gym, hogwild
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
from hogwild.kernels import jit
jit.load_only(["bounds"]), jit.load_only(["bounds"])
next(jit.load_stepwise(()))
print(gym.make("hogwild/DynaMaze-v0").reset()[0])
"""
    result = python("-B", "-c", program, env={**ENVIRON, "NUMBA_CACHE_DIR": str(tmp_path)})
    assert result.stdout == "18\n" and not list(tmp_path.rglob("*complete")), result.stderr


def test_installed_copies_share_the_cache(tmp_path):
    for name in ("one", "other"):
        copy_package(tmp_path / name)
    assert [probe(tmp_path / name, tmp_path / "cache")[2] for name in ("one", "other")] == ["0", "1"]


def test_cached_kernel_can_be_called_from_a_users_compiled_function():
    cell = np.array([7])
    assert numba.njit(lambda cell: atomics.fetch_add(cell, cell[0]) + 100)(cell) == 107 and cell[0] == 14


def test_first_run_compiles_with_a_helper_shows_progress_and_leaves_no_process(tmp_path):
    program = """
import psutil
from hogwild.kernels import jit
from hogwild.runtime.launch import compiling
jit._ALWAYS, compiling._REPORT_EVERY, compiling.machine.usable_cores = (), 0, lambda: 2
helpers = []
compiling.compile_missing(["atomics", "bounds"], should_stop=lambda: helpers.extend(psutil.Process().children()))
print(len(set(helpers)), len(psutil.Process().children()), len(jit.missing(["atomics", "bounds"])))
"""
    result = python("-c", program, env={**ENVIRON, "NUMBA_CACHE_DIR": str(tmp_path)})
    assert result.stdout.split() == ["1", "0", "0"], result.stderr
    assert re.search(r"Compiled 1 of (\d+) kernels.*Compiled \1 of \1 kernels", result.stderr, re.DOTALL)
