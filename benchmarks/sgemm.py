"""The most arithmetic that a core can do: the quickest of three large matrix products."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import torch

from hogwild.layers import NetworkSpec
from hogwild.nets import layout
from hogwild.nets.backends import make_network

_SIZE = 1024
OPERATIONS = 2 * _SIZE**3  # Of each.


def contenders() -> list[Callable[[], object]]:
    """NumPy's, torch's and our own. Either library may use half of a core's width, which would flatter every share."""
    square, spec = np.random.default_rng(0).random((_SIZE, _SIZE), np.float32), NetworkSpec(_SIZE, (), _SIZE, "relu")
    weights = layout.aligned(layout.size(spec))
    layout.initialize(spec, weights, 0)
    return [
        functools.partial(np.matmul, square, square),
        functools.partial(torch.mm, *[torch.tensor(square)] * 2),
        functools.partial(make_network("compiled", spec, weights, learns=False).infer, square),
    ]
