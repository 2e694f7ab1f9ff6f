"""What a policy does to an observation before its network sees it, in torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from hogwild.components.normalization import ObservationScaling, moment_rows
from hogwild.config.settings import Settings
from hogwild.envs.spaces import discrete_parts
from hogwild.envs.spaces.observations import Layout
from hogwild.interfaces import Task
from hogwild.kernels.scaling import LIMIT

_LARGEST = float(np.finfo(np.float32).max)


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
    """Gives [batch, features], as the `Layout` does."""

    offsets: Tensor
    rescaling: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        discrete = spaces.Discrete | spaces.MultiDiscrete
        each = [part.leaf.space for part in layout.parts]
        self.parts = nn.ModuleList(_OneHot(space) if isinstance(space, discrete) else nn.Identity() for space in each)
        self._sizes = [int(np.prod(space.shape or ())) for space in each]
        self._places = [(part.place, part.axes, bool(layout.offsets[part.place].any())) for part in layout.parts]
        self._image, self._rescales = layout.image, layout.rescaling is not None
        constant(self, "offsets", layout.offsets)
        constant(self, "rescaling", layout.rescaling if self._rescales else 0)

    def forward(self, given: Sequence[Tensor]) -> Tensor:
        channels, columns, image = [], [], self._image
        for encode, part, size, (place, axes, shifted) in zip(
            self.parts, given, self._sizes, self._places, strict=True
        ):
            if axes and image:
                ordered = part.permute(0, *(axis + 1 for axis in axes))
                channels.append(ordered.reshape(part.shape[0], image.height * image.width, -1).float())
            else:
                flat = encode(part.reshape(part.shape[0], size))
                columns.append((flat.double() - self.offsets[place] if shifted else flat).float())
        x = torch.cat([torch.cat(channels, 2).flatten(1), *columns] if channels else columns, 1)
        return (x - self.rescaling[0]) * self.rescaling[1] if self._rescales else x


class Standardizer(nn.Module):
    moments: Tensor  # As `kernels.outliers` has them.
    scaling: Tensor

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__()
        self._scaling_of, self._tail = ObservationScaling(task.groups), settings.tail
        self.register_buffer("moments", torch.zeros(moment_rows(settings), task.features, dtype=torch.float64))
        constant(self, "scaling", np.zeros((2, task.features), np.float32))
        self.register_load_state_dict_post_hook(_refresh)  # type: ignore[no-untyped-call]

    def refresh(self) -> None:
        """Follow a change to `moments`. Loading a state_dict does this by itself."""
        self.scaling.copy_(torch.from_numpy(self._scaling_of(self.moments.cpu().numpy())))

    def forward(self, x: Tensor) -> Tensor:
        z = (x - self.scaling[0]) * self.scaling[1]
        clipped = z.clamp(-LIMIT, LIMIT)
        if not self._tail:
            return clipped
        return clipped + clipped * (self._tail / LIMIT) * (z.abs().clamp(LIMIT, _LARGEST) / LIMIT).log()


def _refresh(standardizer: Standardizer, incompatible_keys: object) -> None:
    standardizer.refresh()
