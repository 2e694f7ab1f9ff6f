"""Reinforcement learning on CPU cores, with lock-free workers and compiled kernels."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from hogwild.envs.tasks import registration as _registration
from hogwild.errors import InputError, TrainingError
from hogwild.version import __version__ as __version__

if TYPE_CHECKING:
    from hogwild.api import Evaluation, Policy, Result, evaluate, export, load, resume, train
    from hogwild.envs.compiled.env import CompiledEnv
    from hogwild.experiments import scale, study
    from hogwild.exporting.module import TorchPolicy
    from hogwild.studies.result import StudyResult

__all__ = [
    "CompiledEnv",
    "Evaluation",
    "InputError",
    "Policy",
    "Result",
    "StudyResult",
    "TorchPolicy",
    "TrainingError",
    "evaluate",
    "export",
    "load",
    "resume",
    "scale",
    "study",
    "train",
]
_HOMES = {"CompiledEnv": "hogwild.envs.compiled.env", "TorchPolicy": "hogwild.exporting.module"}
_HOMES |= {"StudyResult": "hogwild.studies.result", "scale": "hogwild.experiments", "study": "hogwild.experiments"}

_registration.register()


def __getattr__(name: str) -> Any:
    # Imported late, so that `--help` loads no numerical library.
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "hogwild.api")), name)
    raise AttributeError(f"module 'hogwild' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
