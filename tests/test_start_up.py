"""The command line loads only what its run needs, and skips the interpreter's teardown only when that is safe."""

import pytest
from support import python

import hogwild
from hogwild.config.prototypes import Prototype
from hogwild.runtime.plan.resolve import make_plan

RUN = """
import atexit, sys
from hogwild import cli

class Witness:
    def __del__(self, write=__import__("os").write):
        write(1, b"torn-down ")

def main(real=cli.main):
    atexit.register(print, "handler-ran", end=" ")
    status = real()
    print(*sys.modules, end=" ")
    return status + 7

sys.witness, cli.main = Witness(), main
cli.run()
"""


@pytest.mark.parametrize("env", ["MountainCar-v0", "toy_envs:Corridor-v0"])
def test_run_loads_little_and_exits_at_once_unless_it_ran_the_users_code(tmp_path, env):
    arguments = "--env", env, "--workers", 1, "--steps", 10, "--set", "eval.episodes=2", "--out", tmp_path
    result = python("-c", RUN, *arguments)
    printed = set(result.stdout.split())
    assert result.returncode == 7 and {"handler-ran", "hogwild.algorithms.dqn"} <= printed, result.stderr
    assert not {"matplotlib", "rich", "hogwild.algorithms.sac"} & printed
    assert ("torn-down" in printed) == env.startswith("toy_envs")
    assert (tmp_path / "curve.png").stat().st_size > 1000


def test_report_loads_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.studies.report._draw", lambda *arguments: [])
    base = {"algo": "dyna-q", "env": "hogwild/DynaMaze-v0", "serial": True, "steps": 50}
    hogwild.study({"base": base, "outcomes": ["total"]}, seeds=1, out=tmp_path, quiet=True)
    result = python("-c", RUN, "report", tmp_path, next(tmp_path.glob("runs/*/*")))
    assert result.returncode == 7, result.stderr
    assert not {"numba", "llvmlite", "torch"} & set(result.stdout.split())


def test_live_display_loads_rich_only_when_it_has_something_to_show():
    program = """
import sys
from hogwild.runtime.monitor.display import LiveDisplay
LiveDisplay(None).close()
print("rich" in sys.modules)
"""
    assert python("-c", program).stdout == "False\n"


def test_blueprint_is_worked_out_once_and_again_by_whoever_is_sent_the_plan():
    plan = make_plan(None, {"env": "CartPole-v1"})
    assert plan.blueprint is plan.blueprint
    assert "blueprint" not in vars(Prototype(plan, portable=True).copy())
