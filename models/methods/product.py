"""The product's own model behind the methods' interface, to be measured beside them."""

from collections.abc import Sequence

import numpy as np

from samehand.models.class_posts import ClassPosts
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.detection.views import PLAIN
from samehand.models.methods.base import Groups, Scores
from samehand.models.text.batch import TextBatch
from samehand.models.text.lexicon import Lexicon
from samehand.models.training.class_samples import ClassSamples
from samehand.models.training.epoch import Vectorisers
from samehand.models.training.learners import BackgroundLearner, ShardLearner


class Product:
    """One shard with no background, in which each author stands in for a stranger to the others.

    With too few authors to calibrate on, the scores are the first scorer's own.
    """

    def __init__(self, authors: Groups) -> None:
        batch = _batch(authors)
        lexicon = Lexicon.learn(map(batch.texts_of, range(len(authors))))
        sources = [ClassPosts(str(at), "watched", (), at) for at in range(len(authors))]
        groups = ClassSamples.read(sources, batch, lexicon)
        for group in groups:
            group.writers = [one._replace(language=0) for one in group.writers]
        vectorisers = Vectorisers.fit(groups, [], lexicon, len(authors), 1)
        nobody = BackgroundLearner(vectorisers, DEFAULT_HALF_LIFE, [], []).publish([])

        def read(wanted: Sequence[ClassPosts]) -> list[ClassSamples]:
            return groups if wanted else []

        shard = ShardLearner(nobody, read).update(0, sources, [], nobody)[PLAIN]
        self._style, self._shard = vectorisers.styles[PLAIN], shard.calibrated(shard.cohort, ())

    def scores(self, series: Groups) -> Scores:
        """Returns each series' score for each author."""
        batch, shard, vocabulary = _batch(series), self._shard, self._style.vocabulary
        starts, ends = batch.bounds[:-1], batch.bounds[1:]
        present = vocabulary.present(self._style.lexicon.grams(batch.texts))
        scores = shard.scores(vocabulary.pool(present, starts, ends), np.zeros_like(starts))
        if calibration := shard.calibrations.get(0):
            scores = shard.layout.opinions(scores, calibration.moments_at(ends - starts)).fused
        return scores[:, : shard.layout.watched].astype(float)


def _batch(groups: Groups) -> TextBatch:
    return TextBatch.of([[one.post for one in group] for group in groups])
