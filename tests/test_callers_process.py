"""A call leaves the caller's process, and the temporary folder, as it found them."""

import sys
import textwrap

import pytest
from support import ENVIRON, finish, python, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no fork server")
SCRIPT = """
    import concurrent.futures, multiprocessing, os, resource, signal, sys

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
        limit, mask = resource.getrlimit(resource.RLIMIT_NOFILE), signal.pthread_sigmask(signal.SIG_BLOCK, [])
        return handlers, limit, mask, dict(os.environ), sys.path[:], multiprocessing.get_start_method(allow_none=True)

    def in_a_child():
        return signal.pthread_sigmask(signal.SIG_BLOCK, []), os.environ.get("OMP_NUM_THREADS"), "numba" in sys.modules

    def train():
        import hogwild
        return hogwild.train(env="toy_envs:Constant-v0", workers=4, steps=200, quiet=True).summary["env_steps"]

    if __name__ == "__main__":
        import hogwild.api, toy_envs
        resource.setrlimit(resource.RLIMIT_NOFILE, (30, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        before = state()
        assert train() == 200
        assert state() == before, (before, state())
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            assert pool.apply(in_a_child) == (set(), None, False)
        assert train() == 200
        if sys.platform == "linux":
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as forks:
                assert forks.submit(train).result() == 200
"""


def test_callers_own_processes_and_settings_are_untouched(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/script.py").write_text(textwrap.dedent(SCRIPT))
    environ = {name: value for name, value in ENVIRON.items() if name != "OMP_NUM_THREADS"}
    result = python("in/script.py", cwd=tmp_path, env=environ)
    assert result.returncode == 0, result.stderr


def test_temporary_folder_may_have_a_long_name(background, tmp_path):
    (long := tmp_path / ("t" * 100)).mkdir()
    process = background("--env", "CartPole-v1", "--steps", 100, "--workers", 2, env=ENVIRON | {"TMPDIR": str(long)})
    status, stderr = finish(process)
    assert status == 0, stderr


@pytest.mark.parametrize("env", ["CartPole-v1", "toy_envs:Constant-v0"], ids=["copied server", "fresh server"])
def test_killed_launcher_leaves_no_temporary_file(background, tmp_path_factory, tmp_path, env):
    temporary = tmp_path_factory.mktemp("t")
    endless = "--steps", "1e12", "--target-score", "none", "--workers", 1, "--out", tmp_path
    process = background("--env", env, *endless, env=ENVIRON | {"TMPDIR": str(temporary)})
    wait_until((tmp_path / "processes.json").exists)
    process.kill()
    finish(process)
    assert not list(temporary.iterdir())
