"""Notices when a watched author stops writing like themselves."""

from collections.abc import Sequence

import numpy as np
from river.drift import PageHinkley

from samehand.models.compiled import Floats
from samehand.models.detection.detector import Detector
from samehand.models.features import FeatureSpace
from samehand.models.records import Post
from samehand.models.text.batch import TextBatch
from samehand.models.text.features import CHARACTERS, TOKENS, WORDS

# `benchmarks.quality drift` measures the true and false notices that these give. The other values
# that were tried are not on record.
_STEP = 10  # posts
_SETTLING = 3  # steps that only show what is usual
_PRIMING = 10  # steps' worth of weight for that, or the test's mean would follow an early change
_APART = 0.35  # two styles are at most this much as like each other as like themselves
_LEAST_PART = 4  # steps; one long conversation can fill fewer
_SLACK, _THRESHOLD = 0.25, 1.2  # Page-Hinkley's, as shares of the usual likeness
_RECENT = 3  # steps before each that it is not compared with, since they share its topics
_LEAST_LIKENESS = 1e-3  # it only guards against dividing by zero
_FAMILIES = (CHARACTERS, WORDS, TOKENS)  # in the others, one changed habit swamps all the rest


def drifted_at(detector: Detector, watched: str, posts: Sequence[Post]) -> float | None:
    """Returns when the author's posts, in time order, turned lastingly unlike earlier ones."""
    batch = TextBatch.of([posts]).original()
    if watched not in detector.authors or len(batch.posts) < 2 * _LEAST_PART * _STEP:
        return None
    alike = _likenesses(detector.space, batch)
    test = PageHinkley(min_instances=_SETTLING, delta=_SLACK, threshold=_THRESHOLD, mode="down")
    for _ in range(_PRIMING):
        test.update(1.0)
    usual = max(float(alike[np.triu_indices(_SETTLING, 1)].mean()), _LEAST_LIKENESS)
    for step in range(_SETTLING, len(alike)):
        test.update(float(alike[step, : max(step - _RECENT, _SETTLING)].mean()) / usual)
        if test.drift_detected:
            change = _sharpest_change(alike)
            within, across = _within_and_across(alike, change)
            # A writer who only wanders between topics is no more alike within parts than across.
            two_styles = across < _APART * max(within, _LEAST_LIKENESS)
            return batch.posts[change * _STEP].time if two_styles else None
    return None


def _likenesses(space: FeatureSpace, batch: TextBatch) -> Floats:
    """The cosines between steps, in what sets them apart from the background."""
    present = space.vocabulary.present(space.lexicon.grams(batch.texts))
    starts = np.arange(0, len(present) - _STEP + 1, _STEP)
    vectors = space.vocabulary.pool(present, starts, starts + _STEP)
    steps = np.tile(-space.usual_values, (len(starts), 1))
    steps[np.arange(len(starts)).repeat(np.diff(vectors.bounds)), vectors.columns] += vectors.values
    steps = steps[:, np.isin(space.vocabulary.families, _FAMILIES)]
    products = steps @ steps.T
    lengths = np.sqrt(products.diagonal()) + np.float32(1e-9)
    return np.asarray(products / np.outer(lengths, lengths))


def _sharpest_change(alike: Floats) -> int:
    steps = range(_LEAST_PART, len(alike) - _LEAST_PART + 1)
    return max(steps, key=lambda step: np.subtract(*_within_and_across(alike, step)))


def _within_and_across(alike: Floats, change: int) -> tuple[float, float]:
    parts = alike[:change, :change], alike[change:, change:]
    within = min(part[np.triu_indices(len(part), 2)].mean() for part in parts)
    return float(within), float(alike[change:, :change].mean())
