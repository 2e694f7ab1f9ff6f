"""Registering the project's environments with Gymnasium, without being the one to import it."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MAZES = "DynaMaze", "BlockingMaze", "ShortcutMaze"
# Each one's module and step limit.
_ENVIRONMENTS = {
    **dict.fromkeys(_MAZES, ("mazes", None)),
    **dict.fromkeys(("SwappedPole", "ChangedPole"), ("changing", 200)),
    "BitFlipping": ("bit_flipping", None),
    "ChannelScheduling": ("scheduling", 200),
}


def _register(gym: Any) -> None:
    for name, (module, limit) in _ENVIRONMENTS.items():
        if f"hogwild/{name}-v0" not in gym.registry:
            gym.register(f"hogwild/{name}-v0", f"hogwild.envs.tasks.{module}:{name}", max_episode_steps=limit)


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
