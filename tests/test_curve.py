import io

import numpy as np
import pytest
from PIL import Image

from hogwild.runs import curve

RUN = {"algo": "dqn", "env": "A-v0", "workers": 2, "status": "solved", "target_score": None, "evaluation": None}


def plot(steps, scores, **summary):
    """The pixels above the legend."""
    episodes = {"env_steps": np.array(steps, float), "score": np.array(scores, float)}
    return np.asarray(Image.open(io.BytesIO(curve.draw(episodes, RUN | summary))))[:400]


def where(pixels, color):
    return np.argwhere((pixels == color).all(axis=2))


def test_marks_are_where_their_values_put_them():
    steps = np.arange(1, 1001)
    pixels = plot(steps, 0 * steps, target_score=100, evaluation={"env_steps": 250, "mean": 50})
    line, star = where(pixels, (31, 119, 180)), where(pixels, (255, 127, 14)).mean(axis=0)
    target = np.bincount(where(pixels, (128, 128, 128))[:, 0]).argmax()
    assert target < star[0] == pytest.approx((target + line[:, 0].mean()) / 2, abs=2)
    assert star[1] == pytest.approx(0.75 * line[:, 1].min() + 0.25 * line[:, 1].max(), abs=3)


@pytest.mark.parametrize("scores", [[], [0], [7, 7], [1e-300, 2e-300], [-1e30, 1e30], [1, np.inf], [1e9, 1e9 + 1e-6]])
def test_any_scores_can_be_drawn(scores):
    assert plot(range(len(scores)), scores, env="$x_" * 60).shape == (400, 880, 3)


def test_a_switch_is_marked_and_the_mean_does_not_run_across_it():
    steps, spans = np.arange(1, 1001), ([[0, 400]], [[400, 1000]])
    attempts = [{"remedy": remedy, "spans": each} for remedy, each in zip((None, "memory"), spans, strict=True)]
    pixels = plot(steps, 10.0 * (steps <= 400), attempts=attempts)
    line, mark = where(pixels, (31, 119, 180)), np.bincount(where(pixels, (128, 128, 128))[:, 1]).argmax()
    assert mark == pytest.approx(0.6 * line[:, 1].min() + 0.4 * line[:, 1].max(), abs=3)
    assert np.ptp(line[line[:, 1] > mark + 3, 0]) < 4 and np.ptp(line[line[:, 1] < mark - 3, 0]) < 4
