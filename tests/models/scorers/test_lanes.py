"""Sums of byte weights are exact, although the words that they are read as overflow."""

import numba
import numpy as np
import pytest

from samehand.models.scorers.lanes import LANES, add_rows


@numba.njit
def add(out, table, rows, factors):
    add_rows(out, table, rows, factors, np.float32(1))


@pytest.mark.parametrize("terms", [0, 1, 3, 4095, 4096])
def test_sums_match_numpys_at_the_extremes(terms):
    rng = np.random.default_rng(terms)
    most = min((2**31 - 1) // 128 // max(terms, 1), 2**15 - 1)
    for width in range(LANES, 10 * LANES, LANES):
        table = rng.choice([-128, -1, 0, 127], (50, width)).astype(np.int8)
        table[:, :4] = -128, 127, 127, -128
        rows = rng.integers(0, len(table), terms).astype(np.uint32)
        for factors in np.full(terms, most), np.full(terms, -most), rng.integers(-99, 99, terms):
            add(out := np.zeros(width, np.float32), table, rows, factors.astype(np.int16))
            assert np.array_equal(out, (factors @ table[rows]).astype(np.float32))
