"""What the user's program has changed in its own process, which the run's other processes would otherwise miss.

That is the registrations that making the environment looks up, and the constants and methods of its code.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec, load_env_creator

# Running one of these modules starts no thread and has no other effect. Gymnasium's others import JAX.
PLAIN_MODULES = (
    *(f"gymnasium.envs.{name}" for name in ("classic_control", "box2d", "toy_text", "mujoco")),
    *("ale_py.env", "minatar.gym"),
)
_DATA = bool, int, float, str, tuple, list, dict, np.ndarray, np.generic, type(None)
_ENVS = gym.Env, gym.vector.VectorEnv
_ABSENT = object()


class Patch(NamedTuple):
    module: str
    kind: str | None  # The name of the class that has the attribute, unless the module itself does.
    name: str
    value: Any

    def __str__(self) -> str:
        return ".".join(filter(None, self[:3]))


@dataclasses.dataclass(frozen=True)
class Patches:
    specs: tuple[EnvSpec, ...] = ()
    code: tuple[Patch, ...] = ()

    def apply(self) -> None:
        """Make this process like the user's, in which it changes nothing."""
        for spec in self.specs:
            if isinstance(spec.entry_point, str):  # Its module may register the id, so that has to come first.
                with contextlib.suppress(ImportError):  # If it is needed, making the environment will say so.
                    importlib.import_module(spec.entry_point.partition(":")[0])
        gym.registry.update({spec.id: spec for spec in self.specs})
        for patch in self.code:
            module = importlib.import_module(patch.module)
            setattr(getattr(module, patch.kind) if patch.kind else module, patch.name, patch.value)

    def __reduce__(self) -> tuple[Any, ...]:
        code = tuple(patch._replace(value=_by_value(patch.value)) for patch in self.code)
        return Patches, (tuple(map(portable, self.specs)), code)


def portable(spec: EnvSpec) -> EnvSpec:
    """Other processes do not run the caller's script or notebook, so a class from there has to travel itself."""
    for field in ("entry_point", "vector_entry_point"):
        if isinstance(name := getattr(spec, field), str) and name.startswith("__main__:"):
            creator: Any = load_env_creator(name)
            spec = dataclasses.replace(spec, **{field: creator})
    return spec


def _by_value(value: Any) -> Any:
    """A function that has taken the name of the one it replaces would be pickled as that name."""
    if not isinstance(value, FunctionType):
        return value
    clone = FunctionType(value.__code__, value.__globals__, None, value.__defaults__, value.__closure__)
    clone.__kwdefaults__ = value.__kwdefaults__
    return clone


@contextlib.contextmanager
def lookups() -> Iterator[list[EnvSpec]]:
    """Gather the registrations that `gym.make` and `gym.make_vec` look up meanwhile."""
    usual, found = registration._find_spec, []

    def find_spec(env_id: str) -> EnvSpec:
        found.append(usual(env_id))
        return found[-1]

    registration._find_spec = find_spec
    try:
        yield found
    finally:
        registration._find_spec = usual


def find(specs: Iterable[EnvSpec], creator: Any, layers: Iterable[Any]) -> Patches:
    """`layers` are the wrappers and environments that `creator` has made, by looking up `specs`."""
    by_id = {spec.id: spec for spec in specs}
    made = [part for layer in layers for part in (layer, *vars(layer).values()) if issubclass(type(part), _ENVS)]
    creators = creator, *(spec.entry_point for spec in by_id.values()), *map(type, made)
    names = {name for each in creators for name in _modules_of(each)} & sys.modules.keys()
    helpers = (each for name in names for each in vars(sys.modules[name]).values() if type(each) is ModuleType)
    names |= {module.__name__ for module in helpers if module.__name__.startswith(PLAIN_MODULES)}
    code = (patch for name in sorted(names) for patch in _in_module(sys.modules[name]))
    return Patches(tuple(by_id.values()), tuple(code))


def _modules_of(creator: Any) -> list[str]:
    if isinstance(creator, str):
        module, _, name = creator.partition(":")
        return [module, *_modules_of(getattr(sys.modules.get(module), name, None))]
    if isinstance(creator, functools.partial):
        return _modules_of(creator.func)
    return [getattr(each, "__module__", "") for each in getattr(creator, "__mro__", [creator])]


