"""What other systems and installations need, as far as this one can show it."""

import multiprocessing.connection
import re
import sys
import textwrap
import warnings

import pytest
from matplotlib import font_manager
from support import ENVIRON, ROOT, python

from hogwild.runs import fonts
from hogwild.runtime.launch import supervisor

# A private attribute or module of another library, or a part of multiprocessing that has no documentation.
PRIVATE = {
    "kernels/numba_internals.py": r"numba\.core\.(compiler|registry|dispatcher|typing)|\b_nrt\b|\._(can_compile|defn)",
    "runtime/launch/multiprocessing_internals.py": r"resource_tracker\.|spawnv_passfds|import forkserver",
    "shared_bytes.py": r"import heap\b",
    "cluster/connection.py": r"\bray\._",
    "envs/simulators/pool.py": r"_pool\._",
}


@pytest.mark.parametrize("home", PRIVATE)
def test_each_private_interface_is_used_in_one_file(home):
    sources = (ROOT / "hogwild").rglob("*.py")
    users = [path for path in sources if re.search(PRIVATE[home], path.read_text("utf-8"))]
    assert users == [ROOT / "hogwild" / home]


@pytest.mark.parametrize("library", ["numba", "ray", "envpool"])
def test_library_whose_private_parts_are_used_has_a_ceiling(library):
    assert re.search(rf"^ +{library}>=[\d.]+,<[\d.]+$", (ROOT / "setup.cfg").read_text(), re.MULTILINE)


def test_no_wait_has_more_handles_than_windows_allows(monkeypatch):
    def wait(handles, timeout):
        assert len(handles) <= 63
        return [handle for handle in handles if handle % 50 == 0]

    monkeypatch.setattr(multiprocessing.connection, "wait", wait)
    assert supervisor._wait(list(range(130)), 0.01) == [0, 50, 100]


def test_lunar_lander_trains_without_box2d_and_says_how_to_get_it(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['Box2D'] = None")
    environ = ENVIRON | {"PYTHONPATH": f"{tmp_path}{':;'[sys.platform == 'win32']}{ENVIRON['PYTHONPATH']}"}
    script = """
        from hogwild.cli import main
        print(main(["--workers", "2", "--steps", "500", "--set", "eval.episodes=2", "--out", "run"]))
        print(main(["eval", "run", "--episodes", "2"]), main(["--env", "BipedalWalker-v3"]))
    """
    result = python("-c", textwrap.dedent(script), cwd=tmp_path, env=environ)
    assert re.fullmatch(r"0\nMean .*\n0 2\n", result.stdout), result.stderr
    assert "compiled twin of it" in result.stderr and "BipedalWalker-v3 needs Box2D. To get Box2D" in result.stderr


def test_label_gets_an_installed_font_that_has_its_characters_or_else_a_warning(monkeypatch):
    stix = font_manager.findfont("STIXGeneral")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [stix])
    with warnings.catch_warnings(action="error"):
        assert fonts.covering("é α") == {} and fonts.covering("rate \N{SCRIPT SMALL G}") == {"STIXGeneral": stix}
    with pytest.warns(UserWarning, match="No installed font has 习学"):
        assert fonts.covering("学习") == {}
