"""The dual solution and its short cuts, against least squares written out in full."""

import numpy as np
import pytest

from samehand.models.scorers.ridge import ReplayRidge
from samehand.models.scorers.vectors import Vectors

WIDTH, SIZES = 60, (4, 9, 6)
rng = np.random.default_rng(0)
SAMPLES, QUERIES = (
    rng.random((rows, WIDTH)) * (rng.random((rows, WIDTH)) < np.linspace(0.6, 0.02, WIDTH))
    for rows in (sum(SIZES), 5)
)
CLASSES = np.arange(len(SIZES)).repeat(SIZES)
TARGETS = np.eye(len(SIZES))[CLASSES] / np.sqrt(SIZES)


def sparse(dense):
    rows, columns = np.nonzero(dense)
    bounds = rows.searchsorted(np.arange(len(dense) + 1))
    return Vectors(dense[rows, columns].astype(np.float32), columns.astype(np.uint32), bounds)


def least_squares(kept):
    x = SAMPLES[kept]
    return np.linalg.solve(x.T @ x + np.eye(WIDTH), x.T @ TARGETS[kept])


@pytest.fixture
def model():
    ridge = ReplayRidge(WIDTH)
    for class_, size in enumerate(SIZES):
        ridge.learn_vectors(sparse(SAMPLES[class_ == CLASSES]), class_, np.zeros(size))
    return ridge


def test_weights_and_scores(model):
    expected = least_squares(slice(None))
    assert model.weights(len(SIZES)) == pytest.approx(expected, abs=1e-4)
    assert model.scores(sparse(QUERIES)) == pytest.approx(QUERIES @ expected, abs=1e-4)


def test_scores_with_a_class_left_out(model):
    found = model.scores_without(model.similarities(sparse(QUERIES)), 1, slice(None))
    assert found == pytest.approx(QUERIES @ least_squares(CLASSES != 1), abs=1e-4)