def _in_module(module: ModuleType) -> Iterator[Patch]:
    name = module.__name__
    if (
        name.startswith(PLAIN_MODULES)
        and module.__spec__
        and module.__spec__.loader
        and not hasattr(module, "__path__")
    ):
        stock = importlib.util.module_from_spec(module.__spec__)
        module.__spec__.loader.exec_module(stock)
        for kind, attributes in _namespaces(module):
            usual = getattr(getattr(stock, kind, None) if kind else stock, "__dict__", {})
            changed = (key for key, value in attributes.items() if _differs(value, usual.get(key, _ABSENT)))
            yield from (Patch(name, kind, key, attributes[key]) for key in changed)
    elif name.partition(".")[0] not in ("__main__", "gymnasium", "hogwild", *sys.stdlib_module_names):
        literals = _literals(module)  # The user's module is not run again, since that might do anything.
        for kind, attributes in _namespaces(module):
            for key, value in attributes.items():
                from_script = isinstance(value, FunctionType) and value.__globals__.get("__name__") == "__main__"
                # An enum or a named tuple makes something else of its literals.
                is_constant = (kind, key) in literals and (type(value) in _DATA or isinstance(value, np.generic))
                if from_script or (is_constant and _differs(value, literals[kind, key])):
                    yield Patch(name, kind, key, value)


def _namespaces(module: ModuleType) -> Iterator[tuple[str | None, Mapping[str, Any]]]:
    """Yield the attributes of the module and of each of its classes. Gymnasium itself writes to `metadata`."""
    classes = {key: kind for key, kind in vars(module).items() if issubclass(type(kind), type)}
    for kind, owner in ((None, module), *(pair for pair in classes.items() if pair[1].__module__ == module.__name__)):
        named = {key: value for key, value in vars(owner).items() if key != "metadata"}
        yield kind, {key: value for key, value in named.items() if key[:2] != "__" or inspect.isfunction(value)}


def _differs(value: Any, usual: Any) -> bool:
    if value is usual or isinstance(value, ModuleType):
        return False
    if type(value) is not type(usual):
        return True
    if isinstance(value, FunctionType):
        return bool(value.__code__ != usual.__code__ or _differs(value.__defaults__, usual.__defaults__))
    if isinstance(value, type):
        return (value.__module__, value.__qualname__) != (usual.__module__, usual.__qualname__)
    if isinstance(value, dict):
        return _differs(list(value.items()), list(usual.items()))
    if isinstance(value, list | tuple):
        return len(value) != len(usual) or any(map(_differs, value, usual))
    return isinstance(value, _DATA) and not np.array_equal(value, usual)  # type: ignore[arg-type]


def _literals(module: ModuleType) -> Mapping[tuple[str | None, str], Any]:
    """Return the public constants of a module and its classes: those that it sets to a literal, and never again."""
    try:
        return _literals_in(inspect.getsource(module))
    except (OSError, SyntaxError, TypeError):
        return {}


@functools.lru_cache(maxsize=32)  # A study plans many runs of one environment.
def _literals_in(source: str) -> Mapping[tuple[str | None, str], Any]:
    tree = ast.parse(source)
    writes: collections.Counter[str] = collections.Counter()
    for node in ast.walk(tree):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            target = node.value if isinstance(node, ast.Subscript) else node
            if getattr(getattr(target, "value", None), "id", None) != "self":
                writes[getattr(target, "id", None) or getattr(target, "attr", "")] += 1
    found = {}
    classes = ((node.name, node.body) for node in tree.body if isinstance(node, ast.ClassDef))
    for kind, body in ((None, tree.body), *classes):
        for line in (line for line in body if isinstance(line, ast.Assign | ast.AnnAssign) and line.value):
            name = getattr(line.targets[0] if isinstance(line, ast.Assign) else line.target, "id", "_")
            with contextlib.suppress(TypeError, ValueError):
                value = ast.literal_eval(line.value)  # type: ignore[arg-type]
                if writes[name] == 1 and not name.startswith("_") and value not in ([], {}):  # Those get filled.
                    found[kind, name] = value
    return found
