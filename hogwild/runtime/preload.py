"""Imported by the fork server alone, last, so that what it has loaded is shared by all the children."""

import atexit
import gc
import os

import hogwild.runtime.child  # noqa: F401
from hogwild.kernels import jit
from hogwild.runtime.starting import KERNELS_VARIABLE

jit.load(os.environ.get(KERNELS_VARIABLE, "").split())
# The collector would write to these objects' pages, and each child would end up with copies of them.
gc.freeze()
# The server has nothing to save, and tearing down its libraries would keep it alive after the launcher.
atexit.register(os._exit, 0)
