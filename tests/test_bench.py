"""`make bench`: its tables' places in the manual, going on after a failure, and how runs are ranked."""

import json
import math
import statistics

import pytest

from benchmarks import __main__ as bench
from benchmarks.defaults.results import Results

PAGE = """Before.
<!-- python -m benchmarks.first -->
old
<!-- end -->
<!-- python -m benchmarks.second --fast -->
old
<!-- end -->
"""


def test_bench_keeps_the_table_of_a_failed_benchmark_and_later_goes_on_with_it(tmp_path, monkeypatch):
    (package := tmp_path / "benchmarks").mkdir()
    (package / "first.py").write_text("open('calls', 'a').write('x'); print('| one |')")
    (package / "second.py").write_text("import sys; print('| half |'); open('mended'); print('|', sys.argv[1], '|')")
    (package / "__init__.py").touch()
    (page := tmp_path / "page.md").write_text(PAGE)
    monkeypatch.setattr(bench.common, "ROOT", tmp_path)
    monkeypatch.setattr(bench.common, "provenance", lambda: {"cpu": "Z80", "commit": "abc"})

    assert bench.fill([page], [], tmp_path / "progress") == ["python -m benchmarks.second --fast"]
    assert page.read_text() == PAGE.replace("old", "\n| one |\n\n*Measured on Z80 at abc.*\n", 1)
    (tmp_path / "mended").touch()
    assert bench.fill([page], [], tmp_path / "progress") == []
    assert "| --fast |" in page.read_text() and "old" not in page.read_text()
    assert (tmp_path / "calls").read_text() == "x" and not (tmp_path / "progress").exists()


def test_bench_keeps_the_table_of_a_benchmark_that_has_nothing_to_measure(tmp_path, monkeypatch):
    (package := tmp_path / "benchmarks").mkdir()
    for name in ("__init__", "first"):
        (package / f"{name}.py").touch()
    (page := tmp_path / "page.md").write_text(PAGE)
    monkeypatch.setattr(bench.common, "ROOT", tmp_path)
    assert bench.fill([page], ["first"], tmp_path / "progress") == [] and page.read_text() == PAGE


@pytest.mark.parametrize("page", bench.PAGES, ids=lambda page: page.name)
def test_every_measured_table_says_where_it_was_measured(page):
    assert all(bench.common.CAPTION in table for _, _, table in bench.PLACE.findall(page.read_text("utf-8")))


def test_a_run_that_diverged_ranks_below_every_other(tmp_path):
    scores = {("random", 0): 10.0, ("best", 0): 20.0, ("sb3", 0): 19.0, ("sb3", 1): math.nan, ("sb3", 2): 12.0}
    lines = (json.dumps({"run": ["fishery", *run], "outcome": ["sac", score]}) for run, score in scores.items())
    (log := tmp_path / "runs.jsonl").write_text("\n".join(lines))
    results = Results(log)
    assert statistics.median(results.share("fishery", run) for run in results.runs("fishery", "sb3", range(3))) == 0.2
