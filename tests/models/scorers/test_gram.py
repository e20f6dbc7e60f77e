"""Sparse products against dense ones, across several blocks, bands and runs of parts."""

import numpy as np
import pytest

from samehand.models.scorers import gram
from samehand.models.scorers.vectors import COLUMN, Vectors

WIDTH = 3500
rng = np.random.default_rng(0)


def shuffled(size):
    rows = [rng.permutation(WIDTH)[: rng.integers(2) * rng.integers(400)] for _ in range(size)]
    columns = np.concatenate([[], *rows]).astype(np.uint32)
    return Vectors(rng.random(len(columns), np.float32), columns, np.cumsum([0, *map(len, rows)]))


def dense(parts):
    joined = Vectors.joined(parts)
    table = np.zeros((len(joined), WIDTH))
    table[joined.row_numbers, joined.columns & COLUMN] = joined.values
    return table


MANY, FEW = (
    [gram.in_order(shuffled(size)) for size in sizes]
    for sizes in ((0, 10, 54, 0, 140, 1, 7), (3, 0, 5))
)


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(gram, "_VALUES_AT_ONCE", 800)


def test_putting_columns_in_order_keeps_the_values():
    vectors = shuffled(9)
    np.testing.assert_array_equal(dense([gram.in_order(vectors)]), dense([vectors.compact()]))


@pytest.mark.parametrize(
    ("left", "right"), [(MANY, FEW), (FEW, MANY), (MANY, MANY), (FEW, MANY[:1])]
)
def test_products(left, right):
    np.testing.assert_allclose(
        gram.products(left, right, WIDTH), dense(left) @ dense(right).T, 1e-5
    )


def test_the_lower_triangle():
    found, expected = gram.lower_triangle(MANY, WIDTH), dense(MANY) @ dense(MANY).T
    np.testing.assert_allclose(np.tril(found), np.tril(expected), 1e-5)


@pytest.mark.parametrize("classes", [0, 3, 130])
def test_weighted_sums(classes):
    amounts = np.asfortranarray(rng.random((len(dense(MANY)), classes), np.float32))
    found = gram.weighted_sums(MANY, amounts, WIDTH)
    np.testing.assert_allclose(found, dense(MANY).T @ amounts, 1e-5)


def test_columns_past_the_width_count_for_nothing():
    expected = dense(MANY)[:, :1500] @ dense(FEW)[:, :1500].T
    np.testing.assert_allclose(gram.products(MANY, FEW, 1500), expected, 1e-5)


def test_columns_out_of_order_are_refused():
    with pytest.raises(ValueError, match="not in order"):
        gram.products([shuffled(20)], FEW, WIDTH)
