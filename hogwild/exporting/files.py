"""Writing a policy as a state_dict or as ONNX. Each is tried against `hogwild.load` before it is kept."""

from __future__ import annotations

import contextlib
import copy
import io
import json
import logging
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from torch import Tensor, nn

from hogwild.envs import spaces
from hogwild.envs.spaces.actions import action_parts
from hogwild.errors import InputError, require
from hogwild.exporting.module import TorchPolicy, description
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.folder import output_file
from hogwild.runs.policy import Policy

TRIALS = 100
_SUFFIXES = {"torch": ".pt", "onnx": ".onnx"}
_OTHER_SUFFIXES = (".safetensors", ".yaml", ".json", ".jsonl", ".csv", ".png")  # Those of a run's own files.
_OPSET = 18
Inputs = dict[str, NDArray[Any]]


class _Positional(nn.Module):
    """The policy with a plain tensor for each argument, as a graph has."""

    def __init__(self, policy: TorchPolicy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, *given: Tensor) -> Any:
        parts = list(given)
        state = parts.pop() if self.policy.memory else None
        mask = parts.pop() if self.policy.takes_masks else None
        actions, state = self.policy.act(parts, mask, state)
        return (*actions, state) if self.policy.memory else tuple(actions)


def _trials(policy: TorchPolicy) -> tuple[Any, Inputs]:
    """A batch of random observations, and the inputs that it makes, by name."""
    space, rng = batch_space(copy.deepcopy(policy.observation_space), TRIALS), np.random.default_rng(0)
    space.seed(0)
    with np.errstate(all="ignore"):
        observations = space.sample()
    if policy.takes_masks:
        draws = [rng.random((TRIALS, size)) for size in action_parts(policy.action_space)]
        mask = np.hstack([each >= np.minimum(0.5, each.max(1, keepdims=True)) for each in draws]).astype(np.int8)
        # `predict` obeys an observation's own mask as well, so that has to be the same one.
        own = policy.observed_mask(observations)
        if isinstance(own, np.ndarray) and own.size == mask.size:
            own[...] = mask.reshape(own.shape)
    inputs = {}
    for leaf in spaces.leaves(policy.observation_space):
        values = leaf.of(observations)
        if np.issubdtype(values.dtype, np.floating):  # Some spaces say "unbounded" with the largest float.
            wild = ~(np.abs(values) < 1e6)
            values[wild] = rng.normal(size=wild.sum())
        inputs[leaf.name("observation")] = values.astype(leaf.space.dtype)
    if policy.takes_masks:
        inputs["action_mask"] = mask
    if policy.memory:
        inputs["state"] = rng.uniform(-1, 1, (TRIALS, 2, policy.memory)).astype(np.float32)
    return observations, inputs


def _as_torch(policy: TorchPolicy, inputs: Inputs, module: Any) -> tuple[bytes, Any]:
    content = io.BytesIO()
    torch.save(dict(policy.state_dict()), content)
    again = TorchPolicy(torch.load(io.BytesIO(content.getvalue()), weights_only=True), module)
    again.deterministic = policy.deterministic
    with torch.no_grad():
        result = _Positional(again)(*map(torch.from_numpy, inputs.values()))
    return content.getvalue(), [part.numpy() for part in result]


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """The exporter's remarks are about torch's own workings."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _without_notes(message: Any) -> Any:
    """The exporter notes a stack trace on each node, with this machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _without_notes(part)
    return message


