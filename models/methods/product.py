"""The product's own model behind the methods' interface, to be measured beside them."""

from dataclasses import replace

import numpy as np

from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.methods.base import Groups, Scores
from samehand.models.text.batch import TextBatch
from samehand.models.text.lexicon import Lexicon
from samehand.models.training.class_samples import ClassSamples
from samehand.models.training.fitting import fit_shard


class Product:
    """Every author is a class of one panel, and stands in for a stranger to the others.

    With too few authors to calibrate on, the scores are the linear model's own.
    """

    def __init__(self, authors: Groups) -> None:
        reading = _reading(authors)
        self._lexicon = Lexicon.learn(map(reading.texts_of, range(len(authors))))
        writers = [
            replace(ClassSamples.of(str(at), reading, at, 0), role="watched")
            for at in range(len(authors))
        ]
        # A panel needs some background. In this role the writer is never dropped as an alias.
        shard = fit_shard(writers[:-1], writers[-1:], self._lexicon, DEFAULT_HALF_LIFE)
        self._shard = shard.calibrated(shard.cohort)

    def scores(self, series: Groups) -> Scores:
        reading, shard = _reading(series), self._shard
        starts, ends = reading.bounds[:-1], reading.bounds[1:]
        present = shard.vocabulary.present(self._lexicon.grams(reading.texts))
        scores = shard.scores(shard.vocabulary.pool(present, starts, ends), np.zeros_like(starts))
        if calibration := shard.calibrations.get(0):
            scores = shard.layout.opinions(scores, calibration.moments_at(ends - starts)).fused
        return scores[:, : shard.layout.classes].astype(float)


def _reading(groups: Groups) -> TextBatch:
    return TextBatch.of([[one.post for one in group] for group in groups])
