"""Imported by the fork server alone, so that what it loads is shared by all the children."""

import atexit
import contextlib
import gc
import importlib
import os

gc.disable()  # Loading makes little garbage, and many objects to search for it.
from hogwild.envs.compiled import catalog  # noqa: E402
from hogwild.kernels import jit  # noqa: E402
from hogwild.runtime.launch import cloning  # noqa: E402
from hogwild.runtime.launch.multiprocessing_internals import remove_server_folder  # noqa: E402
from hogwild.runtime.launch.starting import KERNELS_VARIABLE, MODULES_VARIABLE  # noqa: E402

_IMPORTED_LATE = "multiprocessing.popen_forkserver"  # Every child would import it.

for name in ("hogwild.runtime.launch.child", _IMPORTED_LATE, *os.environ.get(MODULES_VARIABLE, "").split()):
    with contextlib.suppress(ImportError):  # A child that needs it will say so.
        importlib.import_module(name)
jit.load(os.environ.get(KERNELS_VARIABLE, "").split())
if not cloning.is_copy:  # A copy has its run's environment from the launcher.
    catalog.preload()
# The collector would write to these objects' pages, and each child would end up with copies of them.
gc.freeze()
gc.enable()
# The server has nothing to save, and tearing down its libraries would keep it alive after the launcher.
atexit.register(os._exit, 0)
atexit.register(remove_server_folder)
