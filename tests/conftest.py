import multiprocessing
import pickle

import pytest
from hypothesis import settings

import hogwild
from hogwild.kernels import jit
from hogwild.runtime.arena import Arena

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kernels():
    jit.load()


@pytest.fixture
def train(tmp_path_factory):
    """hogwild.train into a fresh folder: serial, seeded and with little evaluation, unless a test says otherwise."""

    def run(**settings):
        defaults = {"serial": True, "workers": 2, "seed": 0, "eval": {"episodes": 5}, "quiet": True}
        return hogwild.train(**{"out": tmp_path_factory.mktemp("run"), **defaults, **settings})

    return run


def enter(job, plan, memory, rank):
    jit.load()
    job(Arena(pickle.loads(plan), memory), rank)


@pytest.fixture
def start():
    """Run job(arena, rank) in a process of its own."""
    processes = []

    def run(job, arena, rank):
        arguments = (job, pickle.dumps(arena.plan), arena.memory, rank)
        processes.append(multiprocessing.get_context("spawn").Process(target=enter, args=arguments))
        processes[-1].start()
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.join()
