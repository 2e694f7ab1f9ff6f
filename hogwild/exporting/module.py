"""A policy as a torch module."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.components import normalization
from hogwild.envs import spaces
from hogwild.envs.spaces import actions, masks
from hogwild.envs.spaces.observations import part_of
from hogwild.errors import InputError
from hogwild.exporting import rules
from hogwild.exporting.inputs import Encoder, Standardizer
from hogwild.kernels.scaling import STATISTICS
from hogwild.nets import layout
from hogwild.nets.torch_modules import Layers
from hogwild.runs import migrate, private, trust
from hogwild.runs.checkpoints import Arrays, Checkpoint
from hogwild.runs.folder import FORMAT
from hogwild.runs.recipe import Recipe


def description(state_dict: Mapping[str, Tensor], path: Path | None) -> Any:
    """Return what an export says of itself, once that is known to be safe to build. `path` is its file."""
    about = json.loads(bytes(state_dict["description"].tolist()))
    trust.check(about, path)
    return about


class TorchPolicy(nn.Module):
    """The policy in a state_dict from `hogwild export --format torch`.

    `policy(observations)` takes a batch as the environment gives it, and acts as `predict` does by default. It draws
    its actions only if the attribute `deterministic` is false. `module` is the run's `network.module` again, if that
    cannot be imported by its name.
    """

    description: Tensor  # JSON as bytes, so that the state_dict is tensors alone and yet says what to build.

    def __init__(self, state_dict: Mapping[str, Tensor], module: Any = None) -> None:
        super().__init__()
        try:
            stored = description(state_dict, None)
            self._about = migrate.recipe(stored, "This state_dict")
        except (LookupError, TypeError, AttributeError, json.JSONDecodeError):
            raise InputError("This is not a state_dict that `hogwild export --format torch` wrote.") from None
        self.deterministic: bool = self._about["deterministic"]
        self.register_buffer("description", state_dict["description"].clone())
        with torch.random.fork_rng(devices=[]):
            self._build(Recipe.from_plain(self._about, module))
        if len(state_dict) > 1:
            self.load_state_dict(migrate.export(state_dict, stored))
        self.eval()

    def _build(self, recipe: Recipe) -> None:
        blueprint, seen, taken = recipe.blueprint, recipe.observation_space, recipe.action_space
        if blueprint.readout is None:
            raise InputError(f"{recipe.settings.algo} cannot be exported: its Blueprint declares no readout.")
        self.observation_space, self.action_space, self.takes_masks = seen, taken, recipe.settings.action_masks
        self._readout, self._policy, first = blueprint.readout, blueprint.policy, blueprint.policy[0]
        self._sizes = {name: layout.size(b.shape) for name, b in blueprint.blocks.items() if name in blueprint.policy}
        self._stacked = recipe.settings.frame_stack > 1
        self.memory = blueprint.blocks[first].shape.lstm_size if self._sizes else 0
        if normalization.REWARDS in blueprint.policy:  # Only a run that starts from this file needs them.
            self.register_buffer(normalization.REWARDS, torch.zeros(STATISTICS, dtype=torch.float64))

        rule, tables = self._readout.rule, self._readout.embeddings
        self.encoder = Encoder(recipe.layout)
        self.standardizer = Standardizer(recipe.settings, recipe.task) if self._readout.moments else nn.Identity()
        self.network: nn.Module = (
            rules.Table(seen, blueprint.arrays[first].shape)
            if rule == "table"
            else Layers(blueprint.blocks[first].shape)
        )
        self.rule: nn.Module
        if tables:
            sizes, critic = recipe.task.action_parts, Layers(blueprint.blocks[blueprint.policy[1]].shape)
            if isinstance(tables, str):
                parts = [np.zeros((size, blueprint.arrays[tables].shape[1]), np.float32) for size in sizes]
            self.rule = rules.Nearest(parts if isinstance(tables, str) else tables(), self._readout.neighbours, critic)
        elif rule == "parts":
            self.rule = rules.Parts(taken)
        elif (box := actions.continuous_part(taken)) is not None:
            self.rule = rules.Scaled(box, squashes=rule == "squashed")
        else:
            self.rule = rules.Highest(taken, self._readout.averaged)
        self.noise = rules.Noise(taken, by_parts=rule == "parts", squashes=rule == "squashed")
        self.decoder = rules.Decoder(taken)

    def forward(self, observation: Any, action_mask: Tensor | None = None, state: Tensor | None = None) -> Any:
        """The actions, or for a recurrent policy the actions and the next state. A Dict's values are a dict."""
        given = []
        for leaf in spaces.leaves(self.observation_space):
            part = torch.as_tensor(part_of(self.observation_space, leaf, observation))
            if not part.ndim or tuple(part.shape[1:]) != leaf.space.shape:
                name = leaf.name("observation")
                raise InputError(f"{name} has to be a batch of {leaf.space}, but its shape is {tuple(part.shape)}.")
            given.append(part)
        if action_mask is None and self.takes_masks:
            action_mask = self.observed_mask(observation)
        if (action_mask is not None) != self.takes_masks:
            how = "with action masks, so it needs" if self.takes_masks else "without action masks, so it takes no"
            raise InputError(f"This policy was trained {how} action_mask.")
        mask = None if action_mask is None else torch.as_tensor(action_mask)
        if mask is not None and mask.shape != (shape := (len(given[0]), sum(actions.action_parts(self.action_space)))):
            raise InputError(f"action_mask has to be of shape {shape}, but its shape is {tuple(mask.shape)}.")
        parts, state = self.act(given, mask, state)
        action = spaces.assemble(self.action_space, parts)
        return (action, state) if self.memory else action

    def observed_mask(self, observation: Any) -> Any:
        """The masks that a batch of observations holds, or None."""
        if not masks.is_observed(self.observation_space):
            return None
        return observation[masks.KEY][:, -1] if self._stacked else observation[masks.KEY]

    def act(self, parts: list[Tensor], action_mask: Tensor | None, state: Tensor | None) -> tuple[list[Tensor], Any]:
        """As `forward`, from the observation's leaves to the action's, with no checks. It always gives a state."""
        x = self.standardizer(self.encoder(parts))
        outputs, state = self.network(x, state)
        outputs = outputs if self.deterministic else self.noise(outputs)
        mask = None if action_mask is None else action_mask.bool()
        action = self.rule(outputs, mask, x) if isinstance(self.rule, rules.Nearest) else self.rule(outputs, mask)
        return self.decoder(action), state

    def _pairs(self, arrays: Arrays) -> Iterator[tuple[Tensor, Tensor]]:
        """Each tensor that was learned, and the view of `arrays` that stands for it."""
        networks = self.network, getattr(self.rule, "critic", None)
        for name, network in zip(self._policy, networks, strict=False):
            if isinstance(network, Layers):
                yield from network.pairs(torch.from_numpy(arrays[f"weights/{name}"]))
        yield from ((tensor, torch.from_numpy(arrays[name])) for name, tensor in self._plain().items())

    def _plain(self) -> dict[str, Tensor]:
        """The tensors that are a checkpoint's arrays as they stand."""
        readout, buffers = self._readout, dict(self.named_buffers())
        found = {self._policy[0]: buffers["network.values"]} if readout.rule == "table" else {}
        found |= {readout.moments: buffers["standardizer.moments"][None]} if readout.moments else {}
        found |= {name: buffers[name][None] for name in [normalization.REWARDS] if name in buffers}
        found |= {readout.embeddings: buffers["rule.embeddings"]} if isinstance(readout.embeddings, str) else {}
        return {f"arrays/{name}": tensor for name, tensor in found.items()}

    @classmethod
    def _from_checkpoint(cls, checkpoint: Checkpoint, module: Any = None) -> TorchPolicy:
        about = private.public_header(Recipe.from_plain(checkpoint.about, module).as_plain()) | {"format": FORMAT}
        about |= {key: checkpoint.about[key] for key in ("deterministic", "longest_episode")}
        about |= {"remedy": checkpoint.about["remedy"]} if "remedy" in checkpoint.about else {}
        policy = cls({"description": torch.tensor(list(json.dumps(about).encode()), dtype=torch.uint8)}, module)
        arrays = dict(checkpoint.arrays)
        if name := policy._readout.moments:
            arrays[f"arrays/{name}"] = normalization.pool_moments(arrays[f"arrays/{name}"])[None]
        if (name := f"arrays/{normalization.REWARDS}") in arrays:
            arrays[name] = normalization.pool_rewards(arrays[name])[None]
        with torch.no_grad():
            for tensor, view in policy._pairs(arrays):
                tensor.copy_(view)
        if isinstance(policy.standardizer, Standardizer):
            policy.standardizer.refresh()
        return policy

    def _as_checkpoint(self) -> Checkpoint:
        arrays: dict[str, Any] = {f"weights/{name}": np.zeros(size, np.float32) for name, size in self._sizes.items()}
        arrays |= {name: tensor.numpy().copy() for name, tensor in self._plain().items()}
        for tensor, view in self._pairs(arrays):
            view.copy_(tensor.detach())
        return Checkpoint(arrays, self._about)
