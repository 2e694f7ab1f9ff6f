"""The user's torch.nn.Module as a trunk: finding it, making it, and checking that it can be shared.

All its floating-point tensors lie in the block, the frozen ones and the buffers too, so that every process and
every checkpoint has the same. It always runs in evaluation mode.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import itertools
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from hogwild.config import imports
from hogwild.config.settings import NetworkSettings
from hogwild.errors import InputError
from hogwild.interfaces import FeatureExtractor, Floats, Image

_ROWS = 3
_SHARE = "Workers cannot share that without a lock."


def _is_module_class(given: Any) -> bool:
    return isinstance(given, type) and issubclass(given, nn.Module)


def name_of(given: Any) -> str:
    """What stands for a class or an instance in a run's files."""
    if isinstance(given, nn.Module):
        return f"<{type(given).__name__} instance>"
    if not _is_module_class(given):
        raise InputError(f"network.module cannot be {given!r}. Give a torch.nn.Module, its class, or module:Class.")
    return imports.name_of(given)


def _find(name: str) -> Any:
    module, _, path = name.partition(":")
    if name.startswith("<") or "<locals>" in path or module == "__main__":
        found = imports.find_named(name) if module == "__main__" else None
        if found is None:
            raise InputError(
                f"This run's network, {name}, came from a Python program, and a file cannot hold its code. Pass it "
                "again: to hogwild.load as module, or to hogwild.resume as network.module."
            )
    elif not path:
        raise InputError(f"network.module cannot be {name!r}. Name the file's module and the class: my_nets:MyNet.")
    else:
        found = imports.find_named(name)
    if not _is_module_class(found):
        raise InputError(f"network.module is {name}, but {module} has no subclass of torch.nn.Module named {path}.")
    return found


def resolve(given: Any) -> Any:
    """An instance or a class, which unlike a name can travel to a process that cannot import it."""
    return _find(given) if isinstance(given, str) else given


def build(given: Any, settings: NetworkSettings, space: gym.Space[Any]) -> nn.Module:
    """A new module from an instance, a class or a class's name."""
    if isinstance(given, nn.Module):
        return copy.deepcopy(given).cpu()
    name_of(kind := resolve(given))
    wanted = {"observation_space": space} if "observation_space" in inspect.signature(kind).parameters else {}
    try:
        module: nn.Module = kind(**wanted, **settings.module_kwargs)
    except Exception as error:
        raise InputError(
            f"Cannot make {settings.module}: {type(error).__name__}: {error}. It gets network.module_kwargs, and "
            "observation_space if it has an argument of that name."
        ) from error
    return module


def call(module: Callable[[Tensor], Tensor], trunk: FeatureExtractor, x: Tensor) -> Tensor:
    """[batch, inputs] → [batch, features]. The module gets an image as [batch, channels, height, width], scaled."""
    x = x.reshape(x.shape[0], *trunk.input_shape)
    # A copy either way, since a module may well write to its input.
    x = (x.permute(0, 3, 1, 2) * trunk.image.gain).contiguous() if trunk.image else x.clone()
    return module(x).reshape(x.shape[0], -1)


def without_cudnn(module: nn.Module) -> AbstractContextManager[Any]:
    """cuDNN's recurrent layers have no gradient in evaluation mode, and would move their weights off the block."""
    recurrent = any(isinstance(layer, nn.RNNBase) for layer in module.modules())
    return torch.backends.cudnn.flags(enabled=False) if recurrent else nullcontext()


def _digest(module: nn.Module) -> int:
    """Of the tensors that a block of floats cannot hold. Frozen batch normalization does not use its count."""
    every = itertools.chain(module.named_parameters(), module.named_buffers())
    rest = (t for name, t in every if not t.is_floating_point() and not name.endswith("num_batches_tracked"))
    return zlib.crc32(b"".join(tensor.numpy().tobytes() for tensor in rest))


def float_tensors(module: nn.Module) -> dict[str, Tensor]:
    every = itertools.chain(module.named_parameters(), module.named_buffers())
    return {name: tensor for name, tensor in every if tensor.is_floating_point()}


def _listed(module: nn.Module) -> tuple[tuple[str, tuple[int, ...]], ...]:
    return tuple((name, tuple(tensor.shape)) for name, tensor in float_tensors(module).items())


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        yield


