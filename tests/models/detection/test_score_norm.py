"""Calibration's kernels, against the same arithmetic in plain NumPy."""

import numpy as np
import pytest

from samehand.models import params
from samehand.models.detection.contamination import weighted_quantiles
from samehand.models.detection.half_precision import halved, widened
from samehand.models.detection.score_norm import Layout, PseudoStrangers, across, quantiles, sharpen

rng = np.random.default_rng(0)
LAYOUT = Layout(20, {"first": 70, "second": 45}, {"first": 1.0, "second": 0.3})
SCORES = rng.normal(rng.normal(size=115), rng.uniform(0.5, 2, 115), (200, 115)).astype(np.float32)
WEIGHTS = rng.uniform(0.1, 1, 200).astype(np.float32)
NO_PRIOR = PseudoStrangers(SCORES[:0], np.empty(0, np.intp), 0)


def standardised(scores, weights):
    mean = np.average(scores, 0, weights)
    return (scores - mean) / np.sqrt(np.average((scores - mean) ** 2, 0, weights))


def expected(last_weights):
    first, second = LAYOUT.split(standardised(SCORES, WEIGHTS)).values()
    first[:, :45] += 0.3 * across(second)
    first[:, 45:] *= 1 + 0.3 * params.SCORER_CORRELATION
    values = standardised(sharpen(first), last_weights)
    spreads = np.sqrt((np.square(values).sum(1) - values.max(1) ** 2) / 70)
    return values / spreads[:, None]


def test_scores_are_standardised_by_class_then_fused_then_standardised_both_ways():
    moments, _ = LAYOUT.fit(SCORES, WEIGHTS, NO_PRIOR, np.arange(200))
    for given in (moments, np.tile(moments, (200, 1, 1))):
        assert sharpen(LAYOUT.fused(SCORES, given)) == pytest.approx(expected(WEIGHTS), abs=1e-3)


def test_a_stranger_is_normalised_without_any_of_its_own_rows():
    writers = rng.integers(0, 90, 200)
    _, unseen = LAYOUT.fit(SCORES, WEIGHTS, NO_PRIOR, writers)
    for writer in np.unique(writers):
        own = writers == writer
        assert sharpen(unseen[own]) == pytest.approx(expected(WEIGHTS * ~own)[own], abs=1e-3)


@pytest.mark.parametrize("size", [1, 2, 200])
def test_quantiles_interpolate(size):
    values, weights, shares = SCORES[:size, 0], WEIGHTS[:size], np.linspace(0, 1, 50)
    assert quantiles(values, shares) == pytest.approx(np.quantile(values, shares), abs=1e-5)
    order = values.argsort()
    middles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    found = weighted_quantiles(values, weights, shares)
    assert found == pytest.approx(np.interp(shares, middles, values[order]), abs=1e-3)


def test_half_precision_is_numpys():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    every = every[np.isfinite(every)]
    assert np.array_equal(widened(every), every.astype(np.float32))
    assert np.array_equal(halved(widened(every)), every)
    assert np.array_equal(halved(SCORES.T), SCORES.T.astype(np.float16))
    assert halved(np.float32([1e9, -1e9])).tolist() == [65504, -65504]
