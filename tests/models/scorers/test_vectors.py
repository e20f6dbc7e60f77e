"""Compact vectors and quantised weights, against plain products."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from samehand.models.parallel import using
from samehand.models.scorers.vectors import WIDEST, BandedVectors, Vectors, Weights

rng = np.random.default_rng(0)


def test_compact_rows_keep_their_columns_and_nearly_their_values():
    values = (10 ** rng.uniform(-5, 0, WIDEST) * (rng.random(WIDEST) < 0.9)).astype(np.float32)
    row = Vectors(values, np.arange(WIDEST, dtype=np.uint32), np.array([0, WIDEST]))
    found = row.compact().total(np.ones(1, np.float32), WIDEST)
    np.testing.assert_allclose(found, values, rtol=0.008, atol=1e-11)


def test_quantised_weights_are_right_to_within_half_a_step():
    table = (rng.normal(size=(50, 70)) * 10 ** rng.uniform(-1, 1, (50, 1))).astype(np.float32)
    weights = Weights.quantised(table)
    identity = Vectors(np.ones(50, np.float32), np.arange(50, dtype=np.uint32), np.arange(51))
    errors = identity @ weights - table
    assert errors / weights.scales[:, None] == pytest.approx(0, abs=0.51)


@pytest.mark.parametrize("classes", [1, 31, 32, 64, 100, 128, 161, 192, 300])
def test_a_product_is_right_for_any_number_of_classes(classes):
    table = rng.normal(size=(200, classes)).astype(np.float32)
    dense = (rng.random((3, 260)) * (rng.random((3, 260)) < [[0.9], [0], [0.1]])).astype(np.float32)
    rows, columns = dense.nonzero()
    vectors = Vectors(dense[rows, columns], columns.astype(np.uint32), rows.searchsorted(range(4)))
    assert vectors @ Weights.exact(table) == pytest.approx(dense[:, :200] @ table, abs=1e-4)
    rounded = Weights.quantised(table)
    table = rounded.rows[:, :classes] * rounded.scales[:, None]
    assert vectors @ rounded == pytest.approx(dense[:, :200] @ table, abs=0.02)


@pytest.mark.parametrize("size", [4095, 4096, 4097, WIDEST])
@pytest.mark.parametrize("weights", [Weights.exact, Weights.quantised])
def test_a_long_row_of_the_largest_terms_does_not_overflow(size, weights):
    row = Vectors(np.ones(size, np.float32), np.arange(size, dtype=np.uint32), np.array([0, size]))
    table = np.tile(np.float32([1, -1]), (size, 17))
    assert (row @ weights(table))[0] == pytest.approx(size * table[0], rel=1e-5)


def test_a_large_product_in_threads_equals_each_rows_own():
    bounds = np.cumsum([0, *rng.integers(0, 30_000, 100)])
    columns = np.concatenate([*map(np.arange, np.diff(bounds))]).astype(np.uint32)
    vectors = Vectors(rng.random(len(columns), np.float32), columns, bounds)
    weights = Weights.quantised(rng.normal(size=(20_000, 5)).astype(np.float32))
    with ThreadPoolExecutor(2) as threads, using(threads):
        found = vectors @ weights
    assert np.array_equal(found, [(vectors.rows(at, at + 1) @ weights)[0] for at in range(100)])


@pytest.mark.parametrize("features", [0, 100, 4000, 4001, 20_000])
def test_bands_give_the_same_product(features):
    columns = np.concatenate([rng.permutation(15_000)[:size] for size in (9000, 0, 3)])
    values, bounds = rng.random(len(columns), np.float32), np.array([0, 9000, 9000, 9003])
    vectors = Vectors(values, columns.astype(np.uint32), bounds).compact()
    weights = Weights.exact(rng.normal(size=(features, 40)).astype(np.float32))
    assert BandedVectors(vectors) @ weights == pytest.approx(vectors @ weights, abs=1e-2)
