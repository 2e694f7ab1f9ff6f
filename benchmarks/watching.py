"""What watching a run costs its workers, when they leave no core spare. The window is SDL's unseen one."""

from __future__ import annotations

import os
import statistics
import tempfile
from typing import Any

import hogwild
from benchmarks import common

WAYS = {
    "nothing": {},
    "`--render`": {"render": True},
    "recording without a pause": {"video": {"every_steps": 1, "max_steps": 200}},
    "`--tensorboard`": {"log": {"tensorboard": True}},
}
ROUNDS = 3


def rate(**settings: Any) -> float:
    with tempfile.TemporaryDirectory() as out:
        result = hogwild.train(out=out, quiet=True, **settings)
        assert not (result.path / "faults.log").exists(), "what was to watch has failed"
        assert ("video" in settings) == any(result.path.glob("videos/step-*"))
    return float(result.summary["steps_per_second"])


def main() -> None:
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    common.begin()
    run = {"env": "LunarLander-v3", "seed": 0, "seconds": 4, "learning_starts": 0, **common.NO_EVALUATION}
    rounds = [[rate(**run, **way) for way in WAYS.values()] for _ in range(ROUNDS)]
    common.header("with", "steps/s, each round", "against nothing, median of the rounds")
    for index, name in enumerate(WAYS):
        share = statistics.median(each[index] / each[0] for each in rounds)
        common.row(name, common.listed(each[index] for each in rounds), f"{share:.2f}×" if index else "")


if __name__ == "__main__":
    main()
