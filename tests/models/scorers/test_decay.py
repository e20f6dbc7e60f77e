import numpy as np
import pytest

from samehand.models.scorers.base import decay_weights
from tests.invented import DAY, START


def weights(days, start=START):
    return decay_weights(start + np.array(days, float) * DAY, 10 * DAY)


def test_a_sample_counts_half_after_a_half_life():
    found = weights([0, 10, 20, 20])
    assert found / found[-1] == pytest.approx([0.25, 0.5, 1, 1])


def test_silence_fades_nothing():
    assert weights([0, 10, 20, 20], START - 3650 * DAY) == pytest.approx(weights([0, 10, 20, 20]))


def test_one_date_in_the_far_future_erases_nothing():
    assert weights([0] * 19 + [30_000]) == pytest.approx(np.ones(20))


def test_undated_samples_keep_their_weight():
    assert decay_weights(np.array([0, 0, START]), DAY) == pytest.approx(np.ones(3))
