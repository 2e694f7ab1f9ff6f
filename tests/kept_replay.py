"""A run's saved replay, read by the documented format and not by the code."""

import numpy as np
import safetensors.numpy
from support import last_state

from hogwild.runs.recipe import Recipe


def kept_rows(path, part="rows", name="replay"):
    """Each ring's rows, oldest first. Where observations are only an image, its pixels take the place of its slots."""
    rings = {}
    files = (path / "checkpoints/replay").glob(f"{name}-*.safetensors")
    for (rank, *_), file in sorted(([*map(int, file.stem.split("-")[1:])], file) for file in files):
        piece = safetensors.numpy.load_file(file)
        rows = piece[part]
        if "planes" in piece:
            channels = Recipe.from_plain(last_state(path).about).task.trunk.image.channels
            slots = rows[:, : 2 * channels].view(np.int32).reshape(len(rows), 2, channels)
            rows = np.hstack([piece["planes"][slots].swapaxes(2, 3).reshape(len(rows), -1), rows[:, 2 * channels :]])
        rings.setdefault(rank, []).append(rows)
    return [np.concatenate(pieces) for pieces in rings.values()]