def made(trunk: FeatureExtractor, seed: int) -> nn.Module:
    assert trunk.build
    with _seeded(seed):
        module: nn.Module = trunk.build().eval()
        if any(map(nn.parameter.is_lazy, module.parameters())):
            call(module, trunk, torch.zeros(_ROWS, trunk.inputs))
    if _listed(module) != trunk.tensors:
        odd = next(pair for pair in itertools.zip_longest(_listed(module), trunk.tensors) if pair[0] != pair[1])
        raise InputError(f"The module is not the one that this run was trained with: it has {odd[0]} for {odd[1]}.")
    if seed == 0 and _digest(module) != trunk.digest:
        raise InputError(
            "The module's integer or boolean buffers differ from one making of it to another, and only floats are "
            "shared and saved. Make them constants, or keep them as floats."
        )
    return module


def examine(make: Callable[[], nn.Module], input_shape: tuple[int, ...], image: Image | None) -> FeatureExtractor:
    """Try the module out, and refuse one that would learn wrongly."""
    trunk = FeatureExtractor(input_shape, 0, (), image, build=make)
    with _seeded(0):
        module, x = make(), torch.rand(_ROWS, trunk.inputs) / (image.gain if image else 1)
        _check_layers(module)
        try:
            call(module, trunk, x)  # Lazy layers take shape.
            before = {name: buffer.clone() for name, buffer in module.named_buffers()}
            call(module, trunk, x + 1)
            first, again, alone = (call(module.eval(), trunk, rows) for rows in (x, x, x[:1]))
        except Exception as error:
            shape = (image.channels, image.height, image.width) if image else input_shape
            raise InputError(
                f"network.module has to turn a float32 tensor of shape {('batch', *shape)} into one tensor of "
                f"features, but: {type(error).__name__}: {error}"
            ) from error
    for name, buffer in module.named_buffers():
        if name not in before or not torch.equal(buffer, before[name]):
            raise InputError(f"network.module changes its buffer {name} as it runs. {_SHARE} Make it a constant.")
    if {first.dtype, *(tensor.dtype for tensor in float_tensors(module).values())} != {torch.float32}:
        raise InputError("network.module must have float32 weights and features. Call .float() on it.")
    if not first.isfinite().all():
        raise InputError("network.module gives features that are not finite, for inputs from 0 to 1.")
    if alone.shape != first[:1].shape or not all(
        torch.allclose(first[: len(other)], other, 1e-2, 1e-3) for other in (again, alone)
    ):
        raise InputError(
            "network.module's features for an observation depend on chance, on earlier calls or on the rest of the "
            "batch, so acting and learning would disagree. For memory, use a3c with network.lstm."
        )
    trunk = dataclasses.replace(trunk, features=first.shape[1], tensors=_listed(module), digest=_digest(module))
    return dataclasses.replace(trunk, kept=_numbers_kept(made(trunk, 0), trunk))


def _numbers_kept(module: nn.Module, trunk: FeatureExtractor) -> int:
    """Return how many float32 numbers the module's forward pass keeps, for each row, for its backward pass."""

    def kept(rows: int) -> int:
        saved: list[Tensor] = []
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: saved[0]):
            saved.append(call(module, trunk, torch.zeros(rows, trunk.inputs)))
        return sum({each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in saved}.values())

    with suppress(RuntimeError):  # A sparse tensor, for one, has no storage.
        return (kept(_ROWS) - kept(_ROWS - 1)) // 4
    return trunk.features


def _check_layers(module: nn.Module) -> None:
    for name, layer in module.named_modules():
        label = f"{name or 'top'} ({type(layer).__name__})"
        if layer.training and isinstance(layer, nn.modules.batchnorm._BatchNorm):
            raise InputError(
                f"network.module's layer {label} keeps running statistics of its batches. {_SHARE} "
                "Use LayerNorm or GroupNorm, or freeze the statistics by calling .eval() on it."
            )
        if layer.training and isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p:
            warnings.warn(f"network.module's layer {label} will do nothing: it runs in evaluation mode.", stacklevel=1)


def initialize(trunk: FeatureExtractor, views: Sequence[Floats], seed: int) -> None:
    for view, tensor in zip(views, float_tensors(made(trunk, seed)).values(), strict=True):
        view[...] = tensor.detach().numpy()
