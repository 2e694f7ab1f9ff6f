"""What a policy does to an observation before its network sees it, in torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from hogwild.config.settings import Settings
from hogwild.envs import images
from hogwild.envs.spaces import discrete_parts, middle_and_half_width
from hogwild.kernels.moments import LIMIT, TINY


def leaves(space: Space[Any], value: Any = None, name: str = "observation") -> Iterator[tuple[str, Space[Any], Any]]:
    """The name and the space of each plain part, in Gymnasium's flat order, and that part of any `value`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield name, space, value
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from leaves(part, None if value is None else value[key], f"{name}.{key}")


def constant(module: nn.Module, name: str, values: Any) -> None:
    """A tensor that follows from the description, and so stays out of the state_dict."""
    module.register_buffer(name, torch.from_numpy(np.array(values)), persistent=False)


class _OneHot(nn.Module):
    owners: Tensor
    values: Tensor

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        sizes, starts = discrete_parts(space) or [], np.ravel(getattr(space, "start", 0)).tolist()
        constant(self, "owners", np.repeat(np.arange(len(sizes)), sizes))
        constant(self, "values", np.concatenate([s + np.arange(n) for s, n in zip(starts, sizes, strict=True)]))

    def forward(self, x: Tensor) -> Tensor:
        return x.long().index_select(1, self.owners) == self.values


class Encoder(nn.Module):
    """Gives [batch, features]: flat, one-hot where discrete, and for an image in the order height, width, channels."""

    middle: Tensor
    gain: Tensor

    def __init__(self, space: Space[Any], settings: Settings) -> None:
        super().__init__()
        parts = [part for _, part, _ in leaves(space)]
        discrete = spaces.Discrete | spaces.MultiDiscrete
        self.parts = nn.ModuleList(_OneHot(part) if isinstance(part, discrete) else nn.Identity() for part in parts)
        self._sizes = [int(np.prod(part.shape or ())) for part in parts]
        self._order = images.axis_order(space.shape or (), settings) if images.as_seen(space, settings) else None
        self._rescales = settings.rescale_observations
        if self._rescales:
            box = spaces.flatten_space(space)
            assert isinstance(box, spaces.Box)
            middle, half_width = middle_and_half_width(box)
            constant(self, "middle", middle.astype(np.float32))
            constant(self, "gain", (1 / half_width).astype(np.float32))

    def forward(self, given: Sequence[Tensor]) -> Tensor:
        if self._order:
            given = [given[0].permute(0, *(axis + 1 for axis in self._order))]
        each = zip(self.parts, given, self._sizes, strict=True)
        x = torch.cat([encode(part.reshape(part.shape[0], size)).float() for encode, part, size in each], 1)
        return (x - self.middle) * self.gain if self._rescales else x


class Standardizer(nn.Module):
    moments: Tensor  # Each feature's mean, variance and count.

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3, features, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        distances = (x.double() - self.moments[0]) * (1 / (self.moments[1] + TINY).sqrt())
        return distances.float().clamp(-LIMIT, LIMIT)