def _as_onnx(policy: TorchPolicy, inputs: Inputs) -> tuple[bytes, Any]:
    import onnxruntime

    batch = torch.export.Dim("batch")
    outputs = [leaf.name("action") for leaf in spaces.leaves(policy.action_space)]
    outputs += ["next_state"] if policy.memory else []
    try:
        with _hushed():
            program = torch.onnx.export(
                _Positional(policy).eval(),
                tuple(torch.from_numpy(values[:3]) for values in inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=(tuple({0: batch} for _ in inputs),),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program
        content = _without_notes(program.model_proto).SerializeToString()
        return content, onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(None, inputs)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"ONNX cannot hold this policy: {cause}\nUse --format torch.") from error


def _agreeing(results: list[Any], expected: Any, space: Space[Any]) -> tuple[int, float]:
    """For how many trials the actions are the same, and how many have to be. There is a result for each leaf."""
    agrees, needed = np.ones(TRIALS, np.bool_), 1.0
    for leaf, actions in zip(spaces.leaves(space), results, strict=False):
        wanted = leaf.of(expected)
        if isinstance(leaf.space, Box) and wanted.dtype.kind == "f":
            scale = spaces.middle_and_half_width(leaf.space)[1].reshape(leaf.space.shape) + np.abs(wanted)
            same = np.abs(actions - wanted) <= 1e-3 * scale
        else:
            same, needed = actions == wanted, 0.9  # Rounding can settle a tie between two actions the other way.
        agrees &= same.reshape(TRIALS, -1).all(1)
    return int(agrees.sum()), needed * TRIALS


def write(checkpoint: Checkpoint, path: Path, kind: str | None, module: Any) -> str:
    """Returns what there is to say of it."""
    suffix = path.suffix.lower()
    kind = kind or ("onnx" if suffix == ".onnx" else "torch")
    if kind not in _SUFFIXES:
        raise InputError(f"format cannot be {kind!r}. Choose from: {', '.join(_SUFFIXES)}.")
    if suffix in {*_OTHER_SUFFIXES, *_SUFFIXES.values()} - {_SUFFIXES[kind]}:
        raise InputError(f"{path.name} would pass for another kind of file. For {kind}, end it in {_SUFFIXES[kind]}.")
    if kind == "onnx":
        require("--format onnx", "onnx", "onnx", "onnxscript", "onnxruntime")
    with output_file(path) as file:
        original, policy = Policy(checkpoint, module), TorchPolicy._from_checkpoint(checkpoint, module)
        observations, inputs = _trials(policy)
        expected, _ = original.predict(observations, inputs.get("state"), None, True, inputs.get("action_mask"))
        draws, policy.deterministic = not policy.deterministic, True  # Only the best actions can be compared.
        content, actions = _as_onnx(policy, inputs) if kind == "onnx" else _as_torch(policy, inputs, module)
        agreed, needed = _agreeing(actions, expected, policy.action_space)
        if agreed < needed:
            raise InputError(
                f"The export gave hogwild.load's action for only {agreed} of {TRIALS} random observations, so it was "
                "not written. If the algorithm is your own, its Blueprint's readout does not say what its Actor does."
            )
        policy.deterministic = not draws
        file.write(_as_onnx(policy, inputs)[0] if draws and kind == "onnx" else content)
    lines = [f"Wrote {path} ({kind}). It gave hogwild.load's action for {agreed} of {TRIALS} random observations."]
    if draws:
        lines.append("It draws its actions at random, since the policy scored higher that way than with its best ones.")
    for name, example in inputs.items():
        lines.append(f"Input {name}: {example.dtype} [{', '.join(map(str, ('batch', *example.shape[1:])))}]")
    if policy.memory:
        lines.append("The policy has memory. Its state is zeros when an episode begins, and then each next_state.")
    return "\n".join(lines)


def read_back(path: Path) -> Checkpoint:
    """A torch export as the checkpoint that it came from, with any changes that were made to its weights."""
    try:
        state_dict = torch.load(path, "cpu", weights_only=True)
        with contextlib.suppress(LookupError, TypeError, AttributeError, json.JSONDecodeError):  # Reported below.
            description(state_dict, path)
        return TorchPolicy(state_dict)._as_checkpoint()
    except (OSError, EOFError, RuntimeError, LookupError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is neither a checkpoint nor a whole export with --format torch.") from error
