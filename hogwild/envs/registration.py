"""Registering the project's environments with Gymnasium, without being the one to import it."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ENTRY_POINTS = {
    f"hogwild/{name}-v0": f"hogwild.envs.mazes:{name}" for name in ("DynaMaze", "BlockingMaze", "ShortcutMaze")
}


def _register(gym: Any) -> None:
    for env_id, entry_point in _ENTRY_POINTS.items():
        if env_id not in gym.registry:
            gym.register(env_id, entry_point)


class _Watcher:
    """An import hook that leaves the finding to the others, and registers once Gymnasium has loaded."""

    _searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_register(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec


def register() -> None:
    """Register now if Gymnasium is loaded, and otherwise when it is: `--help` should not wait for its import."""
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _Watcher())
