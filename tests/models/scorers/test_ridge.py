"""The dual solution and its short cuts, against least squares written out in full."""

import numpy as np
import pytest

from samehand.models.scorers.ridge import ReplayRidge
from samehand.models.scorers.vectors import Vectors

WIDTH, SIZES = 60, (4, 9, 6, 5, 3, 7)
BACKGROUND, OWN, WRITERS = (0, 1, 2), (3, 4, 5), range(6)
CLASSES = np.arange(len(SIZES)).repeat(SIZES)
TARGETS = (np.eye(len(SIZES))[CLASSES] / np.sqrt(SIZES))[:, OWN]
rng = np.random.default_rng(0)


def random_rows(rows):
    return rng.random((rows, WIDTH)) * (rng.random((rows, WIDTH)) < np.linspace(0.6, 0.02, WIDTH))


SAMPLES, TRACKED = random_rows(sum(SIZES)), [random_rows(y % 3) for y in WRITERS]


def sparse(dense):
    rows, columns = np.nonzero(dense)
    bounds = rows.searchsorted(np.arange(len(dense) + 1))
    return Vectors(dense[rows, columns].astype(np.float32), columns.astype(np.uint32), bounds)


def least_squares(kept):
    x = SAMPLES[kept]
    return np.linalg.solve(x.T @ x + np.eye(WIDTH), x.T @ TARGETS[kept])


def without(*classes):
    return ~np.isin(CLASSES, classes)


def teach(model, y, samples=None):
    samples = SAMPLES[y == CLASSES] if samples is None else samples
    model.forget(y)
    model.learn_many(sparse(samples), y, np.zeros(len(samples)))
    model.track(sparse(TRACKED[y]), y)


@pytest.fixture(params=[0, 3, 2000], ids="after {} updates".format)
def solution(request):
    background = ReplayRidge(WIDTH)
    for y in BACKGROUND:
        teach(background, y)
    background.finish()
    model = ReplayRidge(WIDTH, background=background)
    teach(model, OWN[0])  # its rows stay through every update, and so gather any rounding
    for step in range(request.param):
        teach(model, OWN[1 + step % 2], random_rows(1 + step % 20))
        model.solve([])
    for y in OWN[1:]:
        teach(model, y)
        if request.param:
            model.solve([])
    return model.solve(OWN, WRITERS)


@pytest.mark.parametrize("excluded", [(), (1,), (4, 0)])
def test_weights_and_held_out_scores_are_those_of_one_joint_fit(solution, excluded):
    found = solution.without(excluded)
    assert found.weights() == pytest.approx(least_squares(without(*excluded)), abs=2e-5)
    unseen = [least_squares(without(y, *excluded)) for y in WRITERS]
    expected = np.vstack([TRACKED[y] @ unseen[y] for y in WRITERS])
    assert found.held_out({}) == pytest.approx(expected, abs=5e-5)
    for y in {*WRITERS} - {*excluded}:
        errors = SAMPLES[y == CLASSES] @ unseen[y] - TARGETS[y == CLASSES]
        assert found.sample_scores()[y] == pytest.approx(errors.mean(0), abs=5e-5)
    kept = without(*excluded)
    kept[np.flatnonzero(CLASSES == 5)[4:]] = False
    assert found.held_out({5: 4})[-2:] == pytest.approx(TRACKED[5] @ least_squares(kept), abs=5e-5)
