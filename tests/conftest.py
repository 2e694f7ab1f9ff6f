import contextlib
import gc
import importlib.util
import multiprocessing
import os
import pickle
import signal
import subprocess

from hogwild.config.variables import ONE_THREAD, exported

with exported(ONE_THREAD):  # The other core has tests of its own.
    import gymnasium as gym
    import pytest
    import torch
    from hypothesis import settings
    from support import COMMAND, ENVIRON, episodes, wait_until

    import hogwild
    from hogwild.algorithms import ALGORITHMS
    from hogwild.kernels import jit
    from hogwild.runtime.launch import starting
    from hogwild.runtime.shared.arena import Arena

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def usual_signals():
    """Under nohup or in a script's background, pytest and its children would ignore the signals that tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def kernels():
    jit.load()
    # The libraries' millions of objects would otherwise be searched for garbage again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def warm_fork_server():
    """The server that this process's runs share loads everything once. Tests of the command line have their own."""
    modules = {"torch", "pytest", "hogwild.nets.autograd", *(type(each).__module__ for each in ALGORITHMS.values())}
    every = {starting.KERNELS_VARIABLE: " ".join(jit._modules(None)), starting.MODULES_VARIABLE: " ".join(modules)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(starting, "_to_preload", lambda plans: every)
        yield


@pytest.fixture(autouse=True)
def no_curve_or_memory(request, monkeypatch):
    """Drawing its curve and measuring this large process take a third of a tiny run. These files test the two."""
    checked_in = "cli", "curve", "disk", "places", "platforms", "run_folder", "start_up", "stopped_clock", "studies"
    if request.path.stem.removeprefix("test_") not in checked_in:
        monkeypatch.setattr("hogwild.runs.curve.draw", lambda *given: b"")
        monkeypatch.setattr("hogwild.runtime.plan.machine.memory_in_use", lambda pids: 10**8)


@pytest.fixture
def train(tmp_path_factory):
    """hogwild.train into a fresh folder: serial, seeded and with little evaluation, unless a test says otherwise."""

    def run(**settings):
        defaults = {"serial": True, "workers": 2, "seed": 0, "eval": {"episodes": 5}, "quiet": True}
        if "Glide" in str(settings.get("env")):  # A greedy policy may never end its episode.
            defaults["eval"]["max_episode_steps"] = 200
        return hogwild.train(**{"out": tmp_path_factory.mktemp("run"), **defaults, **settings})

    return run


def enter(job, plan, memory, rank):
    jit.load()
    job(Arena(pickle.loads(plan), memory), rank)


@pytest.fixture
def start():
    """Run job(arena, rank) in a process of its own."""
    processes, context = [], multiprocessing.get_context(starting.START_METHOD)
    context.set_forkserver_preload(["preloaded"])

    def run(job, arena, rank):
        arguments = (job, pickle.dumps(arena.plan), arena.memory, rank)
        processes.append(context.Process(target=enter, args=arguments))
        with exported({"PYTHONPATH": ENVIRON["PYTHONPATH"], **ONE_THREAD}):
            processes[-1].start()
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.join()


@pytest.fixture
def background(tmp_path):
    """Start hogwild in a process group of its own, as a shell does."""
    started = []

    def run(*arguments, **options):
        usual = {"env": ENVIRON, "cwd": tmp_path, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        started.append(subprocess.Popen([*COMMAND, *map(str, arguments)], **usual | options))
        return started[-1]

    yield run
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def launch(background, tmp_path):
    """Start an endless run."""

    def run(*arguments, ready=lambda: (tmp_path / "episodes.csv").exists() and episodes(tmp_path)):
        endless = "--env", "CartPole-v1", "--workers", "3", "--steps", "1e12", "--target-score", "none"
        process = background(*endless, "--out", tmp_path, *arguments)
        wait_until(ready)
        return process

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Box2D has no wheel for some platforms. There, a test that asks for it is skipped."""
    try:
        return (yield)
    except (hogwild.InputError, gym.error.DependencyNotInstalled) as error:
        if "Box2D" in str(error) and not importlib.util.find_spec("Box2D"):
            pytest.skip("needs Box2D")
        raise
