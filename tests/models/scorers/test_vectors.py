"""Compact vectors and quantised weights, against plain products."""

import numpy as np
import pytest

from samehand.models.scorers.vectors import WIDEST, Vectors, Weights

rng = np.random.default_rng(0)


def test_compact_rows_keep_their_columns_and_nearly_their_values():
    values = (10 ** rng.uniform(-5, 0, WIDEST) * (rng.random(WIDEST) < 0.9)).astype(np.float32)
    row = Vectors(values, np.arange(WIDEST, dtype=np.uint32), np.array([0, WIDEST]))
    found = row.compact().total(np.ones(1, np.float32), WIDEST)
    np.testing.assert_allclose(found, values, rtol=0.008, atol=1e-11)


def test_quantised_weights_are_joined_to_within_a_step():
    first, second = (rng.normal(size=(50, n)).astype(np.float32) for n in (70, 9))
    first *= 10 ** rng.uniform(-1, 1, (50, 1))
    joined = Weights.quantised(second).after(first, np.array([7, 2]))
    identity = Vectors(np.ones(50, np.float32), np.arange(50, dtype=np.uint32), np.arange(51))
    errors = identity @ joined - np.hstack([first, second[:, [7, 2]]])
    assert errors / joined.scales[:, None] == pytest.approx(0, abs=1)
