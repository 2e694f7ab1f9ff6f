"""From a network's outputs to the environment's action, in torch: a module for each rule of `Readout`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box
from torch import Tensor, nn

from hogwild.envs.spaces import actions, discrete_parts, middle_and_half_width
from hogwild.exporting.inputs import constant
from hogwild.interfaces import Floats
from hogwild.kernels.distributions import LEAST_STD
from hogwild.kernels.squashing import HIGHEST_LOG_STD, LOWEST_LOG_STD
from hogwild.nets.masked import FORBIDDEN
from hogwild.nets.torch_modules import Layers


class Highest(nn.Module):
    """Gives [batch, parts]: the allowed combination with the highest output."""

    combinations: Tensor
    bits: Tensor  # Of the mask, for each combination.

    def __init__(self, space: Space[Any], averaged: int = 1) -> None:
        super().__init__()
        sizes, self._averaged = actions.action_parts(space), averaged
        combinations = np.array(list(itertools.product(*map(range, sizes))), np.int64)
        constant(self, "combinations", combinations)
        constant(self, "bits", combinations + np.cumsum(sizes) - sizes)

    def forward(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        values = outputs[:, : len(self.combinations) * self._averaged]
        if self._averaged > 1:
            values = values.unflatten(1, (len(self.combinations), self._averaged)).mean(2)
        if mask is not None:
            values = values.masked_fill((~mask).float()[:, self.bits].sum(2) > 0, -math.inf)
        return self.combinations[values.argmax(1)]


class Scaled(nn.Module):
    bounds: Tensor

    def __init__(self, space: Box, squashes: bool) -> None:
        super().__init__()
        self._squashes = squashes
        constant(self, "bounds", np.array([*middle_and_half_width(space), space.low.flat, space.high.flat], np.float64))

    def forward(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        middle, half_width, low, high = self.bounds.unbind()
        unit = outputs[:, : len(middle)]
        action = middle + half_width * (unit.tanh() if self._squashes else unit).double()
        return torch.minimum(torch.maximum(action, low), high)


class Parts(nn.Module):
    """Gives [batch, parts and dimensions]: each part's allowed value with the highest output, and then the boxes."""

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        self._sizes, box = list(actions.action_parts(space)), actions.continuous_part(space)
        self.scaled = None if box is None else Scaled(box, squashes=False)

    def forward(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        logits = outputs[:, : sum(self._sizes)]
        if mask is not None:
            logits = logits.masked_fill(~mask, -math.inf)
        values = torch.stack([part.argmax(1) for part in logits.split(self._sizes, 1)], 1)
        if self.scaled is None:
            return values
        return torch.cat([values.double(), self.scaled(outputs[:, sum(self._sizes) :], None)], 1)


class Noise(nn.Module):
    """Shifts a stochastic policy's logits and means, so that its best action is a draw from its distribution."""

    def __init__(self, space: Space[Any], by_parts: bool, squashes: bool) -> None:
        super().__init__()
        sizes, box = actions.action_parts(space), actions.continuous_part(space)
        self._logits = sum(sizes) if by_parts or not sizes else math.prod(sizes)
        self._means, self._squashes = 0 if box is None else box.low.size, squashes

    def forward(self, outputs: Tensor) -> Tensor:
        logits, rest = outputs[:, : self._logits], outputs[:, self._logits :]
        drawn = []
        if self._logits:  # With Gumbel noise, the highest logit is a draw from their softmax.
            drawn.append(logits - (-torch.rand_like(logits).clamp(1e-20, 1 - 1e-7).log()).log())
        if self._means:
            means, widths = rest[:, : self._means], rest[:, self._means : 2 * self._means]
            stds = (
                widths.clamp(LOWEST_LOG_STD, HIGHEST_LOG_STD).exp() if self._squashes else widths.sigmoid() + LEAST_STD
            )
            drawn.append(means + stds * torch.randn_like(means))
        return torch.cat(drawn, 1)


class Decoder(nn.Module):
    """Turns a rule's result into a tensor for each of the action's leaves, in that leaf's dtype, shape and offset."""

    starts: Tensor

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        columns = list(actions.columns(space))
        starts = np.zeros(max(place.stop for _, place in columns), np.int64)
        for leaf, place in columns:
            starts[place] = np.ravel(getattr(leaf.space, "start", 0))
        constant(self, "starts", starts)
        dtypes = [torch.from_numpy(np.zeros(0, leaf.space.dtype)).dtype for leaf, _ in columns]
        self._leaves = [(place, leaf.space.shape or (), dtypes[i]) for i, (leaf, place) in enumerate(columns)]

    def forward(self, action: Tensor) -> list[Tensor]:
        action, decoded = action + self.starts, []
        for place, shape, dtype in self._leaves:
            part = action[:, place]
            part = part.round() if part.is_floating_point() and not dtype.is_floating_point else part
            decoded.append(part.to(dtype).reshape(action.shape[0], *shape))
        return decoded


class Table(nn.Module):
    """Stands in for the network: it gives the row of a one-hot observation."""

    values: Tensor
    places: Tensor  # What each feature adds to the row's number.

    def __init__(self, space: Space[Any], shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("values", torch.zeros(shape, dtype=torch.float64))
        places = np.zeros(0, np.int64)
        for size in discrete_parts(space) or ():
            places = np.append(places * (size or 2), np.arange(size) if size else 1)
        constant(self, "places", places)
        self._states = math.prod(size or 2 for size in discrete_parts(space) or ())  # Any further rows mark actions.

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, None]:
        rows = ((x > 0).long() * self.places).sum(1)
        if len(self.values) == self._states:
            return self.values[rows], None
        return self.values[rows].masked_fill(self.values[rows + self._states] <= 0, float(FORBIDDEN)), None


class Nearest(nn.Module):
    """Wolpertinger's choice. A graph has no tree to search, so it measures the distance to every value of each part."""

    embeddings: Tensor  # The parts' tables, one under another.

    def __init__(self, tables: Sequence[Floats], neighbours: int, critic: Layers) -> None:
        super().__init__()
        self.critic, self._k, self._shapes = critic, neighbours, [table.shape for table in tables]
        widest = max(width for _, width in self._shapes)
        padded = [np.pad(table, ((0, 0), (0, widest - table.shape[1]))) for table in tables]
        self.register_buffer("embeddings", torch.from_numpy(np.concatenate(padded)))

    def forward(self, outputs: Tensor, mask: Tensor | None, x: Tensor) -> Tensor:
        sizes, widths = ([shape[axis] for shape in self._shapes] for axis in (0, 1))
        tables = [table[:, :width] for table, width in zip(self.embeddings.split(sizes), widths, strict=True)]
        totals, chosen = outputs.new_zeros(outputs.shape[0], 1), list[Tensor]()
        for part, (table, point) in enumerate(zip(tables, outputs.tanh().split(widths, 1), strict=True)):
            distances = (point[:, None] - table).square().sum(2)
            if mask is not None:
                distances = distances.masked_fill(~mask.split(sizes, 1)[part], math.inf)
            # The k nearest combinations are made of each part's k nearest.
            distances, values = distances.topk(min(self._k, len(table)), largest=False)
            count, sums = values.shape[1], (totals[:, :, None] + distances[:, None]).flatten(1)
            totals, places = sums.topk(min(self._k, sums.shape[1]), largest=False)
            chosen = [*(earlier.gather(1, places // count) for earlier in chosen), values.gather(1, places % count)]
        seen = self.critic.features(x)[:, None].expand(-1, totals.shape[1], -1)
        points = [table[values] for table, values in zip(tables, chosen, strict=True)]
        worth = self.critic.layers(torch.cat([seen, *points], 2))[:, :, 0].masked_fill(totals == math.inf, -math.inf)
        best = worth.argmax(1, keepdim=True)
        return torch.cat([values.gather(1, best) for values in chosen], 1)
