import pytest
from hypothesis import settings

import hogwild
from hogwild.kernels import jit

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
