"""What the tests' own fork server loads once, so that none of its children has to."""

import conftest  # noqa: F401

from hogwild.kernels import jit

jit.load()
